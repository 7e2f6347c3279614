//! Everything that a training run can be told: presets, files that extend them, and single settings.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use serde::{Deserialize, Serialize};
use toml::{Table, Value, de::DeTable};

use crate::{
    Error, Result,
    corpus::{Encoding, read_text},
    model::ModelConfig,
    text::Augmentation,
    train::{Distillation, Training},
};

/// The first is the default. One that extends no other gives every `[training]` setting.
const PRESETS: &[(&str, &str)] = &[
    ("mmiee", include_str!("../presets/mmiee.toml")),
    ("mmiee-paper", include_str!("../presets/mmiee-paper.toml")),
    ("best", include_str!("../presets/best.toml")),
    ("mfe-bert", include_str!("../presets/mfe-bert.toml")),
    ("mfe-static", include_str!("../presets/mfe-static.toml")),
    ("bilstm-crf", include_str!("../presets/bilstm-crf.toml")),
    ("bert-bilstm-crf", include_str!("../presets/bert-bilstm-crf.toml")),
    ("lebert", include_str!("../presets/lebert.toml")),
    ("softlexicon", include_str!("../presets/softlexicon.toml")),
    ("flat", include_str!("../presets/flat.toml")),
    ("mect", include_str!("../presets/mect.toml")),
    ("lattice-lstm", include_str!("../presets/lattice-lstm.toml")),
];

/// The presets that need a teacher.
const STUDENTS: &[(&str, &str)] = &[
    ("student-tiny", include_str!("../presets/student-tiny.toml")),
    ("student-bert", include_str!("../presets/student-bert.toml")),
];

/// A model's architecture, and how to train it. The default is the preset `mmiee`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The architecture, and the BERT checkpoint that it starts from.
    #[serde(default)]
    pub model: ModelConfig,
    /// The schedule and the optimiser.
    pub training: Training,
    /// How the training texts vary from epoch to epoch.
    #[serde(default)]
    pub augmentation: Augmentation,
    /// How a student learns from its teacher.
    #[serde(default)]
    pub distillation: Distillation,
}

impl Default for Config {
    fn default() -> Self {
        Self::preset(PRESETS[0].0).expect("the presets are valid")
    }
}

