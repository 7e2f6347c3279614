//! Where a run is, and the file that lets it go on from there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use burn::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::optimizer::Optimizer;
use crate::{
    Config, Error, Result,
    download::hex,
    store::{Epoch, Float, Model, TensorFile, write_tensors},
};

/// Everything about a run but its tensors.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The settings and the data, which a resumed run must share.
    recipe: BTreeMap<String, Value>,
    /// Steps taken.
    pub step: usize,
    /// The sum of this epoch's losses so far.
    pub loss: f64,
    /// This epoch's time so far.
    pub seconds: f64,
    pub history: Vec<Epoch>,
    /// Only the final measurements are left, so the checkpoint holds no tensors.
    pub trained: bool,
}

/// The checkpoint of the run that writes to `folder`.
pub(super) fn path(folder: &Path) -> PathBuf {
    folder.join("checkpoint.safetensors")
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let path = path(folder);
    fs::remove_file(path.with_added_extension("partial")).ok();
    if path.exists() { fs::remove_file(&path).map_err(Error::io(&path)) } else { Ok(()) }
}

impl Progress {
    /// The start of a run. The model's card must already name the data.
    pub fn new(config: &Config, model: &Model) -> Self {
        let mut recipe = config.settings();
        recipe.remove("training.checkpoint_seconds");
        for (split, data) in &model.card.data {
            let summary = format!("{} documents (SHA-256 {:.12})", data.documents, data.sha256);
            recipe.insert(format!("the {split} data"), summary.into());
        }
        let inputs = &model.featurizer;
        let tables =
            [("vocabulary", inputs.vocabulary.to_text()), ("lexicon", inputs.lexicon.to_text())];
        for (name, text) in tables {
            let summary = format!("SHA-256 {:.12}", hex(&Sha256::digest(text)));
            recipe.insert(format!("the {name}"), summary.into());
        }
        if let Some(lineage) = &model.card.distilled {
            let card = serde_json::to_string(&lineage.teacher_card).unwrap_or_default();
            let summary = format!("SHA-256 {:.12}", hex(&Sha256::digest(card)));
            recipe.insert("the teacher's card".into(), summary.into());
        }
        recipe.insert("the label set".into(), inputs.tags.labels().join(" ").into());
        Self { recipe, ..Self::default() }
    }

    /// The progress saved in `folder`, if its run had the same recipe as this one.
    pub fn resume(self, folder: &Path) -> Result<Self> {
        let path = path(folder);
        let saved: Self = serde_json::from_str(TensorFile::open(&path)?.note().unwrap_or(""))
            .map_err(|_| {
                Error::input("this is not a checkpoint of this version of hanspan").in_file(&path)
            })?;
        self.continue_from(saved).map_err(|error| error.in_file(folder))
    }

    fn continue_from(self, mut saved: Self) -> Result<Self> {
        // A setting that is newer than the checkpoint was off, as it is in the paper's preset.
        for (key, value) in Config::preset("mmiee-paper")?.settings() {
            if self.recipe.contains_key(&key) {
                saved.recipe.entry(key).or_insert(value);
            }
        }
        let show = |value: Option<&Value>| match value {
            None | Some(Value::Null) => "none".into(),
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
        };
        let keys: BTreeSet<&String> = saved.recipe.keys().chain(self.recipe.keys()).collect();
        // Reading JSON can change a float's last digit, so both sides go through it.
        let recipe: BTreeMap<String, Value> = serde_json::to_string(&self.recipe)
            .and_then(|text| serde_json::from_str(&text))
            .map_err(Error::input)?;
        let change = |key: &String| {
            let (then, now) = (show(saved.recipe.get(key)), show(recipe.get(key)));
            (then != now).then(|| format!("\n  {key} was {then}, and is now {now}"))
        };
        let changes: String = keys.into_iter().filter_map(change).collect();
        if changes.is_empty() {
            return Ok(saved);
        }
        Err(Error::input(format!("can't resume, because the run has changed:{changes}"))
            .with_help("undo the changes, or start a new run without --resume"))
    }

    /// Replaces the checkpoint atomically.
    pub fn save(&self, folder: &Path, optimizer: &mut Optimizer) -> Result<()> {
        let tensors = optimizer.tensors().filter(|_| !self.trained);
        let tensors = tensors.map(|(name, tensor)| (name, tensor.dims().to_vec(), tensor.clone()));
        let note = serde_json::to_string(self).map_err(Error::input)?;
        write_tensors(&path(folder), tensors.collect(), Float::F32, Some(note))
    }

    /// Whether the latest epoch is the best. A tie goes to the later, which has settled further.
    pub fn is_at_best(&self) -> bool {
        self.history.last().is_some_and(|last| last.f1 >= self.best_f1())
    }

    /// Epochs since dev F1 last rose. A model that has found nothing yet is given time.
    pub fn epochs_without_gain(&self) -> usize {
        let best = self.best_f1();
        let since = self.history.iter().skip_while(|epoch| epoch.f1 < best).skip(1);
        if best > 0.0 { since.count() } else { 0 }
    }

    fn best_f1(&self) -> f64 {
        self.history.iter().map(|epoch| epoch.f1).fold(0.0, f64::max)
    }
}

/// Reads the checkpoint's tensors one at a time, so that memory never holds two copies.
pub(super) fn restore(folder: &Path, optimizer: &mut Optimizer) -> Result<()> {
    let file = TensorFile::open(&path(folder))?;
    for (name, tensor) in optimizer.tensors() {
        let values = TensorData::new(file.read(&name, &tensor.dims())?, tensor.dims());
        *tensor = Tensor::from_data(values, &tensor.device());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(scores: &[f64]) -> (bool, usize) {
        let history = scores.iter().map(|&f1| Epoch { f1, ..Epoch::default() }).collect();
        let progress = Progress { history, ..Progress::default() };
        (progress.is_at_best(), progress.epochs_without_gain())
    }

    #[test]
    fn a_checkpoint_from_before_a_setting_resumes_with_it_off() {
        let mut config = Config::default();
        let start = |config: &Config| Progress { recipe: config.settings(), ..Progress::default() };
        let mut saved = Progress { step: 7, ..start(&config) };
        saved.recipe.remove("augmentation.misspelling");
        assert_eq!(start(&config).continue_from(saved.clone()).unwrap().step, 7);
        config.augmentation.misspelling = 0.5;
        let refusal = start(&config).continue_from(saved).err().unwrap();
        assert!(refusal.message().contains("misspelling was 0.0, and is now 0.5"));
    }

    #[test]
    fn patience_runs_from_the_last_gain() {
        assert_eq!(after(&[0.5, 0.7, 0.6, 0.65]), (false, 2));
        assert_eq!(after(&[0.5, 0.7, 0.7]), (true, 1));
        assert_eq!(after(&[0.0, 0.0, 0.0]), (true, 0));
    }
}
