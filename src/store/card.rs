//! What a model was trained on, how, and how well it does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Document, corpus, model::ModelConfig, score::Scores};

/// The most F1 that `--precision auto` gives up for int8: 0.2 points.
const TOLERATED_INT8_LOSS: f64 = 0.002;

/// A model's provenance and scores. Every score runs from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// The version of hanspan that made the model.
    pub version: String,
    /// The seed of its training.
    pub seed: u64,
    /// The epoch whose weights were kept, from 1.
    pub best_epoch: Option<usize>,
    /// Dev F1 in f32 less dev F1 in int8, where that was measured.
    pub int8_f1_loss: Option<f64>,
    /// Divides the CRF's scores, so that its probabilities are calibrated.
    pub temperature: f64,
    /// The tagger leaves out entities that score less.
    pub min_score: f64,
    /// The data, by split.
    pub data: BTreeMap<String, DataRecord>,
    /// The training settings.
    pub training: toml::Table,
    /// The scores of the kept weights, by split.
    pub scores: BTreeMap<String, Scores>,
    /// The course of training.
    pub history: Vec<Epoch>,
    /// Where a distilled model comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distilled: Option<Box<Lineage>>,
}

/// The teacher of a distilled model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// The command that makes the student again, if one made it.
    pub command: Option<String>,
    /// The number of the teacher's weights.
    pub teacher_parameters: usize,
    /// Its architecture.
    pub teacher_config: ModelConfig,
    /// Its data, training and scores.
    pub teacher_card: Card,
}

impl Default for Card {
    fn default() -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            seed: 0,
            best_epoch: None,
            int8_f1_loss: None,
            temperature: 1.0,
            min_score: 0.0,
            data: BTreeMap::new(),
            training: toml::Table::new(),
            scores: BTreeMap::new(),
            history: Vec::new(),
            distilled: None,
        }
    }
}

impl Card {
    /// Whether int8 is accurate enough to be the default for this model.
    pub fn int8_holds(&self) -> bool {
        self.int8_f1_loss.is_none_or(|loss| loss <= TOLERATED_INT8_LOSS)
    }
}

/// One split of the data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataRecord {
    /// How many documents it has.
    pub documents: usize,
    /// The hash of its texts and spans, whatever file format held them.
    pub sha256: String,
}

impl DataRecord {
    /// The record of these documents.
    pub fn of(documents: &[Document]) -> Self {
        Self { documents: documents.len(), sha256: corpus::fingerprint(documents) }
    }
}

/// One epoch of training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Epoch {
    /// Its number, from 1.
    pub epoch: usize,
    /// The mean training loss of a text.
    pub loss: f64,
    /// Micro precision on dev.
    pub precision: f64,
    /// Micro recall on dev.
    pub recall: f64,
    /// Micro F1 on dev.
    pub f1: f64,
    /// How long it took.
    pub seconds: f64,
}
