//! Sentences that come as tokens with a tag each.

use std::mem;

use super::{Oddity, Reading, numbered_lines, quote};
use crate::{
    Document, Error, Result,
    corpus::tags::{Role, SpanBuilder, Tag},
};

/// Reads a tag of any scheme; `None` if it is none.
pub(super) fn parse_tag(tag: &str) -> Option<Tag<'_>> {
    let role = match tag.as_bytes() {
        b"O" => return Some(None),
        [b'B', b'-', _, ..] => Role::Begin,
        [b'I' | b'M', b'-', _, ..] => Role::Inside,
        [b'E' | b'L', b'-', _, ..] => Role::End,
        [b'S' | b'U', b'-', _, ..] => Role::Single,
        _ => return None,
    };
    Some(Some((role, tag[2..].trim())))
}

pub(super) fn unknown_tag(tag: &str) -> Error {
    let help = if tag.bytes().all(|byte| byte.is_ascii_digit()) {
        "tags are names, not numbers: the letter O outside entities, and \"B-PER\" or the like inside"
    } else {
        "join the prefix (B, I, M, E, S, L or U) and the type with a hyphen, as in \"B-PER\"; \
         outside entities write \"O\""
    };
    Error::input(format!("tag {} has no known scheme", quote(tag))).with_help(help)
}

/// The sentence being read. Its text is its tokens, with nothing between them.
#[derive(Default)]
pub(super) struct Sentence {
    text: String,
    chars: usize,
    builder: SpanBuilder,
    first_line: usize,
    last_line: usize,
}

impl Sentence {
    pub(super) fn push(
        &mut self,
        token: &str,
        tag: &str,
        line: usize,
        reading: &mut Reading,
    ) -> Result<()> {
        let tag = parse_tag(tag).ok_or_else(|| unknown_tag(tag).at_line(line))?;
        if token.is_empty() {
            return Err(Error::input("a token is empty").at_line(line));
        }
        if self.text.is_empty() {
            self.first_line = line;
        }
        let (start, was_open) = (self.chars, self.builder.open);
        self.text.push_str(token);
        self.chars += token.chars().count();
        if !self.builder.push(tag, start..self.chars) {
            if was_open {
                reading.note(Oddity::Unclosed, self.last_line);
            }
            if tag.is_some_and(|(role, _)| role.continues()) {
                reading.note(Oddity::StrayTag, line);
            }
        }
        reading.marks_ends |= tag.is_some_and(|(role, _)| role.closes());
        self.last_line = line;
        Ok(())
    }

    /// Hands the sentence over if it has any tokens, and starts the next.
    pub(super) fn finish(&mut self, reading: &mut Reading) -> Result<()> {
        let Self { text, builder, first_line, last_line, .. } = mem::take(self);
        if builder.open {
            reading.note(Oddity::Unclosed, last_line);
        }
        if text.is_empty() {
            return Ok(());
        }
        reading.push(Document { text, spans: builder.spans }, first_line)
    }
}

/// Reads one sentence from a list of tokens and a list of tags.
pub(super) fn push_lists(
    tokens: &[&str],
    tags: &[&str],
    line: usize,
    reading: &mut Reading,
) -> Result<()> {
    if tokens.len() != tags.len() {
        let message = format!("there are {} tokens but {} tags", tokens.len(), tags.len());
        return Err(Error::input(message).with_help("give each token one tag").at_line(line));
    }
    if tokens.is_empty() {
        return reading.push(Document::default(), line);
    }
    let mut sentence = Sentence::default();
    for (token, tag) in tokens.iter().zip(tags) {
        sentence.push(token, tag, line, reading)?;
    }
    sentence.finish(reading)
}

/// A text's characters, as tokens.
pub(super) fn characters(text: &str) -> Vec<&str> {
    text.split_inclusive(|_| true).collect()
}

/// The tokens and tags of `北 京⇥B-LOC I-LOC`. PaddleNLP's files have U+0002 for the spaces.
fn split_lists(line: &str) -> Option<(Vec<&str>, Vec<&str>)> {
    let (text, tags) = line.trim_end().rsplit_once('\t')?;
    let separator = if tags.contains('\u{2}') { '\u{2}' } else { ' ' };
    let tags: Vec<_> = tags.split(separator).filter(|tag| !tag.is_empty()).collect();
    let tokens: Vec<_> = text.split(separator).filter(|token| !token.is_empty()).collect();
    let unspaced = tokens.len() != tags.len() && text.chars().count() == tags.len();
    Some((if unspaced { characters(text) } else { tokens }, tags))
}

pub(super) fn recognises_lists(text: &str) -> bool {
    numbered_lines(text).take(10).filter_map(|(_, line)| split_lists(line)).any(|(tokens, tags)| {
        tags.len() > 1 && tokens.len() > 1 && tags.iter().all(|tag| parse_tag(tag).is_some())
    })
}

/// Reads a sentence a line: its tokens, a tab, its tags.
pub(super) fn parse_lists(text: &str, reading: &mut Reading) -> Result<()> {
    for (number, line) in numbered_lines(text) {
        if line.trim().is_empty() || line == "text_a\tlabel" {
            continue;
        }
        let (tokens, tags) = split_lists(line).ok_or_else(|| {
            Error::input("there is no tab between the tokens and their tags").at_line(number)
        })?;
        push_lists(&tokens, &tags, number, reading)?;
    }
    Ok(())
}
