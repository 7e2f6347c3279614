//! Many short runs in one process, each with as little fixed cost as can be.

use std::path::Path;

use super::{
    Batches, Existing, Fit, Fitted, Stop, TrainOptions, checkpoint, folder, measure, precisions,
    start,
};
use crate::{
    Config, ErrorKind, Result, Tagger,
    corpus::Splits,
    device::{Hardware, Processor},
    store::{Float, Imported, Model},
};

/// What the runs share: devices that have started, and BERT's weights on the first of them.
pub(crate) struct Series {
    processors: Vec<Processor>,
    imported: Imported,
    stop: Stop,
}

/// A run's best model, calibrated and not yet saved.
pub(crate) struct Trial {
    pub model: Model,
    /// In the precision of training.
    pub tagger: Tagger,
    /// Characters a second in training, without the first steps.
    pub speed: Option<f64>,
    float: Float,
}

impl Series {
    pub fn new(hardware: &Hardware, stop: Stop) -> Result<Self> {
        let processors = hardware.processors()?;
        precisions(&processors)?;
        Ok(Self { processors, imported: Imported::default(), stop })
    }

    /// Trains on checked data, going on from a checkpoint in `folder` if there is one. Only a model
    /// that `will_be_saved` is measured in int8.
    pub fn train(
        &self,
        config: &Config,
        data: &Splits,
        folder: &Path,
        will_be_saved: bool,
    ) -> Result<Trial> {
        let Self { processors, imported, stop } = self;
        let main = &processors[0];
        let model = main.run(|| start::model(config, data, None, imported, main.device()))??;
        let batches = Batches::new(&data.train, config, &model, precisions(processors)?)?;
        let _claim = folder::claim(Some(folder.into()))?;
        let existing =
            if checkpoint::path(folder).exists() { Existing::Resume } else { Existing::Overwrite };
        let options = &TrainOptions { existing, stop: stop.clone(), ..TrainOptions::default() };
        let fit = Fit { processors, config, dev: &data.dev, folder, options, is_lean: true };
        let Fitted { progress, pace, unsaved_best } =
            fit.run(model, batches).map_err(|error| match error.kind() {
                ErrorKind::Interrupted | ErrorKind::Io(_) => {
                    error.with_help("to continue, run the same command again")
                }
                _ => error,
            })?;

        let mut model = match unsaved_best {
            Some(best) => best,
            None => main.run(|| Model::open(folder, main.device()))??,
        };
        model.card.history = progress.history;
        let measure = if will_be_saved { measure::measure } else { measure::calibrate };
        measure(&mut model, &data.dev, &config.training, main)?;
        Ok(Trial {
            tagger: Tagger::packed(&model, main, main.training_precision()?)?,
            model,
            speed: pace.steady.speed().or(pace.overall.speed()),
            float: config.training.float(),
        })
    }

    /// Makes the run's folder a finished model's.
    pub fn save(&self, trial: &Trial, folder: &Path) -> Result<()> {
        self.processors[0].run(|| trial.model.save(folder, trial.float))??;
        checkpoint::remove(folder)
    }
}
