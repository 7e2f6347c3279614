//! Training, development and test documents.

use std::{cmp::Reverse, collections::BTreeSet};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::{Document, Span};
use crate::download::hex;

/// A corpus in its parts. A part that is absent is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Splits {
    /// What a model learns from.
    pub train: Vec<Document>,
    /// What the best epoch is chosen on.
    pub dev: Vec<Document>,
    /// What is only scored.
    pub test: Vec<Document>,
}

/// The labels that `documents` use, sorted.
pub fn labels(documents: &[Document]) -> Vec<String> {
    let labels: BTreeSet<_> = documents.iter().flat_map(|d| &d.spans).map(|s| &s.label).collect();
    labels.into_iter().cloned().collect()
}

/// Sets a random `fraction` of the distinct texts aside, and returns `(kept, held)` in their order.
///
/// Copies of a text stay on one side. Given two texts and a fraction above 0, neither side is empty.
pub fn hold_out(
    documents: Vec<Document>,
    fraction: f64,
    seed: u64,
) -> (Vec<Document>, Vec<Document>) {
    let mut numbers = FxHashMap::default();
    let mut groups = Vec::with_capacity(documents.len());
    for document in &documents {
        let next = numbers.len();
        groups.push(*numbers.entry(document.text.as_str()).or_insert(next));
    }
    let texts = numbers.len();
    let wanted = ((texts as f64 * fraction).round() as usize).max(usize::from(fraction > 0.0));
    let mut is_held = vec![false; texts];
    is_held[..wanted.min(texts.saturating_sub(1))].fill(true);
    is_held.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));

    let (mut kept, mut held) = (Vec::new(), Vec::new());
    for (document, group) in documents.into_iter().zip(groups) {
        if is_held[group] { held.push(document) } else { kept.push(document) }
    }
    (kept, held)
}

/// The SHA-256 of the texts and spans in their order, whatever file format they came from.
pub fn fingerprint(documents: &[Document]) -> String {
    let mut hasher = Sha256::new();
    let number = |value: usize| (value as u64).to_le_bytes();
    for Document { text, spans } in documents {
        hasher.update([text.len(), spans.len()].map(number).as_flattened());
        hasher.update(text);
        for span in spans {
            hasher.update([span.start, span.end, span.label.len()].map(number).as_flattened());
            hasher.update(&span.label);
        }
    }
    hex(&hasher.finalize())
}

/// The document with flat spans, and how many it lost. The longer span wins, then the earlier.
pub fn without_overlaps(document: &Document) -> (Document, usize) {
    let mut by_length: Vec<&Span> = document.spans.iter().collect();
    by_length.sort_by_key(|span| (Reverse(span.end.saturating_sub(span.start)), span.start));
    let mut kept = BTreeSet::<&Span>::new();
    for span in by_length {
        let before = kept.range::<&Span, _>(..span).next_back();
        let after = kept.range::<&Span, _>(span..).next();
        if before.is_none_or(|s| s.end <= span.start) && after.is_none_or(|s| span.end <= s.start) {
            kept.insert(span);
        }
    }
    let lost = document.spans.len() - kept.len();
    (Document { text: document.text.clone(), spans: kept.into_iter().cloned().collect() }, lost)
}

/// The spans that begin inside an earlier one; `spans` are in order of position.
pub(super) fn overlapping(spans: &[Span]) -> impl Iterator<Item = &Span> {
    let mut reach = 0;
    spans.iter().filter(move |span| {
        let inside = span.start < reach;
        reach = reach.max(span.end);
        inside
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(numbers: impl Iterator<Item = usize>) -> Vec<Document> {
        numbers.map(|n| Document { text: n.to_string(), spans: vec![] }).collect()
    }

    #[test]
    fn holding_out_is_seeded_and_keeps_copies_together() {
        let documents = numbered((0..200).map(|n| n % 100));
        let (kept, held) = hold_out(documents.clone(), 0.1, 7);
        assert_eq!((kept.len(), held.len()), (180, 20));
        assert!(held.iter().all(|document| !kept.contains(document)));
        assert_eq!(hold_out(documents.clone(), 0.1, 7).1, held);
        assert_ne!(hold_out(documents, 0.1, 8).1, held);
    }

    #[test]
    fn holding_out_leaves_something_to_train_on() {
        for (count, fraction, held) in [(0, 0.1, 0), (1, 0.5, 0), (2, 0.01, 1), (3, 1.0, 2)] {
            assert_eq!(hold_out(numbered(0..count), fraction, 0).1.len(), held);
        }
    }

    #[test]
    fn the_fingerprint_sees_labels_and_boundaries() {
        let labelled =
            |label| [Document { text: "12".into(), spans: vec![Span::new(0, 1, label)] }];
        assert_ne!(fingerprint(&labelled("A")), fingerprint(&labelled("B")));
        assert_ne!(fingerprint(&numbered(1..3)), fingerprint(&numbered(12..13)));
    }

    #[test]
    fn the_longer_of_two_overlapping_spans_stays() {
        let spans = [(0, 2), (1, 5), (2, 3), (5, 7), (6, 8)].map(|s| Span::new(s.0, s.1, "A"));
        let (flat, lost) =
            without_overlaps(&Document { text: "01234567".into(), spans: spans.into() });
        assert_eq!((flat.spans, lost), (vec![Span::new(1, 5, "A"), Span::new(5, 7, "A")], 3));
    }
}
