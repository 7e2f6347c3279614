//! Trains a model on a labelled file, in any format that `hanspan train` reads, and tags with it.
//!
//! `cargo run --release --example train -- train.jsonl runs/mine [PRESET]`
//!
//! The first run downloads BERT. The preset `bilstm-crf` is quicker than the default.

use std::{env, path::Path, process::ExitCode};

use hanspan::{
    Config, Error, Result, Tagger, TrainOptions,
    corpus::{self, ReadOptions, Splits},
};

fn run() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (file, out, config) = match args.as_slice() {
        [file, out] => (file, out, Config::default()),
        [file, out, preset] => (file, out, Config::preset(preset)?),
        _ => return Err(Error::usage("the arguments are FILE FOLDER [PRESET]")),
    };
    let train = corpus::read(Path::new(file), &ReadOptions::default())?;
    let sample = train.first().map(|document| document.text.clone()).unwrap_or_default();

    // With no dev split, part of the training data is held out to choose the best epoch on.
    let data = Splits { train, ..Splits::default() };
    let options = TrainOptions { out: Some(out.into()), ..TrainOptions::default() };
    println!("training for up to {} epochs", config.training.epochs);
    let outcome = hanspan::train(&config, data, &options)?;
    println!("epoch {} was best on the held-out texts:\n{}", outcome.best_epoch, outcome.dev);

    for entity in Tagger::open(&outcome.folder)?.tag(&sample)? {
        println!("{}\t{}", entity.label, entity.text);
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
