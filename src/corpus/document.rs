//! Labelled text.

/// A labelled stretch of a text, in Unicode code points, end exclusive.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    /// The first character.
    pub start: usize,
    /// One past the last character.
    pub end: usize,
    /// The entity's type.
    pub label: String,
}

impl Span {
    /// The characters `start..end`, labelled `label`.
    pub fn new(start: usize, end: usize, label: impl Into<String>) -> Self {
        Self { start, end, label: label.into() }
    }
}

/// A text as the user gave it, and its entities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    /// The untouched text.
    pub text: String,
    /// The entities, in order of position.
    pub spans: Vec<Span>,
}
