//! Chinese named-entity recognition on Burn.

mod config;
pub mod corpus;
pub mod device;
pub mod download;
mod error;
pub mod experiment;
pub mod mechanics;
pub mod model;
mod page;
pub mod report;
pub mod score;
pub mod serve;
pub mod store;
pub mod stream;
pub mod tagger;
pub mod terminal;
pub mod text;
pub mod train;

pub use config::Config;
pub use corpus::{Document, Span};
pub use error::{Error, ErrorKind, Result};
pub use tagger::{Entity, Tagger, evaluate};
pub use train::{TrainOptions, train};
