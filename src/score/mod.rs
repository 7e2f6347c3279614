//! Entity precision, recall and F1. An entity is correct when its span and its label are both exact.

mod comparison;
mod counts;
mod mistakes;

pub use comparison::Comparison;
pub use counts::{Counts, LabelScores, Metrics, Scores};
pub(crate) use mistakes::{Confusion, Kind, Mistake, Side};
