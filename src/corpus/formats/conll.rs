//! CoNLL: a token a line, its tag beside it, and a blank line between sentences.

use std::fmt;

use super::{
    Format, Reading, numbered_lines, quote,
    tagged::{Sentence, parse_tag, unknown_tag},
};
use crate::{Error, Result};

/// How many tokens decide the file's layout.
const SAMPLE: usize = 50;

/// Which columns hold what.
struct Layout {
    columns: usize,
    token: usize,
    tag: usize,
    /// Each token ends in its position in its word, as in the Weibo corpus.
    positions: bool,
}

impl Layout {
    fn of(text: &str, format: Option<Format>) -> Self {
        let lines = numbered_lines(text).map(|(_, line)| line).filter(|line| !is_break(line));
        let mut rows: Vec<Vec<&str>> = Vec::new();
        for line in lines.clone().take(SAMPLE) {
            rows.push(Vec::new());
            split_columns(line, rows.last_mut().expect("one was just pushed"));
        }
        // A line that starts with white space may have that for its token, and so seem short.
        let flush = lines.zip(&rows).find(|(line, _)| !line.starts_with([' ', '\t']));
        let columns = flush.map(|(_, row)| row.len()).or(rows.iter().map(Vec::len).max());
        let columns = columns.unwrap_or(0).max(2);
        rows.retain(|row| row.len() == columns);

        let numbers: Option<Vec<u32>> = rows.iter().map(|row| row[0].parse().ok()).collect();
        let numbered =
            columns > 2 && numbers.is_some_and(|all| all.first().is_some_and(|n| *n < 2));
        let token = usize::from(numbered);
        let has_tags = |&column: &usize| rows.iter().any(|row| parse_tag(row[column]).is_some());
        let tag = (token + 1..columns).rev().find(has_tags).unwrap_or(columns - 1);
        let positions = format.map_or_else(
            || {
                rows.first().is_some_and(|row| row[token].ends_with('0'))
                    && rows.iter().all(|row| without_position(row[token]).is_some())
                    && rows.iter().any(|row| !row[token].is_ascii())
            },
            |format| format == Format::Weibo,
        );
        Self { columns, token, tag, positions }
    }

    /// The token and the tag of a line; `columns` is working space.
    fn pick<'a>(&self, line: &'a str, columns: &mut Vec<&'a str>) -> Result<(&'a str, &'a str)> {
        split_columns(line, columns);
        if columns.len() + 1 == self.columns {
            if self.token == 1 && line.split('\t').count() == self.columns {
                columns.insert(1, " ");
            } else if line.starts_with([' ', '\t']) {
                columns.insert(0, if line.starts_with("\t\t") { "\t" } else { " " });
            }
        }
        if columns.len() != self.columns || line.contains('\r') {
            return Err(misshapen(line, columns.len(), self.columns));
        }
        let mut token = columns[self.token];
        if self.positions && token != " " {
            token = without_position(token).ok_or_else(|| {
                Error::input(format!("token {} has no position after it", quote(token)))
                    .with_help("if digits are part of this file's tokens, pass --from conll")
            })?;
        }
        Ok((token, columns[self.tag]))
    }
}

pub(super) fn parse(text: &str, format: Option<Format>, reading: &mut Reading) -> Result<()> {
    let layout = Layout::of(text, format);
    let (mut sentence, mut columns) = (Sentence::default(), Vec::new());
    let mut is_first = true;
    for (number, line) in numbered_lines(text) {
        if is_break(line) {
            sentence.finish(reading)?;
            continue;
        }
        let (token, tag) = match layout.pick(line, &mut columns) {
            Ok((_, tag)) if is_first && parse_tag(tag).is_none() => Err(unknown_tag(tag)),
            other => other,
        }
        .map_err(|error| if is_first { maybe_not_conll(error) } else { error }.at_line(number))?;
        is_first = false;
        let mut buffer = [0; 4];
        let token = unescape(token).map_or(token, |character| character.encode_utf8(&mut buffer));
        sentence.push(token, tag, number, reading)?;
    }
    sentence.finish(reading)
}

/// CoNLL is what a file is taken for when nothing else fits, so its first line may be anything.
fn maybe_not_conll(error: Error) -> Error {
    let advice = error.help().map_or(String::new(), |help| format!("{help}; "));
    error.with_help(format!(
        "{advice}if this first line is a title, header or comment, remove it; if the file is not \
         CoNLL, pass --from"
    ))
}

fn is_break(line: &str) -> bool {
    line.trim_start().is_empty()
        || line.starts_with("-DOCSTART-")
        || (line.starts_with("# ") && line.contains(" = ") && !line.contains('\r'))
}

/// Splits at tabs if there are any, so that tokens and labels may hold spaces, or else at spaces.
fn split_columns<'a>(line: &'a str, columns: &mut Vec<&'a str>) {
    let space_before_tab = line.starts_with(" \t");
    let line = line.trim_matches([' ', '\t']);
    let separator = if space_before_tab || line.contains('\t') { '\t' } else { ' ' };
    columns.clear();
    let cells = line.split(separator).map(|cell| cell.trim_matches(' '));
    columns.extend(cells.filter(|cell| !cell.is_empty()).map(unquote));
}

/// Spreadsheets save a comma as `","` and a quotation mark as `""""`, even between tabs.
fn unquote(cell: &str) -> &str {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None | Some("") => cell,
        Some(r#""""#) => "\"",
        Some(inner) => inner,
    }
}

fn misshapen(line: &str, found: usize, expected: usize) -> Error {
    if line.contains('\r') {
        return Error::input("a carriage return stands inside the line")
            .with_help("save the file with LF or CRLF line endings");
    }
    if line.contains('\0') {
        return Error::input("the line holds NUL characters")
            .with_help("if the file is UTF-16, pass --encoding utf-16le or utf-16be");
    }
    Error::input(format!("expected {expected} columns, found {found} in {}", quote(line)))
        .with_help("a CoNLL line is a token, a space or tab (not a comma), and a tag")
}

/// `京` of `京1`. The first character is never the position, even if it is a digit.
fn without_position(token: &str) -> Option<&str> {
    let first = token.chars().next()?.len_utf8();
    let end = token.trim_end_matches(|c: char| c.is_ascii_digit()).len().max(first);
    (end < token.len()).then(|| &token[..end])
}

/// A character as a token. Those that would break the line are escaped, as in JSON.
pub(super) struct Escaped(pub(super) char);

impl fmt::Display for Escaped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            '\n' | '\r' | '\t' => self.0.escape_default().fmt(f),
            c if is_invisible(c) => write!(f, "\\u{:04x}", u32::from(c)),
            c => c.fmt(f),
        }
    }
}

fn is_invisible(character: char) -> bool {
    character.is_control() || matches!(character, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

fn unescape(token: &str) -> Option<char> {
    match token.strip_prefix('\\')? {
        "n" => Some('\n'),
        "r" => Some('\r'),
        "t" => Some('\t'),
        other => {
            let digits = other.strip_prefix('u').filter(|digits| digits.len() == 4)?;
            char::from_u32(u32::from_str_radix(digits, 16).ok()?).filter(|&c| is_invisible(c))
        }
    }
}
