//! The loop of `predict`: take a chunk of lines, tag it, write it.

use std::{io::Write, mem};

use rayon::prelude::*;

use super::{
    Input, Offsets, OutputFile, OutputFormat, Tagged,
    feed::Line,
    format::Writer,
    input::{Parser, Record},
    journal::Journal,
};
use crate::{ErrorKind, Result, tagger::Tagger};

/// Bad lines past this many are counted, but not each reported.
const WARNINGS: usize = 5;

/// What a line that can't be used does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OnError {
    /// End with an error, after writing the lines before it
    #[default]
    Stop,
    /// Write the error in the line's place, and go on
    Record,
}

/// How to tag a stream and write its results.
pub struct Job<'a> {
    /// The model, with its dictionary.
    pub tagger: &'a Tagger,
    /// The form of the results.
    pub format: OutputFormat,
    /// Whether a table may use a terminal's colours.
    pub colour: bool,
    /// What positions count.
    pub offsets: Offsets,
    /// What a bad line does.
    pub on_error: OnError,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// The lines that have a result.
    pub lines: usize,
    /// Those whose result is an error.
    pub errors: usize,
}

impl Job<'_> {
    /// Tags all of `input` into `output`, which is flushed whenever results are ready.
    pub fn write(&self, input: Input, mut output: impl Write) -> Result<Summary> {
        let mut write = |bytes: &[u8]| -> Result<()> {
            output.write_all(bytes)?;
            Ok(output.flush()?)
        };
        let Input { feed, parser } = input;
        let (summary, ending) =
            self.run(feed, parser, Summary::default(), |_, bytes, _| write(bytes))?;
        write(&ending)?;
        Ok(summary)
    }

    /// Tags all of `input` into `file`, which appears once it is whole. A job that stops can be resumed.
    pub fn save(
        &self,
        input: Input,
        file: &OutputFile,
        progress: impl Fn(Summary),
    ) -> Result<Summary> {
        let Input { mut feed, mut parser } = input;
        let mut journal = Journal::open(file, self, &parser)?;
        let unfinished = journal.catch_up(&mut feed, &mut parser)?;
        let chunks = std::iter::once(unfinished).chain(feed);
        let outcome = self.run(chunks, parser, journal.summary(), |lines, bytes, summary| {
            progress(summary);
            journal.append(lines, bytes, summary)
        });
        match outcome {
            Ok((summary, ending)) => journal.finish(&ending).map(|()| summary),
            Err(error) => {
                journal.suspend();
                Err(error)
            }
        }
    }

    /// Hands `sink` each run of finished lines with their output. Returns the bytes that end the output.
    fn run(
        &self,
        chunks: impl Iterator<Item = Vec<Line>>,
        mut parser: Parser,
        mut summary: Summary,
        mut sink: impl FnMut(&[Line], &[u8], Summary) -> Result<()>,
    ) -> Result<(Summary, Vec<u8>)> {
        let writer = Writer::new(self);
        let mut opening = if summary.lines == 0 { writer.opening() } else { Vec::new() };
        for lines in chunks {
            let mut records: Vec<_> = lines.iter().map(|line| parser.parse(line)).collect();
            let fatal = (records.iter())
                .position(|record| {
                    record.text.as_ref().is_err_and(|error| {
                        self.on_error == OnError::Stop || error.kind() != ErrorKind::Input
                    })
                })
                .and_then(|first| records.drain(first..).next());
            for error in records.iter().filter_map(|record| record.text.as_ref().err()) {
                summary.errors += 1;
                if summary.errors <= WARNINGS {
                    log::warn!("{}", error.to_string().lines().next().unwrap_or_default());
                }
            }
            if !records.is_empty() {
                summary.lines += records.len();
                let mut bytes = mem::take(&mut opening);
                self.render(&writer, &records)?.iter().for_each(|result| bytes.extend(result));
                sink(&lines[..records.len()], &bytes, summary)?;
            }
            fatal.map(|record| record.text).transpose()?;
        }
        opening.extend(writer.ending());
        Ok((summary, opening))
    }

    fn render(&self, writer: &Writer, records: &[Record]) -> Result<Vec<Vec<u8>>> {
        let texts: Vec<_> =
            records.iter().map(|it| it.text.as_deref().unwrap_or_default()).collect();
        (records.par_iter().zip(self.tagger.tag_all(&texts)?))
            .map(|(record, entities)| {
                let result =
                    record.text.as_ref().map(|text| Tagged::new(self.tagger, text, entities));
                writer.render(record, result)
            })
            .collect()
    }
}
