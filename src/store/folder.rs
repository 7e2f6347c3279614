//! Replacing several files of a folder as one step, while leaving its other contents alone.
//!
//! New files are written to `.staging`. Renaming that to `.committed` is the step; they then move
//! into the folder one by one. A reader prefers a file in `.committed`, so wherever the writer
//! dies, it sees all old files or all new.

use std::{
    fs::{self, File},
    io::{self, Cursor, Write},
    path::{Path, PathBuf},
};

use super::tensors::Storage;
use crate::{Error, Result};

const STAGING: &str = ".staging";
const COMMITTED: &str = ".committed";

/// The mechanics model that is part of the binary.
pub(crate) static BUILT_IN: Files = Files::Embedded(&[
    ("config.toml", include_bytes!("../../weights/config.toml")),
    ("weights.safetensors", include_bytes!("../../weights/weights.safetensors")),
    ("vocabulary.txt", include_bytes!("../../weights/vocabulary.txt")),
    ("lexicon.txt", include_bytes!("../../weights/lexicon.txt")),
    ("labels.json", include_bytes!("../../weights/labels.json")),
    ("card.toml", include_bytes!("../../weights/card.toml")),
]);

/// The files of a model, by name.
#[derive(Clone, Copy)]
pub(crate) enum Files<'a> {
    Folder(&'a Path),
    Embedded(&'static [(&'static str, &'static [u8])]),
}

impl Files<'_> {
    /// How messages name a file.
    pub(super) fn path(self, name: &str) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(name),
            Self::Embedded(_) => Path::new("built-in").join(name),
        }
    }

    pub(super) fn open(self, name: &str) -> io::Result<Box<dyn Storage>> {
        Ok(match self {
            Self::Folder(folder) => match File::open(folder.join(COMMITTED).join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Box::new(File::open(folder.join(name))?)
                }
                committed => Box::new(committed?),
            },
            Self::Embedded(files) => {
                let (_, bytes) =
                    files.iter().find(|(file, _)| *file == name).ok_or(io::ErrorKind::NotFound)?;
                Box::new(Cursor::new(*bytes))
            }
        })
    }
}

/// Puts `texts`, and whatever `write_more` writes to the folder that it is given, into `folder`.
pub(super) fn replace(
    folder: &Path,
    texts: &[(&str, String)],
    write_more: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let (staging, committed) = (folder.join(STAGING), folder.join(COMMITTED));
    finish(folder).map_err(Error::io(folder))?;
    fs::remove_dir_all(&staging).ok();
    let stage = || {
        fs::create_dir_all(folder).and_then(|()| fs::create_dir(&staging))?;
        for (name, text) in texts {
            let mut file = File::create(staging.join(name))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        }
        write_more(&staging)?;
        sync(&staging);
        Ok(fs::rename(&staging, &committed)?)
    };
    stage().map_err(|error: Error| {
        fs::remove_dir_all(&staging).ok(); // gives a full disk its space back
        error.in_file(folder)
    })?;
    finish(folder).map_err(Error::io(folder))
}

/// Moves committed files into place, also those that a killed process left.
fn finish(folder: &Path) -> io::Result<()> {
    let committed = folder.join(COMMITTED);
    if !committed.exists() {
        return Ok(());
    }
    sync(folder);
    for entry in fs::read_dir(&committed)?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), folder.join(entry.file_name()))?;
    }
    sync(folder);
    fs::remove_dir(committed)
}

/// Orders renames against a power cut, on the systems that can sync a folder.
fn sync(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(folder: &Path, version: &str) -> Result<()> {
        replace(folder, &[("a", version.into()), ("b", version.into())], |_| Ok(()))
    }

    fn read(folder: &Path) -> [String; 2] {
        ["a", "b"]
            .map(|name| io::read_to_string(Files::Folder(folder).open(name).unwrap()).unwrap())
    }

    fn names(folder: &Path) -> Vec<String> {
        let names = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn a_writer_killed_at_any_step_leaves_one_whole_version() {
        let states: [(&[&str], &str); 5] = [
            (&[".staging/a"], "old"),
            (&[".staging/a", ".staging/b"], "old"),
            (&[".committed/a", ".committed/b"], "new"),
            (&["a", ".committed/b"], "new"),
            (&[".committed/a", "b"], "new"),
        ];
        for (written, expected) in states {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            write(folder, "old").unwrap();
            fs::write(folder.join("checkpoint"), "").unwrap();
            for path in written.iter().map(|name| folder.join(name)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, "new").unwrap();
            }
            assert_eq!(read(folder), [expected; 2], "{written:?}");
            replace(folder, &[("b", "next".into())], |_| Ok(())).unwrap();
            assert_eq!(read(folder), [expected, "next"]);
            assert_eq!(names(folder), ["a", "b", "checkpoint"]);
        }
    }

    #[test]
    fn a_full_disk_leaves_the_old_files_and_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "old").unwrap();
        let full = |_: &Path| Err(io::Error::from(io::ErrorKind::StorageFull).into());
        assert!(replace(folder.path(), &[("a", "new".into())], full).is_err());
        assert_eq!(read(folder.path()), ["old"; 2]);
        assert_eq!(names(folder.path()), ["a", "b"]);
    }
}
