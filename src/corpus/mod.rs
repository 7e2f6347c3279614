//! Documents and spans, and the files they are kept in.

mod document;

pub use document::{Document, Span};
