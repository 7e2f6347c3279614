//! The user's own terms, which override the model at prediction.

use std::{collections::BTreeMap, path::Path};

use aho_corasick::AhoCorasick;
use indexmap::{IndexMap, IndexSet};
use sha2::{Digest, Sha256};

use super::{Entity, Source};
use crate::{
    Error, Result,
    corpus::{self, Encoding},
};

/// Terms and their labels, matched as written, except that all kinds of space are alike.
#[derive(Clone, Debug)]
pub struct Dictionary {
    terms: AhoCorasick,
    /// For each term, its place in `labels`.
    label_of: Vec<usize>,
    labels: IndexSet<String>,
    sha256: Sha256,
}

impl Dictionary {
    /// Reads a term, a tab and a label from each line. A `.csv` file has a comma for the tab.
    pub fn read(path: &Path, encoding: Encoding) -> Result<Self> {
        let is_csv = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
        Self::parse(&corpus::read_text(path, encoding)?, if is_csv { b',' } else { b'\t' })
            .map_err(|error| error.in_file(path))
    }

    fn parse(table: &str, delimiter: u8) -> Result<Self> {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut labels = IndexSet::new();
        let mut entries = IndexMap::new();
        // The reader places a record before the blank lines that precede it.
        let line_at = |byte: usize| {
            let start = table.len() - table[byte..].trim_start_matches(['\r', '\n']).len();
            table[..start].matches('\n').count() + 1
        };
        for record in reader.from_reader(table.as_bytes()).records() {
            let record = record.map_err(Error::input)?;
            let byte = record.position().map_or(0, |position| position.byte() as usize);
            let cells: Vec<_> = record.iter().filter(|cell| !cell.is_empty()).collect();
            let (term, label) = match cells[..] {
                [] => continue,
                [term, label] if !record.as_slice().contains('\n') => (term, label),
                _ => return Err(not_an_entry(&cells, delimiter).at_line(line_at(byte))),
            };
            let label = labels.insert_full(label.to_owned()).0;
            let &mut (known, first) = entries.entry(plain_spaces(term)).or_insert((label, byte));
            if known != label {
                let (now, before, first) = (&labels[label], &labels[known], line_at(first));
                let clash = format!("{term:?} is {now} here but {before} on line {first}");
                return Err(Error::input(clash)
                    .at_line(line_at(byte))
                    .with_help("give each term one label, and put the term in the first column"));
            }
        }
        if entries.is_empty() {
            log::warn!("the dictionary has no entries");
        }
        let terms = AhoCorasick::new(entries.keys()).map_err(Error::input)?;
        let label_of = entries.values().map(|&(label, _)| label).collect();
        Ok(Self { terms, label_of, labels, sha256: Sha256::new_with_prefix(table) })
    }

    /// The labels that the entries use.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(String::as_str)
    }

    /// The hash of the file that it came from.
    pub(crate) fn sha256(&self) -> &Sha256 {
        &self.sha256
    }

    /// Merges the terms in `text` with the model's `entities`, which are in order and don't overlap.
    /// A term replaces every entity it touches, unless it lies inside a longer one.
    pub fn apply(&self, text: &str, mut entities: Vec<Entity>) -> Vec<Entity> {
        let mut terms = self.find(text);
        entities.retain(|entity| {
            overlapping(&terms, entity).all(|term| {
                let inside = entity.start <= term.start && term.end <= entity.end;
                inside && term.end - term.start < entity.end - entity.start
            })
        });
        terms.retain(|term| overlapping(&entities, term).next().is_none());
        entities.append(&mut terms);
        entities.sort_by_key(|entity| entity.start);
        entities
    }

    /// The leftmost, then longest, terms that don't cut a Latin word or a number in two.
    fn find(&self, original: &str) -> Vec<Entity> {
        let (text, mut unread) = (&plain_spaces(original), original.chars());
        let bytes = text.as_bytes();
        let cuts = |at: usize| {
            let pair = at.checked_sub(1).and_then(|before| bytes.get(before..=at));
            pair.is_some_and(|pair| {
                pair.iter().all(u8::is_ascii_alphabetic) || pair.iter().all(u8::is_ascii_digit)
            })
        };
        // Matches come in order of their ends, so a longer one replaces a shorter one.
        let mut longest = BTreeMap::new();
        for found in self.terms.find_overlapping_iter(text) {
            if !cuts(found.start()) && !cuts(found.end()) {
                longest.insert(found.start(), found);
            }
        }
        let (mut terms, mut byte, mut end) = (Vec::new(), 0, 0);
        for found in longest.into_values() {
            if found.start() < byte {
                continue;
            }
            let gap = text[byte..found.start()].chars().count();
            let (start, length) = (end + gap, text[found.range()].chars().count());
            let term = unread.by_ref().skip(gap).take(length).collect();
            (byte, end) = (found.end(), start + length);
            let label = self.labels[self.label_of[found.pattern().as_usize()]].clone();
            let source = Source::Dictionary;
            terms.push(Entity { start, end, label, text: term, score: 1.0, source });
        }
        terms
    }
}

