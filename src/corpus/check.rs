//! Finding what will spoil a training run before it starts.

use std::{collections::BTreeMap, fmt};

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_width::UnicodeWidthStr;

use super::{Document, Splits, formats::quote, splits::overlapping};

const NAMES: [&str; 3] = ["train", "dev", "test"];
/// A label with fewer training entities than this is rare.
const RARE: usize = 20;

/// A corpus's counts, which display as a table, and its faults.
#[derive(Clone, Debug)]
pub struct Findings {
    present: [bool; 3],
    counts: Vec<(&'static str, [usize; 3])>,
    labels: BTreeMap<String, [usize; 3]>,
    warnings: Vec<String>,
}

/// The documents of one split that have some fault.
#[derive(Default)]
struct Tally<'a> {
    count: usize,
    first: Option<(usize, &'a str)>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, count: usize, index: usize, document: &'a Document) {
        self.count += count;
        if count > 0 {
            self.first.get_or_insert((index + 1, &document.text));
        }
    }
}

/// What one pass over a split finds.
#[derive(Default)]
struct Survey<'a> {
    lengths: Vec<usize>,
    overlaps: usize,
    unseen_characters: usize,
    spaced: Tally<'a>,
    conflicts: Tally<'a>,
    leaks: Tally<'a>,
    garbled: Tally<'a>,
}

/// Counts a corpus and looks for its faults. Ill-formed tags and overlaps are warned of on reading,
/// where their lines are known.
pub fn check(splits: &Splits) -> Findings {
    let parts = [&splits.train, &splits.dev, &splits.test];
    let mut surveys: [Survey<'_>; 3] = Default::default();
    let mut labels = BTreeMap::<&str, [usize; 3]>::new();
    let mut first_copies = FxHashMap::<&str, (usize, &Document)>::default();
    let mut trained = vec![false; char::MAX as usize + 1];
    let mut chars = Vec::new();
    for (split, survey) in surveys.iter_mut().enumerate() {
        for (index, document) in parts[split].iter().enumerate() {
            chars.clear();
            chars.extend(document.text.chars());
            survey.lengths.push(chars.len());
            if split == 0 {
                chars.iter().for_each(|&c| trained[c as usize] = true);
            } else if !splits.train.is_empty() {
                survey.unseen_characters += chars.iter().filter(|&&c| !trained[c as usize]).count();
            }
            survey.garbled.add(
                chars.contains(&char::REPLACEMENT_CHARACTER).into(),
                index,
                document,
            );
            survey.overlaps += overlapping(&document.spans).count();
            for span in &document.spans {
                labels.entry(&span.label).or_default()[split] += 1;
                let is_space = |at: usize| chars.get(at).is_some_and(|c| c.is_whitespace());
                let spaced = is_space(span.start) || is_space(span.end.saturating_sub(1));
                survey.spaced.add(spaced.into(), index, document);
            }
            let (home, first) = *first_copies.entry(&document.text).or_insert((split, document));
            survey.leaks.add((home != split).into(), index, document);
            survey.conflicts.add((first.spans != document.spans).into(), index, document);
        }
        survey.lengths.sort_unstable();
    }

    let row = |measure: fn(&Survey<'_>) -> usize| surveys.each_ref().map(measure);
    let entities = [0, 1, 2].map(|split| labels.values().map(|counts| counts[split]).sum());
    let counts = vec![
        ("documents", row(|s| s.lengths.len())),
        ("entities", entities),
        ("characters", row(|s| s.lengths.iter().sum())),
        ("median length", row(|s| s.lengths.get(s.lengths.len() / 2).copied().unwrap_or(0))),
        ("longest", row(|s| s.lengths.last().copied().unwrap_or(0))),
        ("characters not in train", row(|s| s.unseen_characters)),
        ("overlapping spans", row(|s| s.overlaps)),
        ("spans edged with space", row(|s| s.spaced.count)),
        ("texts labelled differently", row(|s| s.conflicts.count)),
        ("texts leaked from a split", row(|s| s.leaks.count)),
    ];
    let present = parts.map(|documents| !documents.is_empty());
    let mut warnings = if present[0] { label_warnings(&labels) } else { Vec::new() };
    for (split, survey) in surveys.iter().enumerate() {
        if present[split] && entities[split] == 0 {
            warnings.push(format!("{} has no entities; is it the labelled file?", NAMES[split]));
        }
        warnings.extend(survey.warnings(NAMES[split]));
    }
    let labels = labels.into_iter().map(|(label, counts)| (label.to_owned(), counts)).collect();
    Findings { present, counts, labels, warnings }
}

impl Survey<'_> {
    fn warnings(&self, split: &str) -> impl Iterator<Item = String> {
        let faults = [
            (&self.spaced, "spans that start or end with white space", "trim them"),
            (&self.conflicts, "repeated texts with other labels", "keep one labelling"),
            (&self.leaks, "texts that an earlier split also has", "they flatter the scores"),
            (&self.garbled, "texts with U+FFFD", "an earlier tool used the wrong encoding"),
        ];
        faults.into_iter().filter_map(move |(tally, fault, advice)| {
            let (number, text) = tally.first?;
            let (count, text) = (tally.count, quote(text));
            Some(format!(
                "{split} has {fault} ({count}, first in document {number}, {text}); {advice}"
            ))
        })
    }
}

fn label_warnings(labels: &BTreeMap<&str, [usize; 3]>) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut rare = Vec::new();
    let mut spellings = FxHashMap::default();
    for (label, &[train, dev, test]) in labels {
        if train == 0 {
            warnings.push(format!(
                "label {label} is not in train; its entities ({dev} in dev, {test} in test) will be \
                 scored as missed"
            ));
        } else if train < RARE {
            rare.push(format!("{label} ({train})"));
        }
        let letters: String = label.nfkc().filter(|c| c.is_alphanumeric()).collect();
        if let Some(other) = spellings.insert(letters.to_lowercase(), label) {
            warnings
                .push(format!("labels {other} and {label} are spelt almost alike; are they one?"));
        }
    }
    if !rare.is_empty() {
        warnings.push(format!(
            "rare labels, with under {RARE} entities in train: {}; label more of them, or merge them",
            rare.join(", ")
        ));
    }
    warnings
}

impl Findings {
    /// One sentence for each fault, with what to do about it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts.iter().map(|(name, counts)| (*name, counts));
        let labels = self.labels.iter().map(|(label, counts)| (label.as_str(), counts));
        let width =
            counts.clone().chain(labels.clone()).map(|row| row.0.width()).max().unwrap_or(0);
        let row = |name: &str, cells: [String; 3]| {
            let shown = cells.iter().zip(self.present).filter(|(_, present)| *present);
            let cells: String = shown.map(|(cell, _)| format!(" {cell:>9}")).collect();
            format!("{name}{}{cells}", " ".repeat(width - name.width()))
        };
        let heading = |name| row(name, NAMES.map(String::from));
        let numbers =
            |(name, counts): (&str, &[usize; 3])| row(name, counts.map(|n| n.to_string()));
        let mut lines = vec![heading("")];
        lines.extend(counts.map(numbers));
        lines.extend([String::new(), heading("label")]);
        lines.extend(labels.map(numbers));
        f.write_str(&lines.join("\n"))
    }
}
