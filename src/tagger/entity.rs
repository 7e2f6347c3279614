//! What a tagger finds.

use serde::{Deserialize, Serialize};

use crate::Span;

/// What found an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The network.
    Model,
    /// The user's dictionary.
    Dictionary,
}

/// A named entity. Offsets count Unicode code points in the text as it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entity {
    /// The first character.
    pub start: usize,
    /// One past the last character.
    pub end: usize,
    /// The entity's type.
    pub label: String,
    /// Exactly the text's characters `start..end`.
    pub text: String,
    /// The probability of this exact span and label.
    pub score: f32,
    /// What found it.
    pub source: Source,
}

impl From<&Entity> for Span {
    fn from(entity: &Entity) -> Self {
        Self::new(entity.start, entity.end, &entity.label)
    }
}
