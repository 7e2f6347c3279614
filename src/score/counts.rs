//! Counting entities by label, and the scores that follow from the counts.

use std::{collections::BTreeMap, fmt};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Span, terminal};

/// Running totals of gold, predicted and correct entities, by label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts(BTreeMap<String, Tally>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Tally {
    gold: usize,
    predicted: usize,
    correct: usize,
}

/// Precision, recall and F1, each from 0 to 1. A ratio with nothing to divide by is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The share of predicted entities that are correct.
    pub precision: f64,
    /// The share of gold entities that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
}

/// The scores of one label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LabelScores {
    /// The share of predicted entities that are correct.
    pub precision: f64,
    /// The share of gold entities that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// The number of gold entities.
    pub support: usize,
}

/// How well predictions match gold labels. Displays as a table in per cent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Over all entities.
    pub micro: Metrics,
    /// The plain mean over every label that is in the gold data or the predictions.
    pub r#macro: Metrics,
    /// By label.
    pub labels: BTreeMap<String, LabelScores>,
    /// The number of gold entities.
    pub gold: usize,
    /// The number of predicted entities.
    pub predicted: usize,
    /// The number of predicted entities that are also gold.
    pub correct: usize,
}

impl Counts {
    /// Counts one text's entities, in any order. A repeated span counts once.
    pub fn add(&mut self, gold: &[Span], predicted: &[Span]) {
        let gold: FxHashSet<_> = gold.iter().collect();
        for span in &gold {
            self.of(&span.label).gold += 1;
        }
        for span in predicted.iter().collect::<FxHashSet<_>>() {
            let tally = self.of(&span.label);
            tally.predicted += 1;
            tally.correct += usize::from(gold.contains(span));
        }
    }

    /// Adds the counts of other texts.
    pub fn merge(&mut self, other: &Self) {
        for (label, tally) in &other.0 {
            self.of(label).add(tally);
        }
    }

    /// The scores of everything counted so far.
    pub fn scores(&self) -> Scores {
        let mut total = Tally::default();
        let mut labels = BTreeMap::new();
        for (label, tally) in &self.0 {
            total.add(tally);
            let Metrics { precision, recall, f1 } = tally.metrics();
            labels
                .insert(label.clone(), LabelScores { precision, recall, f1, support: tally.gold });
        }
        let mean = |of: fn(&LabelScores) -> f64| {
            // An empty `sum` of floats is -0.
            labels.values().map(of).fold(0.0, |sum, x| sum + x) / labels.len().max(1) as f64
        };
        let r#macro = Metrics {
            precision: mean(|label| label.precision),
            recall: mean(|label| label.recall),
            f1: mean(|label| label.f1),
        };
        let Tally { gold, predicted, correct } = total;
        Scores { micro: total.metrics(), r#macro, labels, gold, predicted, correct }
    }

    fn of(&mut self, label: &str) -> &mut Tally {
        self.0.entry(label.to_owned()).or_default()
    }
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.gold += other.gold;
        self.predicted += other.predicted;
        self.correct += other.correct;
    }

    fn metrics(&self) -> Metrics {
        let ratio = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        Metrics {
            precision: ratio(self.correct, self.predicted),
            recall: ratio(self.correct, self.gold),
            f1: ratio(2 * self.correct, self.gold + self.predicted),
        }
    }
}

impl Scores {
    /// Each label, then the two averages: a name, precision, recall and F1 in per cent, and support.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&str, [f64; 3], usize)> {
        let labels = (self.labels.iter())
            .map(|(name, s)| (name.as_str(), [s.precision, s.recall, s.f1], s.support));
        let averages = [("macro", self.r#macro), ("micro", self.micro)]
            .map(|(name, m)| (name, [m.precision, m.recall, m.f1], self.gold));
        labels.chain(averages).map(|(name, ratios, n)| (name, ratios.map(|x| 100.0 * x), n))
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows().map(|(name, ..)| terminal::columns(name)).max().unwrap_or(0);
        writeln!(f, "{}  precision  recall      F1  support", terminal::padded("label", width))?;
        for (row, (name, [precision, recall, f1], support)) in self.rows().enumerate() {
            if row == self.labels.len() {
                writeln!(f)?;
            }
            let name = terminal::padded(name, width);
            writeln!(f, "{name}  {precision:9.2}  {recall:6.2}  {f1:6.2}  {support:7}")?;
        }
        write!(f, "\n{} gold, {} predicted, {} correct", self.gold, self.predicted, self.correct)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeating_a_correct_prediction_earns_nothing() {
        let gold = [Span::new(0, 2, "PER"), Span::new(3, 5, "LOC")];
        let mut counts = Counts::default();
        counts.add(&gold, &[gold[0].clone(), gold[0].clone()]);
        let scores = counts.scores();
        assert_eq!((scores.gold, scores.predicted, scores.correct), (2, 1, 1));
    }

    #[test]
    fn merged_counts_equal_counts_made_together() {
        let (person, place) = ([Span::new(0, 2, "PER")], [Span::new(0, 2, "LOC")]);
        let (mut together, mut second) = (Counts::default(), Counts::default());
        together.add(&person, &person);
        let mut first = together.clone();
        together.add(&person, &place);
        second.add(&person, &place);
        first.merge(&second);
        assert_eq!(first, together);
    }

    #[test]
    fn no_entities_score_zero() {
        let json = serde_json::to_string(&Counts::default().scores()).unwrap();
        let zero = r#"{"precision":0.0,"recall":0.0,"f1":0.0}"#;
        let rest = r#""labels":{},"gold":0,"predicted":0,"correct":0"#;
        assert_eq!(json, format!(r#"{{"micro":{zero},"macro":{zero},{rest}}}"#));
    }
}
