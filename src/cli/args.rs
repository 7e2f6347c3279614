//! Options that several commands share.

use std::{num::NonZeroUsize, path::PathBuf};

use hanspan::{
    Dictionary, Result, Tagger,
    corpus::{Encoding, Format, ReadOptions},
    device::{self, DeviceChoice, Hardware, PrecisionChoice},
};

#[derive(clap::Args)]
pub struct HardwareArgs {
    /// Where to compute: auto, cpu, cuda[:N], vulkan[:N], metal or wgpu
    #[arg(long, default_value = "auto", env = "HANSPAN_DEVICE", help_heading = "Hardware")]
    device: DeviceChoice,
    /// The precision of matrix products: auto, f32, bf16, int16 or int8
    #[arg(long, default_value = "auto", env = "HANSPAN_PRECISION", help_heading = "Hardware")]
    precision: PrecisionChoice,
    /// How many CPU threads to compute on [default: one a core]
    #[arg(long, value_name = "N", env = "HANSPAN_THREADS", help_heading = "Hardware")]
    threads: Option<NonZeroUsize>,
}

impl HardwareArgs {
    /// The chosen hardware. It also sizes the thread pool, so call it once, before any work.
    pub fn hardware(&self) -> Result<Hardware> {
        if let Some(threads) = self.threads {
            device::set_threads(threads.get())?;
        }
        Ok(Hardware { device: self.device.clone(), precision: self.precision })
    }
}

#[derive(clap::Args)]
pub struct ModelArgs {
    /// A trained model's folder [default: the built-in mechanics model]
    #[arg(long, value_name = "DIR")]
    pub model: Option<PathBuf>,
    /// Terms that override the model: a term, a tab and a label on each line
    #[arg(long, value_name = "FILE")]
    pub dict: Option<PathBuf>,
    #[command(flatten)]
    hardware: HardwareArgs,
}

impl ModelArgs {
    /// Loads the model, and the dictionary in `encoding`.
    pub fn tagger(&self, encoding: Encoding) -> Result<Tagger> {
        let hardware = self.hardware.hardware()?;
        let dictionary =
            self.dict.as_ref().map(|path| Dictionary::read(path, encoding)).transpose()?;
        let tagger = match &self.model {
            Some(folder) => Tagger::open_with(folder, &hardware)?,
            None => {
                log::info!("using the built-in mechanics model; choose another with --model DIR");
                Tagger::built_in(&hardware)?
            }
        };
        let Some(dictionary) = dictionary else { return Ok(tagger) };
        // Legitimate, but also how a header row, swapped columns or a typing slip would show.
        let is_new = |label: &&str| !tagger.labels().iter().any(|known| known == label);
        let new: Vec<_> = dictionary.labels().filter(is_new).collect();
        if !new.is_empty() {
            log::warn!("the dictionary adds labels that the model doesn't have: {}", listed(&new));
        }
        Ok(tagger.with_dictionary(dictionary))
    }
}

/// The first few `names`, for a message.
pub fn listed(names: &[&str]) -> String {
    const SHOWN: usize = 8;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[derive(clap::Args)]
pub struct EncodingArgs {
    /// The encoding of the files to read: utf-8, gb18030, big5, utf-16, ...
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    pub encoding: Encoding,
}

#[derive(clap::Args)]
pub struct ReadArgs {
    /// The format of the labelled files [default: recognised by content]
    #[arg(long, value_name = "FORMAT")]
    from: Option<Format>,
    #[command(flatten)]
    text: EncodingArgs,
}

impl ReadArgs {
    pub fn options(&self) -> ReadOptions {
        ReadOptions { format: self.from, encoding: self.text.encoding }
    }
}
