//! `hanspan eval`.

use std::{collections::BTreeSet, io, path::PathBuf};

use hanspan::{
    Document, Result, Span, Tagger,
    corpus::{self, Format, ReadOptions},
    report::Report,
    score::Comparison,
};

use super::{
    args::{ModelArgs, ReadArgs, listed},
    print,
};

/// Score a model, or a file of predictions, against labelled texts
#[derive(clap::Args)]
pub struct Args {
    /// The labelled texts, or - for standard input
    file: PathBuf,
    /// Score the "entities" in this output of predict, in place of a model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "dict"])]
    predictions: Option<PathBuf>,
    /// Print the scores as JSON, from 0 to 1
    #[arg(long)]
    json: bool,
    /// Also write a page with a confusion matrix, the errors in context and the training curves
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    model: ModelArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.report.iter().try_for_each(|path| Report::check_path(path))?;
    let options = args.read.options();
    let gold = corpus::read(&args.file, &options)?;
    let (comparison, tagger) = match &args.predictions {
        Some(path) => {
            // `predict` writes UTF-8, whatever it read.
            let options =
                ReadOptions { format: Some(Format::Predictions), ..ReadOptions::default() };
            let aligned = Comparison::aligned(&gold, corpus::read(path, &options)?);
            (aligned.map_err(|error| error.in_file(path))?, None)
        }
        None => {
            let tagger = args.model.tagger(options.encoding)?;
            warn_of_unknown_labels(&tagger, &gold);
            (compare(&tagger, &gold)?, Some(tagger))
        }
    };
    let scores = comparison.scores();
    if scores.gold == 0 {
        log::warn!("{} has no labelled entities, so every score is 0", args.file.display());
    }
    if let Some(path) = &args.report {
        let scored = match args.predictions.as_ref().or(args.model.model.as_ref()) {
            Some(path) => path.display().to_string(),
            None => "The built-in mechanics model".to_owned(),
        };
        let subject = &format!("{scored}, scored on {}", args.file.display());
        Report { subject, comparison: &comparison, card: tagger.as_ref().map(Tagger::card) }
            .save(path)?;
        log::info!("wrote {}", path.display());
    }
    if args.json {
        print(serde_json::to_string(&scores).map_err(io::Error::from)?)
    } else {
        print(scores)
    }
}

fn compare<'a>(tagger: &Tagger, gold: &'a [Document]) -> Result<Comparison<'a>> {
    let texts: Vec<_> = gold.iter().map(|document| document.text.as_str()).collect();
    let found = tagger.tag_all(&texts)?;
    Ok(Comparison::new(gold, found.iter().map(|it| it.iter().map(Span::from).collect()).collect()))
}

fn warn_of_unknown_labels(tagger: &Tagger, gold: &[Document]) {
    let added = tagger.dictionary().into_iter().flat_map(|dictionary| dictionary.labels());
    let known: BTreeSet<_> = tagger.labels().iter().map(String::as_str).chain(added).collect();
    let labels = gold.iter().flat_map(|document| &document.spans).map(|span| span.label.as_str());
    let unknown: BTreeSet<_> = labels.filter(|label| !known.contains(label)).collect();
    if !unknown.is_empty() {
        let [unknown, known] = [unknown, known].map(|labels| listed(&Vec::from_iter(labels)));
        log::warn!(
            "entities labelled {unknown} are scored as missed: the model knows only {known}"
        );
    }
}
