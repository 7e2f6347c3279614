//! `hanspan data`: work on labelled files.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use hanspan::{
    Document, Error, Result,
    corpus::{self, Dataset, Splits, Target},
    text::{Amount, Substitution},
};

use super::{args::ReadArgs, print};

/// Check, convert, split, misspell and fetch labelled data
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(Check),
    Convert(Convert),
    Split(Split),
    Substitute(Substitute),
    Fetch(Fetch),
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Check(command) => command.run(),
        Command::Convert(command) => command.run(),
        Command::Split(command) => command.run(),
        Command::Substitute(command) => command.run(),
        Command::Fetch(command) => command.run(),
    }
}

/// Count a corpus, and warn of what would spoil training on it
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("corpus").required(true))]
struct Check {
    /// The training files
    #[arg(value_name = "FILE", group = "corpus")]
    files: Vec<PathBuf>,
    /// The training files, as `train` takes them
    #[arg(long, value_name = "FILE", num_args = 1.., group = "corpus")]
    train: Vec<PathBuf>,
    /// The development file
    #[arg(long, value_name = "FILE")]
    dev: Option<PathBuf>,
    /// The test file
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Check mechanics, resume, weibo, msra, yidu or cluener instead
    #[arg(long, value_name = "NAME", group = "corpus", conflicts_with_all = ["dev", "test"])]
    dataset: Option<Dataset>,
    #[command(flatten)]
    read: ReadArgs,
}

impl Check {
    fn run(self) -> Result<()> {
        let splits = match self.dataset {
            Some(dataset) => dataset.load()?,
            None => Splits {
                train: corpus::read_all(&[self.files, self.train].concat(), &self.read.options())?,
                dev: corpus::read_all(self.dev.as_slice(), &self.read.options())?,
                test: corpus::read_all(self.test.as_slice(), &self.read.options())?,
            },
        };
        let findings = corpus::check(&splits);
        print(&findings)?;
        findings.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(())
    }
}

/// The files that a command reads, and the format that it writes.
#[derive(clap::Args)]
struct Rewrite {
    /// Labelled files; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The format to write
    #[arg(long, value_name = "FORMAT", default_value = "jsonl", ignore_case = true)]
    to: Target,
    /// Of overlapping spans, which tags can't hold, keep only the longer
    #[arg(long)]
    drop_overlaps: bool,
    #[command(flatten)]
    read: ReadArgs,
}

impl Rewrite {
    fn documents(&self) -> Result<Vec<Document>> {
        let documents = corpus::read_all(&self.files, &self.read.options())?;
        if !self.drop_overlaps {
            return Ok(documents);
        }
        let (flat, lost): (_, Vec<usize>) = documents.iter().map(corpus::without_overlaps).unzip();
        log::info!("overlapping spans dropped: {}", lost.iter().sum::<usize>());
        Ok(flat)
    }

    fn render(&self, documents: &[Document]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        corpus::write(&mut bytes, documents, self.to)?;
        Ok(bytes)
    }

    /// Writes to a new file, or else to standard output.
    fn write(&self, documents: &[Document], output: Option<&Path>) -> Result<()> {
        if let Some(path) = output {
            return create_all(&[(path.to_owned(), self.render(documents)?)]);
        }
        let mut out = BufWriter::new(io::stdout().lock());
        corpus::write(&mut out, documents, self.to)?;
        Ok(out.flush()?)
    }
}

/// Write labelled files in another format
#[derive(clap::Args)]
struct Convert {
    #[command(flatten)]
    rewrite: Rewrite,
    /// A new file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Convert {
    fn run(self) -> Result<()> {
        self.rewrite.write(&self.rewrite.documents()?, self.output.as_deref())
    }
}

