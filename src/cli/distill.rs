//! `hanspan distill`.

use std::{env, num::NonZeroUsize, path::PathBuf};

use hanspan::{
    Config, Result,
    stream::Input,
    train::{Teacher, distill},
};

use super::train::{DataArgs, RunArgs, key_and_value};

/// Train a smaller, faster model on what a trained one says
#[derive(clap::Args)]
pub struct Args {
    /// The trained model's folder
    #[arg(long, value_name = "DIR")]
    teacher: PathBuf,
    #[command(flatten)]
    data: DataArgs,
    /// More texts for the teacher to label: a text a line, or JSON Lines with a text field
    #[arg(long, value_name = "FILE", num_args = 1..)]
    unlabelled: Vec<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// The student: one without BERT, or the teacher with fewer layers
    #[arg(long, value_name = "NAME", default_value = "student-tiny")]
    #[arg(value_parser = Config::students().collect::<Vec<_>>())]
    preset: String,
    /// A TOML file of settings, over the preset that its `extends` names
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    config: Option<PathBuf>,
    /// Change one setting, such as model.backbone.layers=6
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Passes over the data, each with new variations of its texts
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// Decides starting weights, the variations, data order and dropout
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
}

impl Settings {
    fn config(&self) -> Result<Config> {
        let mut config =
            self.config.as_deref().map_or_else(|| Config::preset(&self.preset), Config::read)?;
        for setting in &self.set {
            let (key, value) = key_and_value(setting)?;
            config.set(key, value)?;
        }
        config.training.epochs = self.epochs.map_or(config.training.epochs, NonZeroUsize::get);
        config.training.seed = self.seed.unwrap_or(config.training.seed);
        config.validate().map(|()| config)
    }
}

pub fn run(args: Args) -> Result<()> {
    let (config, options) = (args.settings.config()?, args.run.options()?);
    let mut unlabelled = Vec::new();
    for path in &args.unlabelled {
        let input = Input::open(path, args.data.read.options().encoding, None, None)?;
        unlabelled.extend(input.into_texts()?);
    }
    let teacher = Teacher { folder: args.teacher, unlabelled, command: Some(command_line()) };
    args.run.print(&distill(&config, teacher, args.data.load()?, &options)?)
}

/// This command as a POSIX shell would take it, for a run from the start.
fn command_line() -> String {
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let quote =
        |word: String| match word.chars().all(|c| c.is_alphanumeric() || "-_./=:,".contains(c)) {
            true => format!(" {word}"),
            false => format!(" '{}'", word.replace('\'', r"'\''")),
        };
    let words = words.filter(|word| word != "--resume" && word != "--overwrite");
    words.map(quote).fold("hanspan".into(), |line, word| line + &word)
}
