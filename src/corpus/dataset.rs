//! The embedded mechanics corpus, and the public datasets of `datasets/sources.toml`.

use std::{
    collections::HashMap,
    env, fmt,
    fs::{self, File},
    io::{self, Cursor},
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Document, Encoding, Lines, ReadOptions, Splits, formats, read};
use crate::{Error, ErrorKind, Result, download};

const ORIGIN: &str = "https://raw.githubusercontent.com";

/// A corpus known by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dataset {
    /// Model-written, model-labelled mechanics problems, embedded in the library.
    #[default]
    Mechanics,
    /// Executives' résumés.
    Resume,
    /// Social-media posts.
    Weibo,
    /// News; has no dev split.
    Msra,
    /// Medical records; has no dev split.
    Yidu,
    /// News with ten fine types; has no public test split.
    Cluener,
}

#[derive(Deserialize)]
struct Source {
    credit: String,
    terms: String,
    files: Vec<SourceFile>,
}

#[derive(Deserialize)]
struct SourceFile {
    split: Split,
    name: String,
    /// The corpus file inside, if this is a zip archive.
    member: Option<String>,
    repo: String,
    commit: String,
    path: String,
    sha256: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Split {
    Train,
    Dev,
    Test,
}

impl Dataset {
    /// Every dataset.
    pub const ALL: [Self; 6] =
        [Self::Mechanics, Self::Resume, Self::Weibo, Self::Msra, Self::Yidu, Self::Cluener];

    /// The name that `--dataset` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mechanics => "mechanics",
            Self::Resume => "resume",
            Self::Weibo => "weibo",
            Self::Msra => "msra",
            Self::Yidu => "yidu",
            Self::Cluener => "cluener",
        }
    }

    fn source(self) -> Option<Source> {
        toml::from_str::<HashMap<String, Source>>(include_str!("../../datasets/sources.toml"))
            .expect("the embedded list of sources is valid")
            .remove(self.name())
    }

    /// Brings the files into the cache, logs their credit and terms, and returns their paths.
    ///
    /// `mirror` is a URL or a local folder; without it `HANSPAN_DATA_MIRROR` counts, then the
    /// publisher. A file already cached with the right hash needs no network.
    pub fn fetch(self, mirror: Option<&str>) -> Result<Vec<PathBuf>> {
        let Some(source) = self.source() else { return Ok(Vec::new()) };
        log::info!("{}. Terms: {}.", source.credit, source.terms);
        let variable = env::var("HANSPAN_DATA_MIRROR").ok().filter(|value| !value.is_empty());
        let mirror = mirror.or(variable.as_deref());
        let cache = download::cache_dir().join("datasets");
        source.files.iter().map(|file| file.fetch(mirror, &cache)).collect()
    }

    /// Reads the dataset, fetching it first if need be.
    pub fn load(self) -> Result<Splits> {
        let Some(source) = self.source() else {
            let embedded = |text| formats::parse(text, Path::new("mechanics"), None);
            return Ok(Splits {
                train: embedded(include_str!("../../datasets/mechanics/train.jsonl"))?,
                dev: embedded(include_str!("../../datasets/mechanics/dev.jsonl"))?,
                test: embedded(include_str!("../../datasets/mechanics/test.jsonl"))?,
            });
        };
        let mut splits = Splits::default();
        for (file, path) in source.files.iter().zip(self.fetch(None)?) {
            let documents = match file.split {
                Split::Train => &mut splits.train,
                Split::Dev => &mut splits.dev,
                Split::Test => &mut splits.test,
            };
            documents.extend(file.read(&path)?);
        }
        Ok(splits)
    }
}

impl SourceFile {
    fn fetch(&self, mirror: Option<&str>, cache: &Path) -> Result<PathBuf> {
        let cached = cache.join(&self.name);
        let is_pinned = |bytes: Vec<u8>| download::hex(&Sha256::digest(bytes)) == self.sha256;
        if fs::read(&cached).is_ok_and(is_pinned) {
            return Ok(cached);
        }
        let base = mirror.unwrap_or(ORIGIN);
        let get = |path: &str| {
            if base.contains("://") {
                let url = format!("{}/{path}", base.trim_end_matches('/'));
                download::fetch(&url, &cached, Some(&self.sha256))
            } else {
                download::copy(&Path::new(base).join(path), &cached, Some(&self.sha256))
            }
        };
        let pinned = format!("{}/{}/{}", self.repo, self.commit, self.path);
        let mut result = get(&pinned);
        // A mirror may also be laid out like the cache, or hold the bare files.
        for other in [self.path.rsplit('/').next(), Some(&self.name)].into_iter().flatten() {
            let missing = |error: &Error| error.kind() == ErrorKind::Io(io::ErrorKind::NotFound);
            if mirror.is_some() && result.as_ref().is_err_and(missing) {
                result = get(other);
            }
        }
        result.map(|()| cached).map_err(|error| match error.help() {
            Some(_) => error,
            None => error.with_help(format!(
                "set HANSPAN_DATA_MIRROR to a mirror's URL, or to a folder that holds a copy of \
                 {ORIGIN}/{pinned}"
            )),
        })
    }

    fn read(&self, path: &Path) -> Result<Vec<Document>> {
        let Some(member) = &self.member else { return read(path, &ReadOptions::default()) };
        let unzip = || -> io::Result<Vec<u8>> {
            let (mut archive, mut bytes) = (zip::ZipArchive::new(File::open(path)?)?, Vec::new());
            io::copy(&mut archive.by_name(member)?, &mut bytes)?;
            Ok(bytes)
        };
        let bytes = Cursor::new(unzip().map_err(Error::io(path))?);
        let name = path.join(member);
        formats::parse(&Lines::new(bytes, &name, Encoding::default()).into_text()?, &name, None)
    }
}

impl FromStr for Dataset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::usage(format!("unknown dataset {name:?}"))
                .with_help(format!("use one of {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::labels;

    #[test]
    fn the_mechanics_corpus_is_embedded() {
        let Splits { train, dev, test } = Dataset::Mechanics.load().unwrap();
        assert_eq!(
            [train.len(), dev.len(), test.len(), labels(&train).len()],
            [3496, 200, 200, 15]
        );
    }

    #[test]
    fn every_other_dataset_has_a_source() {
        for dataset in Dataset::ALL {
            assert_eq!(dataset.source().is_none(), dataset == Dataset::Mechanics);
        }
    }

    #[test]
    fn a_folder_fills_and_repairs_the_cache_and_is_then_not_needed() {
        let (mirror, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let content = "京 S-LOC\n";
        let mut file = Dataset::Resume.source().unwrap().files.remove(0);
        file.sha256 = download::hex(&Sha256::digest(content));
        fs::write(mirror.path().join("train.char.bmes"), content).unwrap();
        let folder = mirror.path().to_str().unwrap().to_owned();
        let fetch = || file.fetch(Some(&folder), cache.path()).unwrap();

        fs::write(fetch(), "damaged").unwrap();
        assert_eq!(fs::read_to_string(fetch()).unwrap(), content);
        drop(mirror);
        assert_eq!(file.read(&fetch()).unwrap()[0].text, "京");
    }
}
