//! Files of named tensors, read and written one tensor at a time.

use std::{
    collections::HashMap,
    fmt,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use burn::{
    prelude::*,
    store::pytorch_reader::{self, PytorchReader},
};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{Error, ErrorKind, Result};

const MAX_HEADER_BYTES: u64 = 16 << 20;
const NOTE: &str = "hanspan";

/// An open file, or embedded bytes.
pub(super) trait Storage: Read + Seek + Send {}
impl<T: Read + Seek + Send> Storage for T {}

/// A safetensors or PyTorch file whose index has been read.
pub(crate) struct TensorFile {
    path: PathBuf,
    container: Container,
}

enum Container {
    Safetensors { storage: Mutex<Box<dyn Storage>>, data_start: u64, index: Metadata },
    Pytorch(PytorchReader),
}

impl TensorFile {
    /// Opens a PyTorch file if the name ends in `.bin`, else a safetensors file.
    pub fn open(path: &Path) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension == "bin") {
            let reader = PytorchReader::new(path).map_err(|error| damaged(path, error))?;
            return Ok(Self { path: path.into(), container: Container::Pytorch(reader) });
        }
        Self::safetensors(Box::new(File::open(path).map_err(Error::io(path))?), path)
    }

    pub(super) fn safetensors(mut storage: Box<dyn Storage>, path: &Path) -> Result<Self> {
        let mut prefix = [0; 8];
        let length = storage.seek(SeekFrom::End(0)).map_err(Error::io(path))?;
        storage
            .rewind()
            .and_then(|()| storage.read_exact(&mut prefix))
            .map_err(|error| damaged(path, error))?;
        let header_length = u64::from_le_bytes(prefix);
        if header_length > MAX_HEADER_BYTES.min(length - 8) {
            return Err(damaged(path, "it doesn't start with a whole safetensors header"));
        }
        let mut header = vec![0; header_length as usize];
        storage.read_exact(&mut header).map_err(Error::io(path))?;
        let index: Metadata =
            serde_json::from_slice(&header).map_err(|error| damaged(path, error))?;
        let data_start = 8 + header_length;
        let promised = data_start.saturating_add(index.data_len() as u64);
        if promised != length {
            return Err(damaged(
                path,
                format!("it has {length} bytes, but its header promises {promised}"),
            ));
        }
        let container = Container::Safetensors { storage: Mutex::new(storage), data_start, index };
        Ok(Self { path: path.into(), container })
    }

    pub fn names(&self) -> Vec<String> {
        match &self.container {
            Container::Safetensors { index, .. } => index.offset_keys(),
            Container::Pytorch(reader) => reader.keys(),
        }
    }

    /// The text that [`write_tensors`] stored beside the tensors.
    pub fn note(&self) -> Option<&str> {
        let Container::Safetensors { index, .. } = &self.container else { return None };
        index.metadata().as_ref()?.get(NOTE).map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        let shape = match &self.container {
            Container::Safetensors { index, .. } => index.info(name).map(|info| &info.shape[..]),
            Container::Pytorch(reader) => reader.get(name).map(|tensor| tensor.shape()),
        };
        shape.ok_or_else(|| self.mismatch(format!("tensor {name:?} is missing")))
    }

    /// The values of a tensor that must have this shape, row by row.
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let found = self.shape(name)?;
        if found != shape {
            return Err(self.mismatch(format!(
                "tensor {name:?} has shape {found:?}, but {shape:?} is needed"
            )));
        }
        let values = self.values(name, shape.iter().product());
        let values =
            values.map_err(|error| damaged(&self.path, format!("tensor {name:?}: {error}")))?;
        if !all_finite(&values) {
            return Err(damaged(&self.path, format!("tensor {name:?} holds NaN or infinity")));
        }
        Ok(values)
    }

    fn values(&self, name: &str, count: usize) -> io::Result<Vec<f32>> {
        match &self.container {
            Container::Safetensors { storage, data_start, index } => {
                let info = index.info(name).ok_or(io::ErrorKind::NotFound)?;
                let mut storage = storage.lock().unwrap_or_else(PoisonError::into_inner);
                storage.seek(SeekFrom::Start(data_start + info.data_offsets.0 as u64))?;
                read_floats(&mut *storage, info.dtype, count)
            }
            Container::Pytorch(reader) => {
                let tensor = reader.get(name).ok_or(io::ErrorKind::NotFound)?;
                let dtype = match tensor.dtype() {
                    pytorch_reader::DType::F32 => Dtype::F32,
                    pytorch_reader::DType::F16 => Dtype::F16,
                    pytorch_reader::DType::BF16 => Dtype::BF16,
                    other => return Err(unsupported(other)),
                };
                read_floats(&tensor.read()?[..], dtype, count)
            }
        }
    }

    /// The error for a tensor that the settings didn't lead us to expect.
    pub(super) fn mismatch(&self, message: String) -> Error {
        let help = "the weights don't belong with the settings and vocabulary beside them; get the whole folder again";
        Error::input(message).in_file(&self.path).with_help(help)
    }
}

