//! An output file that is never left half-written, and a job that picks up where it stopped.
//!
//! Results grow in `FILE.partial`, and `FILE.progress` says how much of that is sound and what it was
//! made from. The finished file gets its name last.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Job, Summary,
    feed::{Feed, Line},
    input::Parser,
};
use crate::{Error, Result};

/// Each save waits for the disk.
const SAVE_EVERY: Duration = Duration::from_secs(2);
const START_AGAIN: &str = "resume as the job was started, or use --overwrite in place of --resume";

/// Where results go, and what may happen to files that are already there.
#[derive(Clone, Debug)]
pub struct OutputFile {
    /// The name of the finished file.
    pub path: PathBuf,
    /// Replace a finished file, and an unfinished job unless it is resumed.
    pub overwrite: bool,
    /// Continue an unfinished job, if there is one.
    pub resume: bool,
}

impl OutputFile {
    /// Fails if writing would lose something that the user didn't ask to lose.
    pub fn check(&self) -> Result<()> {
        let refuse = |path, why, help| Err(Error::input(why).in_file(path).with_help(help));
        let partial = self.beside("partial");
        if self.path.is_dir() {
            refuse(&self.path, "this is a folder", "give --output the name of a file")
        } else if holds_data(&self.path) && !self.overwrite {
            refuse(&self.path, "the file already exists", "choose another name, or add --overwrite")
        } else if holds_data(&partial) && !self.overwrite && !self.resume {
            let help = "add --resume to continue it, or --overwrite to start again";
            refuse(&partial, "an earlier job is unfinished", help)
        } else {
            Ok(())
        }
    }

    fn beside(&self, extension: &str) -> PathBuf {
        self.path.with_added_extension(extension)
    }
}

fn holds_data(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() > 0)
}

/// The contents of `FILE.progress`.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Everything but the input that shapes the output, by the name that a message gives it.
    settings: BTreeMap<String, String>,
    summary: Summary,
    input_sha256: String,
    output_bytes: u64,
    output_sha256: String,
}

pub(super) struct Journal<'a> {
    target: &'a OutputFile,
    partial: File,
    progress: Progress,
    input: Sha256,
    output: Sha256,
    saved: Instant,
}

impl<'a> Journal<'a> {
    pub fn open(target: &'a OutputFile, job: &Job, parser: &Parser) -> Result<Self> {
        target.check()?;
        let path = target.beside("partial");
        let partial =
            File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let partial = partial.map_err(Error::io(&target.path))?;
        // Some network file systems have no locks; that is no reason to refuse the job.
        if let Err(TryLockError::WouldBlock) = partial.try_lock() {
            return Err(Error::input("another job is writing this file").in_file(&path));
        }
        let settings = settings(job, parser)?;
        let mut progress = Progress::default();
        if target.resume && holds_data(&path) {
            progress = read_progress(&target.beside("progress"))?;
            if let Some((name, _)) =
                settings.iter().find(|&(k, v)| progress.settings.get(k) != Some(v))
            {
                return Err(cannot_resume(
                    format!("{name} is not the one that the job began with"),
                    &path,
                ));
            }
        }
        progress.settings = settings;
        let (input, output) = (Sha256::new(), Sha256::new());
        Ok(Self { target, partial, progress, input, output, saved: Instant::now() })
    }

    pub fn summary(&self) -> Summary {
        self.progress.summary
    }

    /// Goes past the lines that have results, and returns the rest of the last chunk it read.
    /// It changes no file until both those lines and their results prove to be as they were.
    pub fn catch_up(&mut self, feed: &mut Feed, parser: &mut Parser) -> Result<Vec<Line>> {
        let (done, path) = (self.progress.summary.lines, self.target.beside("partial"));
        let mut rest = Vec::new();
        while parser.line < done
            && let Some(mut lines) = feed.next()
        {
            rest = lines.split_off(lines.len().min(done - parser.line));
            self.hash_input(&lines);
            lines.iter().for_each(|line| drop(parser.parse(line)));
        }
        if done > 0 {
            if hex(&self.input) != self.progress.input_sha256 {
                let change = format!("the input has changed within its first {done} lines");
                return Err(cannot_resume(change, &path));
            }
            self.hash_output().map_err(Error::io(&path))?;
            if hex(&self.output) != self.progress.output_sha256 {
                return Err(cannot_resume("the results so far have been changed".into(), &path));
            }
            log::info!("resuming after line {done}");
        }
        self.partial.set_len(self.progress.output_bytes).map_err(Error::io(&path))?;
        self.partial.seek(io::SeekFrom::End(0)).map_err(Error::io(&path))?;
        self.save().map_err(Error::io(&path))?;
        Ok(rest)
    }

