//! Misspelling a document on purpose, as in MFE-NER's substitution dataset.

use std::{
    path::Path,
    sync::{LazyLock, OnceLock},
};

use rand::prelude::*;
use rustc_hash::FxHashMap;

use super::{lexicon::JIEBA, shape::look_alike, sound::Syllable};
use crate::{
    Document, Error, Result,
    corpus::{Encoding, Lines},
};

/// The share of swaps drawn by shape, for a character that has both look-alikes and sound-alikes.
const LOOK_ALIKE_SHARE: f32 = 0.2;

/// Characters that can stand in for one, each with its weight.
type Candidates = Vec<(char, f32)>;

/// How many characters to swap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// Each character of an entity, with this probability.
    Rate(f64),
    /// Exactly one character of each entity that has one with a stand-in.
    OnePerEntity,
}

/// Swaps characters for look-alikes and sound-alikes. Spans stay as they are.
#[derive(Clone, Debug)]
pub struct Substitution {
    table: Option<FxHashMap<char, Candidates>>,
}

impl Substitution {
    /// Draws common characters of a like reading or shape.
    pub fn from_features() -> Self {
        Self { table: None }
    }

    /// Draws from a table of real errors: lines of the correct character, the written one and an optional count.
    pub fn from_table(path: &Path, encoding: Encoding) -> Result<Self> {
        let refuse = |message: &str| {
            let form = "write the correct character, the wrong one and a count on each line, separated by tabs";
            Error::input(message).in_file(path).with_help(form)
        };
        let mut table = FxHashMap::<char, Candidates>::default();
        for line in Lines::open(path, encoding)? {
            let (number, line) = line?;
            let (correct, written, count) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => continue,
                [correct, written] => (correct, written, "1"),
                [correct, written, count] => (correct, written, count),
                _ => return Err(refuse("expected two or three columns").at_line(number)),
            };
            match (correct.parse::<char>(), written.parse::<char>(), count.parse::<u32>()) {
                (Ok(correct), Ok(written), Ok(count)) if correct == written || count == 0 => {}
                (Ok(correct), Ok(written), Ok(count)) => {
                    table.entry(correct).or_default().push((written, count as f32))
                }
                (Ok(_), Ok(_), Err(_)) => {
                    return Err(refuse("the count is not a whole number").at_line(number));
                }
                (Err(_), Err(_), _) if number == 1 => {} // column names
                _ => {
                    return Err(refuse("the first two columns must hold one character each")
                        .at_line(number));
                }
            }
        }
        if table.is_empty() {
            return Err(refuse("the table holds no misspelling"));
        }
        Ok(Self { table: Some(table) })
    }

    /// A copy with characters inside entities swapped; the same one for the same seed.
    pub fn apply(&self, document: &Document, amount: Amount, seed: u64) -> Document {
        let rng = &mut StdRng::seed_from_u64(seed);
        match amount {
            Amount::Rate(rate) => self.at_rates(document, rate, 0.0, rng),
            Amount::OnePerEntity => self.once_in_entities(document, 1.0, rng),
        }
    }

    /// Swaps one character of an entity, with this chance for each entity.
    pub(super) fn once_in_entities(
        &self,
        document: &Document,
        chance: f64,
        rng: &mut StdRng,
    ) -> Document {
        let original: Vec<char> = document.text.chars().collect();
        let mut chars = original.clone();
        for span in &document.spans {
            if !rng.random_bool(chance) {
                continue;
            }
            let places = (span.start..span.end.min(chars.len()))
                .filter(|&at| !self.candidates(original[at]).is_empty());
            if let Some(at) = places.choose(rng) {
                chars[at] = self.swap(original[at], rng);
            }
        }
        Document { text: chars.into_iter().collect(), spans: document.spans.clone() }
    }

    /// Swaps each character with one probability inside entities and another outside them.
    pub(super) fn at_rates(
        &self,
        document: &Document,
        inside: f64,
        outside: f64,
        rng: &mut StdRng,
    ) -> Document {
        let mut rates = vec![outside; document.text.chars().count()];
        for span in &document.spans {
            rates.get_mut(span.start..span.end).unwrap_or_default().fill(inside);
        }
        let chars = document.text.chars().zip(rates);
        let text = chars
            .map(|(c, rate)| if rng.random::<f64>() < rate { self.swap(c, rng) } else { c })
            .collect();
        Document { text, spans: document.spans.clone() }
    }

    fn swap(&self, c: char, rng: &mut StdRng) -> char {
        self.candidates(c)
            .choose_weighted(rng, |candidate| candidate.1)
            .map_or(c, |candidate| candidate.0)
    }

    fn candidates(&self, c: char) -> &[(char, f32)] {
        // Worked out at a character's first swap: a corpus needs only a small part of them.
        static ALIKES: LazyLock<Vec<OnceLock<Candidates>>> =
            LazyLock::new(|| ('\u{4e00}'..='\u{9fff}').map(|_| OnceLock::new()).collect());
        let candidates = match &self.table {
            Some(table) => table.get(&c),
            None => ALIKES
                .get((c as usize).wrapping_sub(0x4e00))
                .map(|slot| slot.get_or_init(|| alikes(c))),
        };
        candidates.map_or(&[], Vec::as_slice)
    }
}

