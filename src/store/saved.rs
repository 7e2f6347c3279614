//! The model folder: what each file holds, and the checks on reading it.

use std::{cell::RefCell, collections::BTreeSet, io, path::Path, sync::Arc};

use burn::prelude::*;
use hanspan_kernels::Precision;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Card, Float, Model, TensorFile,
    folder::{self, Files},
    model::{Design, check_labels},
    write_tensors,
};
use crate::{
    Error, Result,
    corpus::TagSet,
    model::{BackboneKind, BertShape, Featurizer, ModelConfig, Wanted},
    text::{Lexicon, Vocabulary},
};

const FORMAT: u32 = 1;

const CONFIG: &str = "config.toml";
const WEIGHTS: &str = "weights.safetensors";
const VOCABULARY: &str = "vocabulary.txt";
const LEXICON: &str = "lexicon.txt";
const LABELS: &str = "labels.json";
const CARD: &str = "card.toml";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    format: u32,
    model: ModelConfig,
    bert: Option<BertShape>,
}

impl Model {
    /// Loads a model folder, to train it further.
    pub fn open(folder: &Path, device: &Device) -> Result<Self> {
        Saved::open(Files::Folder(folder))?.load(device, None)
    }

    /// Whether `folder` holds a model, whole or not.
    pub fn is_in(folder: &Path) -> bool {
        let names = [CONFIG, WEIGHTS, VOCABULARY, LEXICON, LABELS, CARD];
        names.into_iter().any(|name| Files::Folder(folder).open(name).is_ok())
    }

    /// Replaces the model in `folder` atomically, and leaves other files there alone.
    pub fn save(&self, folder: &Path, float: Float) -> Result<()> {
        let config =
            ConfigFile { format: FORMAT, model: self.config.clone(), bert: self.bert.clone() };
        let Featurizer { vocabulary, lexicon, tags, .. } = &*self.featurizer;
        let texts = [
            (CONFIG, toml::to_string(&config).map_err(Error::input)?),
            (VOCABULARY, vocabulary.to_text()),
            (LEXICON, lexicon.to_text()),
            (LABELS, serde_json::to_string(tags.labels()).map_err(Error::input)? + "\n"),
            (CARD, card_text(&self.card)?),
        ];
        folder::replace(folder, &texts, |staging| {
            write_tensors(&staging.join(WEIGHTS), self.tensors(""), float, None)
        })
    }
}

/// Copies a model folder with its weights in f16, which halves its size.
pub fn copy_in_f16(from: &Path, to: &Path) -> Result<()> {
    if Model::is_in(to) {
        return Err(Error::usage("the folder already holds a model").in_file(to));
    }
    Model::open(from, &Device::flex())?.save(to, Float::F16)
}

impl Card {
    /// Replaces only the card of the model in `folder`, atomically.
    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        folder::replace(folder, &[(CARD, card_text(self)?)], |_| Ok(()))
    }
}

/// A saved model, checked as far as it can be without reading its weights.
pub(crate) struct Saved {
    design: Design,
    weights: TensorFile,
}

impl Saved {
    pub fn open(files: Files) -> Result<Self> {
        let ConfigFile { model: config, bert, .. } = read(files, CONFIG, parse_config)?;
        let storage = files.open(WEIGHTS).map_err(|error| unreadable(files, WEIGHTS, error))?;
        let weights = TensorFile::safetensors(storage, &files.path(WEIGHTS))?;
        let vocabulary = read(files, VOCABULARY, Vocabulary::parse)?;
        let lexicon = read(files, LEXICON, Lexicon::parse)?;
        let tags = TagSet::new(read(files, LABELS, parse_labels)?, config.scheme);
        let featurizer = Arc::new(Featurizer::new(&config, vocabulary, lexicon, tags));
        Ok(Self {
            design: Design { config, bert, featurizer, card: read(files, CARD, parse_card)? },
            weights,
        })
    }

    pub fn card(&self) -> &Card {
        &self.design.card
    }

