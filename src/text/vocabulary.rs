//! Characters to token ids, one each.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::class::fold;
use crate::{Error, Result};

/// The first ids. BERT's own tokenizer drops white space, so it borrows a spare row.
const SPECIAL: [&str; 5] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[unused1]"];
const UNKNOWN: u32 = 1;
const CLS: u32 = 2;
const SEP: u32 = 3;
const SPACE: u32 = 4;

/// The rows of a model's character embedding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vocabulary {
    characters: Vec<char>,
    ids: FxHashMap<char, u32>,
}

impl Vocabulary {
    fn new(characters: Vec<char>) -> Self {
        let ids = characters.iter().copied().zip(SPECIAL.len() as u32..).collect();
        Self { characters, ids }
    }

    /// Keeps the tokens of a BERT `vocab.txt` that can be used, and gives each id's row in the checkpoint's table.
    pub fn from_bert(vocab_txt: &str) -> Result<(Self, Vec<u32>)> {
        let tokens = || vocab_txt.lines().zip(0u32..);
        let row = |name: &str| {
            tokens().find(|&(token, _)| token == name).map(|(_, row)| row).ok_or_else(|| {
                Error::input(format!("the vocabulary has no {name} token"))
                    .with_help("use a BERT checkpoint, whose vocab.txt has one token a line")
            })
        };
        let [pad, unknown, cls, sep, space] = SPECIAL.map(row);
        let unknown = unknown?;
        let mut rows = vec![pad?, unknown, cls?, sep?, space.unwrap_or(unknown)];
        let mut characters = Vec::new();
        for (token, row) in tokens() {
            if let Some(c) = token.parse().ok().filter(|c: &char| !c.is_whitespace()) {
                characters.push(c);
                rows.push(row);
            }
        }
        Ok((Self::new(characters), rows))
    }

    /// The characters of the training texts, for a model without BERT.
    pub fn from_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let characters: BTreeSet<char> = texts.into_iter().flat_map(str::chars).collect();
        Self::new(characters.into_iter().filter(|c| !c.is_whitespace()).collect())
    }

    /// The id of `c` as it is, else with its case and width folded, else of `[UNK]`.
    pub fn id(&self, c: char) -> u32 {
        if c.is_whitespace() {
            return SPACE;
        }
        self.ids.get(&c).or_else(|| self.ids.get(&fold(c))).copied().unwrap_or(UNKNOWN)
    }

    /// The id of every character that has none of its own.
    pub fn unknown(&self) -> u32 {
        UNKNOWN
    }

    /// The id that opens a sequence.
    pub fn cls(&self) -> u32 {
        CLS
    }

    /// The id that closes a sequence.
    pub fn sep(&self) -> u32 {
        SEP
    }

    /// The number of ids.
    #[expect(clippy::len_without_is_empty, reason = "the special tokens are always there")]
    pub fn len(&self) -> usize {
        SPECIAL.len() + self.characters.len()
    }

    /// The characters that have an id of their own.
    pub fn characters(&self) -> &[char] {
        &self.characters
    }

    /// One token a line, in order of id.
    pub fn to_text(&self) -> String {
        let mut text = SPECIAL.join("\n") + "\n";
        text.extend(self.characters.iter().flat_map(|&c| [c, '\n']));
        text
    }

    /// Reads what [`Self::to_text`] wrote.
    pub fn parse(text: &str) -> Result<Self> {
        let damaged = |line| {
            Error::input("the vocabulary is damaged")
                .at_line(line)
                .with_help("copy the model folder again, unedited")
        };
        let mut lines = text.lines();
        if let Some(index) = SPECIAL.into_iter().position(|token| lines.next() != Some(token)) {
            return Err(damaged(index + 1));
        }
        let characters = lines
            .zip(SPECIAL.len() + 1..)
            .map(|(token, line)| token.parse().map_err(|_| damaged(line)));
        Ok(Self::new(characters.collect::<Result<_>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BERT: &str =
        "[PAD]\n[unused1]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nm\n##m\n\u{2028}\n力\nthe\n，\n,\n";

    #[test]
    fn ids_lead_to_the_checkpoints_rows() {
        let (vocabulary, rows) = Vocabulary::from_bert(BERT).unwrap();
        let rows_of =
            |text: &str| text.chars().map(|c| rows[vocabulary.id(c) as usize]).collect::<Vec<_>>();
        assert_eq!((vocabulary.len(), rows.len()), (9, 9));
        assert_eq!([vocabulary.cls(), vocabulary.sep()].map(|id| rows[id as usize]), [3, 4]);
        assert_eq!(rows_of("力mMＭ，,😀"), [9, 6, 6, 6, 11, 12, 2]);
        assert_eq!(rows_of(" \n\u{3000}\u{2028}"), [1; 4]);
    }

    #[test]
    fn white_space_starts_as_unknown_without_a_spare_row() {
        let (vocabulary, rows) =
            Vocabulary::from_bert("[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n").unwrap();
        assert_ne!(vocabulary.id(' '), vocabulary.id('力'));
        assert_eq!(rows[vocabulary.id(' ') as usize], 1);
    }

    #[test]
    fn a_missing_special_token_is_named() {
        assert!(
            Vocabulary::from_bert("[PAD]\n[UNK]\n[SEP]\n").unwrap_err().message().contains("[CLS]")
        );
    }

    #[test]
    fn saved_vocabularies_read_back_and_damage_is_located() {
        let vocabulary = Vocabulary::from_texts(["M m\r\n力", "\u{feff}😀\u{85}"]);
        assert_ne!(vocabulary.id('M'), vocabulary.id('m'));
        assert_eq!(Vocabulary::parse(&vocabulary.to_text()).unwrap(), vocabulary);
        let error = Vocabulary::parse(&vocabulary.to_text().replace('m', "mm")).unwrap_err();
        assert!(error.to_string().starts_with("line 7:"), "{error}");
        assert!(Vocabulary::parse("").is_err());
    }
}
