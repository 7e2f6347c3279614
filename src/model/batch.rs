//! Characters to the network's inputs. Nothing here touches a device.

use std::borrow::Borrow;

use burn::prelude::*;
use hanspan_kernels::{Lookup, Sequences};

use super::{BackboneKind, FeatureConfig, ModelConfig};
use crate::{
    Document,
    corpus::TagSet,
    text::{self, CLASSES, GLYPH_SIZE, Lexicon, SOUND_SIZE, Vocabulary, WordMatch},
};

/// Longer words share the places of this length.
const LONGEST_PLACED: usize = 6;
/// Beginning, inside and end, for each length of word.
pub(super) const WORD_PLACES: usize = 3 * LONGEST_PLACED;
/// In FLAT, this many pairs of characters take the memory that a device allows for one token.
const PAIRS_A_TOKEN: usize = 16;

/// One text, no longer than the window and not empty.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub(super) characters: Vec<char>,
    pub(super) words: Vec<WordMatch>,
    gold: Vec<u32>,
}

impl Example {
    /// The number of characters.
    pub fn len(&self) -> usize {
        self.characters.len()
    }
}

/// Texts laid end to end. Tokens are characters and, for BERT, a `[CLS]` and a `[SEP]` around each
/// text.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    /// Each text's rows in the emissions.
    pub characters: Sequences,
    /// Each text's rows in the backbone.
    pub tokens: Sequences,
    pub(super) texts: Vec<Example>,
    pub(super) gold: Vec<u32>,
    pub(super) ids: Lookup,
    pub(super) positions: Lookup,
    pub(super) classes: Lookup,
    /// Picks the characters out of the tokens.
    pub(super) unframe: Lookup,
    // The rest have a row a token for the adapter, and a row a character for concatenation.
    pub(super) words: WordInputs,
    pub(super) radicals: [Lookup; 2],
    spelling: Option<TensorData>,
}

#[derive(Clone, Debug)]
pub(super) struct WordInputs {
    /// Each match's word.
    pub vectors: Lookup,
    /// With word positions: the match and the place of each character of each match.
    pub places: Option<(Lookup, Lookup)>,
    /// Each row's matches, or with word positions its rows of `places`.
    pub covering: Lookup,
}

impl Batch {
    /// Every match of a word, with its place among the batch's characters.
    pub(super) fn matches(&self) -> impl Iterator<Item = WordMatch> {
        self.texts.iter().zip(self.characters.ranges()).flat_map(|(text, rows)| {
            let moved = move |&WordMatch { start, end, word }| WordMatch {
                start: rows.start + start,
                end: rows.start + end,
                word,
            };
            text.words.iter().map(moved)
        })
    }

    /// The features that are fixed numbers: glyph, sound and, under concatenation, class.
    pub(super) fn spelling(&self, device: &Device) -> Option<Tensor<2>> {
        self.spelling.clone().map(|data| Tensor::from_data(data, device))
    }
}

/// Makes examples and batches for one model.
#[derive(Clone)]
pub(crate) struct Featurizer {
    pub vocabulary: Vocabulary,
    pub lexicon: Lexicon,
    pub tags: TagSet,
    features: FeatureConfig,
    framed: bool,
    concatenated: bool,
    pairwise: bool,
}

impl Featurizer {
    pub fn new(
        config: &ModelConfig,
        vocabulary: Vocabulary,
        lexicon: Lexicon,
        tags: TagSet,
    ) -> Self {
        let framed = config.backbone.kind == BackboneKind::Bert;
        let concatenated = !config.fusion.kind.is_inside();
        let (features, pairwise) = (config.features.clone(), config.encoder.kind.is_pairwise());
        Self { vocabulary, lexicon, tags, features, framed, concatenated, pairwise }
    }

    /// A training example, from a document that `text::training_windows` gave.
    pub fn example(&self, document: &Document) -> Example {
        let example = self.unlabelled(document.text.chars().collect());
        Example { gold: self.tags.encode(&document.spans, example.len()), ..example }
    }

    /// An example to predict on.
    pub fn unlabelled(&self, characters: Vec<char>) -> Example {
        Example { words: self.lexicon.matches(&characters), characters, gold: Vec::new() }
    }

    /// The rows that a text of this many characters takes in the backbone.
    pub fn tokens_for(&self, characters: usize) -> usize {
        characters + 2 * usize::from(self.framed)
    }

    /// What a text of this many characters counts for against a device's limit on a batch's tokens.
    pub fn load_of(&self, characters: usize) -> usize {
        let pairs = usize::from(self.pairwise) * characters * characters;
        self.tokens_for(characters).max(pairs / PAIRS_A_TOKEN)
    }

