//! What `predict` reads: a text a line, or JSON Lines whose other fields pass through.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::feed::{Feed, Line};
use crate::{
    Error, Result,
    corpus::{Encoding, Lines},
};

/// What each line of the input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum InputFormat {
    /// A text
    Text,
    /// A JSON object with a text field
    Jsonl,
}

/// Texts waiting to be tagged.
pub struct Input {
    pub(super) feed: Feed,
    pub(super) parser: Parser,
}

impl Input {
    /// Starts reading a file, or standard input for `-`. Without a `format` or a `text_field`, the
    /// file's extension or else its first line decides the format, once for all lines.
    pub fn open(
        path: &Path,
        encoding: Encoding,
        format: Option<InputFormat>,
        text_field: Option<&str>,
    ) -> Result<Self> {
        let named_json = path.extension().is_some_and(|ending| {
            ["jsonl", "ndjson", "json"].iter().any(|json| ending.eq_ignore_ascii_case(json))
        });
        let parser = Parser {
            file: Some(if path == "-" { "<stdin>".into() } else { path.into() }),
            format: format.or((named_json || text_field.is_some()).then_some(InputFormat::Jsonl)),
            is_stated: format.is_some(),
            text_field: text_field.unwrap_or("text").to_owned(),
            line: 0,
        };
        let lines = Lines::open(path, encoding)?.map(|line| line.map(|(_, text)| text));
        Ok(Self { feed: Feed::new(lines)?, parser })
    }

    /// Reads every text, up to the first fault.
    pub fn into_texts(self) -> Result<Vec<String>> {
        let Self { feed, mut parser } = self;
        let texts = feed.flatten().map(|line| parser.parse(&line).text.map(Cow::into_owned));
        let help = "write a text on each line, or a JSON object with a \"text\" field";
        texts.collect::<Result<_>>().map_err(|error| match error.help() {
            Some(advice) if !advice.contains("--encoding") => error.with_help(help),
            _ => error,
        })
    }

    /// Texts that are taken as they are, line breaks and braces included.
    pub fn texts(texts: Vec<String>) -> Result<Self> {
        let parser =
            Parser { format: Some(InputFormat::Text), is_stated: true, ..Parser::default() };
        Ok(Self { feed: Feed::new(texts.into_iter().map(Ok))?, parser })
    }
}

/// A JSON object whose values keep their bytes.
pub(super) type Fields<'a> = IndexMap<String, &'a RawValue>;

/// One line of input, understood.
pub(super) struct Record<'a> {
    pub line: usize,
    /// The fields to pass through.
    pub fields: Fields<'a>,
    pub text: Result<Cow<'a, str>>,
}

/// Turns each line of one input, in order, into a record.
#[derive(Default)]
pub(super) struct Parser {
    file: Option<PathBuf>,
    pub format: Option<InputFormat>,
    pub text_field: String,
    /// How many lines it has seen.
    pub line: usize,
    is_stated: bool,
}

impl Parser {
    pub fn parse<'a>(&mut self, line: &'a Line) -> Record<'a> {
        self.line += 1;
        let mut fields = Fields::new();
        let text = match line {
            Ok(line) => self.text(line, &mut fields),
            Err(error) => Err(error.clone()),
        };
        let text = text.map_err(|error| match &self.file {
            Some(file) => error.at_line(self.line).in_file(file),
            None => error,
        });
        Record { line: self.line, fields, text }
    }

    fn text<'a>(&mut self, line: &'a str, fields: &mut Fields<'a>) -> Result<Cow<'a, str>> {
        let start = line.trim_start();
        if start.is_empty() {
            return Ok(line.into());
        }
        // A file whose lines all end so arrives as one first line.
        if self.line == 1 && self.file.is_some() && line.contains('\r') {
            return Err(Error::input(
                "this line holds a bare carriage return (CR), but only LF or CRLF ends a line",
            )
            .with_help("save the file with Unix (LF) or Windows (CRLF) line endings"));
        }
        let is_json = start.starts_with('{') || opens_array(start);
        match self.format.get_or_insert(if is_json {
            InputFormat::Jsonl
        } else {
            InputFormat::Text
        }) {
            InputFormat::Text if !self.is_stated && opens(start, '{', '"') => {
                Err(Error::input("this is a JSON record, but the first line is plain text")
                    .with_help("say what the lines hold, with --from jsonl or --from text"))
            }
            InputFormat::Text => Ok(line.into()),
            InputFormat::Jsonl if opens_array(start) => {
                Err(Error::input("this is a JSON array, not JSON Lines")
                    .with_help("put one object on each line, as jq -c \".[]\" does"))
            }
            InputFormat::Jsonl => {
                *fields = serde_json::from_str(line).map_err(|error| {
                    let (cause, byte) = (cause(&error), error.column());
                    Error::input(format!("not a JSON object: {cause} at byte {byte}")).with_help(
                        "mend the line, go past it with --on-error record, or use --from text",
                    )
                })?;
                self.take_text(fields).map(Cow::Owned)
            }
        }
    }

    fn take_text(&self, fields: &mut Fields) -> Result<String> {
        let name = &self.text_field;
        let Some(value) = fields.get(name) else {
            let present: Vec<_> = fields.keys().take(8).collect();
            return Err(Error::input(format!(
                "the record has no {name:?} field, only {present:?}"
            ))
            .with_help(
                "name the field with --text-field, or go past the line with --on-error record",
            ));
        };
        let text = serde_json::from_str(value.get()).map_err(|error| {
            let problem =
                if value.get().starts_with('"') { cause(&error) } else { "not a string".into() };
            Error::input(format!("the {name:?} field can't be used: {problem}"))
                .with_help("mend the line, or go past it with --on-error record")
        });
        // `text` is written anew, and half a surrogate pair would make the error's line unreadable.
        if name == "text" || text.is_err() {
            fields.shift_remove(name);
        }
        text
    }
}

fn opens(line: &str, first: char, second: char) -> bool {
    line.strip_prefix(first).is_some_and(|rest| rest.trim_start().starts_with(second))
}

fn opens_array(line: &str) -> bool {
    opens(line, '[', '{') || line.trim_end() == "["
}

/// The parser's message without its line number, which is always 1.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    // The parser may quote a whole value.
    cause.chars().take(120).collect()
}
