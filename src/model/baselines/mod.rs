//! The layers of the systems that MMIEE-BERT is compared with, and its ablations' encoders.

mod flat;
mod gru;
mod lattice;
mod lebert;
mod mect;
#[cfg(test)]
pub(super) mod naive;
mod relative;
mod segments;
mod softlexicon;
mod transformer;
mod walk;
mod words;

pub(super) use flat::Flat;
pub(super) use gru::BiGru;
pub(super) use lattice::Lattice;
pub(super) use lebert::Lebert;
pub(super) use mect::Mect;
pub(super) use softlexicon::SoftLexicon;
pub(super) use transformer::Transformer;