impl Config {
    /// The names that [`Self::preset`] takes.
    pub fn presets() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|(name, _)| *name)
    }

    /// The names of the presets for [`crate::train::distill`], which [`Self::preset`] also takes.
    pub fn students() -> impl Iterator<Item = &'static str> {
        STUDENTS.iter().map(|(name, _)| *name)
    }

    /// A built-in configuration.
    pub fn preset(name: &str) -> Result<Self> {
        let Some((_, text)) = PRESETS.iter().chain(STUDENTS).find(|(known, _)| *known == name)
        else {
            let names = Self::presets().chain(Self::students()).collect::<Vec<_>>().join(", ");
            return Err(Error::usage(format!("there is no preset {name:?}"))
                .with_help(format!("the presets are {names}")));
        };
        toml::from_str(text).or_else(|_| Self::parse(text))
    }

    /// A TOML file's settings, over the preset that its `extends` names, or else over the default.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, Encoding::default())?).map_err(|error| error.in_file(path))
    }

    fn parse(text: &str) -> Result<Self> {
        let line_at = |offset| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
            Error::usage(format!("this is not valid TOML: {}", error.message()))
                .at_line(line_at(error.span().map_or(0, |span| span.start)))
        })?;
        if table.is_empty() {
            return Err(Error::usage("there are no settings in this file")
                .with_help("`hanspan train --print-config` writes one to start from"));
        }
        let locate = |key: &str, error: Error| match offset_of(text, key) {
            Some(offset) => error.at_line(line_at(offset)),
            None => error,
        };
        let mut config = match table.remove("extends") {
            None => Ok(Self::default()),
            Some(Value::String(name)) => Self::preset(&name),
            Some(other) => Self::preset(&other.to_string()),
        }
        .map_err(|error| locate("extends", error))?;
        for (key, value) in leaves(table) {
            config.set_value(&key, value).map_err(|error| locate(&key, error))?;
        }
        config.validate()?;
        Ok(config)
    }

    /// Changes one setting, such as `training.rates.crf`, to a TOML value or to bare text.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let text = Value::String(value.into());
        match value.parse::<Value>() {
            Ok(Value::Table(table)) => leaves(Table::from_iter([(key.into(), table.into())]))
                .into_iter()
                .try_for_each(|(key, value)| self.set_value(&key, value)),
            // A folder may be called 2024.
            Ok(parsed) => self
                .set_value(key, parsed)
                .or_else(|error| self.set_value(key, text).map_err(|_| error)),
            Err(_) => self.set_value(key, text),
        }
    }

    fn set_value(&mut self, key: &str, value: Value) -> Result<()> {
        let known = self.settings();
        if !known.contains_key(key) {
            return Err(unknown_setting(key, known.keys()));
        }
        let refusal = format!("{key} can't be {value}");
        let mut root = Value::try_from(&*self).map_err(Error::usage)?;
        let (parents, name) = key.rsplit_once('.').unwrap_or(("", key));
        let parent = parents.split('.').try_fold(&mut root, |table, name| table.get_mut(name));
        if let Some(Value::Table(table)) = parent {
            table.insert(name.into(), value);
        }
        *self = root.try_into().map_err(|error: toml::de::Error| {
            let cause =
                error.message().replace("usize", "a whole number").replace("f64", "a number");
            Error::usage(format!("{refusal}: {cause}"))
        })?;
        Ok(())
    }

    /// Every setting by its full key. One that is unset is null.
    pub(crate) fn settings(&self) -> BTreeMap<String, serde_json::Value> {
        let mut settings = BTreeMap::new();
        let mut pending = vec![(String::new(), serde_json::to_value(self).unwrap_or_default())];
        while let Some((key, value)) = pending.pop() {
            match value {
                serde_json::Value::Object(table) => pending.extend(
                    table.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)),
                ),
                value => drop(settings.insert(key.trim_start_matches('.').to_owned(), value)),
            }
        }
        settings
    }

    /// The settings that bear on a run's result, where they differ from the paper's preset.
    pub(crate) fn departures(&self) -> BTreeMap<String, serde_json::Value> {
        static PAPER: LazyLock<BTreeMap<String, serde_json::Value>> =
            LazyLock::new(|| Config::preset("mmiee-paper").expect("it is valid").settings());
        let mut settings = self.settings();
        settings.remove("training.checkpoint_seconds");
        settings.retain(|key, value| PAPER.get(key) != Some(value));
        settings
    }

    /// Refuses settings that are out of range.
    pub fn validate(&self) -> Result<()> {
        if let Some((key, range)) = self.training.fault() {
            return Err(Error::usage(format!("training.{key} must be {range}")));
        }
        if let Some((key, range)) = self.distillation.fault() {
            return Err(Error::usage(format!("distillation.{key} must be {range}")));
        }
        self.model.validate()?;
        // The kernels number the pairs of tokens that share a text in 32 bits.
        let most = u32::MAX as usize / (self.model.window + 2).pow(2);
        if self.training.batch_size > most {
            return Err(Error::usage(format!(
                "training.batch_size must be at most {most} with this model.window"
            )));
        }
        self.augmentation.validate()
    }

    /// The whole configuration, as a file that [`Self::read`] takes.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(Error::usage)
    }
}

