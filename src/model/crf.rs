//! The conditional random field, constrained so that every path spells well-formed entities.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{BestPaths, FORBIDDEN, crf_decode, crf_loss};

use super::{Batch, Builder, Init};
use crate::{Result, corpus::TagSet};

/// MMIEE-BERT's equations 16-19. A temperature divides every score: it changes probabilities, not
/// the best path.
#[derive(Module, Debug)]
pub(crate) struct Crf {
    transitions: Param<Tensor<2>>, // [from, to]; the last row and column stand for the text's edges
    constraints: Tensor<2>,
    #[module(skip)]
    continuations: Vec<u32>,
}

impl Crf {
    pub(super) fn new(builder: &Builder, tags: &TagSet) -> Result<Self> {
        let side = tags.len() + 1;
        let transitions = builder.param("transitions", [side, side], Init::Uniform(0.1))?;
        let tag = |index: usize| (index < tags.len()).then_some(index as u32);
        let penalty = |cell: usize| {
            if tags.allows(tag(cell / side), tag(cell % side)) { 0.0 } else { FORBIDDEN }
        };
        let constraints =
            TensorData::new((0..side * side).map(penalty).collect::<Vec<f32>>(), [side, side]);
        Ok(Self {
            transitions,
            constraints: Tensor::from_data(constraints, &builder.device),
            continuations: (0..tags.len() as u32).map(|tag| tags.continuation(tag)).collect(),
        })
    }

    /// The negative log-likelihood of the gold tags, as a mean over sequences: `[1]`.
    pub fn loss(&self, emissions: Tensor<2>, batch: &Batch, temperature: f32) -> Tensor<1> {
        let (emissions, transitions) = self.scores(emissions, temperature);
        crf_loss(emissions, transitions, &batch.characters, &batch.gold).mean()
    }

    /// Each sequence's best tags, and their probabilities.
    pub fn decode(&self, emissions: Tensor<2>, batch: &Batch, temperature: f32) -> BestPaths {
        let (emissions, transitions) = self.scores(emissions, temperature);
        crf_decode(emissions, transitions, &batch.characters, &self.continuations)
    }

    fn scores(&self, emissions: Tensor<2>, temperature: f32) -> (Tensor<2>, Tensor<2>) {
        let cool = |scores: Tensor<2>| {
            if temperature == 1.0 { scores } else { scores.div_scalar(temperature) }
        };
        (cool(emissions), cool(self.transitions.val()) + self.constraints.clone())
    }
}
