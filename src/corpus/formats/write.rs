//! Writing corpus files.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;
use serde_json::json;

use super::{conll::Escaped, offsets::Ruler, quote, tagged::characters};
use crate::{
    Document, Error, Result, Span,
    corpus::{Scheme, TagSet, splits::overlapping},
};

/// A corpus format that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Target {
    /// doccano's JSON Lines
    #[cfg_attr(feature = "cli", value(alias = "doccano"))]
    Jsonl,
    /// CoNLL with BIO tags
    #[cfg_attr(feature = "cli", value(alias = "conll"))]
    Bio,
    /// CoNLL with BMES tags
    Bmes,
    /// CoNLL with BIOES tags
    Bioes,
    /// CoNLL with BILOU tags
    Bilou,
    /// JSON Lines with a list of characters and a list of BIO tags
    Tokens,
    /// CLUENER's JSON Lines
    Cluener,
    /// Tasks for Label Studio to import
    LabelStudio,
}

impl Target {
    /// The usual end of such a file's name.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Jsonl | Self::Tokens | Self::Cluener => "jsonl",
            Self::Bio => "bio",
            Self::Bmes => "bmes",
            Self::Bioes => "bioes",
            Self::Bilou => "bilou",
            Self::LabelStudio => "json",
        }
    }

    /// The scheme of a format that gives each character one tag, and so holds no overlaps.
    fn scheme(self) -> Option<Scheme> {
        match self {
            Self::Bio | Self::Tokens => Some(Scheme::Bio),
            Self::Bmes => Some(Scheme::Bmes),
            Self::Bioes => Some(Scheme::Bioes),
            Self::Bilou => Some(Scheme::Bilou),
            Self::Jsonl | Self::Cluener | Self::LabelStudio => None,
        }
    }
}

#[derive(Serialize)]
struct Record<'a, L> {
    text: &'a str,
    label: L,
}

#[derive(Serialize)]
struct TokenLists<'a> {
    tokens: Vec<&'a str>,
    tags: Vec<String>,
}

/// Writes `documents` as UTF-8. Spans that the format can't hold are refused before any output.
pub fn write(out: &mut impl Write, documents: &[Document], target: Target) -> Result<()> {
    for (number, Document { text, spans }) in (1..).zip(documents) {
        if let Some(span) = target.scheme().and(overlapping(spans).next()) {
            let (start, end) = (span.start, span.end);
            return Err(Error::input(format!(
                "span [{start}, {end}) of document {number}, {}, overlaps another, and tags can't \
                 hold both",
                quote(text)
            ))
            .with_help("convert to jsonl, or pass --drop-overlaps to keep the longer span"));
        }
    }
    let mut empty = 0;
    for (index, Document { text, spans }) in documents.iter().enumerate() {
        match (target, target.scheme()) {
            (Target::Tokens, _) => {
                let tags = tag_names(text, spans, Scheme::Bio).collect();
                write_line(out, &TokenLists { tokens: characters(text), tags })?;
            }
            (_, Some(_)) if text.is_empty() => empty += 1,
            (_, Some(scheme)) => write_conll(out, text, spans, scheme)?,
            (Target::Cluener, _) => write_line(out, &cluener(text, spans))?,
            (Target::LabelStudio, _) => {
                out.write_all(if index == 0 { b"[" } else { b"," })?;
                write_line(out, &label_studio(text, spans))?;
            }
            _ => {
                let label: Vec<_> = spans.iter().map(|s| (s.start, s.end, &s.label)).collect();
                write_line(out, &Record { text, label })?;
            }
        }
    }
    if target == Target::LabelStudio {
        out.write_all(if documents.is_empty() { "[]\n" } else { "]\n" }.as_bytes())?;
    }
    if empty > 0 {
        log::warn!("CoNLL can't hold an empty text; left out: {empty}");
    }
    Ok(())
}

/// Writes one text with flat spans: a character, a tab and a tag on each line, then a blank line.
pub fn write_conll(
    out: &mut (impl Write + ?Sized),
    text: &str,
    spans: &[Span],
    scheme: Scheme,
) -> io::Result<()> {
    for (character, tag) in text.chars().zip(tag_names(text, spans, scheme)) {
        writeln!(out, "{}\t{tag}", Escaped(character))?;
    }
    writeln!(out)
}

fn tag_names(text: &str, spans: &[Span], scheme: Scheme) -> impl Iterator<Item = String> + use<> {
    let mut labels: Vec<_> = spans.iter().map(|span| span.label.clone()).collect();
    labels.sort_unstable();
    labels.dedup();
    let set = TagSet::new(labels, scheme);
    set.encode(spans, text.chars().count()).into_iter().map(move |tag| set.name(tag))
}

fn write_line(out: &mut impl Write, record: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, record)?;
    writeln!(out)
}

fn cluener<'a>(text: &'a str, spans: &'a [Span]) -> impl Serialize + 'a {
    let ruler = Ruler::new(text);
    let mut label = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for span in spans {
        let surface = ruler.slice(span.start, span.end).unwrap_or_default();
        let places = label.entry(&span.label).or_default().entry(surface).or_default();
        places.push([span.start, span.end.saturating_sub(1)]);
    }
    Record { text, label }
}

/// A task for Label Studio's own NER template, whose controls are named `label` and `text`.
fn label_studio(text: &str, spans: &[Span]) -> serde_json::Value {
    let ruler = Ruler::new(text);
    let result = spans.iter().map(|Span { start, end, label }| {
        let surface = ruler.slice(*start, *end);
        let value = json!({"start": start, "end": end, "text": surface, "labels": [label]});
        json!({"from_name": "label", "to_name": "text", "type": "labels", "value": value})
    });
    json!({"data": {"text": text}, "annotations": [{"result": result.collect::<Vec<_>>()}]})
}
