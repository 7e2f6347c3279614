//! `hanspan predict`.

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anstream::{AutoStream, ColorChoice};
use clap::ValueEnum;
use hanspan::{
    Error, Result,
    stream::{Input, InputFormat, Job, Offsets, OnError, OutputFile, OutputFormat, Summary},
};
use indicatif::{HumanCount, ProgressBar};

use super::args::{EncodingArgs, ModelArgs};

/// Find the entities in texts
#[derive(clap::Args)]
pub struct Args {
    /// Texts to tag [default: the lines of standard input]
    #[arg(value_name = "TEXT", conflicts_with_all = ["input", "from", "text_field"])]
    texts: Vec<String>,
    /// A file with a text or a JSON object on each line, or - for standard input
    #[arg(long, short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// What the input's lines hold [default: by the file's extension, else its first line]
    #[arg(long, value_name = "FORMAT")]
    from: Option<InputFormat>,
    /// The JSON field that holds the text [default: text]
    #[arg(long, value_name = "NAME")]
    text_field: Option<String>,
    /// What a line that can't be used does
    #[arg(long, value_name = "ACTION", default_value = "stop")]
    on_error: OnError,
    #[command(flatten)]
    reading: EncodingArgs,
    /// The form of the results [default: by --output's extension, else table in a terminal, else jsonl]
    #[arg(long, short, help_heading = "Output")]
    format: Option<OutputFormat>,
    /// What start and end count
    #[arg(long, value_name = "UNIT", default_value = "chars", help_heading = "Output")]
    offsets: Offsets,
    /// Write to this file, which appears once it is whole
    #[arg(long, short, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Continue an --output job from where it stopped
    #[arg(long, requires = "output", help_heading = "Output")]
    resume: bool,
    /// Let --output replace an existing file
    #[arg(long, requires = "output", help_heading = "Output")]
    overwrite: bool,
    #[command(flatten)]
    model: ModelArgs,
}

pub fn run(args: Args) -> Result<()> {
    let file = (args.output.clone().filter(|path| path != "-")).map(|path| OutputFile {
        path,
        overwrite: args.overwrite,
        resume: args.resume,
    });
    if let Some(file) = &file {
        [&args.input, &args.model.dict]
            .into_iter()
            .flatten()
            .try_for_each(|read| apart(read, &file.path))?;
        file.check()?;
    }
    let format = args.format.unwrap_or_else(|| match &file {
        Some(file) => format_named_by(&file.path).unwrap_or(OutputFormat::Jsonl),
        None if io::stdout().is_terminal() => OutputFormat::Table,
        None => OutputFormat::Jsonl,
    });
    let input = open_input(&args)?;
    let tagger = &args.model.tagger(args.reading.encoding)?;
    let colour = format == OutputFormat::Table
        && file.is_none()
        && AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    let job = Job { tagger, format, colour, offsets: args.offsets, on_error: args.on_error };
    let Summary { lines, errors } = match &file {
        // A pipe or a device can be neither renamed nor resumed.
        Some(OutputFile { path, .. }) if fs::metadata(path).is_ok_and(|it| !it.is_file()) => {
            job.write(input, File::create(path).map_err(Error::io(path))?)?
        }
        Some(file) => save(&job, input, file)?,
        None if colour => job.write(input, anstream::stdout().lock())?,
        None => job.write(input, io::stdout().lock())?,
    };
    if errors > 0 {
        log::warn!("{errors} of {lines} lines could not be tagged");
    }
    Ok(())
}

fn open_input(args: &Args) -> Result<Input> {
    if let Some(first) = args.texts.first() {
        if Path::new(first).is_file() || first == "-" {
            log::warn!("tagging {first:?} as a text; to read from it, use --input {first}");
        }
        return Input::texts(args.texts.clone());
    }
    let path = args.input.as_deref().unwrap_or(Path::new("-"));
    if path == "-" && io::stdin().is_terminal() {
        let end = if cfg!(windows) { "Ctrl-Z and Enter" } else { "Ctrl-D" };
        log::info!("type one text a line, and {end} to finish");
    }
    Input::open(path, args.reading.encoding, args.from, args.text_field.as_deref())
}

fn apart(read: &Path, written: &Path) -> Result<()> {
    match (fs::canonicalize(read), fs::canonicalize(written)) {
        (Ok(read), Ok(same)) if read == same => {
            Err(Error::usage("this file is both read and written")
                .in_file(written)
                .with_help("give --output another name"))
        }
        _ => Ok(()),
    }
}

fn format_named_by(path: &Path) -> Option<OutputFormat> {
    OutputFormat::from_str(path.extension()?.to_str()?, true).ok()
}

fn save(job: &Job, input: Input, file: &OutputFile) -> Result<Summary> {
    let quiet = log::max_level() < log::Level::Info;
    let spinner = if quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    let show =
        |done: Summary| spinner.set_message(format!("{} lines", HumanCount(done.lines as u64)));
    let saved = job.save(input, file, show);
    spinner.finish_and_clear();
    saved.inspect(|done| log::info!("wrote {}; lines read: {}", file.path.display(), done.lines))
}
