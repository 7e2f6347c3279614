//! The command line. Each command has a file: parse, call the library, print.

mod args;
mod completions;
mod data;
mod distill;
mod eval;
mod experiment;
mod info;
mod logger;
mod predict;
mod serve;
mod train;

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use hanspan::{ErrorKind, Result};

/// Chinese named-entity recognition: train, score, run and serve
#[derive(Parser)]
#[command(name = "hanspan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print only warnings and errors on standard error
    #[arg(long, short, global = true, display_order = 900)]
    quiet: bool,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value in a process")]
enum Command {
    Train(train::Args),
    Predict(predict::Args),
    Eval(eval::Args),
    Serve(serve::Args),
    Data(data::Args),
    Distill(distill::Args),
    Experiment(experiment::Args),
    Info(info::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Train(args) => train::run(args),
            Self::Predict(args) => predict::run(args),
            Self::Eval(args) => eval::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Data(args) => data::run(args),
            Self::Distill(args) => distill::run(args),
            Self::Experiment(args) => experiment::run(args),
            Self::Info(args) => info::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs the command that the process was given. Exits 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logger::install(cli.quiet);
    match cli.command.run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all it wants, as with `| head`.
        Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error}");
            ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}

/// Writes a result and a line break to standard output. Unlike `println!`, it survives a closed pipe.
fn print(result: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{result}")?)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_options_clash() {
        super::Cli::command().debug_assert();
    }
}
