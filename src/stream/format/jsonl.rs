//! JSON Lines: the input's own fields, then ours.

use std::{borrow::Cow, io};

use serde::{Serialize, Serializer};

use super::Outcome;
use crate::stream::{
    Offsets,
    input::{Fields, Record},
};

#[derive(Serialize)]
struct Line<'a, T> {
    #[serde(flatten)]
    passed: Passed<'a>,
    #[serde(flatten)]
    ours: T,
}

#[derive(Serialize)]
struct Failure<'a> {
    error: &'a str,
    line: usize,
}

/// The input's fields. One with a name that is `taken` moves aside, to `input_NAME`.
struct Passed<'a> {
    fields: &'a Fields<'a>,
    taken: &'a [&'a str],
}

impl Serialize for Passed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| {
            let mut name = Cow::from(name);
            if self.taken.contains(&&*name) {
                while self.fields.contains_key(&*name) {
                    name = format!("input_{name}").into();
                }
            }
            (name, value)
        }))
    }
}

pub fn write(
    out: &mut Vec<u8>,
    record: &Record,
    outcome: Outcome,
    offsets: Offsets,
) -> io::Result<()> {
    let fields = &record.fields;
    match outcome {
        Ok(tagged) => {
            let passed = Passed { fields, taken: tagged.field_names() };
            serde_json::to_writer(&mut *out, &Line { passed, ours: tagged.counted_in(offsets) })?;
        }
        Err(error) => {
            // The input's entities must not pass for predictions.
            let passed = Passed { fields, taken: &["error", "line", "entities"] };
            let ours = Failure { error: error.message(), line: record.line };
            serde_json::to_writer(&mut *out, &Line { passed, ours })?;
        }
    }
    out.push(b'\n');
    Ok(())
}
