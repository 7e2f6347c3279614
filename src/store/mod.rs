//! Where models come from and go to: BERT checkpoints, the hub, and the model folder.

mod card;
mod create;
mod folder;
mod hub;
mod import;
mod model;
mod saved;
mod student;
mod tensors;

pub use card::{Card, DataRecord, Epoch, Lineage};
pub(crate) use create::Imported;
pub(crate) use folder::{BUILT_IN, Files};
pub(crate) use model::Model;
pub(crate) use saved::Saved;
pub use saved::{Summary, copy_in_f16};
pub(crate) use tensors::{Float, TensorFile, write_tensors};

#[cfg(test)]
pub(crate) mod tests;
