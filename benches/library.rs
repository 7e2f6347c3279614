//! Times tagging through the library, and prints a line of JSON for each result.
//!
//! `compare.py` runs this. On its own: `cargo bench --bench library -- --model DIR`.

use std::{
    hint::black_box,
    path::{Path, PathBuf},
    time::Instant,
};

use clap::Parser;
use hanspan::{
    Result, Tagger,
    corpus::{self, Dataset, ReadOptions},
    device::{DeviceChoice, Hardware, PrecisionChoice},
};
use serde_json::json;

#[derive(Parser)]
struct Args {
    /// A trained model's folder [default: the built-in model]
    #[arg(long)]
    model: Option<PathBuf>,
    /// A corpus file to tag a text at a time [default: the mechanics dev split]
    #[arg(long)]
    single: Option<PathBuf>,
    /// A corpus file to tag in one call [default: the mechanics dev split]
    #[arg(long)]
    bulk: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    device: DeviceChoice,
    #[arg(long, default_value = "auto")]
    precision: PrecisionChoice,
    /// Also print the entities found in bulk
    #[arg(long)]
    entities: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn texts(path: Option<&Path>) -> Result<Vec<String>> {
    let documents = match path {
        Some(path) => corpus::read(path, &ReadOptions::default())?,
        None => Dataset::Mechanics.load()?.dev,
    };
    Ok(documents.into_iter().map(|document| document.text).collect())
}

fn characters(texts: &[String]) -> usize {
    texts.iter().map(|text| text.chars().count()).sum()
}

fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(()); // `cargo test --all-targets` runs benchmarks too.
    }
    let hardware = Hardware { device: args.device, precision: args.precision };
    let tagger = match &args.model {
        Some(folder) => Tagger::open_with(folder, &hardware)?,
        None => Tagger::built_in(&hardware)?,
    };
    let (single, bulk) = (texts(args.single.as_deref())?, texts(args.bulk.as_deref())?);
    tagger.tag_all(single.last().as_slice())?;

    let started = Instant::now();
    for text in &single {
        black_box(tagger.tag(text)?);
    }
    let seconds = started.elapsed().as_secs_f64();
    let result = json!({"case": "single", "characters": characters(&single), "seconds": seconds});
    println!("{result}");

    let started = Instant::now();
    let entities = tagger.tag_all(&bulk)?;
    let seconds = started.elapsed().as_secs_f64();
    let result = json!({
        "case": "bulk",
        "characters": characters(&bulk),
        "seconds": seconds,
        "precision": tagger.precision().to_string(),
        "entities": args.entities.then_some(entities),
    });
    println!("{result}");
    Ok(())
}
