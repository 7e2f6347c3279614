//! Whole models, built on the tiny BERT that `scripts/model_fixture.py` writes.

mod baselines;
mod folder;
mod import;
mod network;
mod reference;

use std::{
    fs,
    path::{Path, PathBuf},
};

use burn::prelude::*;
use hanspan_kernels::Precision;
use tempfile::TempDir;

use super::{Model, tensors::host_values};
use crate::{
    Document, corpus,
    model::{Batch, ModelConfig, Pass},
};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/model").join(name)
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

fn documents() -> Vec<Document> {
    corpus::read(&fixture("documents.jsonl"), &Default::default()).unwrap()
}

/// MMIEE-BERT at the fixture's size, with `settings` written as TOML.
fn config(settings: &str) -> ModelConfig {
    let mut config: ModelConfig = toml::from_str(settings).unwrap();
    config.window = 16;
    config.backbone.checkpoint = fixture("bert").display().to_string();
    config.backbone.size = 6;
    let features = &mut config.features;
    features.word_list = Some(fixture("words.txt"));
    (features.word_size, features.reduced_size, features.radical_size) = (5, 3, 2);
    config.encoder.size = 4;
    config
}

fn create(config: &ModelConfig) -> crate::Result<Model> {
    Model::create(config, &documents(), 1, &Device::flex())
}

/// An untrained model.
pub(crate) fn model(settings: &str) -> Model {
    create(&config(settings)).unwrap()
}

fn batch(model: &Model, documents: &[Document]) -> Batch {
    let examples: Vec<_> =
        documents.iter().map(|document| model.featurizer.example(document)).collect();
    model.featurizer.batch(&examples)
}

fn emissions(model: &Model, documents: &[Document]) -> Vec<f32> {
    host_values(model.network.emissions(&batch(model, documents), Pass::inference(Precision::F32)))
        .unwrap()
}

fn weights(model: &Model, path: &str) -> Vec<f32> {
    let mut parameters = model.network.parameters().into_iter();
    host_values(parameters.find(|parameter| parameter.path == path).expect(path).values).unwrap()
}

/// Returns the largest difference.
#[track_caller]
fn assert_close(name: &str, found: &[f32], expected: &[f32], tolerance: f32) -> f32 {
    assert_eq!(found.len(), expected.len(), "{name}");
    let differences = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
    let largest = differences.max_by(f32::total_cmp).unwrap();
    assert!(largest <= tolerance, "{name} differs by {largest}");
    largest
}

#[track_caller]
fn assert_refused<T>(outcome: crate::Result<T>, cause: &str) {
    let error = outcome.err().expect(cause).to_string();
    assert!(error.contains(cause), "{error}");
}