    /// Reads the weights. With `packing`, each matrix is packed and dropped before the next is
    /// read.
    pub fn load(&self, device: &Device, packing: Option<Precision>) -> Result<Model> {
        let unused = RefCell::new(BTreeSet::from_iter(self.weights.names()));
        let read = |wanted: &Wanted| {
            unused.borrow_mut().remove(wanted.path);
            Ok(wanted.answer(self.weights.read(wanted.path, wanted.shape)?))
        };
        let model = self.design.clone().build(&read, device, packing)?;
        match unused.into_inner().first() {
            Some(name) => {
                Err(self.weights.mismatch(format!("{CONFIG} has no place for tensor {name:?}")))
            }
            None => Ok(model),
        }
    }
}

fn read<T>(files: Files, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let text = files
        .open(name)
        .and_then(io::read_to_string)
        .map_err(|error| unreadable(files, name, error))?;
    parse(text.trim_start_matches('\u{feff}')).map_err(|error| error.in_file(&files.path(name)))
}

fn unreadable(files: Files, name: &str, error: io::Error) -> Error {
    let help = "give the whole folder that `hanspan train` wrote (a BERT checkpoint goes to `train --bert`)";
    Error::from(error).in_file(&files.path(name)).with_help(help)
}

fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().map_or(0, |span| span.start);
        Error::input(error.message())
            .at_line(1 + text.bytes().take(before).filter(|&byte| byte == b'\n').count())
    })
}

fn parse_config(text: &str) -> Result<ConfigFile> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let Version { format } = parse_toml(text)?;
    if format != FORMAT {
        return Err(Error::input(format!(
            "the model has format {format}, but this hanspan reads format {FORMAT}"
        ))
        .with_help("install a newer hanspan"));
    }
    let file: ConfigFile = parse_toml(text)?;
    if file.bert.is_some() != (file.model.backbone.kind == BackboneKind::Bert) {
        return Err(Error::input("there must be a [bert] table exactly when the backbone is BERT"));
    }
    let fits =
        |bert: &BertShape| bert.validate().and_then(|()| bert.layers_for(&file.model)).map(drop);
    let checked = file.model.validate().and_then(|()| file.bert.iter().try_for_each(fits));
    checked.map_err(|error| Error::input(error.message()))?;
    Ok(file)
}

fn parse_labels(text: &str) -> Result<Vec<String>> {
    let labels: Vec<String> = serde_json::from_str(text).map_err(Error::input)?;
    check_labels(&labels)?;
    Ok(labels)
}

/// Refuses a card that would stop the model from opening.
fn card_text(card: &Card) -> Result<String> {
    let text = toml::to_string(card).map_err(Error::input)?;
    parse_card(&text).map(|_| text)
}

fn parse_card(text: &str) -> Result<Card> {
    let card: Card = parse_toml(text)?;
    if !(0.05..=20.0).contains(&card.temperature) {
        return Err(Error::input(format!(
            "temperature is {}, but must be from 0.05 to 20",
            card.temperature
        )));
    }
    if !(0.0..=1.0).contains(&card.min_score) {
        let message = format!("min_score is {}, but must be from 0 to 1", card.min_score);
        return Err(Error::input(message));
    }
    Ok(card)
}

/// What a model folder says about itself.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The entity types.
    pub labels: Vec<String>,
    /// The number of weights.
    pub parameters: usize,
    /// The number of characters that have a vector.
    pub characters: usize,
    /// The number of words in the lexicon.
    pub words: usize,
    /// The number of BERT's layers; 0 for a static backbone.
    pub bert_layers: usize,
    /// The architecture.
    pub config: ModelConfig,
    /// The training and scores.
    pub card: Card,
}

impl Summary {
    /// Reads all of a model folder but the values of its weights.
    pub fn read(folder: &Path) -> Result<Self> {
        Self::of(Saved::open(Files::Folder(folder))?)
    }

    /// The same for the built-in model.
    pub fn built_in() -> Result<Self> {
        Self::of(Saved::open(folder::BUILT_IN)?)
    }

    fn of(saved: Saved) -> Result<Self> {
        let Saved { design: Design { config, bert, featurizer, card }, weights } = saved;
        let count = |name: &String| Ok(weights.shape(name)?.iter().product::<usize>());
        Ok(Self {
            labels: featurizer.tags.labels().to_vec(),
            parameters: weights.names().iter().map(count).sum::<Result<_>>()?,
            characters: featurizer.vocabulary.characters().len(),
            words: featurizer.lexicon.len(),
            bert_layers: bert.map_or(Ok(0), |bert| bert.layers_for(&config))?,
            config,
            card,
        })
    }
}
