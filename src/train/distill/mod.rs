//! Training a small model on what a larger one says.

mod lesson;
mod settings;
mod teacher;

use std::path::{Path, PathBuf};

use burn::prelude::Device;
pub(crate) use lesson::Lesson;
pub use settings::Distillation;
pub(super) use teacher::Tutor;

use super::{
    Batches, Fit, Fitted, Outcome, TrainOptions, checked, finish, folder, precisions, start,
};
use crate::{
    Config, Document, Error, Result,
    corpus::{self, Splits},
    model::BackboneKind,
    store::{DataRecord, Lineage, Model},
};

/// What a student learns from, besides the labelled data.
#[derive(Clone, Debug, Default)]
pub struct Teacher {
    /// A trained model's folder.
    pub folder: PathBuf,
    /// More texts for it to label.
    pub unlabelled: Vec<String>,
    /// The command that repeats this run, for the student's card.
    pub command: Option<String>,
}

/// Trains a student as [`train`](super::train) trains a model, but also on the teacher's scores for
/// texts that are made afresh in each epoch.
///
/// A student with BERT is the teacher, cut to `model.backbone.layers`. One with a static backbone
/// has the architecture of `config`.
pub fn distill(
    config: &Config,
    teacher: Teacher,
    data: Splits,
    options: &TrainOptions,
) -> Result<Outcome> {
    config.validate()?;
    if config.training.adversarial > 0.0 || options.init.is_some() {
        return Err(Error::usage("a student takes no training.adversarial, and no starting model"));
    }
    let out = options.out.as_deref().and_then(|out| out.canonicalize().ok());
    if out.is_some() && out == teacher.folder.canonicalize().ok() {
        return Err(Error::usage("the student would replace its teacher")
            .with_help("give --out another folder"));
    }
    let processors = &options.hardware.processors()?;
    let (main, precisions) = (&processors[0], precisions(processors)?);
    let chosen = folder::choose(options)?;
    let master = main.run(|| Model::open(&teacher.folder, main.device()))??;
    check_labels(&master, &data.train, &teacher.folder)?;
    let data = checked(data, config.training.hold_out, config.training.seed)?;
    let unlabelled = teacher.unlabelled.into_iter().filter(|text| !text.trim().is_empty());
    let unlabelled: Vec<_> = unlabelled.map(|text| Document { text, spans: Vec::new() }).collect();

    let model = main.run(|| student(&master, config, &data.train, main.device()))??;
    let mut model = start::recorded(model, config, &data)?;
    let card = &mut model.card;
    let settings = toml::Value::try_from(config.distillation).map_err(Error::usage)?;
    card.training.insert("distillation".into(), settings);
    let record = (!unlabelled.is_empty()).then(|| DataRecord::of(&unlabelled));
    card.data.extend(record.map(|record| ("unlabelled".into(), record)));
    card.distilled = Some(Box::new(Lineage {
        command: teacher.command,
        teacher_parameters: master.size(),
        teacher_config: master.config.clone(),
        teacher_card: master.card.clone(),
    }));
    log::info!("distilling {} weights into {}", master.size(), model.size());

    let tutor = Tutor::new(master, processors, config.distillation, &data.train)?;
    let batches =
        Batches::taught(&data.train, &unlabelled, Some(tutor), config, &model, precisions)?;
    let claim = folder::claim(chosen)?;
    let folder = claim.path.clone();
    let fit = Fit { processors, config, dev: &data.dev, folder: &folder, options, is_lean: false };
    let Fitted { progress, pace, .. } = fit.run(model, batches)?;
    finish(folder, &data, &config.training, progress, &pace, main)
}

fn check_labels(teacher: &Model, train: &[Document], folder: &Path) -> Result<()> {
    let known = teacher.featurizer.tags.labels();
    match corpus::labels(train).iter().find(|label| !known.contains(label)) {
        Some(label) => Err(Error::input(format!("the teacher doesn't know the label {label:?}"))
            .in_file(folder)
            .with_help("give the data that it was trained on, with --dataset or --train")),
        None => Ok(()),
    }
}

fn student(teacher: &Model, config: &Config, train: &[Document], device: &Device) -> Result<Model> {
    let (asked, seed) = (&config.model.backbone, config.training.seed.into());
    if asked.kind == BackboneKind::Static {
        return teacher.static_student(&config.model, train, seed, device);
    }
    let Some(bert) = &teacher.bert else {
        return Err(Error::usage("the teacher has no BERT to make a shallower one of")
            .with_help("use --preset student-tiny"));
    };
    let own = bert.layers_for(&teacher.config)?;
    let layers = asked.layers.unwrap_or(own);
    if layers > own {
        return Err(Error::usage(format!("the teacher has {own} BERT layers, not {layers}"))
            .with_help("lower model.backbone.layers with --set"));
    }
    let mut model = teacher.clone();
    model.config.backbone.layers = Some(layers);
    model.config.fusion.after_layer = model.config.fusion.after_layer.min(layers);
    start::adopt(model, config).with_labels(&[], seed)
}
