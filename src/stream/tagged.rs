//! A text with all that was found in it, as `predict` and the server write it.

use serde::Serialize;

use crate::{
    mechanics::{self, Analysis},
    tagger::{Entity, Tagger},
};

/// What `start` and `end` count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Offsets {
    /// Unicode code points, as Python indexes a string
    #[default]
    Chars,
    /// UTF-16 code units, as JavaScript, Java and C# do
    Utf16,
    /// UTF-8 bytes, as Rust and Go do
    Bytes,
}

/// A text, its entities and, from a mechanics model, its quantities.
#[derive(Clone, Debug, Serialize)]
pub struct Tagged<'a> {
    /// The text as given.
    pub text: &'a str,
    /// The entities, in order of position.
    pub entities: Vec<Entity>,
    /// Present when the model's config turns quantities on. Its fields stand beside `entities` in JSON.
    #[serde(flatten)]
    pub analysis: Option<Analysis>,
}

impl<'a> Tagged<'a> {
    /// Completes the `entities` that `tagger` found in `text`.
    pub fn new(tagger: &Tagger, text: &'a str, entities: Vec<Entity>) -> Self {
        let analysis = tagger.config().quantities.then(|| mechanics::analyse(text, &entities));
        Self { text, entities, analysis }
    }

    /// Turns every position from code points into `offsets`.
    pub fn counted_in(mut self, offsets: Offsets) -> Self {
        let units = match offsets {
            Offsets::Chars => return self,
            Offsets::Utf16 => char::len_utf16,
            Offsets::Bytes => char::len_utf8,
        };
        let mut before = vec![0];
        for c in self.text.chars() {
            before.push(before[before.len() - 1] + units(c));
        }
        let convert = |start: &mut usize, end: &mut usize| {
            (*start, *end) = (before[*start], before[*end]);
        };
        self.entities.iter_mut().for_each(|it| convert(&mut it.start, &mut it.end));
        if let Some(analysis) = &mut self.analysis {
            analysis.quantities.iter_mut().for_each(|it| convert(&mut it.start, &mut it.end));
            analysis.unclaimed.iter_mut().for_each(|it| convert(&mut it.start, &mut it.end));
        }
        self
    }

    /// The names of the fields in its JSON.
    pub(super) fn field_names(&self) -> &'static [&'static str] {
        const ALL: &[&str] = &["text", "entities", "quantities", "unclaimed", "refers_to_figure"];
        if self.analysis.is_some() { ALL } else { &ALL[..2] }
    }

    /// The whole text, cut at its entities' edges. Positions must still be in code points.
    pub(super) fn pieces(&self) -> Vec<(&'a str, Option<&Entity>)> {
        let (mut pieces, mut rest, mut at) = (Vec::new(), self.text, 0);
        for entity in &self.entities {
            let gap = rest.chars().take(entity.start - at).map(char::len_utf8).sum();
            let (plain, marked) = rest[..gap + entity.text.len()].split_at(gap);
            pieces.extend([(plain, None), (marked, Some(entity))]);
            (rest, at) = (&rest[gap + marked.len()..], entity.end);
        }
        pieces.push((rest, None));
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_names_are_those_of_the_json() {
        for analysis in [None, Some(Analysis::default())] {
            let tagged = Tagged { text: "", entities: Vec::new(), analysis };
            let json = serde_json::to_string(&tagged).unwrap();
            let fields: indexmap::IndexMap<&str, serde_json::Value> =
                serde_json::from_str(&json).unwrap();
            assert_eq!(fields.into_keys().collect::<Vec<_>>(), tagged.field_names());
        }
    }
}
