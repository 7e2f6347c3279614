//! The settings that decide a network's shape. The defaults are MMIEE-BERT as published.

use std::{fmt, ops::RangeInclusive, path::PathBuf};

use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result, corpus::Scheme};

/// The widest layer allowed: far above real use, and far below overflowing a product of sizes.
pub(super) const MAX_WIDTH: usize = 32_768;

/// A model's architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// How the CRF spells entities as tags.
    pub scheme: Scheme,
    /// The most characters read at once; longer texts are read in windows.
    pub window: usize,
    /// Whether predictions also give each quantity's value, unit and symbol.
    pub quantities: bool,
    /// What turns characters into vectors.
    pub backbone: BackboneConfig,
    /// What else is known about each character.
    pub features: FeatureConfig,
    /// Where the features meet the backbone.
    pub fusion: FusionConfig,
    /// What reads the fused vectors ahead of the CRF.
    pub encoder: EncoderConfig,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            scheme: Scheme::Bio,
            window: 200,
            quantities: false,
            backbone: BackboneConfig::default(),
            features: FeatureConfig::default(),
            fusion: FusionConfig::default(),
            encoder: EncoderConfig::default(),
        }
    }
}

/// The kinds of backbone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackboneKind {
    /// BERT, of the size that its checkpoint gives.
    Bert,
    /// One vector a character, whatever its context.
    Static,
}

/// Where a set of weights gets its values before training.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Start {
    /// `"random"`: drawn from the seed.
    Random,
    /// `"bert"`: from the BERT checkpoint.
    Bert,
    /// Any other text: a file of vectors in word2vec's text format.
    Vectors(PathBuf),
}

impl From<String> for Start {
    fn from(text: String) -> Self {
        match text.as_str() {
            "random" => Self::Random,
            "bert" => Self::Bert,
            _ => Self::Vectors(text.into()),
        }
    }
}

impl From<Start> for String {
    fn from(start: Start) -> Self {
        match start {
            Start::Random => "random".into(),
            Start::Bert => "bert".into(),
            Start::Vectors(path) => path.display().to_string(),
        }
    }
}

/// What turns characters into vectors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BackboneConfig {
    /// BERT or a static table.
    pub kind: BackboneKind,
    /// The BERT checkpoint: a Hugging Face name or a folder.
    pub checkpoint: String,
    /// The starting weights. A BERT that starts at random takes only its size and vocabulary from
    /// the checkpoint.
    pub start: Start,
    /// Keeps only BERT's first layers.
    pub layers: Option<usize>,
    /// The width of a static table that starts at random; any other has the width of its source.
    pub size: usize,
    /// Leaves the backbone's weights as they start.
    pub frozen: bool,
    /// The dropout rate inside BERT.
    pub dropout: f64,
}

impl Default for BackboneConfig {
    fn default() -> Self {
        Self {
            kind: BackboneKind::Bert,
            checkpoint: "google-bert/bert-base-chinese".into(),
            start: Start::Bert,
            layers: None,
            size: 128,
            frozen: false,
            dropout: 0.1,
        }
    }
}

/// What is known about a character besides its identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FeatureConfig {
    /// The words that cover it.
    pub lexicon: bool,
    /// Its head and tail radicals.
    pub radical: bool,
    /// Its Five-Stroke code.
    pub glyph: bool,
    /// Its Trans-pinyin reading.
    pub phonetic: bool,
    /// Its class, such as capital letter or digit.
    pub class: bool,
    /// Tells each character whether it begins, is inside or ends a word, and the word's length.
    pub word_positions: bool,
    /// A file with a word at the start of each line, in place of jieba's dictionary and the
    /// mechanics terms.
    #[serde(serialize_with = "as_shown")]
    pub word_list: Option<PathBuf>,
    /// The starting word vectors.
    pub word_start: Start,
    /// The width of a word vector, unless a file of vectors gives it.
    pub word_size: usize,
    /// The width that word vectors are reduced to: the paper's d_R.
    pub reduced_size: usize,
    /// The width of a radical vector.
    pub radical_size: usize,
}

/// A file's name need not be UTF-8, and must not stop the trained model from being saved.
fn as_shown<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

impl Default for FeatureConfig {
    fn default() -> Self {
        Self {
            lexicon: true,
            radical: true,
            glyph: false,
            phonetic: false,
            class: false,
            word_positions: false,
            word_list: None,
            word_start: Start::Random,
            word_size: 200,
            reduced_size: 64,
            radical_size: 200,
        }
    }
}

/// The kinds of fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FusionKind {
    /// A weighted sum between two of BERT's layers (MMIEE-BERT).
    Adapter,
    /// Concatenation after the backbone, then layer normalisation (MFE-NER).
    Concatenation,
    /// Attention from each character to its words, between two of BERT's layers (LEBERT).
    Lebert,
    /// Four weighted sums of word vectors, concatenated after the backbone (SoftLexicon).
    Softlexicon,
}

impl FusionKind {
    /// Whether it comes between BERT's layers, and not after them.
    pub(super) fn is_inside(self) -> bool {
        matches!(self, Self::Adapter | Self::Lebert)
    }
}

