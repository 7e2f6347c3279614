//! A document taken apart at its entities' edges, so that edits can't shift a span.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Document, Span};

/// What opens or closes a LaTeX formula.
pub(super) const DELIMITER: &str = r"\$\$?|\\[()\[\]]";

/// Entity `i` stands between gaps `i` and `i + 1`.
pub(super) struct Pieces<'a> {
    pub gaps: Vec<String>,
    /// The text and label of each entity.
    pub entities: Vec<(String, &'a str)>,
}

impl<'a> Pieces<'a> {
    /// `None` if spans overlap or leave the text.
    pub fn split(document: &'a Document) -> Option<Self> {
        let chars: Vec<char> = document.text.chars().collect();
        let (mut gaps, mut entities, mut end) = (Vec::new(), Vec::new(), 0);
        for span in &document.spans {
            gaps.push(chars.get(end..span.start)?.iter().collect());
            entities.push((chars.get(span.start..span.end)?.iter().collect(), span.label.as_str()));
            end = span.end;
        }
        gaps.push(chars[end..].iter().collect());
        Some(Self { gaps, entities })
    }

    pub fn join(self) -> Document {
        let mut document = Document::default();
        let (mut entities, mut end) = (self.entities.into_iter(), 0);
        for gap in self.gaps {
            document.text += &gap;
            if let Some((text, label)) = entities.next() {
                let start = end + gap.chars().count();
                end = start + text.chars().count();
                document.text += &text;
                document.spans.push(Span::new(start, end, label));
            }
        }
        document
    }
}

/// Whether `text` ends inside a formula if it starts outside one, and the reverse.
pub(super) fn crosses_formula_edge(text: &str) -> bool {
    static DELIMITERS: LazyLock<Regex> = LazyLock::new(|| Regex::new(DELIMITER).unwrap());
    DELIMITERS.find_iter(text).count() % 2 == 1
}

/// The document that `〔OBJ小球〕落地` describes. Labels have three letters.
#[cfg(test)]
pub(super) fn marked(text: &str) -> Document {
    let parts = || text.split(['〔', '〕']);
    let entities =
        parts().skip(1).step_by(2).map(|entity| (entity[3..].to_owned(), &entity[..3])).collect();
    Pieces { gaps: parts().step_by(2).map(String::from).collect(), entities }.join()
}
