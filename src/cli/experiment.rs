//! `hanspan experiment`.

use std::path::PathBuf;

use hanspan::{
    Error, Result,
    experiment::{Experiment, ExperimentOptions},
};

use super::{
    args::{HardwareArgs, listed},
    train::{key_and_value, stop_on_signals},
};

/// Train a grid of systems, datasets and seeds, and write tables of the scores
#[derive(clap::Args)]
pub struct Args {
    /// The experiment; the repository's experiments/ folder has those of the papers
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
    /// The folder for results and tables; runs that it already holds are not made again
    #[arg(long, value_name = "DIR", default_value = "runs/experiments")]
    out: PathBuf,
    /// Change a setting of every system, or the file's seeds, test, keep_models or one_at_a_time
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Make only the runs named SYSTEM[/DATASET[/SEED]], where * is any text
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// Check the file and its data, and write the tables of the results so far
    #[arg(long)]
    no_train: bool,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: Args) -> Result<()> {
    let changes: Vec<_> = args.set.iter().map(|it| key_and_value(it)).collect::<Result<_>>()?;
    let outcome = Experiment::read(&args.file, &changes)?.run(&ExperimentOptions {
        out: args.out,
        only: args.only,
        no_train: args.no_train,
        hardware: args.hardware.hardware()?,
        stop: stop_on_signals()?,
    })?;
    super::print(format_args!("{}\ntables: {}", outcome.overview, outcome.tables.display()))?;
    let list = |runs: &[String]| listed(&runs.iter().map(String::as_str).collect::<Vec<_>>());
    if !outcome.pending.is_empty() {
        let state = if args.no_train { "still to be made" } else { "left to other processes" };
        log::info!("runs {state}: {}", list(&outcome.pending));
    }
    if outcome.failed.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!("these runs failed: {}", list(&outcome.failed)))
        .with_help("the causes are above; the same command again makes only the missing runs"))
}
