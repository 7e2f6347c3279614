//! Training a model, through Burn's learner.

mod batches;
mod checkpoint;
mod dashboard;
mod distill;
mod folder;
mod measure;
mod monitor;
mod optimizer;
mod pace;
mod series;
mod settings;
mod start;
mod step;
mod stop;
mod strategy;
#[cfg(test)]
mod tests;
mod validation;

use std::path::{Path, PathBuf};

pub use distill::{Distillation, Teacher, distill};
use hanspan_kernels::Precision;
use serde::Serialize;
pub(crate) use series::Series;
pub use settings::{Rates, Training};
pub(crate) use start::checked;
pub use stop::Stop;

use self::{
    batches::Batches,
    checkpoint::Progress,
    pace::Pace,
    strategy::{Fitted, Run},
    validation::Exam,
};
#[doc(inline)]
pub use crate::text::Augmentation;
use crate::{
    Config, Document, Error, ErrorKind, Result,
    corpus::Splits,
    device::{Hardware, Processor},
    model::FrozenOutputs,
    score::Scores,
    store::{Epoch, Imported, Model},
    tagger::{Tagger, evaluate},
};

/// Where and how a run takes place, as against what it learns.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    /// The model folder to write. Without one, a fresh folder under `runs/`.
    pub out: Option<PathBuf>,
    /// What to do if that folder holds an earlier run.
    pub existing: Existing,
    /// A trained model to start from, in place of BERT.
    pub init: Option<PathBuf>,
    /// The device or devices, and the precision.
    pub hardware: Hardware,
    /// Shows Burn's dashboard, in place of log lines. Standard output must be a terminal.
    pub dashboard: bool,
    /// Lets another thread stop the run.
    pub stop: Stop,
}

/// What to do with an earlier run in the output folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// Leave it, and fail.
    #[default]
    Refuse,
    /// Continue from its checkpoint. With no folder named, the latest unfinished run under `runs/`.
    Resume,
    /// Replace it.
    Overwrite,
}

/// A finished run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Holds the best model.
    pub folder: PathBuf,
    /// The epoch that it comes from.
    pub best_epoch: usize,
    /// Its scores on dev.
    pub dev: Scores,
    /// Its scores on test, if there was any.
    pub test: Option<Scores>,
    /// Every epoch.
    pub history: Vec<Epoch>,
    /// The steps taken.
    pub steps: usize,
    /// The speed of this process's steps, without scoring and saving.
    pub characters_per_second: Option<f64>,
    /// The same without the first steps, in which a GPU compiles its kernels.
    pub steady_characters_per_second: Option<f64>,
}

/// Trains a model, keeps the epoch that is best on dev, and scores it once on test.
///
/// Progress and warnings go to the `log` crate. A run that is stopped saves a checkpoint and
/// fails with [`ErrorKind::Interrupted`].
///
/// ```no_run
/// use hanspan::{Config, Tagger, TrainOptions, corpus::Dataset};
///
/// let mut config = Config::default();
/// config.training.epochs = 3;
/// let outcome = hanspan::train(&config, Dataset::Resume.load()?, &TrainOptions::default())?;
/// let tagger = Tagger::open(&outcome.folder)?;
/// # Ok::<(), hanspan::Error>(())
/// ```
pub fn train(config: &Config, data: Splits, options: &TrainOptions) -> Result<Outcome> {
    train_on(&options.hardware.processors()?, config, data, options)
}

fn train_on(
    processors: &[Processor],
    config: &Config,
    data: Splits,
    options: &TrainOptions,
) -> Result<Outcome> {
    config.validate()?;
    let (main, precisions) = (&processors[0], precisions(processors)?);
    let chosen = folder::choose(options)?;
    let data = checked(data, config.training.hold_out, config.training.seed)?;
    let init = options.init.as_deref();
    let model =
        main.run(|| start::model(config, &data, init, &Imported::default(), main.device()))??;
    let batches = Batches::new(&data.train, config, &model, precisions)?;
    let claim = folder::claim(chosen)?;
    let folder = claim.path.clone();
    let fit = Fit { processors, config, dev: &data.dev, folder: &folder, options, is_lean: false };
    let Fitted { progress, pace, .. } = fit.run(model, batches)?;
    finish(folder, &data, &config.training, progress, &pace, main)
}

fn precisions(processors: &[Processor]) -> Result<Vec<Precision>> {
    processors.iter().map(Processor::training_precision).collect()
}

/// The circumstances of the training loop.
struct Fit<'a> {
    processors: &'a [Processor],
    config: &'a Config,
    dev: &'a [Document],
    folder: &'a Path,
    options: &'a TrainOptions,
    /// Writes nothing but timed checkpoints, and with each the best model so far.
    is_lean: bool,
}

