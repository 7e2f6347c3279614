//! The JSON formats, as one record after another or as one array of records.

use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use super::{
    Format, Oddity, Reading,
    offsets::{Mention, Ruler},
    quote, tagged,
};
use crate::{Document, Error, Result};

const TEXT: &[&str] = &["text", "originalText", "sentence", "content", "data"];
const SPANS: &[&str] = &["label", "labels", "spans", "annotations", "entities"];
const TOKENS: &[&str] = &["tokens", "words", "chars", "text", "sentence"];
const TAGS: &[&str] = &["tags", "ner_tags", "labels", "label", "ner"];

const START: &[&str] = &["start", "start_offset", "start_pos", "start_idx"];
const END: &[&str] = &["end", "end_offset", "end_pos", "end_idx"];
const LABEL: &[&str] = &["label", "labels", "label_type", "type"];
const SURFACE: &[&str] = &["text", "entity"];

fn skip_space(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Looks past the first bracket, which might be a CoNLL token.
pub(super) fn recognises(text: &str) -> bool {
    let text = skip_space(text);
    let then = |open, next: &[char]| {
        text.strip_prefix(open).is_some_and(|rest: &str| skip_space(rest).starts_with(next))
    };
    then('{', &['"', '\'', '}']) || then('[', &['{', '[', ']'])
}

pub(super) fn parse(text: &str, format: Option<Format>, reading: &mut Reading) -> Result<()> {
    let (mut counted, mut line) = (0, 1);
    let mut line_of = |part: &str| {
        let offset = part.as_ptr().addr() - text.as_ptr().addr();
        line += text.as_bytes()[counted..offset].iter().filter(|&&byte| byte == b'\n').count();
        counted = offset;
        line
    };
    let mut rest = skip_space(text);
    while !rest.is_empty() {
        let line = line_of(rest);
        let records: Vec<&RawValue> = if rest.starts_with('[') {
            take(&mut rest).map_err(|error| broken(&error).at_line(line + error.line() - 1))?
        } else {
            vec![take(&mut rest).map_err(|error| broken(&error).at_line(line))?]
        };
        for record in records {
            let line = line_of(record.get());
            serde_json::from_str(record.get())
                .map_err(|error| broken(&error))
                .and_then(|record| read_record(&record, format, line, reading))
                .map_err(|error| error.at_line(line))?;
        }
    }
    Ok(())
}

/// Takes one value off the front of `rest`, which is not blank.
fn take<'a, T: Deserialize<'a>>(rest: &mut &'a str) -> serde_json::Result<T> {
    let mut values = Deserializer::from_str(rest).into_iter();
    let value = values.next().expect("there is more than white space")?;
    *rest = skip_space(&rest[values.byte_offset()..]);
    Ok(value)
}

fn broken(error: &serde_json::Error) -> Error {
    // The parser counts lines from the record's start, not the file's.
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Error::input(format!("the record is not valid JSON: {cause}"))
        .with_help("write one JSON object a line, or one array of objects")
}

/// The first of the fields `names` that `pick` accepts.
fn field<'a, T>(
    record: &'a Value,
    names: &[&str],
    pick: impl Fn(&'a Value) -> Option<T>,
) -> Option<T> {
    names.iter().find_map(|name| pick(record.get(name)?))
}

fn strings(value: &Value) -> Option<Vec<&str>> {
    value.as_array()?.iter().map(Value::as_str).collect()
}

/// A list that holds spans or nothing, rather than tags or the classes of a whole text.
fn span_list(value: &Value) -> Option<&[Value]> {
    let list = value.as_array()?;
    list.first().is_none_or(|first| first.is_array() || first.is_object()).then_some(list)
}

fn recognise(record: &Value) -> Format {
    let has_tags = |value| strings(value)?.into_iter().find_map(tagged::parse_tag);
    let has_spans = |value| span_list(value)?.first();
    if record["data"].is_object() || record.get("annotation_id").is_some() {
        Format::LabelStudio
    } else if record["label"].is_object() {
        Format::Cluener
    } else if field(record, TAGS, has_tags).is_some() {
        Format::Tokens
    } else if field(record, SPANS, has_spans).is_some() {
        Format::Jsonl
    } else if field(record, TOKENS, Value::as_array).is_some()
        && field(record, TAGS, Value::as_array).is_some()
    {
        Format::Tokens
    } else {
        Format::Jsonl
    }
}

fn read_record(
    record: &Value,
    format: Option<Format>,
    line: usize,
    reading: &mut Reading,
) -> Result<()> {
    let shape = format.unwrap_or_else(|| recognise(record));
    let mentions = match shape {
        Format::Tokens => return token_lists(record, line, reading),
        Format::LabelStudio => label_studio(record, line, reading)?,
        Format::Cluener => Some(cluener(record)?),
        Format::Predictions | Format::Ccks => Some(listed(record, &["entities"])?),
        _ => Some(listed(record, SPANS)?),
    };
    let Some(mentions) = mentions else {
        reading.note(Oddity::Unlabelled, line);
        return Ok(());
    };
    let has_labels = field(record, &SPANS[..SPANS.len() - 1], span_list).is_some();
    if format.is_none()
        && (has_labels || shape != Format::Jsonl)
        && record["entities"].get(0).is_some()
    {
        reading.note(Oddity::AlsoPredicted, line);
    }
    let text = text_of(record)?;
    let (spans, recounted) = Ruler::new(text).resolve(&mentions)?;
    if recounted {
        reading.note(Oddity::Recounted, line);
    }
    reading.push(Document { text: text.to_owned(), spans }, line)
}

fn text_of(record: &Value) -> Result<&str> {
    // A Label Studio project may call its one text field anything.
    let only_string = || {
        let mut strings = record["data"].as_object()?.values().filter_map(Value::as_str);
        strings.next().filter(|_| strings.next().is_none())
    };
    field(&record["data"], TEXT, Value::as_str)
        .or_else(|| field(record, TEXT, Value::as_str))
        .or_else(only_string)
        .ok_or_else(|| missing("text"))
}

fn missing(name: &str) -> Error {
    Error::input(format!("the record has no usable `{name}` field")).with_help(
        r#"a record looks like {"text":"在北京","label":[[1,3,"LOC"]]}, with [] for no entities"#,
    )
}

fn listed<'a>(record: &'a Value, names: &[&str]) -> Result<Vec<Mention<'a>>> {
    text_of(record)?;
    let list = field(record, names, span_list).ok_or_else(|| match names {
        [name] => Error::input(format!("the record has no `{name}` list"))
            .with_help("predictions come from `hanspan predict --format jsonl`"),
        _ => missing("label"),
    })?;
    let mut mentions = Vec::with_capacity(list.len());
    list.iter().try_for_each(|span| push_mentions(span, &mut mentions))?;
    Ok(mentions)
}

