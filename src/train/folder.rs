//! Choosing the folder that a run writes to.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use super::{Existing, TrainOptions, checkpoint};
use crate::{Error, Result, store::Model};

const RUNS: &str = "runs";
const LOCK: &str = ".lock";

/// A folder that no other run can write to, until this is dropped or the process dies.
pub(super) struct Claim {
    pub path: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        fs::remove_file(self.path.join(LOCK)).ok();
    }
}

/// The folder that `options` mean, if they may use it. `None` asks for a fresh one.
pub(super) fn choose(options: &TrainOptions) -> Result<Option<PathBuf>> {
    let is_unfinished = |folder: &PathBuf| checkpoint::path(folder).exists();
    let refuse =
        |folder: &Path, cause, help| Err(Error::input(cause).in_file(folder).with_help(help));
    match (options.existing, &options.out) {
        (Existing::Resume, None) => {
            match numbers().into_iter().rev().map(numbered).find(is_unfinished) {
                None => {
                    refuse(RUNS.as_ref(), "no run here has a checkpoint", "name the run with --out")
                }
                latest => Ok(latest),
            }
        }
        (Existing::Resume, Some(folder)) if !is_unfinished(folder) => refuse(
            folder,
            "there is no checkpoint to resume from",
            "a finished run keeps none; to train a model further, give it to --init",
        ),
        (Existing::Refuse, Some(folder)) if is_unfinished(folder) => refuse(
            folder,
            "this folder holds an unfinished run",
            "continue it with --resume, choose another --out, or replace it with --overwrite",
        ),
        (Existing::Refuse, Some(folder)) if Model::is_in(folder) => refuse(
            folder,
            "this folder already holds a model, or files named like a model's",
            "choose another --out, or replace it with --overwrite",
        ),
        (_, folder) => Ok(folder.clone()),
    }
}

/// Creates the folder, and keeps other runs out of it.
pub(super) fn claim(chosen: Option<PathBuf>) -> Result<Claim> {
    let path = create(chosen)?;
    let lock = File::create(path.join(LOCK)).map_err(Error::io(&path))?;
    // A file system without locks is no reason not to train.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Err(Error::input("another run is writing to this folder")
            .in_file(&path)
            .with_help("wait for it to end, or choose another --out"));
    }
    Ok(Claim { path, _lock: lock })
}

/// Finds out now, not after an epoch, whether the folder can be written to.
fn create(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let parent = chosen.as_deref().unwrap_or(RUNS.as_ref());
    fs::create_dir_all(parent).and_then(|()| tempfile::tempfile_in(parent)).map_err(|error| {
        Error::from(error).in_file(parent).with_help("give --out a folder that can be written to")
    })?;
    if let Some(folder) = chosen {
        return Ok(folder);
    }
    let mut number = numbers().pop().unwrap_or(0);
    loop {
        number += 1;
        let folder = numbered(number);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {} // another run was quicker
            created => return created.map_err(Error::io(&folder)).map(|()| folder.clone()),
        }
    }
}

fn numbered(number: u64) -> PathBuf {
    Path::new(RUNS).join(format!("{number:03}"))
}

/// The numbers of the runs so far, in order.
fn numbers() -> Vec<u64> {
    let entries = fs::read_dir(RUNS).into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut numbers: Vec<u64> = numbers.map(u64::from).collect();
    numbers.sort_unstable();
    numbers
}
