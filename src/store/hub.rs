//! Finding a checkpoint's files: in a folder, in a cache, or on the Hugging Face hub.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use crate::{Error, ErrorKind, Result, download};

/// A folder, or a repository on the hub.
pub(super) enum Repository {
    Folder(PathBuf),
    Hub { name: String, endpoint: String, shared_cache: Option<PathBuf>, own_cache: PathBuf },
}

impl Repository {
    /// The folder of that name if there is one, else the hub's repository.
    pub fn named(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if Path::new(name).exists() || !name.splitn(2, '/').all(is_word) {
            return Err(Error::usage(format!("{name:?} is neither a folder nor a Hugging Face name"))
                .with_help("give the folder that holds config.json, or a name such as google-bert/bert-base-chinese"));
        }
        let variable = |key| env::var(key).ok().filter(|value| !value.is_empty());
        let shared_cache = (variable("HF_HUB_CACHE").map(PathBuf::from))
            .or_else(|| Some(Path::new(&variable("HF_HOME")?).join("hub")))
            .or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface/hub")));
        Ok(Self::Hub {
            name: name.into(),
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            shared_cache,
            own_cache: download::cache_dir().join("models").join(name.replace('/', "--")),
        })
    }

    /// The first of `files` that is on this computer, else the first that can be downloaded.
    pub fn get(&self, files: &[&str]) -> Result<PathBuf> {
        let wanted = files.join(" or ");
        let present =
            |folder: &Path| files.iter().map(|file| folder.join(file)).find(|path| path.is_file());
        match self {
            Self::Folder(folder) => present(folder).ok_or_else(|| {
                Error::input(format!("the folder has no {wanted}"))
                    .in_file(folder)
                    .with_help("a BERT checkpoint has config.json, vocab.txt, and model.safetensors or pytorch_model.bin")
            }),
            Self::Hub { name, endpoint, shared_cache, own_cache } => {
                let shared = shared_cache.as_ref().and_then(|cache| main_snapshot(cache, name));
                if let Some(path) = shared.iter().chain([own_cache]).find_map(|it| present(it)) {
                    return Ok(path);
                }
                for file in files {
                    let url = format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/'));
                    log::info!("downloading {file} of {name}");
                    match download::fetch(&url, &own_cache.join(file), None) {
                        Ok(()) => return Ok(own_cache.join(file)),
                        Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::NotFound) => {}
                        Err(error) => return Err(error.with_help(ADVICE)),
                    }
                }
                Err(Error::input(format!("there is no folder {name}, and the hub has no {wanted} under that name"))
                    .with_help(ADVICE))
            }
        }
    }
}

/// Where Hugging Face's own tools keep a model. Their crate would bring a second HTTP stack.
fn main_snapshot(cache: &Path, name: &str) -> Option<PathBuf> {
    let model = cache.join(format!("models--{}", name.replace('/', "--")));
    let commit = fs::read_to_string(model.join("refs/main")).ok()?;
    Some(model.join("snapshots").join(commit))
}

const ADVICE: &str = "check the name; if huggingface.co is out of reach, set HF_ENDPOINT to a mirror, \
                      or download the checkpoint and give its folder to --bert";
