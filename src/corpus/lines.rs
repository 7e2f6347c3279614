//! The one place where bytes become text.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::{Path, PathBuf},
    str::FromStr,
};

use encoding_rs::{Decoder, DecoderResult};

use crate::{Error, Result};

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_FILE_BYTES: usize = 1 << 30;

/// A text encoding, by any of its WHATWG names. A byte-order mark in the file overrides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()).map(Self).ok_or_else(
            || {
                Error::usage(format!("unknown encoding {name:?}"))
                    .with_help("use utf-8, gb18030 (which covers GBK), big5, utf-16le or utf-16be")
            },
        )
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

/// The lines of a file, streamed: each one's number, from 1, and its text without its ending.
///
/// A line that can't be decoded or is too long is an error in its place, and the next line follows.
pub struct Lines {
    path: PathBuf,
    bytes: BufReader<Box<dyn Read + Send>>,
    decoder: Decoder,
    decoded: String,
    /// How much of `decoded` has been handed out.
    taken: usize,
    number: usize,
    /// Decoding stopped at malformed bytes, just after the end of `decoded`.
    malformed: bool,
    /// The rest of an overlong line is still to come.
    skipping: bool,
    ended: bool,
}

impl Lines {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path, encoding: Encoding) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::new(io::stdin(), Path::new("<stdin>"), encoding));
        }
        Ok(Self::new(File::open(path).map_err(Error::io(path))?, path, encoding))
    }

    /// Reads from anywhere; errors call it `name`.
    pub fn new(reader: impl Read + Send + 'static, name: &Path, encoding: Encoding) -> Self {
        Self {
            path: name.to_owned(),
            bytes: BufReader::with_capacity(1 << 16, Box::new(reader)),
            decoder: encoding.0.new_decoder(),
            decoded: String::new(),
            taken: 0,
            number: 0,
            malformed: false,
            skipping: false,
            ended: false,
        }
    }

    /// Appends to `decoded` what one read gives, up to the first malformed bytes.
    fn decode_more(&mut self) -> Result<()> {
        let bytes = match self.bytes.fill_buf() {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            Err(error) => {
                self.ended = true;
                self.decoded.clear();
                return Err(Error::io(&self.path)(error));
            }
        };
        self.ended = bytes.is_empty();
        // Decoded apart, because the decoder touches all of its target's spare capacity.
        let mut piece = String::with_capacity(3 * bytes.len() + 16);
        let (result, used) =
            self.decoder.decode_to_string_without_replacement(bytes, &mut piece, self.ended);
        self.bytes.consume(used);
        self.decoded.push_str(&piece);
        self.malformed = matches!(result, DecoderResult::Malformed(..));
        Ok(())
    }

    fn malformed_error(&self, line: usize) -> Error {
        Error::input(format!("this line is not valid {}", self.decoder.encoding().name()))
            .with_help(
                "name the file's encoding, as in --encoding gb18030 (Chinese Windows), big5 or \
                 utf-16le, or save it as UTF-8",
            )
            .in_file(&self.path)
            .at_line(line)
    }

    fn next_line(&mut self) -> Result<Option<(usize, String)>> {
        let (mut searched, mut damaged) = (self.taken, false);
        let end = loop {
            if let Some(offset) = self.decoded[searched..].find('\n') {
                if !mem::take(&mut self.skipping) {
                    break searched + offset + 1;
                }
                searched += offset + 1;
                (self.taken, damaged) = (searched, false);
                continue;
            }
            damaged |= mem::take(&mut self.malformed);
            if self.skipping {
                (self.taken, damaged) = (self.decoded.len(), false);
            }
            let pending = self.decoded.len() - self.taken;
            if self.ended && pending == 0 && !damaged {
                return Ok(None);
            }
            if self.ended || pending > MAX_LINE_BYTES {
                self.skipping = !self.ended;
                break self.decoded.len();
            }
            self.decoded.drain(..mem::take(&mut self.taken));
            searched = pending;
            self.decode_more()?;
        };
        let line = &self.decoded[mem::replace(&mut self.taken, end)..end];
        self.number += 1;
        if damaged {
            return Err(self.malformed_error(self.number));
        }
        if line.len() > MAX_LINE_BYTES {
            return Err(Error::input(format!("this line is over {} MiB", MAX_LINE_BYTES >> 20))
                .with_help("put each text or record on a line of its own")
                .in_file(&self.path)
                .at_line(self.number));
        }
        Ok(Some((self.number, line.trim_end_matches(['\r', '\n']).to_owned())))
    }

    /// Everything at once, line endings included.
    pub(super) fn into_text(mut self) -> Result<String> {
        while !self.ended {
            self.decode_more()?;
            if self.malformed {
                return Err(self.malformed_error(self.decoded.matches('\n').count() + 1));
            }
            if self.decoded.len() > MAX_FILE_BYTES {
                return Err(Error::input(format!("the file is over {} GiB", MAX_FILE_BYTES >> 30))
                    .with_help("split it into several files")
                    .in_file(&self.path));
            }
        }
        Ok(self.decoded)
    }
}

impl Iterator for Lines {
    type Item = Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_line().transpose()
    }
}

/// A whole file (`-` is standard input), less its byte-order mark, with line endings as they are.
pub fn read_text(path: &Path, encoding: Encoding) -> Result<String> {
    Lines::open(path, encoding)?.into_text()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands over one byte a read, as a slow pipe may.
    struct Trickle(std::vec::IntoIter<u8>);

    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            Ok(self.0.next().map(|byte| buffer[0] = byte).iter().count())
        }
    }

    fn outcomes(reader: impl Read + Send + 'static, encoding: &str) -> Vec<String> {
        Lines::new(reader, Path::new("f"), encoding.parse().unwrap())
            .map(|line| match line {
                Ok((number, text)) => format!("{number} {text}"),
                Err(error) => error.to_string().lines().next().unwrap().to_owned(),
            })
            .collect()
    }

    fn lines(bytes: &[u8], encoding: &str) -> Vec<String> {
        let whole = outcomes(io::Cursor::new(bytes.to_owned()), encoding);
        assert_eq!(whole, outcomes(Trickle(Vec::from(bytes).into_iter()), encoding));
        whole
    }

    #[test]
    fn byte_order_marks_and_endings_are_not_text() {
        let text = "\u{feff}北京\r\n\r\n 😀 ";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(lines(text.as_bytes(), "utf-8"), ["1 北京", "2 ", "3  😀 "]);
        assert_eq!(lines(&utf16, "utf-8"), ["1 北京", "2 ", "3  😀 "]);
        assert_eq!(lines(b"a\n", "utf-8"), ["1 a"]);
        assert!(lines(b"", "utf-8").is_empty());
    }

    #[test]
    fn a_malformed_line_spoils_only_itself() {
        let gbk = b"a\n\xb1\xb1\xbe\xa9\nb\n\xb1\xb1";
        let refused = |line| format!("f:{line}: this line is not valid UTF-8");
        assert_eq!(lines(gbk, "utf-8"), ["1 a", &refused(2), "3 b", &refused(4)]);
        assert_eq!(lines(gbk, "gb18030"), ["1 a", "2 北京", "3 b", "4 北"]);
    }

    #[test]
    fn an_overlong_line_is_refused_and_the_next_is_read() {
        let long = io::repeat(b'x').take(MAX_LINE_BYTES as u64 + 200_000);
        assert_eq!(
            outcomes(long.chain(&b"\nnext"[..]), "utf-8"),
            ["f:1: this line is over 16 MiB", "2 next"]
        );
    }
}
