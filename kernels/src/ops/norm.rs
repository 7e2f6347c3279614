//! Dropout, a residual sum and layer normalisation in one pass.

use burn::{
    backend::{Backend, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::{
    Dropout,
    extension::{Operation, apply},
};

/// `LayerNorm(dropout(x) + residual)`, row by row. The result has `x`'s storage type.
pub fn add_layer_norm(
    x: Tensor<2>,
    residual: Tensor<2>,
    gamma: Tensor<1>,
    beta: Tensor<1>,
    epsilon: f32,
    dropout: Dropout,
) -> Tensor<2> {
    assert_eq!((x.dims(), x.dtype()), (residual.dims(), residual.dtype()), "the residual differs");
    assert_eq!([gamma.dims(), beta.dims()], [[x.dims()[1]]; 2], "gamma or beta doesn't fit");
    apply!(apply4, AddLayerNorm { epsilon, dropout }, x, residual, gamma, beta)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AddLayerNorm {
    pub epsilon: f32,
    pub dropout: Dropout,
}

#[derive(Clone, Debug)]
pub(crate) struct Normalized<T> {
    /// The sum at zero mean and unit variance: `[rows, width]`.
    pub values: T,
    /// One over each row's deviation: `[rows]`.
    pub scales: T,
}

pub(crate) trait Body: Backend {
    /// The output, and if `keep`, what the backward pass needs.
    fn add_layer_norm(
        inputs: [FloatTensor<Self>; 4],
        settings: AddLayerNorm,
        keep: bool,
    ) -> (FloatTensor<Self>, Option<Normalized<FloatTensor<Self>>>);

    /// The gradients of the sum, of gamma and of beta.
    fn layer_norm_backward(
        normalized: Normalized<FloatTensor<Self>>,
        gamma: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
    ) -> [FloatTensor<Self>; 3];
}

impl Operation<4> for AddLayerNorm {
    type Saved<B: Bodies> = (Normalized<FloatTensor<B>>, FloatTensor<B>);

    fn forward<B: Bodies>(&self, inputs: [FloatTensor<B>; 4]) -> (FloatTensor<B>, Self::Saved<B>) {
        let gamma = inputs[2].clone();
        let (output, normalized) = B::add_layer_norm(inputs, *self, true);
        (output, (normalized.expect("it was asked for"), gamma))
    }

    fn infer<B: Bodies>(&self, inputs: [FloatTensor<B>; 4]) -> FloatTensor<B> {
        B::add_layer_norm(inputs, *self, false).0
    }

    fn backward<B: Bodies>(
        self,
        (normalized, gamma): Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 4] {
        let [of_sum, of_gamma, of_beta] = B::layer_norm_backward(normalized, gamma, gradient);
        let of_x = match self.dropout.is_off() {
            true => of_sum.clone(),
            false => B::dropout(of_sum.clone(), self.dropout),
        };
        [of_x, of_sum, of_gamma, of_beta]
    }
}