/// Names copied from pages and spreadsheets often hold no-break or full-width spaces.
fn plain_spaces(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() && !c.is_control(), " ")
}

fn overlapping<'a>(sorted: &'a [Entity], with: &'a Entity) -> impl Iterator<Item = &'a Entity> {
    let first = sorted.partition_point(|entity| entity.end <= with.start);
    sorted[first..].iter().take_while(|entity| entity.start < with.end)
}

fn not_an_entry(cells: &[&str], delimiter: u8) -> Error {
    if cells.iter().any(|cell| cell.contains('\n')) {
        return Error::input("a quotation mark is not closed on this line")
            .with_help(r#"write a term that begins with one as a spreadsheet does: """term""""#);
    }
    let separator = if delimiter == b',' { "a comma" } else { "a tab" };
    let found =
        if cells.len() == 1 { "one column".into() } else { format!("{} columns", cells.len()) };
    Error::input(format!("expected a term, {separator} and a label, but found {found}")).with_help(
        "write one entry a line; columns are split at commas in .csv files, else at tabs",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `term/LABEL` for each entity left when `table` meets the model's `(start, end)` spans.
    fn merged(table: &str, text: &str, model: &[(usize, usize)]) -> Vec<String> {
        let entity = |&(start, end): &(usize, usize)| {
            let text = text.chars().take(end).skip(start).collect();
            Entity { start, end, label: "M".into(), text, score: 0.5, source: Source::Model }
        };
        let dictionary = Dictionary::parse(table, b'\t').unwrap();
        let entities = dictionary.apply(text, model.iter().map(entity).collect());
        entities.iter().map(|entity| format!("{}/{}", entity.text, entity.label)).collect()
    }

    #[test]
    fn a_term_inside_a_longer_entity_yields_to_it() {
        assert_eq!(merged("北京\tLOC", "北京大学在北京", &[(0, 4)]), ["北京大学/M", "北京/LOC"]);
    }

    #[test]
    fn a_term_replaces_entities_that_it_equals_covers_or_crosses() {
        for model in [&[(1, 3)][..], &[(1, 2), (2, 3)], &[(2, 5)]] {
            assert_eq!(merged("北京\tLOC", "在北京大学", model), ["北京/LOC"]);
        }
    }

    #[test]
    fn a_term_returns_when_the_entity_around_it_is_replaced() {
        let found = merged("北京\tLOC\n大学生\tPER", "北京大学生", &[(0, 4)]);
        assert_eq!(found, ["北京/LOC", "大学生/PER"]);
    }

    #[test]
    fn the_longest_term_that_cuts_no_latin_word_wins() {
        let table = "Bank\tA\nBank of China\tB\nkg\tC";
        let found = merged(table, "Bank of China、Bank of Chinatown、Banker、5kg", &[]);
        assert_eq!(found, ["Bank of China/B", "Bank/A", "kg/C"]);
    }

    #[test]
    fn any_kind_of_space_matches_any_other() {
        let found = merged("A\u{a0}B\tX", "\u{a0}A\u{3000}B和A B", &[]);
        assert_eq!(found, ["A\u{3000}B/X", "A B/X"]);
    }

    #[test]
    fn a_spreadsheets_quotes_padding_and_empty_rows_are_dropped() {
        let table = "\t\t\n\"A, Ltd\"\tORG\t\n\n\u{3000}北京 \t LOC\n北京\tLOC\n";
        assert_eq!(merged(table, "A, Ltd在北京", &[]), ["A, Ltd/ORG", "北京/LOC"]);
    }

    #[test]
    fn a_bad_entry_is_named_by_its_line() {
        let error = |table| Dictionary::parse(table, b'\t').unwrap_err().to_string();
        assert!(error("北京\tLOC\r\n\r\n上海 LOC").starts_with("line 3: expected a term, a tab"));
        assert!(error("\"北京\tLOC\n上海\"\tLOC").starts_with("line 1: a quotation mark"));
        assert!(
            error("\n北京\tLOC\n北京\tORG")
                .starts_with("line 3: \"北京\" is ORG here but LOC on line 2")
        );
    }
}
