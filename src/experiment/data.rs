//! A dataset of an experiment: what is trained on, and the sets that are scored.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use toml::{Spanned, Table};

use crate::{
    Document, Error, Result,
    corpus::{self, Dataset, Encoding, ReadOptions, Splits},
    text::{Amount, Substitution},
    train,
};

/// Held-out dev data is the same for every system and seed.
const HOLD_OUT_SEED: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DatasetEntry {
    pub name: Spanned<String>,
    /// The built-in dataset, if the name and the files don't say.
    from: Option<Dataset>,
    #[serde(default)]
    train: Vec<PathBuf>,
    dev: Option<PathBuf>,
    test: Option<PathBuf>,
    encoding: Option<String>,
    #[serde(default = "a_tenth")]
    hold_out: f64,
    /// Misspells all three splits.
    substitute: Option<Misspelling>,
    #[serde(default)]
    pub settings: Table,
    #[serde(default)]
    pub sets: Vec<SetEntry>,
}

fn a_tenth() -> f64 {
    0.1
}

/// More text to score.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SetEntry {
    pub name: Spanned<String>,
    file: Option<PathBuf>,
    /// As it is before the dataset's own substitution.
    split: Option<Split>,
    substitute: Option<Misspelling>,
    /// Leaves the set out if a file that it needs is missing.
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Split {
    Dev,
    Test,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Misspelling {
    /// Without one, one character of each entity.
    rate: Option<f64>,
    /// Real errors. Without them, look-alikes and sound-alikes.
    table: Option<PathBuf>,
    #[serde(default)]
    seed: u32,
    /// Whether each text also stays as it was.
    #[serde(default)]
    keep_originals: bool,
}

/// A dataset, read and checked.
pub(super) struct Data {
    pub splits: Splits,
    extra: Vec<(String, Vec<Document>)>,
    /// Of the training data, and of each set.
    pub fingerprints: BTreeMap<String, String>,
}

impl Data {
    /// What is scored, by name.
    pub fn sets(&self) -> impl Iterator<Item = (&str, &[Document])> {
        let own = [("dev", &self.splits.dev[..]), ("test", &self.splits.test[..])];
        let extra = self.extra.iter().map(|(name, documents)| (name.as_str(), &documents[..]));
        own.into_iter().filter(|(_, documents)| !documents.is_empty()).chain(extra)
    }
}

impl DatasetEntry {
    fn built_in(&self) -> Option<Result<Dataset>> {
        self.train.is_empty().then(|| self.from.map_or_else(|| self.name.get_ref().parse(), Ok))
    }

    pub fn is_mechanics(&self) -> bool {
        matches!(self.built_in(), Some(Ok(Dataset::Mechanics)))
    }

    fn options(&self) -> Result<ReadOptions> {
        let encoding = self.encoding.as_deref().map_or(Ok(Encoding::default()), str::parse)?;
        Ok(ReadOptions { encoding, ..ReadOptions::default() })
    }

    /// Finds the faults that show without reading any data.
    pub fn check(&self) -> Result<()> {
        self.options()?;
        let mixes_sources = match self.built_in().transpose()? {
            Some(_) => self.dev.is_some() || self.test.is_some(),
            None => self.from.is_some(),
        };
        let misspellings = self.sets.iter().map(|set| &set.substitute).chain([&self.substitute]);
        let mut rates = misspellings.flatten().filter_map(|misspelling| misspelling.rate);
        let faults = [
            (mixes_sources, "a dataset is either built in, or files with `train` among them"),
            (!(self.hold_out > 0.0 && self.hold_out < 1.0), "hold_out must be over 0 and under 1"),
            (rates.any(|rate| !(0.0..=1.0).contains(&rate)), "a rate must be from 0 to 1"),
            (
                self.sets.iter().any(|set| set.file.is_some() == set.split.is_some()),
                "each set needs either a `file` or a `split`",
            ),
        ];
        faults.iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(Error::usage(fault.1)))
    }

    /// Without `test`, leaves out the test split and every set made from it.
    pub fn load(&self, test: bool) -> Result<Data> {
        let options = self.options()?;
        let read = |paths: &[PathBuf]| corpus::read_all(paths, &options);
        let mut splits = match self.built_in() {
            Some(dataset) => dataset?.load()?,
            None => Splits {
                train: read(&self.train)?,
                dev: read(self.dev.as_slice())?,
                test: read(if test { self.test.as_slice() } else { &[] })?,
            },
        };
        splits.test.retain(|_| test);
        let mut splits = train::checked(splits, self.hold_out, HOLD_OUT_SEED)?;

        let mut extra = Vec::new();
        for set in self.sets.iter().filter(|set| test || set.split != Some(Split::Test)) {
            let table = set.substitute.iter().flat_map(|misspelling| &misspelling.table);
            let missing = set.file.iter().chain(table).find(|path| !path.exists());
            if let Some(path) = missing.filter(|_| set.optional) {
                log::warn!("there is no {}, so {} is not scored", path.display(), set.name);
                continue;
            }
            let mut documents = match set.split {
                None => read(set.file.as_slice())?,
                Some(Split::Dev) => splits.dev.clone(),
                Some(Split::Test) => splits.test.clone(),
            };
            if documents.is_empty() {
                return Err(Error::input(format!(
                    "there is no test split to make {} of",
                    set.name
                )));
            }
            set.substitute.iter().try_for_each(|it| it.apply(&mut documents, options.encoding))?;
            extra.push((set.name.get_ref().clone(), documents));
        }
        for documents in [&mut splits.train, &mut splits.dev, &mut splits.test] {
            self.substitute.iter().try_for_each(|it| it.apply(documents, options.encoding))?;
        }

        let mut data = Data { splits, extra, fingerprints: BTreeMap::new() };
        let sets = data.sets().map(|(name, documents)| (format!("{name} set"), documents));
        data.fingerprints = (sets.chain([("training".into(), &data.splits.train[..])]))
            .map(|(name, documents)| (name, corpus::fingerprint(documents)))
            .collect();
        Ok(data)
    }
}

impl Misspelling {
    fn apply(&self, documents: &mut Vec<Document>, encoding: Encoding) -> Result<()> {
        let substitution = match &self.table {
            Some(path) => Substitution::from_table(path, encoding)?,
            None => Substitution::from_features(),
        };
        let amount = self.rate.map_or(Amount::OnePerEntity, Amount::Rate);
        let misspell = |(index, document): (u64, &Document)| {
            let misspelt = substitution.apply(document, amount, u64::from(self.seed) << 32 ^ index);
            (!self.keep_originals || misspelt != *document).then_some(misspelt)
        };
        let misspelt: Vec<Document> = (0..).zip(&*documents).filter_map(misspell).collect();
        documents.retain(|_| self.keep_originals);
        documents.extend(misspelt);
        Ok(())
    }
}
