//! New texts out of the parts of a corpus.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
};

use rand::{prelude::*, rngs::Xoshiro256PlusPlus};
use rustc_hash::FxBuildHasher;

use super::{
    pick,
    pieces::{Pieces, crosses_formula_edge},
    thesaurus::Thesaurus,
};
use crate::{Document, Span, text::is_han};

/// Besides digits.
const VALUE_STARTS: &str = "+-－−零一二两三四五六七八九十半";

/// The chance of each kind of change.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Changes {
    /// That a text ends with clauses of another. The spans may then be wrong.
    pub splice: f64,
    /// That an entity gives way to another of its label and form.
    pub entity: f64,
    /// That the number which starts an entity changes.
    pub number: f64,
    /// That a word gives way to another of its part of speech. The spans may then be wrong.
    pub word: f64,
}

/// A label, and whether the entity is in a formula, starts as a value does, and has Han characters.
type Form = (String, [bool; 3]);

pub(crate) struct Recombiner {
    documents: Vec<Document>,
    /// Each one once, so that rare entities come up as often as common ones.
    entities: BTreeMap<Form, Vec<String>>,
    thesaurus: Thesaurus,
}

impl Recombiner {
    /// `documents` have flat spans.
    pub fn new(documents: Vec<Document>) -> Self {
        let mut entities = BTreeMap::<Form, BTreeSet<String>>::new();
        for pieces in documents.iter().filter_map(Pieces::split) {
            for (form, (text, _)) in forms(&pieces).into_iter().zip(pieces.entities) {
                form.into_iter()
                    .for_each(|it| _ = entities.entry(it).or_default().insert(text.clone()));
            }
        }
        let entities = entities.into_iter().map(|(form, texts)| (form, Vec::from_iter(texts)));
        Self { entities: entities.collect(), documents, thesaurus: Thesaurus::default() }
    }

    /// A variation of `document`; the same one for the same seed.
    pub fn apply(&self, document: &Document, changes: Changes, seed: u64) -> Document {
        let rng = &mut StdRng::seed_from_u64(seed);
        let other = self.documents.choose(rng).filter(|_| rng.random_bool(changes.splice));
        let spliced = other.and_then(|other| splice(document, other, rng));
        let document = spliced.as_ref().unwrap_or(document);
        let Some(mut pieces) = Pieces::split(document) else { return document.clone() };

        // Every mention of a thing changes in the same way, so that the text still hangs together.
        let dice = |kind: u8, text: &str, chance: f64| {
            let mut rng =
                Xoshiro256PlusPlus::seed_from_u64(FxBuildHasher.hash_one((seed, kind, text)));
            rng.random_bool(chance).then_some(rng)
        };
        for (form, (text, _)) in forms(&pieces).into_iter().zip(&mut pieces.entities) {
            let others = form.and_then(|form| self.entities.get(&form));
            let drawn = others.zip(dice(0, text, changes.entity));
            if let Some(other) = drawn.and_then(|(others, mut rng)| others.choose(&mut rng)) {
                text.clone_from(other);
            }
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            if text.starts_with(|c: char| c.is_ascii_digit()) && rng.random_bool(changes.number) {
                *text = number(rng) + rest;
            }
        }
        if changes.word > 0.0 {
            for text in pieces.gaps.iter_mut().chain(pieces.entities.iter_mut().map(|it| &mut it.0))
            {
                *text = self.thesaurus.reword(text, |word| dice(1, word, changes.word));
            }
        }
        pieces.join()
    }
}

/// Of each entity. One that holds the edge of a formula has none, and stays where it is.
fn forms(pieces: &Pieces) -> Vec<Option<Form>> {
    let mut in_formula = false;
    let form = |(gap, (text, label)): (&String, &(String, &str))| {
        let starts_inside = in_formula ^ crosses_formula_edge(gap);
        in_formula = starts_inside ^ crosses_formula_edge(text);
        let is_value = text.starts_with(|c: char| c.is_numeric() || VALUE_STARTS.contains(c));
        let marks = [starts_inside, is_value, text.contains(is_han)];
        (starts_inside == in_formula).then(|| ((*label).to_owned(), marks))
    };
    pieces.gaps.iter().zip(&pieces.entities).map(form).collect()
}

fn number(rng: &mut StdRng) -> String {
    let (digits, decimals) = (pick(rng, &[10, 10, 100, 100, 1000]), pick(rng, &[0, 0, 0, 1, 1, 2]));
    let value = f64::from(rng.random_range(1..digits)) / 10_f64.powi(decimals);
    format!("{value:.*}", decimals as usize)
}