fn read_floats(mut from: impl Read, dtype: Dtype, count: usize) -> io::Result<Vec<f32>> {
    let mut values = vec![0.0_f32; count];
    if dtype == Dtype::F32 {
        from.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        return Ok(values);
    }
    let mut bits = vec![0_u16; count];
    let mut read = || from.read_exact(bytemuck::cast_slice_mut(&mut bits));
    match dtype {
        Dtype::F16 => read()
            .map(|()| bytemuck::cast_slice::<_, f16>(&bits).convert_to_f32_slice(&mut values))?,
        Dtype::BF16 => read()
            .map(|()| bytemuck::cast_slice::<_, bf16>(&bits).convert_to_f32_slice(&mut values))?,
        other => return Err(unsupported(other)),
    }
    Ok(values)
}

fn unsupported(dtype: impl fmt::Debug) -> io::Error {
    io::Error::other(format!("its type is {dtype:?}, not F32, F16 or BF16"))
}

fn all_finite(values: &[f32]) -> bool {
    all_within(values, f32::MAX)
}

/// False for NaN. It has no early exit, so that it vectorises.
fn all_within(values: &[f32], limit: f32) -> bool {
    values.iter().fold(true, |all, value| all & (value.abs() <= limit))
}

fn damaged(path: &Path, cause: impl fmt::Display) -> Error {
    Error::input(format!("the file is truncated, damaged or of another kind: {cause}"))
        .in_file(path)
        .with_help("delete it, then download or copy it again (a Git clone needs `git lfs pull`)")
}

/// How numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Float {
    F32,
    F16,
}

/// Replaces `path` atomically with a safetensors file of `(name, shape, flat values)`, and an
/// optional note.
///
/// Values that aren't finite are refused, and leave the old file in place.
pub(crate) fn write_tensors(
    path: &Path,
    tensors: Vec<(String, Vec<usize>, Tensor<1>)>,
    float: Float,
    note: Option<String>,
) -> Result<()> {
    // A fixed name, so that what a killed process left is reused, not piled up.
    let partial = path.with_added_extension("partial");
    let written =
        write_to(&partial, tensors, float, note).and_then(|()| Ok(fs::rename(&partial, path)?));
    if written.is_err() {
        fs::remove_file(&partial).ok();
    }
    written.map_err(|error| error.in_file(path))
}

fn write_to(
    path: &Path,
    tensors: Vec<(String, Vec<usize>, Tensor<1>)>,
    float: Float,
    note: Option<String>,
) -> Result<()> {
    let (dtype, size, limit) = match float {
        Float::F32 => (Dtype::F32, 4, f32::MAX),
        Float::F16 => (Dtype::F16, 2, f16::MAX.to_f32()),
    };
    let (mut index, mut end) = (Vec::new(), 0);
    for (name, shape, _) in &tensors {
        let start = end;
        end += size * shape.iter().product::<usize>();
        index.push((
            name.clone(),
            TensorInfo { dtype, shape: shape.clone(), data_offsets: (start, end) },
        ));
    }
    let index = Metadata::new(note.map(|note| HashMap::from([(NOTE.into(), note)])), index)
        .map_err(Error::input)?;
    let mut header = serde_json::to_vec(&index).map_err(Error::input)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    let mut file = File::create(path)?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for (name, _, tensor) in tensors {
        let values = host_values(tensor)?;
        if !all_within(&values, limit) {
            return Err(Error::new(
                ErrorKind::Diverged,
                format!("tensor {name:?} is not finite in {dtype}"),
            ));
        }
        match float {
            Float::F32 => file.write_all(bytemuck::cast_slice(&values))?,
            Float::F16 => {
                let halves: Vec<f16> = values.into_iter().map(f16::from_f32).collect();
                file.write_all(bytemuck::cast_slice(&halves))?;
            }
        }
    }
    Ok(file.sync_all()?)
}

/// A tensor's values, row by row.
pub(super) fn host_values<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    tensor.try_into_vec_as().map_err(|error| Error::new(ErrorKind::Device, error))
}
