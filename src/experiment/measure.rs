//! Scoring and timing a trained model.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::data::Data;
use crate::{
    Document, Entity, Result, Span, Tagger,
    score::{Counts, Scores},
};

/// The bounds of the reliability table's bins. One bin is centred on 0.9.
pub(super) const BOUNDS: [f64; 7] = [0.0, 0.5, 0.7, 0.85, 0.95, 0.99, 1.0];

pub(super) type Reliability = [Bin; BOUNDS.len() - 1];

/// The predicted entities whose scores lie in one range.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Bin {
    pub entities: usize,
    pub right: usize,
    pub score_sum: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Scored {
    pub scores: Scores,
    pub reliability: Reliability,
}

/// Speeds are in characters a second.
#[derive(Serialize, Deserialize)]
pub(super) struct Measured {
    pub sets: BTreeMap<String, Scored>,
    /// On dev, for which training has already compiled a GPU's kernels.
    pub bulk_speed: f64,
    pub single_speed: Option<f64>,
}

pub(super) fn measure(tagger: &Tagger, data: &Data, one_at_a_time: usize) -> Result<Measured> {
    let (mut sets, mut bulk_speed) = (BTreeMap::new(), 0.0);
    for (name, documents) in data.sets() {
        let texts: Vec<&str> = documents.iter().map(|document| &*document.text).collect();
        let start = Instant::now();
        let found = tagger.tag_all(&texts)?;
        if name == "dev" {
            bulk_speed = speed(documents, start.elapsed());
        }
        sets.insert(name.to_owned(), score(documents, &found));
    }
    let singles = &data.splits.dev[..one_at_a_time.min(data.splits.dev.len())];
    let time = || -> Result<Duration> {
        let start = Instant::now();
        singles.iter().try_for_each(|document| tagger.tag(&document.text).map(drop))?;
        Ok(start.elapsed())
    };
    // The first pass may meet new shapes.
    let single_speed = time().and_then(|_| time()).map(|time| speed(singles, time))?;
    Ok(Measured { sets, bulk_speed, single_speed: (!singles.is_empty()).then_some(single_speed) })
}

fn speed(documents: &[Document], time: Duration) -> f64 {
    let characters: usize = documents.iter().map(|document| document.text.chars().count()).sum();
    characters as f64 / time.as_secs_f64().max(1e-9)
}

fn score(documents: &[Document], found: &[Vec<Entity>]) -> Scored {
    let (mut counts, mut reliability) = (Counts::default(), Reliability::default());
    for (document, entities) in documents.iter().zip(found) {
        let spans: Vec<Span> = entities.iter().map(Span::from).collect();
        counts.add(&document.spans, &spans);
        let gold: rustc_hash::FxHashSet<&Span> = document.spans.iter().collect();
        for (entity, span) in entities.iter().zip(&spans) {
            let score = f64::from(entity.score);
            let inner = &BOUNDS[1..BOUNDS.len() - 1];
            let bin = &mut reliability[inner.partition_point(|&bound| bound <= score)];
            bin.entities += 1;
            bin.right += usize::from(gold.contains(span));
            bin.score_sum += score;
        }
    }
    Scored { scores: counts.scores(), reliability }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tagger::Source;

    #[test]
    fn each_entity_falls_in_the_bin_of_its_score() {
        let gold = Document { text: "甲乙丙丁".into(), spans: vec![Span::new(0, 1, "X")] };
        let entity = |(start, score): (usize, f32)| Entity {
            start,
            end: start + 1,
            label: "X".into(),
            text: String::new(),
            score,
            source: Source::Model,
        };
        let found = [0.875, 0.9375, 0.0, 1.0].into_iter().enumerate().map(entity).collect();
        let bins = score(&[gold], &[found]).reliability;
        assert_eq!(bins.map(|bin| bin.entities), [1, 0, 0, 2, 0, 1]);
        assert_eq!((bins[3].right, bins[3].score_sum), (1, 1.8125));
    }
}