/// The values in `table` and the tables under it, by their full keys.
fn leaves(table: Table) -> Vec<(String, Value)> {
    let under = |(name, value): (String, Value)| match value {
        Value::Table(inner) => {
            leaves(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
        }
        value => vec![(name, value)],
    };
    table.into_iter().flat_map(under).collect()
}

fn offset_of(text: &str, key: &str) -> Option<usize> {
    let root = DeTable::parse(text).ok()?;
    let mut names = key.split('.');
    let first = root.get_ref().get(names.next()?)?;
    Some(names.try_fold(first, |table, name| table.get_ref().get(name))?.span().start)
}

/// Offers the settings of that name in other tables, or else those of the nearest table.
fn unknown_setting<'a>(key: &str, known: impl Iterator<Item = &'a String> + Clone) -> Error {
    let name = format!(".{}", key.rsplit('.').next().unwrap_or(key));
    let namesakes: Vec<&str> =
        known.clone().map(String::as_str).filter(|known| known.ends_with(&name)).collect();
    let whole = format!("{key}.");
    let mut tables = whole.rmatch_indices('.').map(|(dot, _)| &whole[..=dot]);
    let table = tables.find(|table| known.clone().any(|known| known.starts_with(table)));
    let table = table.unwrap_or("");
    let mut members: Vec<&str> =
        known.filter_map(|known| known.strip_prefix(table)?.split('.').next()).collect();
    members.dedup();
    let help = match (namesakes.is_empty(), table.strip_suffix('.')) {
        (false, _) => format!("did you mean {}?", namesakes.join(" or ")),
        (true, Some(table)) => format!("{table} has {}", members.join(", ")),
        (true, None) => format!("the tables are {}", members.join(", ")),
    };
    Error::usage(format!("there is no setting {key:?}")).with_help(help)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::Rates;

    fn refusal(key: &str, value: &str) -> String {
        let mut config = Config::default();
        config.set(key, value).and_then(|()| config.validate()).unwrap_err().to_string()
    }

    #[test]
    fn every_preset_survives_being_written_out() {
        for name in Config::presets().chain(Config::students()) {
            let config = Config::preset(name).unwrap();
            config.validate().unwrap();
            assert_eq!(Config::parse(&config.to_toml().unwrap()).unwrap(), config);
        }
    }

    #[test]
    fn paper_preset_is_table_6() {
        let Config { model, training, .. } = Config::preset("mmiee-paper").unwrap();
        assert_eq!(training.rates, Rates { bert: 5e-5, adapter: 1e-4, encoder: 1e-4, crf: 1e-3 });
        assert_eq!((training.min_rate, training.epochs, training.batch_size), (1e-5, 20, 4));
        assert_eq!(
            (model.encoder.layers, model.encoder.size, model.encoder.dropout),
            (2, 300, 0.5)
        );
        let features = model.features;
        assert_eq!((model.window, features.word_size, features.radical_size), (200, 200, 200));
    }

    #[test]
    fn a_file_changes_only_what_it_names() {
        let config = Config::parse("extends = 'mmiee-paper'\n[training.rates]\ncrf = 1").unwrap();
        let mut expected = Config::preset("mmiee-paper").unwrap();
        expected.training.rates.crf = 1.0;
        assert_eq!(config, expected);
    }

    #[test]
    fn faults_in_a_file_name_their_line() {
        for text in ["\n[training]\nepoch = 2", "\n[training]\nepochs = 'two'", "\n\nepochs: 2"] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.starts_with("line 3: "), "{error}");
        }
    }

    #[test]
    fn an_empty_file_is_not_taken_for_the_defaults() {
        assert!(Config::parse("\n").unwrap_err().message().contains("no settings"));
    }

    #[test]
    fn text_settings_need_no_quotes() {
        let mut config = Config::default();
        config.set("model.backbone.checkpoint", "2024").unwrap();
        config.set("model.features.word_list", r"C:\words.txt").unwrap();
        config.set("training.rates", "{ bert = 0 }").unwrap();
        assert_eq!(config.model.backbone.checkpoint, "2024");
        assert_eq!(config.model.features.word_list.unwrap(), Path::new(r"C:\words.txt"));
        assert_eq!(config.training.rates.bert, 0.0);
    }

    #[test]
    fn a_batch_too_large_to_index_is_refused() {
        let mut config = Config::default();
        (config.model.window, config.training.batch_size) = (8192, 64);
        assert!(config.validate().unwrap_err().message().contains("at most 63"));
    }

    #[test]
    fn wrong_settings_say_what_would_be_right() {
        assert!(refusal("epochs", "2").contains("did you mean training.epochs?"));
        assert!(refusal("training.rates.lstm", "1").contains("has adapter, bert, crf, encoder"));
        assert!(refusal("training.epochs", "2.5").contains("expected a whole number"));
        assert!(refusal("training.epochs", "100001").contains("at most 100000"));
        assert!(refusal("training.batch_size", "0").contains("must be from 1"));
        assert!(refusal("training.clip", "nan").contains("must be a number"));
        assert!(refusal("model.encoder.kind", "lstm").contains("bilstm"));
    }
}
