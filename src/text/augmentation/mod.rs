//! Variations on a training document that leave its entities what they were.

mod layout;
mod notation;
mod pieces;
mod quantities;
mod recombination;
mod thesaurus;

use rand::prelude::*;
pub(crate) use recombination::{Changes, Recombiner};
use serde::{Deserialize, Serialize};

use self::{notation::Notation, pieces::Pieces};
use super::Substitution;
use crate::{Document, Error, Result};

/// How training documents vary from epoch to epoch. Each setting is a probability, and 0 by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Augmentation {
    /// That an entity, however short or long, has one character misspelt.
    pub misspelling: f64,
    /// That a character of an entity is swapped for a look-alike or sound-alike.
    pub substitution: f64,
    /// The same for other characters, so that a misspelling does not itself betray an entity.
    pub substitution_outside: f64,
    /// That a mechanics problem has its quantities respelled in another notation.
    pub quantities: f64,
    /// That a document gets the line breaks, markup and punctuation of scraped text.
    pub layout: f64,
}

impl Augmentation {
    /// Whether [`Self::apply`] changes nothing.
    pub fn is_off(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses a setting that is not a probability.
    pub fn validate(&self) -> Result<()> {
        let settings = [
            ("misspelling", self.misspelling),
            ("substitution", self.substitution),
            ("substitution_outside", self.substitution_outside),
            ("quantities", self.quantities),
            ("layout", self.layout),
        ];
        match settings.iter().find(|(_, value)| !(0.0..=1.0).contains(value)) {
            Some((name, value)) => {
                Err(Error::usage(format!("the augmentation setting {name} is {value}"))
                    .with_help("give a probability from 0 to 1"))
            }
            None => Ok(()),
        }
    }

    /// A variation of `document` with its spans moved to match; the same one for the same seed.
    ///
    /// The text can grow, so cut it into windows afterwards.
    ///
    /// # Panics
    ///
    /// It may, on settings that [`Self::validate`] refuses.
    pub fn apply(&self, document: &Document, seed: u64) -> Document {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [respell, lay_out] =
            [self.quantities, self.layout].map(|chance| rng.random::<f64>() < chance);
        let mut varied = match (respell || lay_out).then(|| Pieces::split(document)).flatten() {
            Some(mut pieces) => {
                if respell {
                    quantities::respell(&mut pieces, &Notation::draw(rng));
                }
                if lay_out {
                    layout::disturb(&mut pieces, rng);
                }
                pieces.join()
            }
            None => document.clone(),
        };
        let alikes = Substitution::from_features();
        if self.misspelling > 0.0 {
            varied = alikes.once_in_entities(&varied, self.misspelling, rng);
        }
        if self.substitution > 0.0 || self.substitution_outside > 0.0 {
            varied = alikes.at_rates(&varied, self.substitution, self.substitution_outside, rng);
        }
        varied
    }
}

fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    choices[rng.random_range(..choices.len())]
}

#[cfg(test)]
mod tests {
    use super::{pieces::marked, *};
    use crate::Span;

    const PROBLEM: &str = "😀〔OBJ物块A〕以v0=〔VEL4m/s〕冲上$\\theta=〔ANG37^\\circ〕$的斜面，g取〔ACC10m/s²〕。(1)求〔TIMt1〕 A．〔TIM2s〕";

    #[test]
    fn nothing_changes_by_default() {
        assert!(Augmentation::default().is_off());
        assert_eq!(Augmentation::default().apply(&marked(PROBLEM), 1), marked(PROBLEM));
    }

    #[test]
    fn variations_keep_every_entity_with_clean_edges() {
        let all = Augmentation {
            misspelling: 0.5,
            substitution: 0.1,
            substitution_outside: 0.1,
            quantities: 1.0,
            layout: 1.0,
        };
        let mut texts = std::collections::HashSet::new();
        for seed in 0..100 {
            let varied = all.apply(&marked(PROBLEM), seed);
            assert_eq!(varied, all.apply(&marked(PROBLEM), seed));
            let entities = Pieces::split(&varied).unwrap().entities;
            let landmarks = [
                ("OBJ", 'A'),
                ("VEL", '4'),
                ("ANG", '7'),
                ("ACC", '0'),
                ("TIM", 't'),
                ("TIM", '2'),
            ];
            assert_eq!(entities.len(), landmarks.len());
            for ((text, label), (expected, landmark)) in entities.iter().zip(landmarks) {
                assert!(
                    *label == expected && text.contains(landmark) && !text.contains('='),
                    "{text}"
                );
                assert_eq!(text.trim_matches([' ', '$']), text);
                assert_eq!(text.matches('{').count(), text.matches('}').count());
            }
            assert_eq!(varied.text.matches('$').count() % 2, 0);
            texts.insert(varied.text);
        }
        assert!(texts.len() > 95);
    }

    #[test]
    fn substitution_outside_spares_entities() {
        let outside = Augmentation { substitution_outside: 1.0, ..Default::default() };
        let text = outside.apply(&marked("在〔LOC北京〕"), 1).text;
        assert!(text.ends_with("北京") && !text.starts_with('在'));
    }

    #[test]
    fn short_and_long_entities_are_misspelt_as_often() {
        let (half, original) = (
            Augmentation { misspelling: 0.5, ..Default::default() },
            marked("〔PER张三〕在〔ORG北京市高级人民法院〕"),
        );
        let mut counts = [0; 3];
        for seed in 0..400 {
            let varied = half.apply(&original, seed).text;
            let changed: Vec<bool> =
                varied.chars().zip(original.text.chars()).map(|(a, b)| a != b).collect();
            for (count, part) in counts.iter_mut().zip([0..2, 2..3, 3..12]) {
                let changes = changed[part].iter().filter(|&&is_changed| is_changed).count();
                assert!(changes <= 1, "{varied}");
                *count += changes;
            }
        }
        assert!(matches!(counts, [160..240, 0, 160..240]), "{counts:?}");
    }

    #[test]
    fn overlapping_spans_are_left_alone() {
        let document = Document {
            text: "北京大学。".into(),
            spans: vec![Span::new(0, 4, "ORG"), Span::new(0, 2, "LOC")],
        };
        assert_eq!(
            Augmentation { layout: 1.0, ..Default::default() }.apply(&document, 1),
            document
        );
    }

    #[test]
    fn settings_must_be_probabilities() {
        assert!(Augmentation { layout: 1.0, ..Default::default() }.validate().is_ok());
        for layout in [-0.1, 15.0, f64::NAN] {
            assert!(
                Augmentation { layout, ..Default::default() }
                    .validate()
                    .unwrap_err()
                    .message()
                    .contains("layout")
            );
        }
    }
}
