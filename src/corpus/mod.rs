//! Documents and spans, and the files they are kept in.

mod check;
mod dataset;
mod document;
mod formats;
mod lines;
mod splits;
mod tags;

pub use check::{Findings, check};
pub use dataset::Dataset;
pub use document::{Document, Span};
pub use formats::{Format, ReadOptions, Target, read, read_all, write, write_conll};
pub use lines::Encoding;
#[doc(hidden)]
pub use lines::{Lines, read_text};
pub use splits::{Splits, fingerprint, hold_out, labels, without_overlaps};
pub use tags::Scheme;
#[doc(hidden)]
pub use tags::TagSet;

/// The CRF's work grows with the square of this.
pub(crate) const MAX_LABELS: usize = 500;