/// The 3,755 everyday characters of GB 2312's first level, with their readings, weighted by how common they are.
static COMMON: LazyLock<Vec<(char, Syllable, f32)>> = LazyLock::new(|| {
    let codes = (0xb0..=0xd7u8).flat_map(|row| (0xa1..=0xfeu8).map(move |cell| [row, cell]));
    let bytes: Vec<u8> = codes.take(3755).flatten().collect();
    // The power keeps 的 and its like from taking every draw.
    let weight = |c: char| (JIEBA.suggest_freq(&c.to_string()) as f32).powf(0.75);
    encoding_rs::GBK
        .decode(&bytes)
        .0
        .chars()
        .filter_map(|c| Some((c, Syllable::of(c)?, weight(c))))
        .collect()
});

pub(crate) fn common_characters() -> impl Iterator<Item = char> {
    COMMON.iter().map(|common| common.0)
}

fn alikes(c: char) -> Candidates {
    let syllable = Syllable::of(c);
    let (mut by_sound, mut by_shape) = (Candidates::new(), Candidates::new());
    for &(other, reading, weight) in COMMON.iter().filter(|common| common.0 != c) {
        let likeness = syllable.map_or(0.0, |syllable| syllable.likeness(&reading));
        by_sound.extend((likeness > 0.0).then_some((other, weight * likeness)));
        by_shape.extend(look_alike(c, other).then_some((other, weight)));
    }
    let scaled = |(candidates, share): (Candidates, f32)| {
        let total: f32 = candidates.iter().map(|candidate| candidate.1).sum();
        candidates.into_iter().map(move |(c, weight)| (c, share * weight / total))
    };
    [(by_sound, 1.0 - LOOK_ALIKE_SHARE), (by_shape, LOOK_ALIKE_SHARE)]
        .into_iter()
        .flat_map(scaled)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    fn document() -> Document {
        let spans = vec![Span::new(1, 3, "PER"), Span::new(4, 9, "ORG"), Span::new(10, 13, "ORG")];
        Document { text: "😀张三在北京市法院和IBM工作".into(), spans }
    }

    fn changes(changed: &Document) -> Vec<usize> {
        let original = document();
        assert_eq!(
            (&changed.spans, changed.text.chars().count()),
            (&original.spans, original.text.chars().count())
        );
        original
            .text
            .chars()
            .zip(changed.text.chars())
            .enumerate()
            .filter(|(_, (a, b))| a != b)
            .map(|c| c.0)
            .collect()
    }

    fn table(content: &str) -> Result<Substitution> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        Substitution::from_table(file.path(), Encoding::default())
    }

    #[test]
    fn only_chinese_characters_of_entities_are_swapped_at_the_rate() {
        let swapped = |rate, seed| {
            changes(&Substitution::from_features().apply(&document(), Amount::Rate(rate), seed))
        };
        assert!(swapped(0.0, 1).is_empty());
        assert_eq!(swapped(1.0, 1), [1, 2, 4, 5, 6, 7, 8]);
        let total: usize = (0..200).map(|seed| swapped(0.25, seed).len()).sum();
        assert!((290..410).contains(&total), "{total} of 1400");
    }

    #[test]
    fn one_per_entity_is_exact_and_follows_the_seed() {
        let swapped =
            |seed| Substitution::from_features().apply(&document(), Amount::OnePerEntity, seed);
        for seed in 0..20 {
            assert!(matches!(changes(&swapped(seed))[..], [1..3, 4..9]));
        }
        assert_eq!(swapped(1), swapped(1));
        assert_ne!(swapped(1), swapped(2));
    }

    #[test]
    fn stand_ins_sound_or_look_alike() {
        let weight = |c, other| {
            alikes(c).iter().filter(|alike| alike.0 == other).map(|alike| alike.1).sum::<f32>()
        };
        assert!(weight('早', '找') > 0.0 && weight('早', '草') > 0.0 && weight('浦', '捕') > 0.0);
        assert!(weight('侍', '待') > 0.0, "only the shape is alike");
        assert!(weight('利', '力') > weight('利', '砾'), "common characters come first");
        assert_eq!([weight('浦', '桥'), weight('浦', '浦')], [0.0; 2]);
    }

    #[test]
    fn a_table_gives_only_its_own_errors() {
        let errors =
            table("\u{feff}correct\twritten\tcount\r\n京\t惊\t3\r\n\r\n在\t再\r\n张\t章\t0\r\n")
                .unwrap();
        assert_eq!(
            errors.apply(&document(), Amount::OnePerEntity, 0).text,
            "😀张三在北惊市法院和IBM工作"
        );
    }

    #[test]
    fn a_bad_table_names_the_line_and_the_cause() {
        for (content, expected) in [
            ("京\t惊\t3\n北京\t背景\t1\n", ":2: the first two columns"),
            ("京\t惊\tmany\n", ":1: the count"),
            ("京,惊,3\n", ":1: expected two or three columns"),
            ("correct\twritten\tcount\n", "no misspelling"),
        ] {
            let error = table(content).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
