//! Sums, maxima and softmaxes over runs of rows.

use std::iter;

use burn::prelude::*;
use hanspan_kernels::{Lookup, lookup};

/// Consecutive runs of rows, one after another. A run may be empty, but not all of them.
pub(super) struct Segments {
    owners: Lookup,
    members: Lookup,
    /// Every run's first row, then every second row, and so on. A short run repeats its last.
    padded: Lookup,
}

impl Segments {
    pub fn new(lengths: &[usize]) -> Self {
        let (mut owners, mut offsets) = (Vec::new(), vec![0]);
        for (&length, segment) in lengths.iter().zip(0..) {
            owners.extend(iter::repeat_n(segment, length));
            offsets.push(owners.len() as u32);
        }
        let mut padded = Vec::new();
        for place in 0..lengths.iter().copied().max().unwrap_or(0) as u32 {
            let rows = offsets.windows(2).map(|run| (run[0] + place).min(run[1].max(1) - 1));
            padded.extend(rows);
        }
        Self {
            members: Lookup::grouped((0..owners.len() as u32).collect(), offsets),
            owners: Lookup::one_each(owners),
            padded: Lookup::one_each(padded),
        }
    }

    /// Repeats each run's row for all of its members.
    pub fn spread(&self, x: Tensor<2>) -> Tensor<2> {
        lookup(x, &self.owners)
    }

    /// Each run's sum; zero for an empty one.
    pub fn sum(&self, x: Tensor<2>) -> Tensor<2> {
        lookup(x, &self.members)
    }

    /// The softmax of each column within each run.
    pub fn softmax(&self, scores: Tensor<2>) -> Tensor<2> {
        let powers = (scores.clone() - self.peaks(scores)).exp();
        powers.clone() / self.spread(self.sum(powers))
    }

    /// Each run's maximum in each column; zero for an empty one. Ties share the gradient.
    pub fn max(&self, x: Tensor<2>) -> Tensor<2> {
        let is_peak = (x.clone().detach() - self.peaks(x.clone())).sign() + 1.0;
        self.sum(x * is_peak.clone()) / self.sum(is_peak).clamp_min(1.0)
    }

    /// For each row, its run's maxima, without a gradient.
    fn peaks(&self, x: Tensor<2>) -> Tensor<2> {
        let (count, width) = (self.members.rows(), x.dims()[1]);
        let places = self.padded.rows() / count;
        let table = lookup(x.detach(), &self.padded).reshape([places, count * width]);
        self.spread(table.max_dim(0).reshape([count, width]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::{assert_rows, tensor};

    #[test]
    fn softmax_survives_scores_of_any_size() {
        let scores = tensor(&[vec![1e4], vec![1e4], vec![-1e4], vec![-2e4], vec![7.0]]);
        let weights = Segments::new(&[0, 2, 2, 0, 1]).softmax(scores);
        assert_rows(weights, &[vec![0.5], vec![0.5], vec![1.0], vec![0.0], vec![1.0]]);
    }

    #[test]
    fn the_gradient_of_a_maximum_reaches_only_the_largest() {
        let leaf =
            tensor(&[vec![-1.0], vec![-3.0], vec![2.0], vec![2.0]]).autodiff().require_grad();
        let largest = Segments::new(&[2, 0, 2]).max(leaf.clone() * 1.0);
        assert_rows(largest.clone(), &[vec![-1.0], vec![0.0], vec![2.0]]);
        let gradient = leaf.grad(&largest.sum().backward()).unwrap();
        assert_rows(gradient, &[vec![1.0], vec![0.0], vec![0.5], vec![0.5]]);
    }
}
