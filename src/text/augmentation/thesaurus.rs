//! Dictionary words that could stand in a word's place: 木块 leads to 冰块, and that to 冰箱.

use std::sync::{Arc, Mutex, PoisonError};

use rand::prelude::*;
use rustc_hash::FxHashMap;

use crate::text::{common_characters, is_han, lexicon::JIEBA};

/// How jieba's tags start for nouns, verbs, adjectives, adverbs and words of place and time.
const OPEN_CLASSES: &[u8] = b"nvabzdfst";
/// The chance that a step makes a word longer.
const LENGTHENING: f64 = 0.2;

/// A word, its class and its weight.
type Filling = (String, u8, f32);

/// jieba can't list its words, so they are found by trying characters in a gap, once for each gap.
#[derive(Default)]
pub(super) struct Thesaurus(Mutex<FxHashMap<[String; 2], Arc<[Filling]>>>);

impl Thesaurus {
    /// `text`, with another word for each that `dice` gives a generator for.
    pub fn reword<R: Rng>(&self, text: &str, dice: impl Fn(&str) -> Option<R>) -> String {
        let mut reworded = String::new();
        for tag in JIEBA.tag(text, false) {
            let class = tag.tag.bytes().next().filter(|class| OPEN_CLASSES.contains(class));
            let is_han = tag.word.chars().all(is_han);
            match class.filter(|_| is_han).zip(dice(tag.word)) {
                Some((class, mut rng)) => {
                    let steps = 0..rng.random_range(1..=3);
                    reworded += &steps
                        .fold(tag.word.to_owned(), |word, _| self.step(word, class, &mut rng));
                }
                None => reworded += tag.word,
            }
        }
        reworded
    }

    /// A word of the class with one character changed or added, or else the same word.
    fn step(&self, word: String, class: u8, rng: &mut impl Rng) -> String {
        let place = word.char_indices().choose(rng).filter(|_| !rng.random_bool(LENGTHENING));
        let gap = place.map_or(word.len()..word.len(), |(at, c)| at..at + c.len_utf8());
        let fillings = self.fillings([word[..gap.start].into(), word[gap.end..].into()]);
        let weight = |it: &Filling| if it.1 == class && it.0 != word { it.2 } else { 0.0 };
        fillings.choose_weighted(rng, weight).map_or_else(|_| word.clone(), |it| it.0.clone())
    }

    fn fillings(&self, around: [String; 2]) -> Arc<[Filling]> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fillings) = known().get(&around) {
            return fillings.clone();
        }
        let mut word = around[0].clone();
        let fill = |c: char| {
            word.truncate(around[0].len());
            word.push(c);
            word += &around[1];
            let tags = JIEBA.has_word(&word).then(|| JIEBA.tag(&word, false))?;
            let [whole] = &tags[..] else { return None };
            // The root lets rare words have their turn.
            let weight = (JIEBA.suggest_freq(&word) as f32).sqrt();
            Some((word.clone(), whole.tag.bytes().next()?, weight))
        };
        let fillings: Arc<[Filling]> = common_characters().filter_map(fill).collect();
        known().insert(around, fillings.clone());
        fillings
    }
}
