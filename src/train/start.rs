//! What a run starts from: checked data, and a new or a trained model.

use std::path::Path;

use burn::prelude::Device;

use crate::{
    Config, Error, Result,
    corpus::{self, Splits},
    store::{DataRecord, Imported, Model},
};

/// Warns of the data's faults, and holds out dev data if there is none.
pub(crate) fn checked(mut data: Splits, hold_out: f64, seed: u32) -> Result<Splits> {
    if data.train.iter().all(|document| document.spans.is_empty()) {
        return Err(Error::input("the training data has no entities")
            .with_help("give the labelled file; `hanspan data check FILE` shows what is read"));
    }
    if data.dev.is_empty() {
        (data.train, data.dev) = corpus::hold_out(data.train, hold_out, seed.into());
        if data.dev.is_empty() {
            return Err(Error::input("one text is too few to hold any out as dev data")
                .with_help("split it into several documents, or give --dev FILE"));
        }
        let (held, all) = (data.dev.len(), data.dev.len() + data.train.len());
        log::info!(
            "no dev data, so holding out {held} of the {all} training documents to choose the best epoch on"
        );
    }
    corpus::check(&data).warnings().iter().for_each(|warning| log::warn!("{warning}"));
    Ok(data)
}

/// The model before its first step, with the data and the settings in its card.
pub(super) fn model(
    config: &Config,
    data: &Splits,
    init: Option<&Path>,
    imported: &Imported,
    device: &Device,
) -> Result<Model> {
    let seed = config.training.seed.into();
    let model = match init {
        None => Model::create_from(imported, &config.model, &data.train, seed, device)?,
        Some(folder) => adopt(Model::open(folder, device)?, config)
            .with_labels(&corpus::labels(&data.train), seed)?,
    };
    recorded(model, config, data)
}

/// Puts the data and the settings in a model's card.
pub(super) fn recorded(mut model: Model, config: &Config, data: &Splits) -> Result<Model> {
    let splits = [("train", &data.train), ("dev", &data.dev), ("test", &data.test)];
    let present = splits.into_iter().filter(|(_, documents)| !documents.is_empty());
    model.card.data =
        present.map(|(name, documents)| (name.into(), DataRecord::of(documents))).collect();
    model.card.min_score = 0.0; // It was fitted to other weights.
    model.card.training = toml::Table::try_from(&config.training).map_err(Error::usage)?;
    let augmentation = toml::Value::try_from(config.augmentation).map_err(Error::usage)?;
    model.card.training.insert("augmentation".into(), augmentation);
    Ok(model)
}

/// A trained model keeps its architecture, and takes only the settings that no weight depends on.
pub(super) fn adopt(mut model: Model, config: &Config) -> Model {
    let (own, asked) = (&mut model.config, &config.model);
    own.backbone.frozen = asked.backbone.frozen;
    own.backbone.dropout = asked.backbone.dropout;
    own.encoder.dropout = asked.encoder.dropout;
    own.quantities |= asked.quantities;
    let [kept, usual] = [own.clone(), Config::default().model]
        .map(|model| Config { model, ..config.clone() }.settings());
    for (key, value) in config.settings() {
        if value != kept[&key] && value != usual[&key] {
            log::warn!("{key} stays {}, as in the model that training starts from", kept[&key]);
        }
    }
    model
}
