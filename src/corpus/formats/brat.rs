//! brat's standoff files: a text in `NAME.txt`, and its entities in `NAME.ann`.

use std::{fs, io, path::Path};

use super::{
    Oddity, Reading, numbered_lines,
    offsets::{Mention, Ruler},
    quote,
};
use crate::{
    Document, Error, Result,
    corpus::{Encoding, read_text},
};

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(super) fn recognises(path: &Path) -> bool {
    path.is_dir()
        || has_extension(path, "ann")
        || (has_extension(path, "txt") && path.with_extension("ann").is_file())
}

/// Reads the pair that `path` is one of, or every pair in the folder `path`.
pub(super) fn read(path: &Path, encoding: Encoding) -> Result<Vec<Document>> {
    let mut files = vec![path.with_extension("ann")];
    if path.is_dir() {
        let list = || -> io::Result<_> { fs::read_dir(path)?.map(|e| Ok(e?.path())).collect() };
        files = list().map_err(Error::io(path))?;
        files.retain(|file| has_extension(file, "ann"));
        files.sort();
    }
    if files.is_empty() {
        return Err(Error::input("this is a folder, and it has no brat .ann files")
            .with_help("name a corpus file")
            .in_file(path));
    }
    let mut reading = Reading::default();
    for file in &files {
        let annotations = read_text(file, encoding)?;
        let text = read_text(&file.with_extension("txt"), encoding)?;
        parse(text, &annotations, &mut reading).map_err(|error| error.in_file(file))?;
        reading.warn(file);
    }
    Ok(reading.documents)
}

pub(super) fn parse(mut text: String, annotations: &str, reading: &mut Reading) -> Result<()> {
    let (mut mentions, mut lines) = (Vec::new(), Vec::new());
    for (number, line) in numbered_lines(annotations) {
        // Relations, events, attributes, normalisations and notes have other first letters.
        if line.trim().is_empty() || line.starts_with(['R', 'E', 'A', 'M', 'N', '#', '*']) {
            continue;
        }
        let parts = entity(line).ok_or_else(|| {
            Error::input(format!("{} is not a brat entity", quote(line)))
                .with_help("an entity looks like \"T1\\tLOC 1 3\\t北京\"")
                .at_line(number)
        })?;
        if parts.len() > 1 {
            reading.note(Oddity::Fragments, number);
        }
        mentions.extend(parts);
        lines.resize(mentions.len(), number);
    }
    // The text may have gained its carriage returns after it was labelled.
    let fits = |text: &str| Ruler::new(text).resolve(&mentions).is_ok();
    if text.contains("\r\n") && !fits(&text) {
        text = Some(text.replace("\r\n", "\n")).filter(|text| fits(text)).unwrap_or(text);
    }
    let ruler = Ruler::new(&text);
    let (spans, recounted) = ruler.resolve(&mentions).map_err(|error| {
        let wrong = mentions.iter().position(|m| ruler.span(m, m.start, m.end).is_none());
        error.at_line(wrong.map_or(1, |index| lines[index]))
    })?;
    if recounted {
        reading.note(Oddity::Recounted, 1);
    }
    reading.push(Document { text, spans }, 1)
}

/// The parts of `T1⇥LOC 1 3;5 6⇥北京 市`.
fn entity(line: &str) -> Option<Vec<Mention<'_>>> {
    let (place, surface) = line.strip_prefix('T')?.split_once('\t')?.1.split_once('\t')?;
    let (label, ranges) = place.split_once(' ')?;
    let (ruler, mut taken) = (Ruler::new(surface), 0usize);
    let part = |range: &str| {
        let (start, end) = range.trim().split_once(' ')?;
        let (start, end): (usize, usize) = (start.parse().ok()?, end.parse().ok()?);
        let mut surface = surface;
        if ranges.contains(';') {
            let until = taken.checked_add(end.checked_sub(start)?)?;
            surface = ruler.slice(taken, until)?;
            taken = until + 1;
        }
        Some(Mention { start, end, label, surface: Some(surface) })
    };
    ranges.split(';').map(part).collect()
}
