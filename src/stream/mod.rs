//! Tagging a stream of lines in bounded memory: one result for each line, in order.

mod feed;
mod format;
mod input;
mod job;
mod journal;
mod tagged;

pub use format::OutputFormat;
pub(crate) use format::csv::text_cell;
pub use input::{Input, InputFormat};
pub use job::{Job, OnError, Summary};
pub use journal::OutputFile;
pub use tagged::{Offsets, Tagged};
