//! Pretrained vectors in word2vec's text format.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::{
    Error, Result,
    corpus::{Encoding, Lines},
};

const FORMAT: &str = "use word2vec's text format, unpacked and in UTF-8: on each line a word and its numbers, separated by spaces";

/// Vectors of one width, by word.
#[derive(Clone, Debug, Default)]
pub struct Vectors {
    /// The length of each vector.
    pub width: usize,
    /// The wanted words that the file has.
    pub rows: FxHashMap<String, Vec<f32>>,
}

impl Vectors {
    /// The vector of `word`.
    pub fn get(&self, word: &str) -> Option<&[f32]> {
        self.rows.get(word).map(Vec::as_slice)
    }
}

/// Streams a word2vec or GloVe text file, and parses and keeps only the `wanted` words.
pub fn read_vectors(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vectors> {
    let mut vectors = Vectors::default();
    let (mut announced, mut rows) = (0, 0);
    let refuse = |message: String| Error::input(message).in_file(path).with_help(FORMAT);
    for line in Lines::open(path, Encoding::default())? {
        let (number, line) = line.map_err(|error| error.with_help(FORMAT))?;
        let line = line.trim_ascii_end();
        if line.is_empty() {
            continue;
        }
        let (word, numbers) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        if vectors.width == 0 {
            if let (Ok(count), Ok(width @ 1..)) = (word.parse(), numbers.parse()) {
                (announced, vectors.width) = (count, width);
                continue;
            }
            vectors.width =
                parse_row(numbers, None).map_err(|cause| refuse(cause).at_line(number))?.len();
        }
        rows += 1usize;
        if wanted(word) && !vectors.rows.contains_key(word) {
            let row = parse_row(numbers, Some(vectors.width))
                .map_err(|cause| refuse(cause).at_line(number))?;
            vectors.rows.insert(word.to_owned(), row);
        }
    }
    if rows < announced {
        let message = format!("the first line announces {announced} vectors, but there are {rows}");
        return Err(refuse(message)
            .with_help("download the file again, or remove that line if you shortened it"));
    }
    if vectors.rows.is_empty() {
        return Err(refuse(format!(
            "none of the file's {rows} vectors is for a word or character of the model"
        )));
    }
    Ok(vectors)
}

fn parse_row(numbers: &str, width: Option<usize>) -> Result<Vec<f32>, String> {
    let parse = |number: &str| {
        number
            .parse()
            .ok()
            .filter(|x: &f32| x.is_finite())
            .ok_or_else(|| format!("{number:?} is not a finite number"))
    };
    let row: Vec<f32> = numbers.split_ascii_whitespace().map(parse).collect::<Result<_, _>>()?;
    match width {
        Some(width) if row.len() != width => {
            Err(format!("expected {width} numbers, found {}", row.len()))
        }
        _ if row.is_empty() => Err("the word has no numbers after it".into()),
        _ => Ok(row),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> Result<Vectors> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        read_vectors(file.path(), |word| word == "力")
    }

    #[test]
    fn only_wanted_rows_are_kept_with_or_without_a_header() {
        for content in [
            "\u{feff}3 2\r\n球 1 2 \r\n\u{3000} 0 0\r\n力 -0.5 1e1 \r\n\r\n",
            "球\t1\t2\n力\t-0.5\t10",
        ] {
            let vectors = read(content).unwrap();
            assert_eq!((vectors.width, vectors.rows.len()), (2, 1));
            assert_eq!(vectors.get("力").unwrap(), [-0.5, 10.0]);
        }
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (content, expected) in [
            ("球 1 2\n力 1\n", ":2: expected 2 numbers, found 1"),
            ("1 2\n力 1 NaN\n", ":2: \"NaN\" is not a finite number"),
            ("力\n球\n", ":1: the word has no numbers"),
            ("5 2\n力 1 2\n", "announces 5 vectors, but there are 1"),
            ("force 1 2\n", "none of the file's 1 vectors"),
            ("", "none of the file's 0 vectors"),
        ] {
            let error = read(content).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
