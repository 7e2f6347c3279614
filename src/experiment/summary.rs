//! The runs of each system on each dataset, as rows of figures.

use std::collections::BTreeSet;

use super::{
    file::Published,
    measure::{Reliability, Scored},
    record::Record,
};
use crate::score::{Metrics, Scores};

/// A dataset that has results.
pub(super) struct Section<'a> {
    pub dataset: &'a str,
    pub sets: Vec<&'a str>,
    /// One for each system.
    pub rows: Vec<Row<'a>>,
    /// The row that speeds are relative to.
    pub baseline: usize,
}

/// One system's finished runs.
pub(super) struct Row<'a> {
    pub system: &'a str,
    pub records: Vec<&'a Record>,
    pub published: Option<&'a Published>,
}

/// What a precision, recall and F1 are of.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Micro,
    Macro,
    Label(&'a str),
}

/// One figure's value in each run that has it.
pub(super) struct Sample(pub Vec<f64>);

/// A name, the decimals to show, and how to read it.
pub(super) type Cost = (&'static str, usize, fn(&Record) -> Option<f64>);

/// Speeds are in characters a second.
pub(super) const SPEEDS: [Cost; 3] = [
    ("training speed", 0, |record| record.training_speed),
    ("tagging speed", 0, |record| Some(record.measured.bulk_speed)),
    ("one-text speed", 0, |record| record.measured.single_speed),
];

pub(super) const SIZES: [Cost; 3] = [
    ("parameters", 0, |record| Some(record.parameters as f64)),
    ("best epoch", 1, |record| Some(record.best_epoch as f64)),
    ("training seconds", 1, |record| Some(record.training_seconds())),
];

impl Sample {
    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().sum::<f64>() / self.0.len() as f64)
    }

    /// The sample standard deviation, which needs two values.
    pub fn deviation(&self) -> Option<f64> {
        let mean = self.mean().filter(|_| self.0.len() > 1)?;
        let squares: f64 = self.0.iter().map(|value| (value - mean).powi(2)).sum();
        Some((squares / (self.0.len() - 1) as f64).sqrt())
    }
}

impl Scope<'_> {
    /// Precision, recall and F1 in per cent. A label that a run neither met nor found scores 0.
    pub fn of(self, scores: &Scores) -> [f64; 3] {
        let three = |metrics: Metrics| [metrics.precision, metrics.recall, metrics.f1];
        let shares = match self {
            Self::Micro => three(scores.micro),
            Self::Macro => three(scores.r#macro),
            Self::Label(label) => {
                scores.labels.get(label).map_or([0.0; 3], |it| [it.precision, it.recall, it.f1])
            }
        };
        shares.map(|share| 100.0 * share)
    }
}

impl<'a> Section<'a> {
    /// Every label that some run has a score for.
    pub fn labels(&self, set: &str) -> BTreeSet<&'a str> {
        let scored = self.rows.iter().flat_map(|row| row.scored(set));
        scored.flat_map(|scored| scored.scores.labels.keys().map(String::as_str)).collect()
    }

    /// A row's mean as a multiple of the baseline's.
    pub fn relative(&self, row: &Row, cost: Cost) -> Option<f64> {
        Some(row.cost(cost).mean()? / self.rows[self.baseline].cost(cost).mean()?)
    }
}

impl<'a> Row<'a> {
    pub fn scored(&self, set: &str) -> Vec<&'a Scored> {
        self.records.iter().filter_map(|&record| record.measured.sets.get(set)).collect()
    }

    /// Precision, recall and F1.
    pub fn samples(&self, set: &str, scope: Scope) -> [Sample; 3] {
        let runs: Vec<_> = self.scored(set).iter().map(|it| scope.of(&it.scores)).collect();
        [0, 1, 2].map(|index| Sample(runs.iter().map(|run| run[index]).collect()))
    }

    /// The same as published, which is only for the test split.
    pub fn published(&self, set: &str, scope: Scope) -> [Option<f64>; 3] {
        let Some(published) = self.published.filter(|_| set == "test") else { return [None; 3] };
        let each = |three: Option<[f64; 3]>| three.map_or([None; 3], |three| three.map(Some));
        match scope {
            Scope::Micro => each(published.micro),
            Scope::Macro => each(published.r#macro),
            Scope::Label(label) => [None, None, published.labels.get(label).copied()],
        }
    }

    pub fn cost(&self, (_, _, read): Cost) -> Sample {
        Sample(self.records.iter().filter_map(|record| read(record)).collect())
    }

    /// Over all seeds: each bin's entities, and in per cent their mean score and the share right.
    pub fn reliability(&self, set: &str) -> Vec<(usize, Option<[f64; 2]>)> {
        let mut sums = Reliability::default();
        for scored in self.scored(set) {
            for (sum, bin) in sums.iter_mut().zip(scored.reliability) {
                sum.entities += bin.entities;
                sum.right += bin.right;
                sum.score_sum += bin.score_sum;
            }
        }
        let shares = sums.map(|bin| {
            let shares = [bin.score_sum, bin.right as f64].map(|x| 100.0 * x / bin.entities as f64);
            (bin.entities, (bin.entities > 0).then_some(shares))
        });
        shares.into()
    }
}

/// A figure, or nothing.
pub(super) fn number(value: Option<f64>, decimals: usize) -> String {
    value.map_or(String::new(), |value| format!("{value:.decimals$}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deviation_is_the_samples_and_needs_two_runs() {
        let three = Sample(vec![90.0, 92.0, 94.0]);
        assert_eq!((three.mean(), three.deviation()), (Some(92.0), Some(2.0)));
        assert_eq!((Sample(vec![90.0]).deviation(), Sample(Vec::new()).mean()), (None, None));
    }
}
