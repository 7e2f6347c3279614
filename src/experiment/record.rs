//! What a finished run leaves, and the folder in which processes share such results.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::measure::Measured;
use crate::{Error, Result, download::hex, store::Epoch};

/// Everything that a run's figures depend on, but for the machine and the names in its file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Recipe {
    /// Those that differ from `mmiee-paper`, so that a setting added later leaves results valid.
    pub settings: BTreeMap<String, Value>,
    pub data: BTreeMap<String, String>,
    pub precision: String,
    pub keep_model: bool,
    pub one_at_a_time: usize,
}

impl Recipe {
    /// What the run's files are named after.
    pub fn key(&self) -> String {
        let text = serde_json::to_string(self).expect("every key is text");
        hex(&Sha256::digest(text)[..8])
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub system: String,
    pub dataset: String,
    pub seed: u32,
    pub recipe: Recipe,
    pub version: String,
    pub device: String,
    pub model: Option<PathBuf>,
    pub parameters: usize,
    pub best_epoch: usize,
    pub temperature: f64,
    #[serde(default)]
    pub min_score: f64,
    pub history: Vec<Epoch>,
    /// Characters a second, once a GPU has compiled its kernels.
    pub training_speed: Option<f64>,
    #[serde(flatten)]
    pub measured: Measured,
}

impl Record {
    /// The time of all epochs, with their scoring of dev.
    pub fn training_seconds(&self) -> f64 {
        self.history.iter().map(|epoch| epoch.seconds).sum()
    }
}

/// A folder of records, each named after its recipe's key.
pub(super) struct Results(PathBuf);

impl Results {
    pub fn open(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        Ok(Self(folder))
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.0.join(name).with_added_extension(extension)
    }

    pub fn has(&self, key: &str) -> bool {
        self.path(key, "json").exists()
    }

    /// Every record, by key.
    pub fn read(&self) -> Result<BTreeMap<String, Record>> {
        let mut records = BTreeMap::new();
        for entry in fs::read_dir(&self.0).map_err(Error::io(&self.0))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let bytes = fs::read(&path).map_err(Error::io(&path))?;
                let record = serde_json::from_slice(&bytes).map_err(|error| {
                    Error::input(format!("this is not a run's result: {error}"))
                        .in_file(&path)
                        .with_help("delete it, and the run is made again")
                })?;
                records.insert(path.file_stem().unwrap_or_default().display().to_string(), record);
            }
        }
        Ok(records)
    }

    /// Saves the record of a run that this process has claimed.
    pub fn write(&self, record: &Record) -> Result<()> {
        let key = record.recipe.key();
        let text = serde_json::to_vec(record).map_err(Error::input)?;
        replace(&self.path(&key, "json"), &text)?;
        // Whoever claims the run from now on finds the record.
        fs::remove_file(self.path(&key, "lock")).ok();
        Ok(())
    }

    /// Keeps other processes off a run, until the file is dropped or this process dies. `None` if
    /// one of them has it.
    pub fn claim(&self, key: &str) -> Result<Option<File>> {
        let path = self.path(key, "lock");
        let file = File::create(&path).map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io(&path)(error)),
        }
    }

    /// Waits for the turn to write tables, so that older ones never replace newer.
    pub fn lock_tables(&self) -> Result<File> {
        let path = self.path("tables", "lock");
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(Error::io(&path))
    }
}

/// Writes a file atomically. The caller holds the lock for it.
pub(super) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    File::create(&partial)
        .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_all()))
        .and_then(|()| fs::rename(&partial, path))
        .map_err(Error::io(path))
}
