//! The network: Burn modules over the kernels, and the settings and inputs they are built from.

mod adapter;
mod baselines;
mod batch;
mod bert;
mod builder;
mod config;
mod crf;
mod encoder;
mod frozen;
mod layers;
mod network;
mod parameters;
mod pass;

pub(crate) use batch::{Batch, Example, Featurizer};
pub(crate) use bert::BertShape;
pub(crate) use builder::{Builder, Init, Wanted};
pub use config::{
    BackboneConfig, BackboneKind, EncoderConfig, EncoderKind, FeatureConfig, FusionConfig,
    FusionKind, ModelConfig, Start,
};
pub(crate) use frozen::FrozenOutputs;
pub(crate) use network::Network;
pub(crate) use parameters::{Group, Parameter};
pub(crate) use pass::Pass;