/// The first clauses of `head`, and enough of the last of `tail` to be about as long as `head` was.
fn splice(head: &Document, tail: &Document, rng: &mut StdRng) -> Option<Document> {
    let cut = *cuts(head).choose(rng)?;
    let [wanted, length] = [head.text.chars().count() - cut, tail.text.chars().count()];
    let from = cuts(tail).into_iter().min_by_key(|from| (length - from).abs_diff(wanted))?;
    let moved = |it: &Span| Span::new(it.start - from + cut, it.end - from + cut, &it.label);
    let kept = head.spans.iter().filter(|span| span.end <= cut).cloned();
    Some(Document {
        text: head.text.chars().take(cut).chain(tail.text.chars().skip(from)).collect(),
        spans: kept.chain(tail.spans.iter().filter(|span| span.start >= from).map(moved)).collect(),
    })
}

/// The places between clauses that lie in no entity and no formula.
fn cuts(document: &Document) -> Vec<usize> {
    let (mut cuts, mut at, mut in_formula) = (Vec::new(), 0, false);
    for clause in document.text.split_inclusive(['，', '。', '；', '？', '！', '．', ',', ';'])
    {
        let is_inside = document.spans.iter().any(|span| span.start < at && at < span.end);
        cuts.extend((at > 0 && !in_formula && !is_inside).then_some(at));
        at += clause.chars().count();
        in_formula ^= crosses_formula_edge(clause);
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::{super::pieces::marked, *};
    use crate::text::lexicon::JIEBA;

    const CORPUS: [&str; 2] = [
        "〔OBJ小球〕以〔VEL5m/s〕抛出，〔OBJ小球〕落地时速度为$〔VELv_{1,2}〕$，求时间。",
        "〔OBJ汽车〕的速度为〔VEL72km/h〕，〔OBJ司机〕刹车。",
    ];

    fn variations(changes: Changes) -> Vec<Document> {
        let recombiner = Recombiner::new(CORPUS.map(marked).into());
        let vary = |seed| recombiner.apply(&marked(CORPUS[0]), changes, seed);
        assert_eq!(vary(0), vary(0));
        (0..30).map(vary).collect()
    }

    fn entities(document: &Document) -> Vec<String> {
        Pieces::split(document).unwrap().entities.into_iter().map(|(text, _)| text).collect()
    }

    #[test]
    fn no_chance_means_no_change() {
        assert!(variations(Changes::default()).iter().all(|it| *it == marked(CORPUS[0])));
    }

    #[test]
    fn an_entity_gives_way_to_its_like_at_every_mention() {
        let mut seen = BTreeSet::new();
        for varied in variations(Changes { entity: 1.0, number: 1.0, ..Changes::default() }) {
            let [body, speed, again, symbol] = &entities(&varied)[..] else { panic!("{varied:?}") };
            assert_eq!((body, symbol.as_str()), (again, "v_{1,2}"));
            let number = speed.strip_suffix("m/s").or(speed.strip_suffix("km/h")).unwrap();
            assert!(number.parse::<f64>().unwrap() > 0.0);
            seen.extend([body.clone(), number.to_owned()]);
        }
        assert!(seen.contains("司机") && seen.len() > 15, "{seen:?}");
    }

    #[test]
    fn a_splice_cuts_no_entity_and_no_formula() {
        let whole: BTreeSet<String> = CORPUS.iter().flat_map(|it| entities(&marked(it))).collect();
        let varied = variations(Changes { splice: 1.0, ..Changes::default() });
        for document in &varied {
            assert!(entities(document).iter().all(|it| whole.contains(it)), "{document:?}");
            assert!(!crosses_formula_edge(&document.text), "{document:?}");
        }
        assert!(varied.iter().any(|document| document.text.ends_with("抛出，司机刹车。")));
    }

    #[test]
    fn variations_of_real_problems_are_well_formed() {
        let corpus = crate::corpus::Dataset::Mechanics.load().unwrap().dev;
        let recombiner = Recombiner::new(corpus.clone());
        let changes = Changes { splice: 0.5, entity: 0.3, number: 0.5, word: 0.02 };
        for (seed, document) in (0..).zip(&corpus) {
            let varied = recombiner.apply(document, changes, seed);
            assert!(entities(&varied).iter().all(|text| !text.is_empty()), "{varied:?}");
        }
    }

    #[test]
    fn new_words_come_from_the_dictionary() {
        let varied = variations(Changes { word: 1.0, ..Changes::default() });
        let bodies: BTreeSet<String> = varied.iter().map(|it| entities(it).remove(0)).collect();
        assert!(bodies.len() > 15 && bodies.iter().all(|it| JIEBA.has_word(it)), "{bodies:?}");
        assert!(varied.iter().all(|document| entities(document)[1] == "5m/s"));
    }
}