/// Reads `[start, end, label]`, or an object that names them and may give several labels.
fn push_mentions<'a>(span: &'a Value, mentions: &mut Vec<Mention<'a>>) -> Result<()> {
    let named = |names| field(span, names, Some).unwrap_or(&Value::Null);
    let (start, end, labels, surface) = match span {
        Value::Array(_) => (&span[0], &span[1], &span[2], None),
        _ => (named(START), named(END), named(LABEL), field(span, SURFACE, Value::as_str)),
    };
    let (start, end) = offset(start).zip(offset(end)).ok_or_else(|| bad_span(span))?;
    let labels = match labels {
        Value::Array(labels) if !labels.is_empty() => labels.as_slice(),
        label => std::slice::from_ref(label),
    };
    for label in labels {
        let label = label.as_str().ok_or_else(|| bad_span(span))?;
        mentions.push(Mention { start, end, label, surface });
    }
    Ok(())
}

/// A whole number, also as a spreadsheet or data frame leaves it: `5`, `5.0` or `"5"`.
fn offset(value: &Value) -> Option<usize> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
}

fn bad_span(span: &Value) -> Error {
    Error::input(format!("{} is not a span", quote(&span.to_string()))).with_help(
        r#"a span has a start, an end and a label's name: [1,3,"LOC"] or {"start":1,"end":3,"label":"LOC"}"#,
    )
}

/// Reads `{"address": {"北京": [[1, 2]]}}`.
fn cluener(record: &Value) -> Result<Vec<Mention<'_>>> {
    let mut mentions = Vec::new();
    for (label, entities) in record["label"].as_object().ok_or_else(|| missing("label"))? {
        let bad = || {
            Error::input(format!("the entities of label {} are misshapen", quote(label)))
                .with_help(r#"CLUENER's labels look like {"address":{"北京":[[1,2]]}}"#)
        };
        for (surface, places) in entities.as_object().ok_or_else(bad)? {
            for place in places.as_array().ok_or_else(bad)? {
                let (start, last) = offset(&place[0]).zip(offset(&place[1])).ok_or_else(bad)?;
                let end = last.saturating_add(1);
                mentions.push(Mention { start, end, label, surface: Some(surface) });
            }
        }
    }
    Ok(mentions)
}

/// The spans of a task's annotation, never of its predictions; `None` if nobody labelled it.
fn label_studio<'a>(
    task: &'a Value,
    line: usize,
    reading: &mut Reading,
) -> Result<Option<Vec<Mention<'a>>>> {
    let mut mentions = Vec::new();
    if !task["data"].is_object() {
        // The JSON-MIN export is flat, and names the list of spans after the project's control.
        let fields = task.as_object().into_iter().flat_map(|fields| fields.values());
        for span in fields.filter_map(Value::as_array).flatten() {
            if span.get("labels").is_some() {
                push_mentions(span, &mut mentions)?;
            }
        }
        return Ok(Some(mentions));
    }
    let all = field(task, &["annotations", "completions"], Value::as_array);
    let finished: Vec<_> =
        all.into_iter().flatten().filter(|a| a["was_cancelled"] != true).collect();
    if finished.len() > 1 {
        reading.note(Oddity::Disagreement, line);
    }
    let Some(chosen) = finished.iter().copied().max_by_key(|a| a["ground_truth"] == true) else {
        return Ok(None);
    };
    for result in chosen["result"].as_array().ok_or_else(|| missing("result"))? {
        // Relations, choices and comments are results too.
        if result["value"].get("labels").is_some() {
            push_mentions(&result["value"], &mut mentions)?;
        }
    }
    Ok(Some(mentions))
}

fn token_lists(record: &Value, line: usize, reading: &mut Reading) -> Result<()> {
    let tokens = field(record, TOKENS, strings)
        .or_else(|| field(record, TEXT, Value::as_str).map(tagged::characters))
        .ok_or_else(|| missing("tokens"))?;
    let named =
        |value| strings(value).filter(|tags| tags.iter().any(|t| tagged::parse_tag(t).is_some()));
    let tags = field(record, TAGS, named).or_else(|| field(record, TAGS, strings));
    let tags = tags.ok_or_else(|| {
        Error::input("the record has no list of tag names")
            .with_help(r#"write tags as names, not numbers: "tags":["B-LOC","I-LOC","O"]"#)
    })?;
    tagged::push_lists(&tokens, &tags, line, reading)
}
