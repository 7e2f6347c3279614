//! A BERT checkpoint in the layout of `transformers`.

use burn::prelude::*;
use serde_json::Value;

use super::{TensorFile, hub::Repository, tensors::host_values};
use crate::{
    Error, Result,
    corpus::{Encoding, read_text},
    model::{BertShape, Wanted},
    text::Vocabulary,
};

const TABLE: &str = "embeddings.word_embeddings.weight";

/// Settings of `config.json` that change the arithmetic, and the only value of each that is BERT's.
const REQUIRED: [(&str, &str); 4] = [
    ("model_type", r#""bert""#),
    ("hidden_act", r#""gelu""#),
    ("position_embedding_type", r#""absolute""#),
    ("is_decoder", "false"),
];

/// Our name for each part of a layer, and the checkpoint's. Several matrices are joined side by
/// side.
const LAYER_PARTS: [(&str, &[&str]); 6] = [
    ("qkv", &["attention.self.query", "attention.self.key", "attention.self.value"]),
    ("attended", &["attention.output.dense"]),
    ("attention_norm", &["attention.output.LayerNorm"]),
    ("up", &["intermediate.dense"]),
    ("down", &["output.dense"]),
    ("output_norm", &["output.LayerNorm"]),
];

/// A checkpoint's size and vocabulary. Its weights are fetched only when they are asked for.
pub(super) struct Checkpoint {
    repository: Repository,
    pub shape: BertShape,
    pub vocabulary: Vocabulary,
    /// Each id's row in the checkpoint's table.
    rows: Vec<u32>,
}

impl Checkpoint {
    pub fn open(repository: Repository) -> Result<Self> {
        let path = repository.get(&["config.json"])?;
        let shape = parse_config(&read_text(&path, Encoding::default())?).map_err(|error| {
            let help = "use a BERT checkpoint, such as google-bert/bert-base-chinese or hfl/chinese-roberta-wwm-ext";
            Error::input(error.message()).in_file(&path).with_help(help)
        })?;
        let path = repository.get(&["vocab.txt"])?;
        let (vocabulary, rows) = Vocabulary::from_bert(&read_text(&path, Encoding::default())?)
            .map_err(|error| error.in_file(&path))?;
        Ok(Self { repository, shape, vocabulary, rows })
    }

    pub fn weights(&self) -> Result<Weights<'_>> {
        let file =
            TensorFile::open(&self.repository.get(&["model.safetensors", "pytorch_model.bin"])?)?;
        let prefix = if file.shape(&format!("bert.{TABLE}")).is_ok() { "bert." } else { "" };
        Ok(Weights { checkpoint: self, file, prefix })
    }
}

fn parse_config(text: &str) -> Result<BertShape> {
    let config: Value = serde_json::from_str(text).map_err(Error::input)?;
    for (key, required) in REQUIRED {
        let found = config.get(key).map(Value::to_string);
        if let Some(found) = found.filter(|found| found != required) {
            return Err(Error::input(format!(
                "{key} is {found}, but only {required} is supported"
            )));
        }
    }
    let shape: BertShape = serde_json::from_value(config).map_err(Error::input)?;
    shape.validate()?;
    Ok(shape)
}

/// A checkpoint's weights, under our names and in our layout.
pub(super) struct Weights<'a> {
    checkpoint: &'a Checkpoint,
    file: TensorFile,
    prefix: &'static str,
}

impl Weights<'_> {
    /// The token table's rows for our vocabulary.
    pub fn characters(&self) -> Result<Vec<f32>> {
        self.rows_of(TABLE, &self.checkpoint.rows)
    }

    /// The values of a parameter under `bert.`; `None` for any other.
    pub fn get(&self, wanted: &Wanted) -> Option<Result<Vec<f32>>> {
        let names: Vec<&str> = wanted.path.strip_prefix("bert.")?.split('.').collect();
        Some(match names[..] {
            ["positions"] => self.read("embeddings.position_embeddings.weight", wanted.shape),
            ["token_type"] => self.rows_of("embeddings.token_type_embeddings.weight", &[0]),
            ["norm", leaf] => self.joined("embeddings", &["LayerNorm"], leaf, wanted.shape),
            ["layers", index, ours, leaf] => {
                let (_, theirs) = LAYER_PARTS.into_iter().find(|(name, _)| *name == ours)?;
                self.joined(&format!("encoder.layer.{index}"), theirs, leaf, wanted.shape)
            }
            _ => return None,
        })
    }

    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.file.read(&format!("{}{name}", self.prefix), shape)
    }

    fn rows_of(&self, name: &str, rows: &[u32]) -> Result<Vec<f32>> {
        let width = self.checkpoint.shape.hidden_size;
        let needed = rows.iter().max().map_or(0, |&last| last as usize + 1);
        let present =
            self.file.shape(&format!("{}{name}", self.prefix))?.first().copied().unwrap_or(0);
        let table = self.read(name, &[present.max(needed), width])?;
        Ok(rows.iter().flat_map(|&row| &table[row as usize * width..][..width]).copied().collect())
    }

    /// One leaf of each of `parts`, joined along the outputs. PyTorch keeps matrices as `[outputs,
    /// inputs]`.
    fn joined(
        &self,
        parent: &str,
        parts: &[&str],
        leaf: &str,
        shape: &[usize],
    ) -> Result<Vec<f32>> {
        let mut their_shape: Vec<usize> = shape.iter().rev().copied().collect();
        their_shape[0] /= parts.len();
        let mut values = Vec::new();
        for part in parts {
            let old_name =
                self.file.shape(&format!("{}{parent}.{part}.{leaf}", self.prefix)).is_ok();
            let leaf = match leaf {
                "gamma" if !old_name => "weight",
                "beta" if !old_name => "bias",
                leaf => leaf,
            };
            values.extend(self.read(&format!("{parent}.{part}.{leaf}"), &their_shape)?);
        }
        let &[inputs, outputs] = shape else { return Ok(values) };
        host_values(
            Tensor::<2>::from_data(TensorData::new(values, [outputs, inputs]), &Device::flex())
                .transpose(),
        )
    }
}