/// Split a corpus at random into train, dev and test files
#[derive(clap::Args)]
struct Split {
    #[command(flatten)]
    rewrite: Rewrite,
    /// The folder for the new files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The share of the texts for dev
    #[arg(long, value_name = "FRACTION", default_value_t = 0.1, value_parser = fraction)]
    dev: f64,
    /// The share of the texts for test
    #[arg(long, value_name = "FRACTION", default_value_t = 0.1, value_parser = fraction)]
    test: f64,
    /// The same seed gives the same split
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Split {
    fn run(self) -> Result<()> {
        if self.dev + self.test >= 1.0 {
            return Err(Error::usage("--dev and --test leave nothing to train on")
                .with_help("make them add up to less than 1"));
        }
        let (rest, test) = corpus::hold_out(self.rewrite.documents()?, self.test, self.seed);
        let (train, dev) = corpus::hold_out(rest, self.dev / (1.0 - self.test), self.seed);
        let parts = [("train", train, 1.0), ("dev", dev, self.dev), ("test", test, self.test)];
        let (mut files, mut summary) = (Vec::new(), Vec::new());
        for (name, documents, _) in parts.iter().filter(|(_, _, share)| *share > 0.0) {
            if documents.is_empty() {
                return Err(Error::input(format!("there are too few texts to give {name} any"))
                    .with_help(format!("label more, or pass --{name} 0")));
            }
            let path = self.out.join(name).with_extension(self.rewrite.to.extension());
            summary.push(format!("{}\t{}", path.display(), documents.len()));
            files.push((path, self.rewrite.render(documents)?));
        }
        fs::create_dir_all(&self.out).map_err(Error::io(&self.out))?;
        create_all(&files)?;
        print(summary.join("\n"))
    }
}

/// Misspell entities with look-alike and sound-alike characters, to test a model's robustness
#[derive(clap::Args)]
struct Substitute {
    #[command(flatten)]
    rewrite: Rewrite,
    /// The chance that each character of an entity is swapped [default: one in each entity]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    rate: Option<f64>,
    /// Draw from real errors: the correct character, the written one and a count on each line
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// The same seed gives the same swaps
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// A new file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Substitute {
    fn run(self) -> Result<()> {
        let substitution = match &self.table {
            Some(path) => Substitution::from_table(path, self.rewrite.read.options().encoding)?,
            None => Substitution::from_features(),
        };
        let amount = self.rate.map_or(Amount::OnePerEntity, Amount::Rate);
        let (mut documents, mut swapped) = (self.rewrite.documents()?, 0);
        for (index, document) in (0..).zip(&mut documents) {
            let misspelt = substitution.apply(document, amount, self.seed.rotate_left(32) ^ index);
            let pairs = document.text.chars().zip(misspelt.text.chars());
            swapped += pairs.filter(|(before, after)| before != after).count();
            *document = misspelt;
        }
        log::info!("characters swapped: {swapped}");
        self.rewrite.write(&documents, self.output.as_deref())
    }
}

/// Download public datasets to the cache, and print their files' paths
#[derive(clap::Args)]
struct Fetch {
    /// resume, weibo, msra, yidu or cluener
    #[arg(value_name = "NAME", required = true)]
    datasets: Vec<Dataset>,
    /// Where to get the files instead of from GitHub [env: HANSPAN_DATA_MIRROR]
    #[arg(long, value_name = "URL|DIR")]
    mirror: Option<String>,
}

impl Fetch {
    fn run(self) -> Result<()> {
        for dataset in self.datasets {
            let paths = dataset.fetch(self.mirror.as_deref())?;
            if paths.is_empty() {
                log::info!("{dataset} is built in; there is nothing to fetch");
            }
            paths.iter().try_for_each(|path| print(path.display()))?;
        }
        Ok(())
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("give a number from 0 to 1, such as 0.1")
}

/// Writes files that must not exist yet. A failure to write one leaves none of them.
fn create_all(files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let mut created = Vec::new();
    let result = files.iter().try_for_each(|(path, bytes)| {
        let mut file = fs::File::create_new(path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::input("the file exists already")
                .with_help("remove it, or write somewhere else")
                .in_file(path),
            _ => Error::io(path)(error),
        })?;
        created.push(path);
        file.write_all(bytes).map_err(Error::io(path))
    });
    if result.is_err() {
        for path in created {
            // The first error is the one to report.
            let _ = fs::remove_file(path);
        }
    }
    result
}
