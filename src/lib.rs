//! Chinese named-entity recognition on [Burn](https://burn.dev): MMIEE-BERT and MFE-NER, on the CPU
//! or a GPU.
//!
//! A model of mechanics problems is built in, so this needs no download and no training:
//!
//! ```no_run
//! use hanspan::{Tagger, device::Hardware};
//!
//! let tagger = Tagger::built_in(&Hardware::default())?;
//! for entity in tagger.tag("一辆质量为1.5t的汽车以72km/h的速度匀速行驶")? {
//!     println!("{}..{} {} {}", entity.start, entity.end, entity.label, entity.text);
//! }
//! # Ok::<(), hanspan::Error>(())
//! ```
//!
//! For other entity types, read labelled [`Document`]s with [`corpus::read`], give them to `train`
//! with a `Config`, and open the result with [`Tagger::open`]. [`evaluate`] scores a tagger.
//!
//! Positions count Unicode code points, not bytes, and ends are exclusive. Whatever can fail gives
//! an [`Error`]. Progress and warnings go to the `log` crate.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `train` | yes | `train` and `Config`, and distillation |
//! | `serve` | yes | the HTTP server, `serve::run` |
//! | `cli` | yes | the `hanspan` command, and with it both of those |
//! | `cuda`, `vulkan`, `metal`, `wgpu` | no | a GPU backend |

#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "train"),
    allow(dead_code, unused_imports, reason = "only training calls some of the model's code")
)]

#[cfg(feature = "train")]
mod config;
pub mod corpus;
pub mod device;
mod error;
pub mod mechanics;
pub mod model;
mod page;
pub mod score;
#[cfg(feature = "serve")]
pub mod serve;
pub mod store;
mod tagger;
#[cfg(feature = "train")]
pub mod train;

// Public only for the `hanspan` command. These may change in any release.
#[doc(hidden)]
pub mod download;
#[cfg(feature = "train")]
#[doc(hidden)]
pub mod experiment;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod stream;
#[doc(hidden)]
pub mod terminal;
#[doc(hidden)]
pub mod text;

#[cfg(feature = "train")]
pub use config::Config;
#[doc(inline)]
pub use corpus::{Document, Span};
pub use error::{Error, ErrorKind, Result};
pub use tagger::{Dictionary, Entity, Source, Tagger, evaluate};
#[cfg(feature = "train")]
#[doc(inline)]
pub use train::{TrainOptions, train};
