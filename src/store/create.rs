//! A new model, before any training.

use std::{
    collections::hash_map::Entry,
    iter,
    sync::{Arc, Mutex, PoisonError},
};

use burn::prelude::*;
use hanspan_kernels::{Lookup, lookup};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Card, Model,
    hub::Repository,
    import::Checkpoint,
    model::{Design, check_labels},
    tensors::host_values,
};
use crate::{
    Document, Result,
    corpus::{self, TagSet},
    model::{BackboneKind, Featurizer, ModelConfig, Start, Wanted},
    text::{Lexicon, LexiconSources, Vectors, Vocabulary, read_vectors},
};

/// The BERT weights read so far, by checkpoint and path, for more models on the same device.
#[derive(Default)]
pub(crate) struct Imported(Mutex<FxHashMap<(String, String), Tensor<1>>>);

impl Model {
    #[cfg(test)]
    pub fn create(
        config: &ModelConfig,
        train: &[Document],
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        Self::create_from(&Imported::default(), config, train, seed, device)
    }

    /// A model for the labels and words of `train`. Its config holds the widths of any vectors that
    /// it started from.
    pub fn create_from(
        imported: &Imported,
        config: &ModelConfig,
        train: &[Document],
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        config.validate()?;
        let mut config = config.clone();
        let (backbone, features) = (&mut config.backbone, &mut config.features);
        let texts = || train.iter().map(|document| document.text.as_str());
        let labels = corpus::labels(train);
        check_labels(&labels)?;

        let is_bert = backbone.kind == BackboneKind::Bert;
        let from_bert = backbone.start == Start::Bert;
        // A BERT that starts at random has no vectors to lend.
        let has_weights = from_bert || backbone.kind != BackboneKind::Bert;
        let words_from_bert = features.lexicon && features.word_start == Start::Bert && has_weights;
        let open = || Checkpoint::open(Repository::named(&backbone.checkpoint)?);
        let checkpoint = (is_bert || from_bert || words_from_bert).then(open).transpose()?;
        let weights = checkpoint
            .as_ref()
            .filter(|_| from_bert || words_from_bert)
            .map(Checkpoint::weights)
            .transpose()?;
        let bert_table = weights.as_ref().map(|weights| weights.characters()).transpose()?;

        let mut character_vectors = None;
        let vocabulary = match (&backbone.start, &checkpoint) {
            (_, Some(checkpoint)) if is_bert || from_bert => {
                backbone.size = checkpoint.shape.hidden_size;
                checkpoint.vocabulary.clone()
            }
            (Start::Vectors(path), _) => {
                let vectors = character_vectors
                    .insert(read_vectors(path, |word| word.parse::<char>().is_ok())?);
                backbone.size = vectors.width;
                Vocabulary::from_texts(texts().chain(vectors.rows.keys().map(String::as_str)))
            }
            _ => Vocabulary::from_texts(texts()),
        };

        let sources = LexiconSources { file: features.word_list.clone() };
        let lexicon =
            if features.lexicon { Lexicon::build(texts(), &sources)? } else { Lexicon::empty() };
        let mut word_vectors = None;
        if let (Start::Vectors(path), false) = (&features.word_start, lexicon.is_empty()) {
            let known: FxHashSet<&str> = lexicon.words().iter().map(String::as_str).collect();
            let vectors = word_vectors.insert(read_vectors(path, |word| known.contains(word))?);
            log::info!(
                "{} of the {} words have a vector in {}",
                vectors.rows.len(),
                known.len(),
                path.display()
            );
            features.word_size = vectors.width;
        }

        config.validate()?;
        let featurizer = Arc::new(Featurizer::new(
            &config,
            vocabulary,
            lexicon,
            TagSet::new(labels, config.scheme),
        ));
        let (vocabulary, words) = (&featurizer.vocabulary, featurizer.lexicon.words());
        let bert_table = checkpoint.as_ref().zip(bert_table.as_deref());
        let values = |wanted: &Wanted| {
            if wanted.path == "characters" {
                if let Some((_, table)) = bert_table.filter(|_| from_bert) {
                    // BERT's vectors are small, and a static table has no layer norm after it.
                    let scale = if is_bert { 1.0 } else { root_mean_square(table.iter()) };
                    return Ok(table.iter().map(|value| value / scale.max(f32::EPSILON)).collect());
                } else if !is_bert {
                    let vectors = character_vectors.as_ref();
                    return Ok(static_table(wanted.draw(seed), vocabulary, vectors, train));
                }
            } else if wanted.path.ends_with(".words.table") && !words.is_empty() {
                if let Some((checkpoint, table)) = bert_table.filter(|_| words_from_bert) {
                    return compose_words(words, &checkpoint.vocabulary, table, wanted, seed);
                } else if let Some(vectors) = &word_vectors {
                    return Ok(overlay(wanted.draw(seed), words.iter(), vectors));
                }
            }
            let imported =
                weights.as_ref().filter(|_| from_bert).and_then(|weights| weights.get(wanted));
            imported.unwrap_or_else(|| Ok(wanted.draw(seed)))
        };
        let bert =
            checkpoint.as_ref().filter(|_| is_bert).map(|checkpoint| checkpoint.shape.clone());
        let name = config.backbone.checkpoint.clone();
        let source = |wanted: &Wanted| {
            let read = || values(wanted).map(|values| wanted.answer(values));
            if !(from_bert && wanted.path.starts_with("bert.")) {
                return read();
            }
            let mut known = imported.0.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(match known.entry((name.clone(), wanted.path.into())) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => entry.insert(read()?).clone(),
            })
        };
        let design = Design {
            config,
            bert,
            featurizer: featurizer.clone(),
            card: Card { seed, ..Card::default() },
        };
        design.build(&source, device, None)
    }
}

