//! Text in, entities out.

mod dictionary;
mod engine;
mod entity;
mod stitch;

use std::path::Path;

pub use dictionary::Dictionary;
use engine::{Engine, Piece};
pub use entity::{Entity, Source};
use hanspan_kernels::Precision;
use rayon::prelude::*;

use crate::{
    Document, Result, Span,
    device::{Hardware, Processor},
    model::ModelConfig,
    score::{Counts, Scores},
    store::{BUILT_IN, Card, Files, Model, Saved},
    text::{self, Window},
};

/// A trained model, ready to find entities. One tagger can serve many threads.
///
/// ```no_run
/// let tagger = hanspan::Tagger::open("runs/mechanics")?;
/// for entity in tagger.tag("小球从静止开始做匀加速直线运动")? {
///     println!("{} {}", entity.label, entity.text);
/// }
/// # Ok::<(), hanspan::Error>(())
/// ```
pub struct Tagger {
    /// One for each device, and never none.
    engines: Vec<Engine>,
    dictionary: Option<Dictionary>,
}

impl Tagger {
    /// Opens a model folder on the best device present.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, &Hardware::default())
    }

    /// Opens a model folder on the given hardware.
    pub fn open_with(folder: impl AsRef<Path>, hardware: &Hardware) -> Result<Self> {
        Self::load(Files::Folder(folder.as_ref()), hardware)
    }

    /// Opens the mechanics model that is part of the binary.
    pub fn built_in(hardware: &Hardware) -> Result<Self> {
        Self::load(BUILT_IN, hardware)
    }

    fn load(files: Files, hardware: &Hardware) -> Result<Self> {
        let saved = Saved::open(files)?;
        let start = |processor: Processor| {
            let precision = processor.inference_precision(saved.card().int8_holds())?;
            let model = processor.run(|| saved.load(processor.device(), Some(precision)))??;
            Ok(Engine { processor, precision, model })
        };
        Ok(Self {
            engines: hardware.processors()?.into_iter().map(start).collect::<Result<_>>()?,
            dictionary: None,
        })
    }

    /// A tagger with a packed copy of a model's present weights. Drop it before they are next
    /// updated in place.
    pub(crate) fn packed(
        model: &Model,
        processor: &Processor,
        precision: Precision,
    ) -> Result<Self> {
        let model = processor.run(|| model.rebuilt(processor.device(), Some(precision)))??;
        Ok(Self {
            engines: vec![Engine { processor: processor.clone(), precision, model }],
            dictionary: None,
        })
    }

    /// See [`crate::model::Network::keep_outputs`].
    pub(crate) fn keep_outputs(&mut self, outputs: &crate::model::FrozenOutputs) {
        self.engines.iter_mut().for_each(|engine| engine.model.network.keep_outputs(outputs));
    }

    /// Lets the terms of `dictionary` override the model, except inside a longer entity.
    pub fn with_dictionary(self, dictionary: Dictionary) -> Self {
        Self { dictionary: Some(dictionary), ..self }
    }

    /// The entities of a text of any length, in order and without overlaps.
    pub fn tag(&self, text: &str) -> Result<Vec<Entity>> {
        Ok(self.tag_all(&[text])?.pop().unwrap_or_default())
    }

    /// What [`Self::tag`] gives for each text, but faster.
    pub fn tag_all(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<Entity>>> {
        let width = self.config().window;
        let cut = |text: &str| {
            let characters: Vec<char> = text.chars().collect();
            let has_text = |window: &Window| {
                !characters[window.range.clone()].iter().all(|c| c.is_whitespace())
            };
            let windows: Vec<Window> = text::windows(&characters, width).filter(has_text).collect();
            (characters, windows)
        };
        let cut: Vec<_> = texts.par_iter().map(|text| cut(text.as_ref())).collect();
        let mut pieces: Vec<Piece> = (cut.iter())
            .flat_map(|(characters, windows)| {
                windows.iter().map(|window| Piece::new(&characters[window.range.clone()]))
            })
            .collect();
        engine::tag(&self.engines, &mut pieces)?;

        let mut found = pieces.into_iter().map(|piece| piece.found);
        let entities = cut.iter().zip(texts).map(|((characters, windows), text)| {
            let mut entities = stitch::stitch(characters, windows.iter().cloned().zip(&mut found));
            entities.retain(|entity| f64::from(entity.score) >= self.card().min_score);
            match &self.dictionary {
                Some(dictionary) => dictionary.apply(text.as_ref(), entities),
                None => entities,
            }
        });
        Ok(entities.collect())
    }

    /// The entity types that the model knows.
    pub fn labels(&self) -> &[String] {
        self.engines[0].model.featurizer.tags.labels()
    }

    /// How the model was trained, and its scores.
    pub fn card(&self) -> &Card {
        &self.engines[0].model.card
    }

    /// The model's architecture.
    pub fn config(&self) -> &ModelConfig {
        &self.engines[0].model.config
    }

    /// The dictionary, if one was given.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref()
    }

    /// The device that it runs on, or the first of several.
    pub fn device_name(&self) -> &str {
        self.engines[0].processor.name()
    }

    /// The precision of its matrix products.
    pub fn precision(&self) -> Precision {
        self.engines[0].precision
    }
}

/// Scores a tagger against labelled documents. Every gold span counts, also one that the model
/// can't represent.
pub fn evaluate(tagger: &Tagger, documents: &[Document]) -> Result<Scores> {
    count(tagger, documents).map(|counts| counts.scores())
}

pub(crate) fn count(tagger: &Tagger, documents: &[Document]) -> Result<Counts> {
    let texts: Vec<&str> = documents.iter().map(|document| document.text.as_str()).collect();
    let mut counts = Counts::default();
    for (document, entities) in documents.iter().zip(tagger.tag_all(&texts)?) {
        counts.add(&document.spans, &entities.iter().map(Span::from).collect::<Vec<_>>());
    }
    Ok(counts)
}

#[cfg(test)]
mod tests;
