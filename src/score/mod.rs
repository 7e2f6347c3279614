//! Entity precision, recall and F1. An entity is correct when its span and its label are both exact.

mod counts;

pub use counts::{Counts, LabelScores, Metrics, Scores};