/// Starts a table whose vocabulary comes from `train`, from unit noise and any vectors.
fn static_table(
    mut table: Vec<f32>,
    vocabulary: &Vocabulary,
    vectors: Option<&Vectors>,
    train: &[Document],
) -> Vec<f32> {
    if let Some(vectors) = vectors {
        let characters = vocabulary.characters();
        let specials = iter::repeat_n(String::new(), vocabulary.len() - characters.len());
        table = overlay(table, specials.chain(characters.iter().map(char::to_string)), vectors);
    }
    // Noise would stay in the rows that no training text reads.
    let width = table.len() / vocabulary.len();
    let has_spaces = train.iter().any(|document| document.text.contains(char::is_whitespace));
    for id in iter::once(vocabulary.unknown()).chain((!has_spaces).then(|| vocabulary.id(' '))) {
        table[id as usize * width..][..width].fill(0.0);
    }
    table
}

/// Puts each name's vector in its row of a table of unit noise. Rows without one shrink to the
/// vectors' scale.
fn overlay(
    mut table: Vec<f32>,
    names: impl Iterator<Item = impl AsRef<str>>,
    vectors: &Vectors,
) -> Vec<f32> {
    let found: Vec<_> = names.map(|name| vectors.get(name.as_ref())).collect();
    let scale = root_mean_square(found.iter().flatten().copied().flatten());
    for (row, vector) in table.chunks_mut(vectors.width).zip(found) {
        match vector {
            Some(vector) => row.copy_from_slice(vector),
            None => row.iter_mut().for_each(|value| *value *= scale),
        }
    }
    table
}

/// Each word as the sum of BERT's vectors for its characters. A random projection, which keeps
/// angles, narrows it, and it is scaled like a row that starts at random.
fn compose_words(
    words: &[String],
    vocabulary: &Vocabulary,
    table: &[f32],
    wanted: &Wanted,
    seed: u64,
) -> Result<Vec<f32>> {
    let (hidden, size) = (table.len() / vocabulary.len(), wanted.shape[1]);
    let matrix = |values: Vec<f32>, shape: [usize; 2]| {
        Tensor::<2>::from_data(TensorData::new(values, shape), &Device::flex())
    };
    let table = matrix(table.to_vec(), [vocabulary.len(), hidden]);
    let projection =
        matrix(Wanted { shape: &[hidden, size], ..*wanted }.draw(seed), [hidden, size]);
    let narrowed = (table.clone() - table.mean_dim(0)).matmul(projection);
    let pairs =
        (0..).zip(words).flat_map(|(row, word)| word.chars().map(move |c| (row, vocabulary.id(c))));
    let mut values = host_values(lookup(
        narrowed,
        &Lookup::from_pairs(words.len(), &pairs.collect::<Vec<_>>()),
    ))?;
    for row in values.chunks_mut(size) {
        let scale = root_mean_square(row.iter()).max(f32::EPSILON);
        row.iter_mut().for_each(|value| *value /= scale);
    }
    Ok(values)
}

fn root_mean_square<'a>(values: impl Iterator<Item = &'a f32>) -> f32 {
    let (sum, count) = values
        .fold((0.0, 0_usize), |(sum, count), &value| (sum + f64::from(value).powi(2), count + 1));
    (sum / count.max(1) as f64).sqrt() as f32
}
