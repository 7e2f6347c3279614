//! The words that a model knows, and where they occur in a text.

use std::{collections::BTreeSet, path::PathBuf, sync::LazyLock};

use jieba_rs::Jieba;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::class::fold;
use crate::{
    Error, Result,
    corpus::{Encoding, Lines},
};

const MECHANICS_TERMS: &str = include_str!("../../datasets/mechanics-terms.txt");
const LIST_FORMAT: &str =
    "save the list as UTF-8, with one word of two or more characters on each line";

/// Its dictionary is parsed once in a process.
pub(super) static JIEBA: LazyLock<Jieba> = LazyLock::new(Jieba::new);

/// Where a lexicon's words come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LexiconSources {
    /// A UTF-8 file with a word at the start of each line, in place of jieba's dictionary and the mechanics terms.
    pub file: Option<PathBuf>,
}

/// One occurrence of a word, in characters, end exclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WordMatch {
    /// The first character.
    pub start: usize,
    /// One past the last character.
    pub end: usize,
    /// The word's index in [`Lexicon::words`].
    pub word: u32,
}

/// Words of two or more characters, with case and width folded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lexicon {
    words: Vec<String>,
    counts: Vec<u32>,
    /// A trie whose root is node 0: a node and a character lead to the next node and the word that ends there.
    /// It is quicker to build than an automaton, and it is built each time that a model is opened.
    edges: FxHashMap<(u32, char), (u32, Option<u32>)>,
}

impl Lexicon {
    /// A lexicon that matches nothing.
    pub fn empty() -> Self {
        Self::default()
    }

    fn new(entries: impl IntoIterator<Item = (String, u32)>) -> Self {
        let (words, counts): (Vec<String>, _) = entries.into_iter().unzip();
        let mut edges =
            FxHashMap::with_capacity_and_hasher(words.len() * 3 / 2, Default::default());
        for (word, id) in words.iter().zip(0..) {
            let mut node = 0;
            for (at, c) in word.char_indices() {
                let unused = edges.len() as u32 + 1;
                let (next, ending) = edges.entry((node, c)).or_insert((unused, None));
                node = *next;
                if at + c.len_utf8() == word.len() {
                    *ending = Some(id);
                }
            }
        }
        Self { words, counts, edges }
    }

    /// The words of `sources` that occur in `texts`. Any other would have an untrained vector.
    pub fn build<'a>(
        texts: impl IntoIterator<Item = &'a str>,
        sources: &LexiconSources,
    ) -> Result<Self> {
        let texts: Vec<String> = texts.into_iter().map(folded).collect();
        let mut words = BTreeSet::new();
        if let Some(path) = &sources.file {
            for line in Lines::open(path, Encoding::default())? {
                let (_, line) = line.map_err(|error| error.with_help(LIST_FORMAT))?;
                words.extend(line.split_whitespace().next().map(folded));
            }
        } else {
            let jieba = &*JIEBA;
            let found: FxHashSet<&str> =
                texts.iter().flat_map(|text| jieba.cut_all(text)).map(|t| t.word).collect();
            words.extend(found.into_iter().filter(|word| jieba.has_word(word)).map(String::from));
            words.extend(MECHANICS_TERMS.lines().map(folded));
        }
        let mut all = Self::new(
            words.into_iter().filter(|word| word.chars().count() > 1).map(|word| (word, 0)),
        );
        for text in &texts {
            for found in all.matches(&text.chars().collect::<Vec<_>>()) {
                all.counts[found.word as usize] += 1;
            }
        }
        let lexicon =
            Self::new(all.words.into_iter().zip(all.counts).filter(|&(_, count)| count > 0));
        match &sources.file {
            Some(path) if lexicon.is_empty() => {
                Err(Error::input("no word of this list occurs in the training texts")
                    .in_file(path)
                    .with_help(LIST_FORMAT))
            }
            _ => Ok(lexicon),
        }
    }

    /// The number of words.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The words, in order of id.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// How often each word occurs in the training texts, in order of id.
    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// Every occurrence of every word, overlapping ones too, ordered by start and then by end.
    pub fn matches(&self, chars: &[char]) -> Vec<WordMatch> {
        let chars: Vec<char> = chars.iter().copied().map(fold).collect();
        let mut matches = Vec::new();
        for start in 0..chars.len() {
            let mut node = 0;
            for (&c, end) in chars[start..].iter().zip(start + 1..) {
                let Some(&(next, word)) = self.edges.get(&(node, c)) else { break };
                matches.extend(word.map(|word| WordMatch { start, end, word }));
                node = next;
            }
        }
        matches
    }

    /// A word, a tab and its count on each line, in order of id.
    pub fn to_text(&self) -> String {
        self.words
            .iter()
            .zip(&self.counts)
            .map(|(word, count)| format!("{word}\t{count}\n"))
            .collect()
    }

    /// Reads what [`Self::to_text`] wrote.
    pub fn parse(text: &str) -> Result<Self> {
        let entries = text.lines().zip(1..).map(|(entry, line)| {
            let entry = entry
                .split_once('\t')
                .and_then(|(word, count)| Some((word.to_owned(), count.parse().ok()?)));
            entry.ok_or_else(|| {
                Error::input("the lexicon is damaged")
                    .at_line(line)
                    .with_help("copy the model folder again, unedited")
            })
        });
        Ok(Self::new(entries.collect::<Result<Vec<_>>>()?))
    }
}

