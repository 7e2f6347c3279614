//! Training a model, through Burn's learner.

mod batches;
mod checkpoint;
mod dashboard;
mod folder;
mod measure;
mod monitor;
mod optimizer;
mod pace;
mod settings;
mod start;
mod step;
mod stop;
mod strategy;
#[cfg(test)]
mod tests;
mod validation;

use std::path::{Path, PathBuf};

use serde::Serialize;
pub use settings::{Rates, Training};
pub use stop::Stop;

use self::{batches::Batches, checkpoint::Progress, pace::Pace, strategy::Run, validation::Exam};
use crate::{
    Config, Error, ErrorKind, Result,
    corpus::Splits,
    device::{Hardware, Processor},
    score::Scores,
    store::{Epoch, Model},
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
    let precisions: Vec<_> =
        processors.iter().map(Processor::training_precision).collect::<Result<_>>()?;
    let (main, precision) = (&processors[0], precisions[0]);
    let chosen = folder::choose(options)?;
    let data = start::checked(data, &config.training)?;
    let mut model =
        main.run(|| start::model(config, &data, options.init.as_deref(), main.device()))??;
    let batches = Batches::new(&data.train, config, &model, precisions)?;

    let folder = folder::create(chosen)?;
    let (plan, mut progress, mut pace) =
        (batches.plan, Progress::new(config, &model), Pace::default());
    if options.existing == Existing::Resume {
        progress = progress.resume(&folder)?;
        log::info!("resuming {} after step {}", folder.display(), progress.step);
    } else {
        checkpoint::remove(&folder)?;
    }
    let skeleton = optimizer::skeleton(model.network.clone());
    let network = std::mem::replace(&mut model.network, skeleton);
    if let Some(network) = Some(network).filter(|_| !progress.trained) {
        let names: Vec<&str> = processors.iter().map(Processor::name).collect();
        let label = format!("{} in {precision}", names.join(" and "));
        log::info!(
            "training on {label}, for up to {} steps, into {}",
            plan.steps,
            folder.display()
        );
        let stop = &options.stop;
        let exam = Exam {
            documents: data.dev.clone(),
            model: model.clone(),
            processor: main.clone(),
            precision,
            stop: stop.clone(),
        };
        let run = Run {
            model,
            settings: config.training.clone(),
            plan,
            progress,
            folder: folder.clone(),
            processors: processors.to_vec(),
            stop: stop.clone(),
            has_dashboard: options.dashboard,
        };
        stop.set_unsaved_work(true);
        let ended = run.launch(network, batches.into_loader(), exam.into_loader(), &label);
        stop.set_unsaved_work(false);
        (progress, pace) = ended.map_err(|error| advise(error, &folder, options))?;
    }
    finish(folder, &data, progress, &pace, main)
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
    progress: Progress,
    pace: &Pace,
    processor: &Processor,
) -> Result<Outcome> {
    hanspan_kernels::release_buffers();
    log::info!("calibrating the scores, and measuring what int8 loses");
    let mut best = processor.run(|| Model::open(&folder, processor.device()))??;
    measure::measure(&mut best, &data.dev, processor)?;
    if !data.test.is_empty() {
        let precision = processor.inference_precision(best.card.int8_holds())?;
        log::info!("scoring the test data in {precision}");
        let scores = evaluate(&Tagger::packed(&best, processor, precision)?, &data.test)?;
        best.card.scores.insert("test".into(), scores);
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