    pub fn append(&mut self, lines: &[Line], results: &[u8], summary: Summary) -> Result<()> {
        let path = self.target.beside("partial");
        self.partial.write_all(results).map_err(Error::io(&path))?;
        self.hash_input(lines);
        self.output.update(results);
        self.progress.output_bytes += results.len() as u64;
        self.progress.summary = summary;
        if self.saved.elapsed() >= SAVE_EVERY {
            self.save().map_err(Error::io(&path))?;
        }
        Ok(())
    }

    /// Gives the whole file its name.
    pub fn finish(mut self, ending: &[u8]) -> Result<()> {
        let (target, failed) = (self.target, Error::io(&self.target.path));
        self.save().and_then(|()| self.partial.write_all(ending)).map_err(&failed)?;
        self.partial.sync_all().map_err(&failed)?;
        // The name may have been taken while the job ran.
        OutputFile { resume: true, ..target.clone() }.check()?;
        drop(self.partial);
        fs::rename(target.beside("partial"), &target.path).map_err(&failed)?;
        fs::remove_file(target.beside("progress")).map_err(&failed)
    }

    /// Keeps what a failed job has done. The job's own error matters more than one from here.
    pub fn suspend(mut self) {
        let (lines, partial) = (self.progress.summary.lines, self.target.beside("partial"));
        if lines == 0 {
            drop(self.partial);
            let _ = fs::remove_file(partial).and(fs::remove_file(self.target.beside("progress")));
        } else if self.save().is_ok() {
            log::info!(
                "{} holds the results up to line {lines}; --resume goes on from there",
                partial.display()
            );
        }
    }

    fn save(&mut self) -> io::Result<()> {
        self.partial.sync_data()?;
        self.progress.input_sha256 = hex(&self.input);
        self.progress.output_sha256 = hex(&self.output);
        let draft = self.target.beside("progress.new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&self.progress)?)?;
        file.sync_data()?;
        drop(file);
        self.saved = Instant::now();
        fs::rename(draft, self.target.beside("progress"))
    }

    fn hash_input(&mut self, lines: &[Line]) {
        for line in lines {
            self.input.update(line.as_ref().map_or(&b"\xff"[..], String::as_bytes));
            self.input.update(b"\n");
        }
    }

    fn hash_output(&mut self) -> io::Result<()> {
        let mut results = BufReader::new((&self.partial).take(self.progress.output_bytes));
        while let bytes @ [_, ..] = results.fill_buf()? {
            self.output.update(bytes);
            let read = bytes.len();
            results.consume(read);
        }
        Ok(())
    }
}

fn settings(job: &Job, parser: &Parser) -> Result<BTreeMap<String, String>> {
    let tagger = job.tagger;
    let model = serde_json::to_vec(&(tagger.card(), tagger.config())).map_err(io::Error::from)?;
    let dictionary = tagger.dictionary().map_or(Sha256::new(), |terms| terms.sha256().clone());
    let settings = [
        ("the model", hex(&Sha256::new_with_prefix(model))),
        ("the dictionary", hex(&dictionary)),
        ("--format", format!("{:?}", job.format)),
        ("--offsets", format!("{:?}", job.offsets)),
        ("--from", format!("{:?}", parser.format)),
        ("--text-field", parser.text_field.clone()),
        ("hanspan's version", env!("CARGO_PKG_VERSION").to_owned()),
    ];
    Ok(settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn read_progress(path: &Path) -> Result<Progress> {
    let read = || -> io::Result<Progress> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    read().map_err(|error| {
        Error::input(format!("can't resume without this record of the job: {error}"))
            .in_file(path)
            .with_help("use --overwrite in place of --resume")
    })
}

fn cannot_resume(why: String, path: &Path) -> Error {
    Error::input(format!("can't resume: {why}")).in_file(path).with_help(START_AGAIN)
}

fn hex(hash: &Sha256) -> String {
    hash.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
