//! Corpus files: telling their formats apart, and the checks that every reader shares.

mod brat;
mod conll;
#[cfg(all(test, feature = "cli"))]
mod fuzz;
mod json;
mod offsets;
mod tagged;
#[cfg(test)]
mod tests;
mod write;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rustc_hash::FxHashSet;
pub use write::{Target, write, write_conll};

use super::{Document, Encoding, MAX_LABELS, read_text, splits::overlapping};
use crate::{Error, Result};

const MAX_LABEL_CHARS: usize = 100;

/// A corpus format that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// A token and its BIO, BMES, BIOES or BILOU tag on each line
    #[cfg_attr(feature = "cli", value(aliases = ["bio", "bmes", "bioes", "bilou"]))]
    Conll,
    /// CoNLL with each character followed by its position in its word
    Weibo,
    /// JSON records with a text and a list of spans, as doccano exports them
    #[cfg_attr(feature = "cli", value(aliases = ["doccano", "json"]))]
    Jsonl,
    /// The output of `predict`: only `entities` counts, never labels that passed through
    Predictions,
    /// Label Studio's JSON export
    LabelStudio,
    /// CLUENER's records, whose ends are inclusive
    Cluener,
    /// CCKS and Yidu-S4K records
    #[cfg_attr(feature = "cli", value(alias = "yidu"))]
    Ccks,
    /// A list of tokens and a list of tags, as JSON or on either side of a tab
    Tokens,
    /// brat's .txt and .ann files: one pair, or a folder of them
    Brat,
}

/// How to read a corpus file.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// The format; recognised by content if `None`.
    pub format: Option<Format>,
    /// The text encoding.
    pub encoding: Encoding,
}

/// Reads a corpus file (`-` is standard input), and logs a warning for each kind of oddity in it.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Vec<Document>> {
    if options.format.map_or_else(|| brat::recognises(path), |format| format == Format::Brat) {
        return brat::read(path, options.encoding);
    }
    let name = if path == Path::new("-") { Path::new("<stdin>") } else { path };
    parse(&read_text(path, options.encoding)?, name, options.format)
}

/// The documents of several files, in order.
pub fn read_all(paths: &[PathBuf], options: &ReadOptions) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        documents.extend(read(path, options)?);
    }
    Ok(documents)
}

/// As [`read`], for the content of the file called `name`.
pub(super) fn parse(text: &str, name: &Path, format: Option<Format>) -> Result<Vec<Document>> {
    let mut reading = Reading::default();
    match format {
        None | Some(Format::Tokens) if json::recognises(text) => {
            json::parse(text, format, &mut reading)
        }
        None if tagged::recognises_lists(text) => tagged::parse_lists(text, &mut reading),
        Some(Format::Tokens) => tagged::parse_lists(text, &mut reading),
        None | Some(Format::Conll | Format::Weibo) => conll::parse(text, format, &mut reading),
        Some(_) => json::parse(text, format, &mut reading),
    }
    .map_err(|error| error.in_file(name))?;
    if reading.documents.is_empty() {
        return Err(Error::input("the file holds no labelled documents").in_file(name));
    }
    reading.warn(name);
    Ok(reading.documents)
}

/// Something that can be read, but that the user should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Oddity {
    StrayTag,
    Unclosed,
    Overlap,
    Repeat,
    Recounted,
    Unlabelled,
    Disagreement,
    AlsoPredicted,
    Fragments,
}

impl Oddity {
    fn describe(self) -> &'static str {
        match self {
            Self::StrayTag => "ill-formed tags: an entity has no B- tag, and starts here anyway",
            Self::Unclosed => "ill-formed tags: an entity has no end tag, and ends here anyway",
            Self::Overlap => "spans overlap; all are scored, but only the longer is trained on",
            Self::Repeat => "a span is listed twice, and counts once",
            Self::Recounted => {
                "offsets count UTF-16 units or bytes, or include their end; they were corrected \
                 to match each entity's text"
            }
            Self::Unlabelled => "a task has no finished annotation, and is left out",
            Self::Disagreement => {
                "a task has several annotations; the ground truth is read, or else the last"
            }
            Self::AlsoPredicted => {
                "a record has both labels and `entities`; the labels are read (--from predictions \
                 reads `entities`)"
            }
            Self::Fragments => "an entity is discontinuous; each part is read as an entity",
        }
    }
}

/// What a reader has found so far.
#[derive(Default)]
struct Reading {
    documents: Vec<Document>,
    labels: FxHashSet<String>,
    /// The first line and the count of each.
    oddities: BTreeMap<Oddity, (usize, usize)>,
    /// The file's scheme marks ends, so that an entity without one is ill-formed.
    marks_ends: bool,
}

impl Reading {
    fn note(&mut self, oddity: Oddity, line: usize) {
        self.oddities.entry(oddity).or_insert((line, 0)).1 += 1;
    }

    /// Takes the document that starts at `line`, whose spans lie within its text.
    fn push(&mut self, mut document: Document, line: usize) -> Result<()> {
        for span in &document.spans {
            if !self.labels.contains(&span.label) {
                self.add_label(&span.label).map_err(|error| error.at_line(line))?;
            }
        }
        let listed = document.spans.len();
        document.spans.sort_unstable();
        document.spans.dedup();
        (document.spans.len()..listed).for_each(|_| self.note(Oddity::Repeat, line));
        overlapping(&document.spans).for_each(|_| self.note(Oddity::Overlap, line));
        self.documents.push(document);
        Ok(())
    }

    fn add_label(&mut self, label: &str) -> Result<()> {
        let fits = (1..=MAX_LABEL_CHARS).contains(&label.chars().count());
        if !fits || label.contains(char::is_control) {
            return Err(Error::input(format!("{} can't be a label", quote(label))).with_help(
                format!("a label has 1 to {MAX_LABEL_CHARS} characters, and no control character"),
            ));
        }
        if self.labels.len() == MAX_LABELS {
            return Err(Error::input(format!("the file has more than {MAX_LABELS} labels"))
                .with_help("a label is an entity's type, such as PER, not its text or number"));
        }
        self.labels.insert(label.to_owned());
        Ok(())
    }

    /// Logs the oddities so far, and forgets them.
    fn warn(&mut self, name: &Path) {
        for (oddity, (line, count)) in std::mem::take(&mut self.oddities) {
            if oddity != Oddity::Unclosed || self.marks_ends {
                log::warn!("{}:{line}: {} ({count} in all)", name.display(), oddity.describe());
            }
        }
    }
}

/// The start of the user's text, escaped so that it is safe to show in a terminal.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Numbered lines, less the byte-order marks that joining files leaves at their starts.
fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let lines = text.split('\n').map(|line| {
        let line = line.trim_end_matches('\r');
        // Before a separator, the mark is a token of its own.
        line.strip_prefix('\u{feff}').filter(|rest| !rest.starts_with([' ', '\t'])).unwrap_or(line)
    });
    (1..).zip(lines)
}