impl Fit<'_> {
    fn run(self, mut model: Model, batches: Batches) -> Result<Fitted> {
        let Self { processors, config, dev, folder, options, is_lean } = self;
        let (plan, mut progress) = (batches.plan, Progress::new(config, &model));
        if options.existing == Existing::Resume {
            progress = progress.resume(folder)?;
            log::info!("resuming {} after step {}", folder.display(), progress.step);
        } else {
            checkpoint::remove(folder)?;
        }
        if progress.trained {
            return Ok(Fitted { progress, pace: Pace::default(), unsaved_best: None });
        }
        let skeleton = optimizer::skeleton(model.network.clone());
        let mut network = std::mem::replace(&mut model.network, skeleton);
        network.keep_outputs(&FrozenOutputs::default());
        let (stop, precision) = (&options.stop, processors[0].training_precision()?);
        let names: Vec<&str> = processors.iter().map(Processor::name).collect();
        let label = format!("{} in {precision}", names.join(" and "));
        log::info!(
            "training on {label}, for up to {} steps, into {}",
            plan.steps,
            folder.display()
        );
        let exam = Exam {
            documents: dev.to_vec(),
            model: model.clone(),
            processor: processors[0].clone(),
            precision,
            stop: stop.clone(),
            frozen: FrozenOutputs::default(),
        };
        let run = Run {
            model,
            settings: config.training.clone(),
            plan,
            progress,
            folder: folder.into(),
            processors: processors.to_vec(),
            stop: stop.clone(),
            has_dashboard: options.dashboard,
            is_lean,
        };
        stop.set_unsaved_work(true);
        let ended = run.launch(network, batches.into_loader(), exam.into_loader(), &label);
        stop.set_unsaved_work(false);
        ended.map_err(|error| advise(error, folder, options))
    }
}

fn advise(error: Error, folder: &Path, options: &TrainOptions) -> Error {
    let shown = folder.display();
    match error.kind() {
        ErrorKind::Interrupted => error.with_help(match (options.existing, &options.out) {
            (Existing::Resume, _) => "to continue, run the same command again".into(),
            (_, Some(_)) => "to continue, run the same command with --resume".into(),
            (_, None) => format!("to continue, run the same command with --resume --out {shown}"),
        }),
        ErrorKind::Diverged => {
            let kept =
                Model::is_in(folder).then(|| format!("; the best model so far is kept in {shown}"));
            Error::new(
                ErrorKind::Diverged,
                format!("training diverged: {}{}", error.message(), kept.unwrap_or_default()),
            )
            .with_help("lower training.rates, set training.clip to 1, or try --precision f32")
        }
        ErrorKind::Io(_) if checkpoint::path(folder).exists() => {
            error.with_help("once that is mended, --resume continues from the last checkpoint")
        }
        _ => error,
    }
}

/// Completes the best model's card, and removes the checkpoint.
fn finish(
    folder: PathBuf,
    data: &Splits,
    settings: &Training,
    progress: Progress,
    pace: &Pace,
    processor: &Processor,
) -> Result<Outcome> {
    hanspan_kernels::release_buffers();
    log::info!("calibrating the scores, and measuring what int8 loses");
    let mut best = processor.run(|| Model::open(&folder, processor.device()))??;
    measure::measure(&mut best, &data.dev, settings, processor)?;
    // Dropping unlikely entities outdates the epoch's own dev scores.
    let dev = if best.card.min_score > 0.0 { &data.dev[..] } else { &[] };
    for (split, documents) in [("dev", dev), ("test", &data.test)] {
        if !documents.is_empty() {
            let precision = processor.inference_precision(best.card.int8_holds())?;
            log::info!("scoring the {split} data in {precision}");
            let scores = evaluate(&Tagger::packed(&best, processor, precision)?, documents)?;
            best.card.scores.insert(split.into(), scores);
        }
    }
    let mut card = best.card;
    card.history = progress.history;
    card.save(&folder)?;
    checkpoint::remove(&folder)?;

    let dev = card.scores.remove("dev").unwrap_or_default();
    if dev.predicted == 0 && dev.gold > 0 {
        log::warn!(
            "the model has learnt only the tag O, and finds no entities\n  help: it took {} steps; \
             give it more epochs, more data or higher training.rates",
            progress.step
        );
    }
    Ok(Outcome {
        folder,
        best_epoch: card.best_epoch.unwrap_or_default(),
        dev,
        test: card.scores.remove("test"),
        history: card.history,
        steps: progress.step,
        characters_per_second: pace.overall.speed(),
        steady_characters_per_second: pace.steady.speed(),
    })
}