    /// Joins one or more examples.
    pub fn batch(&self, examples: &[impl Borrow<Example>]) -> Batch {
        let examples: Vec<&Example> = examples.iter().map(Borrow::borrow).collect();
        let tokens =
            Sequences::from_lengths(examples.iter().map(|example| self.tokens_for(example.len())));
        let characters = Sequences::from_lengths(examples.iter().map(|example| example.len()));
        let frame = usize::from(self.framed);
        let unframe: Vec<u32> = tokens
            .ranges()
            .flat_map(|rows| (rows.start + frame) as u32..(rows.end - frame) as u32)
            .collect();
        let letters = || examples.iter().flat_map(|example| example.characters.iter().copied());

        let mut ids = Vec::with_capacity(tokens.rows());
        for example in &examples {
            ids.extend(self.framed.then(|| self.vocabulary.cls()));
            ids.extend(example.characters.iter().map(|&c| self.vocabulary.id(c)));
            ids.extend(self.framed.then(|| self.vocabulary.sep()));
        }
        let classed = unframe.iter().copied().zip(letters()).filter(|_| self.features.class);
        let classes: Vec<_> = classed.map(|(row, c)| (row, text::class(c))).collect();

        // Each character with its row among the features.
        let (rows, placed): (usize, Vec<(u32, char)>) = match self.concatenated {
            true => (characters.rows(), (0..).zip(letters()).collect()),
            false => (tokens.rows(), unframe.iter().copied().zip(letters()).collect()),
        };
        let first_rows = characters.ranges().map(|range| placed[range.start].0);
        Batch {
            texts: examples.iter().copied().cloned().collect(),
            gold: examples.iter().flat_map(|example| example.gold.iter().copied()).collect(),
            ids: Lookup::one_each(ids),
            positions: Lookup::one_each(
                tokens.ranges().flat_map(|rows| 0..rows.len() as u32).collect(),
            ),
            classes: Lookup::from_pairs(tokens.rows(), &classes),
            unframe: Lookup::one_each(unframe),
            words: self.words(rows, examples.iter().copied().zip(first_rows)),
            radicals: self.radicals(rows, &placed),
            spelling: self.spelling(rows, &placed),
            characters,
            tokens,
        }
    }

    fn words<'a>(
        &self,
        rows: usize,
        examples: impl Iterator<Item = (&'a Example, u32)>,
    ) -> WordInputs {
        let by_place = self.features.word_positions;
        // Each list starts with an entry that no row uses, so that no tensor is empty when no word
        // matches.
        let (mut vectors, mut matches, mut places, mut covering) =
            (vec![0], vec![0], vec![0], Vec::new());
        for (example, first_row) in examples {
            for found in &example.words {
                let (index, length) = (vectors.len() as u32, found.end - found.start);
                vectors.push(found.word);
                for offset in 0..length {
                    let row = first_row + (found.start + offset) as u32;
                    covering.push((row, if by_place { places.len() as u32 } else { index }));
                    let place = if offset == 0 { 0 } else { 1 + usize::from(offset + 1 == length) };
                    places.push((3 * (length.min(LONGEST_PLACED) - 1) + place) as u32);
                    matches.push(index);
                }
            }
        }
        WordInputs {
            vectors: Lookup::one_each(vectors),
            places: by_place.then(|| (Lookup::one_each(matches), Lookup::one_each(places))),
            covering: Lookup::from_pairs(rows, &covering),
        }
    }

    /// The heads, and the tails. A character without radicals gets zeros.
    fn radicals(&self, rows: usize, placed: &[(u32, char)]) -> [Lookup; 2] {
        let wanted = placed.iter().filter(|_| self.features.radical);
        let both: Vec<_> = wanted.map(|&(row, c)| (row, text::radicals(c))).collect();
        [0, 1].map(|end| {
            let pairs = both.iter().map(|&(row, radicals)| (row, radicals[end]));
            Lookup::from_pairs(rows, &pairs.filter(|pair| pair.1 != 0).collect::<Vec<_>>())
        })
    }

    fn spelling(&self, rows: usize, placed: &[(u32, char)]) -> Option<TensorData> {
        let width = Some(self.spelling_width()).filter(|&width| width > 0)?;
        let mut values = vec![0.0_f32; rows * width];
        for &(row, c) in placed {
            let vector = &mut values[row as usize * width..][..width];
            let (glyph, rest) = vector.split_at_mut(usize::from(self.features.glyph) * GLYPH_SIZE);
            let (sound, class) =
                rest.split_at_mut(usize::from(self.features.phonetic) * SOUND_SIZE);
            if !glyph.is_empty() {
                glyph.copy_from_slice(&text::glyph(c));
            }
            if !sound.is_empty() {
                sound.copy_from_slice(&text::sound(c));
            }
            if !class.is_empty() {
                class[text::class(c) as usize] = 1.0;
            }
        }
        Some(TensorData::new(values, [rows, width]))
    }

    pub(super) fn spelling_width(&self) -> usize {
        let FeatureConfig { glyph, phonetic, class, .. } = self.features;
        let widths =
            [(glyph, GLYPH_SIZE), (phonetic, SOUND_SIZE), (class && self.concatenated, CLASSES)];
        widths.into_iter().map(|(present, width)| usize::from(present) * width).sum()
    }
}
