//! Fused operations over unpadded sequences, as Burn backend extensions.
//!
//! A batch is one `[rows, width]` tensor plus the [`Sequences`] that divide its rows. Each operation
//! is stated once in `ops`, with its backward pass, and has a body in `cpu` and one in `gpu`.

#![warn(missing_docs)]

mod api;
mod cpu;
mod extension;
mod failure;
#[cfg(feature = "gpu")]
mod gpu;
mod indices;
mod ops;
mod precision;
mod sequences;

pub use api::{Abilities, Api, Gpu};
pub use cpu::{InstructionSet, release_buffers};
pub use failure::catch_failure;
pub use ops::{
    adam::{Adam, Moments, squared_norm},
    attention::attention,
    broadcast::{broadcast_add, broadcast_mul, sum_columns},
    crf::{BestPaths, FORBIDDEN, crf_decode, crf_loss},
    dropout::{Dropout, dropout},
    linear::{Activation, PackedLinear, linear},
    lookup::{Lookup, lookup},
    lstm::{PackedLstm, bilstm},
    norm::add_layer_norm,
};
pub use precision::Precision;
pub use sequences::Sequences;
