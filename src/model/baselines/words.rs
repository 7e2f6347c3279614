//! The lexicon's vectors.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Lookup, lookup};

use crate::{
    Result,
    model::{Builder, Featurizer, Init, ModelConfig},
    text::WordMatch,
};

/// Keep it in a field named `words`: starting values and learning rates go by that name.
#[derive(Module, Debug)]
pub(super) struct WordVectors {
    table: Param<Tensor<2>>,
}

impl WordVectors {
    /// Built by the module that holds it.
    pub fn new(parent: &Builder, config: &ModelConfig, inputs: &Featurizer) -> Result<Self> {
        let shape = [inputs.lexicon.len().max(1), config.features.word_size];
        Ok(Self { table: parent.at("words").param("table", shape, Init::Normal(1.0))? })
    }

    /// A row for each match. No tensor may be empty, so without matches there is none.
    pub fn forward(&self, matches: &[WordMatch]) -> Option<Tensor<2>> {
        let words = Lookup::one_each(matches.iter().map(|found| found.word).collect());
        (!matches.is_empty()).then(|| lookup(self.table.val(), &words))
    }
}