fn folded(text: &str) -> String {
    text.chars().map(fold).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(lexicon: &Lexicon, text: &str) -> Vec<String> {
        let matches = lexicon.matches(&text.chars().collect::<Vec<_>>());
        matches
            .iter()
            .map(|m| format!("{}-{} {}", m.start, m.end, lexicon.words()[m.word as usize]))
            .collect()
    }

    fn from_list(list: impl AsRef<[u8]>, text: &str) -> Result<Lexicon> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, list).unwrap();
        Lexicon::build([text], &LexiconSources { file: Some(file.path().into()) })
    }

    #[test]
    fn matches_are_those_of_the_papers_figure_4() {
        let lexicon = Lexicon::build(["匀加速直线运动"], &LexiconSources::default()).unwrap();
        let expected = [
            "0-3 匀加速",
            "0-7 匀加速直线运动",
            "1-3 加速",
            "3-5 直线",
            "3-7 直线运动",
            "5-7 运动",
        ];
        assert_eq!(found(&lexicon, "匀加速直线运动"), expected);
    }

    #[test]
    fn only_words_met_in_training_are_kept() {
        let lexicon =
            Lexicon::build(["北京的物块，abc 12", "北京"], &LexiconSources::default()).unwrap();
        assert_eq!(lexicon.to_text(), "北京\t2\n物块\t1\n");
        assert_eq!(found(&lexicon, "😀上海 北京"), ["4-6 北京"]);
    }

    #[test]
    fn a_users_list_replaces_the_built_in_words_and_folds_case_and_width() {
        let lexicon =
            from_list("\u{feff}3M公司 12 n\r\n\r\n司\r\n上海\r\n", "北京３ｍ公司").unwrap();
        assert_eq!(lexicon.words(), ["3m公司"]);
        assert_eq!(found(&lexicon, "在３Ｍ公司"), ["1-5 3m公司"]);
    }

    #[test]
    fn a_list_that_never_matches_is_refused() {
        assert!(from_list("北京,上海\n", "北京").unwrap_err().message().contains("no word"));
    }

    #[test]
    fn a_gbk_list_is_refused_with_advice_that_works() {
        let error = from_list(encoding_rs::GBK.encode("北京\n").0, "北京").unwrap_err();
        assert_eq!(error.help(), Some(LIST_FORMAT));
    }

    #[test]
    fn saved_lexicons_read_back_and_damage_is_located() {
        let lexicon = Lexicon::build(["小球做平抛运动"], &LexiconSources::default()).unwrap();
        assert_eq!(Lexicon::parse(&lexicon.to_text()).unwrap(), lexicon);
        assert_eq!(Lexicon::parse("").unwrap(), Lexicon::empty());
        assert!(Lexicon::parse("小球\t1\n运动\n").unwrap_err().to_string().starts_with("line 2:"));
    }
}
