//! Turning the offsets that a file gives into spans, checked against the entities' own text.

use super::quote;
use crate::{Error, Result, Span};

/// A span as a file gives it.
pub(super) struct Mention<'a> {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) label: &'a str,
    /// The entity's text, where the format repeats it.
    pub(super) surface: Option<&'a str>,
}

/// A text, with the byte offset of each character and of its end.
pub(super) struct Ruler<'a> {
    text: &'a str,
    bytes: Vec<usize>,
}

impl<'a> Ruler<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, bytes: offsets(text, char::len_utf8) }
    }

    /// The characters `start..end`, unless they are none or out of range.
    pub(super) fn slice(&self, start: usize, end: usize) -> Option<&'a str> {
        self.text.get(*self.bytes.get(start)?..*self.bytes.get(end)?).filter(|s| !s.is_empty())
    }

    /// The spans, and whether the offsets had to be read as something other than code points.
    ///
    /// Another reading is taken only if every entity's text confirms it.
    pub(super) fn resolve(&self, mentions: &[Mention<'_>]) -> Result<(Vec<Span>, bool)> {
        let plain = mentions.iter().map(|m| self.span(m, m.start, m.end).ok_or(m));
        let wrong = match plain.collect() {
            Ok(spans) => return Ok((spans, false)),
            Err(mention) => mention,
        };
        if mentions.iter().all(|mention| mention.surface.is_some()) {
            let counted_in = |units: &[usize]| -> Option<Vec<Span>> {
                let index = |offset| units.binary_search(&offset).ok();
                mentions.iter().map(|m| self.span(m, index(m.start)?, index(m.end)?)).collect()
            };
            let inclusive =
                || mentions.iter().map(|m| self.span(m, m.start, m.end.checked_add(1)?)).collect();
            let spans = counted_in(&offsets(self.text, char::len_utf16))
                .or_else(|| counted_in(&self.bytes))
                .or_else(inclusive);
            if let Some(spans) = spans {
                return Ok((spans, true));
            }
        }
        Err(self.explain(wrong))
    }

    pub(super) fn span(&self, mention: &Mention<'_>, start: usize, end: usize) -> Option<Span> {
        let slice = self.slice(start, end)?;
        // Label Studio escapes the line breaks in an entity's text.
        let agrees = |surface: &str| surface == slice || surface == slice.replace('\n', "\\n");
        mention.surface.is_none_or(agrees).then(|| Span::new(start, end, mention.label.trim()))
    }

    fn explain(&self, &Mention { start, end, surface, .. }: &Mention<'_>) -> Error {
        let problem = match (self.slice(start, end), surface) {
            (Some(slice), Some(surface)) => format!("is {}, not {}", quote(slice), quote(surface)),
            _ if start >= end => "is empty or reversed".into(),
            _ => format!("runs past the text's {} characters", self.bytes.len() - 1),
        };
        let help = if self.text.chars().any(|character| character.len_utf16() == 2) {
            "offsets count code points; this text has characters past U+FFFF, which a tool that \
             counts UTF-16 units counts twice"
        } else {
            "offsets count characters from 0, and the end is exclusive; was the text edited after \
             it was labelled?"
        };
        Error::input(format!("span [{start}, {end}) {problem}")).with_help(help)
    }
}

fn offsets(text: &str, width: impl Fn(char) -> usize) -> Vec<usize> {
    let ends = text.chars().scan(0, |offset, character| {
        *offset += width(character);
        Some(*offset)
    });
    [0].into_iter().chain(ends).collect()
}
