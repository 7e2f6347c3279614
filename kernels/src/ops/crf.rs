//! A linear-chain conditional random field over whole sequences.
//!
//! `transitions` is `[tags + 1, tags + 1]`, indexed `[from, to]`. The extra index is the sequence's
//! edge: its row holds the start scores and its column the end scores.

use std::ops::Range;

use burn::{
    backend::{Backend, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::{
    Sequences,
    extension::{Operation, apply, on_backend, primitive},
    indices::Indices,
};

/// Added to a transition's score, rules it out. Finite, so that differences stay numbers.
pub const FORBIDDEN: f32 = -1e4;

/// The negative log-likelihood of each sequence's `gold` tags, given `[rows, tags]` emissions.
pub fn crf_loss(
    emissions: Tensor<2>,
    transitions: Tensor<2>,
    sequences: &Sequences,
    gold: &[u32],
) -> Tensor<1> {
    assert_eq!(gold.len(), sequences.rows(), "each row needs one gold tag");
    let chain = Chain::new(&emissions, &transitions, sequences, gold);
    apply!(apply2, Likelihood { chain, gold: gold.into() }, emissions, transitions)
}

/// The best tags of each sequence, with their probabilities.
///
/// `continuations` gives, for each tag, the tag that would extend a span ending in it.
pub fn crf_decode(
    emissions: Tensor<2>,
    transitions: Tensor<2>,
    sequences: &Sequences,
    continuations: &[u32],
) -> BestPaths {
    let chain = Chain::new(&emissions, &transitions, sequences, continuations);
    assert_eq!(continuations.len(), chain.tags, "each tag needs one continuation");
    let steps = on_backend!(&emissions.device(), B => {
        let [emissions, transitions] = [emissions, transitions].map(primitive::<B, 2>);
        let lattice = B::crf_lattice(emissions.clone(), transitions.clone(), &chain);
        let steps = B::viterbi(emissions, transitions, lattice, &chain, &continuations.into());
        Tensor::<2>::from_primitive::<B>(steps)
    });
    let steps: Vec<f32> = steps.into_data().iter().collect();
    let steps: Vec<Step> = steps.as_chunks().0.iter().map(Step::from).collect();
    BestPaths { tags: steps.iter().map(|step| step.tag).collect(), steps }
}

/// The result of [`crf_decode`].
#[derive(Clone, Debug)]
pub struct BestPaths {
    tags: Vec<u32>,
    steps: Vec<Step>,
}

impl BestPaths {
    /// The tag of each row.
    pub fn tags(&self) -> &[u32] {
        &self.tags
    }

    /// The probability that `rows`, all in one sequence, have exactly their best tags, and that the
    /// next row doesn't continue the last of them.
    pub fn probability(&self, rows: Range<usize>) -> f32 {
        let steps = &self.steps[rows];
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return 1.0 };
        let path = first.marginal + steps[1..].iter().map(|step| step.given_previous).sum::<f32>();
        path.exp().min(1.0) * (1.0 - last.continued.exp()).max(0.0)
    }
}

/// One row of a best path. All but the tag are logarithms of probabilities.
#[derive(Clone, Copy, Debug)]
struct Step {
    tag: u32,
    marginal: f32,
    given_previous: f32,
    continued: f32,
}

impl From<&[f32; 4]> for Step {
    fn from(&[tag, marginal, given_previous, continued]: &[f32; 4]) -> Self {
        Self { tag: tag as u32, marginal, given_previous, continued }
    }
}

#[derive(Debug)]
pub(crate) struct Chain {
    pub sequences: Sequences,
    pub tags: usize,
}

impl Chain {
    fn new(emissions: &Tensor<2>, transitions: &Tensor<2>, all: &Sequences, used: &[u32]) -> Self {
        let [rows, tags] = emissions.dims();
        assert_eq!(rows, all.rows(), "the sequences don't cover the rows");
        assert_eq!(transitions.dims(), [tags + 1; 2], "the transitions don't fit the emissions");
        assert!(used.iter().all(|&tag| (tag as usize) < tags), "no such tag");
        Self { sequences: all.clone(), tags }
    }
}

/// A lattice is `[rows, 3 * tags + 1]`. With `c` a normaliser that keeps the numbers small in long
/// sequences, a row holds, in logarithms:
/// - `before[j]`: the score of all paths up to tag `j` here, less every `c` so far;
/// - `after[j]`: the score of all paths on from tag `j` here, less every later `c`;
/// - `onward[j] = emission[j] - c + after[j]`;
/// - this row's `c`, which in a sequence's last row takes in the end scores.
///
/// So tag `j` has probability `exp(before[j] + after[j])`, and following `i` in the row above,
/// `exp(before[i] + transition[i, j] + onward[j])`. A sequence's `c` sum to its log partition.
pub(crate) trait Body: Backend {
    fn crf_lattice(
        emissions: FloatTensor<Self>,
        transitions: FloatTensor<Self>,
        chain: &Chain,
    ) -> FloatTensor<Self>;

    /// Each sequence's log partition less its gold path's score.
    fn crf_loss(
        emissions: FloatTensor<Self>,
        transitions: FloatTensor<Self>,
        lattice: FloatTensor<Self>,
        chain: &Chain,
        gold: &Indices,
    ) -> FloatTensor<Self>;

    /// The gradient of the emissions, and each sequence's share, as a row, of the transitions'.
    fn crf_backward(
        transitions: FloatTensor<Self>,
        lattice: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        chain: &Chain,
        gold: &Indices,
    ) -> [FloatTensor<Self>; 2];

    /// `[rows, 4]`: the fields of a [`Step`].
    fn viterbi(
        emissions: FloatTensor<Self>,
        transitions: FloatTensor<Self>,
        lattice: FloatTensor<Self>,
        chain: &Chain,
        continuations: &Indices,
    ) -> FloatTensor<Self>;
}

#[derive(Debug)]
struct Likelihood {
    chain: Chain,
    gold: Indices,
}

impl Operation<2> for Likelihood {
    type Saved<B: Bodies> = [FloatTensor<B>; 2];

    fn forward<B: Bodies>(
        &self,
        [emissions, transitions]: [FloatTensor<B>; 2],
    ) -> (FloatTensor<B>, Self::Saved<B>) {
        let Self { chain, gold } = self;
        let lattice = B::crf_lattice(emissions.clone(), transitions.clone(), chain);
        let loss = B::crf_loss(emissions, transitions.clone(), lattice.clone(), chain, gold);
        (loss, [transitions, lattice])
    }

    fn backward<B: Bodies>(
        self,
        [transitions, lattice]: Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 2] {
        let [of_emissions, shares] =
            B::crf_backward(transitions, lattice, gradient, &self.chain, &self.gold);
        [of_emissions, B::float_reshape(B::sum_rows(shares), [self.chain.tags + 1; 2].into())]
    }
}
