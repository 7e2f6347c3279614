//! An experiment's TOML file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml::{Spanned, Table};

use super::data::DatasetEntry;
use crate::{
    Config, Error, Result,
    corpus::{Encoding, read_text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExperimentFile {
    pub title: Option<String>,
    /// Where the published figures come from, and how the protocols differ.
    #[serde(default)]
    pub note: String,
    #[serde(default = "one_seed")]
    pub seeds: Vec<u32>,
    /// Whether test splits are used.
    #[serde(default = "yes")]
    pub test: bool,
    #[serde(default)]
    pub keep_models: bool,
    /// How many dev texts are also timed singly.
    #[serde(default)]
    pub one_at_a_time: usize,
    /// The system whose speeds are 1; without one, the first.
    baseline: Option<String>,
    #[serde(default)]
    settings: Table,
    pub systems: Vec<System>,
    pub datasets: Vec<DatasetEntry>,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    text: String,
    /// The command line's settings.
    #[serde(skip)]
    changes: Vec<(String, String)>,
}

fn one_seed() -> Vec<u32> {
    vec![1]
}

fn yes() -> bool {
    true
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct System {
    pub name: Spanned<String>,
    preset: Option<String>,
    #[serde(default)]
    settings: Table,
    /// By dataset.
    #[serde(default)]
    pub published: BTreeMap<String, Published>,
}

/// A paper's figures for a test split, in per cent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Published {
    /// Precision, recall and F1.
    pub micro: Option<[f64; 3]>,
    pub r#macro: Option<[f64; 3]>,
    /// Each label's F1.
    #[serde(default)]
    pub labels: BTreeMap<String, f64>,
    /// Tagging speed, relative to the baseline's.
    pub speed: Option<f64>,
}

impl ExperimentFile {
    pub fn read(path: &Path, changes: &[(&str, &str)]) -> Result<Self> {
        let text = read_text(path, Encoding::default())?;
        let mut file: Self = toml::from_str(&text).map_err(|error| {
            let line = line_at(&text, error.span().map_or(0, |span| span.start));
            Error::usage(error.message()).in_file(path).at_line(line)
        })?;
        (file.path, file.text) = (path.into(), text);
        for &(key, value) in changes {
            match key {
                "seeds" => file.seeds = parse(key, value)?,
                "test" => file.test = parse(key, value)?,
                "keep_models" => file.keep_models = parse(key, value)?,
                "one_at_a_time" => file.one_at_a_time = parse(key, value)?,
                _ => {
                    Config::default().set(key, value)?;
                    file.changes.push((key.into(), value.into()));
                }
            }
        }
        file.check().map_err(|error| error.in_file(path))?;
        Ok(file)
    }

    fn check(&self) -> Result<()> {
        if self.seeds.is_empty() || self.systems.is_empty() || self.datasets.is_empty() {
            return Err(Error::usage("an experiment needs a system, a dataset and a seed"));
        }
        if BTreeSet::from_iter(&self.seeds).len() < self.seeds.len() {
            return Err(Error::usage("seeds holds a seed twice"));
        }
        self.check_names(self.systems.iter().map(|system| &system.name), &[])?;
        self.check_names(self.datasets.iter().map(|dataset| &dataset.name), &[])?;
        for dataset in &self.datasets {
            self.check_names(dataset.sets.iter().map(|set| &set.name), &["dev", "test"])?;
            dataset.check().map_err(self.at(&dataset.name))?;
        }
        match &self.baseline {
            Some(name) if self.systems[self.baseline()].name.get_ref() != name => {
                Err(Error::usage(format!("the baseline {name:?} is not one of the systems")))
            }
            _ => Ok(()),
        }
    }

    fn check_names<'a>(
        &self,
        names: impl Iterator<Item = &'a Spanned<String>>,
        reserved: &[&'a str],
    ) -> Result<()> {
        let mut taken: BTreeSet<&str> = reserved.iter().copied().collect();
        for name in names {
            if name.get_ref().contains('/') {
                return Err(self.at(name)(Error::usage("a name can't hold a slash")));
            } else if !taken.insert(name.get_ref()) {
                return Err(self.at(name)(Error::usage("this name is already taken")));
            }
        }
        Ok(())
    }

    /// Places an error at the entry with this name.
    fn at(&self, name: &Spanned<String>) -> impl Fn(Error) -> Error {
        let line = line_at(&self.text, name.span().start);
        move |error| error.at_line(line)
    }

    /// The baseline's place among the systems.
    pub fn baseline(&self) -> usize {
        let is_it = |system: &System| Some(system.name.get_ref()) == self.baseline.as_ref();
        self.systems.iter().position(is_it).unwrap_or(0)
    }

    /// The preset, under the settings of the file, the system, the dataset and the command line.
    pub fn config(&self, system: &System, dataset: &DatasetEntry) -> Result<Config> {
        let apply = |config: &mut Config, settings: &Table| {
            settings.iter().try_for_each(|(key, value)| config.set(key, &value.to_string()))
        };
        let build = || {
            let preset = system.preset.as_deref().map_or(Ok(Config::default()), Config::preset);
            let mut config = preset.map_err(self.at(&system.name))?;
            config.model.quantities |= dataset.is_mechanics();
            apply(&mut config, &self.settings)?;
            apply(&mut config, &system.settings).map_err(self.at(&system.name))?;
            apply(&mut config, &dataset.settings).map_err(self.at(&dataset.name))?;
            self.changes.iter().try_for_each(|(key, value)| config.set(key, value))?;
            config.validate().map_err(self.at(&system.name)).map(|()| config)
        };
        build().map_err(|error: Error| error.in_file(&self.path))
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

fn parse<T: serde::de::DeserializeOwned>(key: &str, value: &str) -> Result<T> {
    value.parse::<toml::Value>().and_then(toml::Value::try_into).map_err(|_| {
        Error::usage(format!("{key} can't be {value}"))
            .with_help("write it as in the file: seeds=[1,2], test=false or one_at_a_time=50")
    })
}
