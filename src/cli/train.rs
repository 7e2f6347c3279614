//! `hanspan train`.

use std::{
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
};

use hanspan::{
    Config, Error, Result, TrainOptions,
    corpus::{self, Dataset, Splits},
    train::{Existing, Outcome, Stop},
};

use super::args::{HardwareArgs, ReadArgs};

/// Train a model; with no arguments, MMIEE-BERT on the built-in mechanics corpus
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
    /// Start from a trained model, with its architecture and lexicon; new labels are added
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["bert", "lexicon", "vectors"])]
    init: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct DataArgs {
    /// A named corpus: mechanics, resume, weibo, msra, yidu or cluener [default: mechanics]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["train", "dev", "test"])]
    dataset: Option<Dataset>,
    /// Labelled files to learn from
    #[arg(long, value_name = "FILE", num_args = 1..)]
    train: Vec<PathBuf>,
    /// A labelled file to choose the best epoch on [default: a tenth of the training data]
    #[arg(long, value_name = "FILE", requires = "train")]
    dev: Option<PathBuf>,
    /// A labelled file to score once, at the end
    #[arg(long, value_name = "FILE", requires = "train")]
    test: Option<PathBuf>,
    #[command(flatten)]
    pub read: ReadArgs,
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// The model folder to write [default: a fresh one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue a run that was stopped; give the same data and settings
    #[arg(long)]
    resume: bool,
    /// Replace the model or the unfinished run in --out
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Print log lines, even in a terminal
    #[arg(long)]
    no_dashboard: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// A built-in configuration [default: mmiee]
    #[arg(long, value_name = "NAME", value_parser = Config::presets().collect::<Vec<_>>())]
    preset: Option<String>,
    /// A TOML file of settings, over the preset that its `extends` names
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    config: Option<PathBuf>,
    /// Change one setting, such as training.batch_size=16
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The BERT checkpoint [default: google-bert/bert-base-chinese]
    #[arg(long, value_name = "HUB_NAME|DIR")]
    bert: Option<String>,
    /// Your own word list, a word a line, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    lexicon: Option<PathBuf>,
    /// Starting word vectors, in word2vec's text format
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
    /// Passes over the training data [default: 2 to 10, by its size]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// Decides starting weights, data order and dropout
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Print every setting as TOML, and don't train
    #[arg(long)]
    print_config: bool,
}

impl Settings {
    fn config(&self, is_mechanics: bool) -> Result<Config> {
        let mut config = match (&self.preset, &self.config) {
            (Some(name), _) => Config::preset(name)?,
            (_, Some(path)) => Config::read(path)?,
            _ => Config::default(),
        };
        config.model.quantities |= is_mechanics;
        for setting in &self.set {
            let (key, value) = key_and_value(setting)?;
            config.set(key, value)?;
        }
        let Config { model, training, .. } = &mut config;
        if let Some(bert) = &self.bert {
            model.backbone.checkpoint.clone_from(bert);
        }
        if !model.features.lexicon && (self.lexicon.is_some() || self.vectors.is_some()) {
            return Err(Error::usage(
                "--lexicon and --vectors are for words, but this model reads none",
            )
            .with_help(
                "add --set model.features.lexicon=true, or give a static backbone its character \
                     vectors with --set model.backbone.start=FILE",
            ));
        }
        if let Some(path) = &self.lexicon {
            model.features.word_list = Some(path.clone());
        }
        if let Some(path) = &self.vectors {
            model.features.word_start = hanspan::model::Start::Vectors(path.clone());
        }
        training.epochs = self.epochs.map_or(training.epochs, NonZeroUsize::get);
        training.seed = self.seed.unwrap_or(training.seed);
        config.validate().map(|()| config)
    }
}

pub fn run(args: Args) -> Result<()> {
    let config = args.settings.config(args.data.dataset() == Some(Dataset::Mechanics))?;
    if args.settings.print_config {
        return super::print(config.to_toml()?.trim_end());
    }
    let options = TrainOptions { init: args.init, ..args.run.options()? };
    args.run.print(&hanspan::train(&config, args.data.load()?, &options)?)
}

impl DataArgs {
    fn dataset(&self) -> Option<Dataset> {
        self.train.is_empty().then(|| self.dataset.unwrap_or_default())
    }

    pub fn load(&self) -> Result<Splits> {
        if let Some(dataset) = self.dataset() {
            return dataset.load();
        }
        let read = |paths: &[PathBuf]| corpus::read_all(paths, &self.read.options());
        Ok(Splits {
            train: read(&self.train)?,
            dev: read(self.dev.as_slice())?,
            test: read(self.test.as_slice())?,
        })
    }
}

impl RunArgs {
    /// It also sizes the thread pool and catches signals, so call it once, before any work.
    pub fn options(&self) -> Result<TrainOptions> {
        let existing = match (self.resume, self.overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        };
        let in_terminal =
            io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
        Ok(TrainOptions {
            out: self.out.clone(),
            existing,
            init: None,
            hardware: self.hardware.hardware()?,
            dashboard: in_terminal && !self.no_dashboard && log::log_enabled!(log::Level::Info),
            stop: stop_on_signals()?,
        })
    }

    pub fn print(&self, outcome: &Outcome) -> Result<()> {
        super::print(if self.json {
            serde_json::to_string(outcome).map_err(Error::input)?
        } else {
            summary(outcome)
        })
    }
}

pub fn key_and_value(setting: &str) -> Result<(&str, &str)> {
    setting.split_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or_else(|| {
        Error::usage(format!("--set {setting} has no value"))
            .with_help("write KEY=VALUE, as in training.epochs=3")
    })
}

pub fn stop_on_signals() -> Result<Stop> {
    let stop = Stop::default();
    let handle = stop.clone();
    let handler = move || {
        handle.request();
        if !handle.has_unsaved_work() {
            std::process::exit(130);
        }
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)?;
    Ok(stop)
}

fn summary(outcome: &Outcome) -> String {
    let mut text = format!("dev, epoch {}:\n{}\n", outcome.best_epoch, outcome.dev);
    text.extend(outcome.test.iter().map(|test| format!("\ntest:\n{test}\n")));
    text.push('\n');
    if let (Some(overall), Some(steady)) =
        (outcome.characters_per_second, outcome.steady_characters_per_second)
    {
        text +=
            &format!("speed: {overall:.0} characters/s, or {steady:.0} without the first steps\n");
    }
    text + &format!("model: {}", outcome.folder.display())
}