/// Where the features meet the backbone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FusionConfig {
    /// How they are joined.
    pub kind: FusionKind,
    /// How many of BERT's layers come before the adapter. After a static table, it follows at once.
    pub after_layer: usize,
    /// The adapter's starting weights for characters, words and radicals. Glyph and sound start as
    /// radicals do.
    pub weights: [f64; 3],
}

impl Default for FusionConfig {
    fn default() -> Self {
        Self { kind: FusionKind::Adapter, after_layer: 1, weights: [1.0; 3] }
    }
}

/// The kinds of encoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EncoderKind {
    /// Bidirectional LSTM layers.
    Bilstm,
    /// Bidirectional GRU layers.
    Bigru,
    /// Transformer layers, with sinusoidal positions.
    Transformer,
    /// A transformer over characters and words, with relative positions (FLAT).
    Flat,
    /// FLAT, and a stream of radicals that swaps queries with it (MECT).
    Mect,
    /// Bidirectional LSTM layers with a cell for each word (Lattice LSTM).
    Lattice,
    /// The output layer reads the fused vectors directly.
    None,
}

impl EncoderKind {
    /// Whether it holds a vector for each pair of a text's tokens.
    pub(super) fn is_pairwise(self) -> bool {
        matches!(self, Self::Flat | Self::Mect)
    }
}

/// What reads the fused vectors ahead of the CRF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderConfig {
    /// Its architecture.
    pub kind: EncoderKind,
    /// The number of layers.
    pub layers: usize,
    /// The width of each direction, or of an encoder with attention.
    pub size: usize,
    /// The number of attention heads. `size` is rounded up to a multiple of it.
    pub heads: usize,
    /// The dropout rate before and after the encoder.
    pub dropout: f64,
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self { kind: EncoderKind::Bilstm, layers: 2, size: 300, heads: 8, dropout: 0.5 }
    }
}

impl EncoderConfig {
    /// The width of all attention heads together.
    pub(super) fn attention_width(&self) -> usize {
        self.size.next_multiple_of(self.heads)
    }
}

impl ModelConfig {
    /// Refuses settings from which no network can be built.
    pub fn validate(&self) -> Result<()> {
        let Self { backbone, features, fusion, encoder, .. } = self;
        within("window", self.window, 8..=8192)?;
        within("backbone.layers", backbone.layers.unwrap_or(1), 1..=256)?;
        within("backbone.size", backbone.size, 1..=MAX_WIDTH)?;
        within("backbone.dropout", backbone.dropout, 0.0..=0.95)?;
        within("features.word_size", features.word_size, 1..=4096)?;
        within("features.reduced_size", features.reduced_size, 1..=4096)?;
        within("features.radical_size", features.radical_size, 1..=4096)?;
        fusion
            .weights
            .iter()
            .try_for_each(|&weight| within("fusion.weights", weight, -100.0..=100.0))?;
        within("encoder.layers", encoder.layers, 1..=16)?;
        within("encoder.size", encoder.size, 1..=4096)?;
        within("encoder.heads", encoder.heads, 1..=64)?;
        within("encoder.dropout", encoder.dropout, 0.0..=0.95)?;
        if let (BackboneKind::Bert, Start::Vectors(path)) = (backbone.kind, &backbone.start) {
            return Err(Error::usage(format!(
                "backbone.start is {path:?}, but BERT can't start from a file of vectors"
            ))
            .with_help("use \"bert\" or \"random\", or set backbone.kind to \"static\""));
        }
        if encoder.kind.is_pairwise() {
            within("window", self.window, 8..=512).map_err(|error| {
                error.with_help("FLAT's and MECT's memory grows with its square")
            })?;
        }
        if encoder.kind == EncoderKind::Mect && !features.radical {
            return Err(Error::usage("MECT needs features.radical")
                .with_help("set it to true, or set encoder.kind to \"flat\""));
        }
        let FeatureConfig { radical, glyph, phonetic, class, word_positions, .. } =
            self.for_fusion().features;
        if matches!(fusion.kind, FusionKind::Lebert | FusionKind::Softlexicon)
            && (radical || glyph || phonetic || class || word_positions || !features.lexicon)
        {
            return Err(Error::usage("LEBERT and SoftLexicon fuse features.lexicon, and no other")
                .with_help("for others, set fusion.kind to \"adapter\" or \"concatenation\""));
        }
        Ok(())
    }

    /// These settings without the features that the encoder reads for itself.
    pub(super) fn for_fusion(&self) -> Self {
        let (mut rest, kind) = (self.clone(), self.encoder.kind);
        rest.features.lexicon &= !kind.is_pairwise() && kind != EncoderKind::Lattice;
        rest.features.radical &= kind != EncoderKind::Mect;
        rest
    }
}

/// Refuses a setting outside its range, and NaN.
pub(super) fn within<T: PartialOrd + fmt::Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{name} is {value}, but must be from {} to {}",
        range.start(),
        range.end()
    )))
}
