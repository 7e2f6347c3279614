//! Broadcasting arithmetic and row sums. On a GPU, Burn's own give each sum to a single thread,
//! which for the gradient of one number takes longer than the rest of a training step.

use burn::{
    backend::{Backend, Shape, TensorMetadata, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::extension::{Operation, apply};

/// `x * factors`, where `factors` is a row, a column or one number.
pub fn broadcast_mul(x: Tensor<2>, factors: Tensor<2>) -> Tensor<2> {
    assert_spreads(&factors, &x);
    apply!(apply2, Multiply, x, factors)
}

/// `x + terms`, where `terms` is a row, a column or one number.
pub fn broadcast_add(x: Tensor<2>, terms: Tensor<2>) -> Tensor<2> {
    assert_spreads(&terms, &x);
    apply!(apply2, Add, x, terms)
}

/// The sum of each row, as a column.
pub fn sum_columns(x: Tensor<2>) -> Tensor<2> {
    apply!(apply1, SumColumns, x)
}

fn assert_spreads(small: &Tensor<2>, over: &Tensor<2>) {
    let (small, over) = (small.dims(), over.dims());
    assert!(
        (0..2).all(|axis| [1, over[axis]].contains(&small[axis])),
        "{small:?} doesn't fit {over:?}"
    );
}

pub(crate) trait Body: Backend {
    /// `[rows, 1]`.
    fn sum_columns(x: FloatTensor<Self>) -> FloatTensor<Self>;
}

/// Sums a gradient over the axes along which its input, of `shape`, was repeated.
fn gather<B: Bodies>(mut gradient: FloatTensor<B>, shape: &Shape) -> FloatTensor<B> {
    let [rows, width] = gradient.shape().dims();
    if shape[0] != rows {
        gradient = B::float_reshape(B::sum_rows(gradient), [1, width].into());
    }
    if shape[1] != width { B::sum_columns(gradient) } else { gradient }
}

#[derive(Debug)]
struct Multiply;

impl Operation<2> for Multiply {
    type Saved<B: Bodies> = [FloatTensor<B>; 2];

    fn forward<B: Bodies>(&self, inputs: [FloatTensor<B>; 2]) -> (FloatTensor<B>, Self::Saved<B>) {
        (self.infer::<B>(inputs.clone()), inputs)
    }

    fn infer<B: Bodies>(&self, [x, factors]: [FloatTensor<B>; 2]) -> FloatTensor<B> {
        B::float_mul(x, factors)
    }

    fn backward<B: Bodies>(
        self,
        [x, factors]: Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 2] {
        let of_factors = gather::<B>(B::float_mul(x, gradient.clone()), &factors.shape());
        [B::float_mul(gradient, factors), of_factors]
    }
}

#[derive(Debug)]
struct Add;

impl Operation<2> for Add {
    type Saved<B: Bodies> = Shape;

    fn forward<B: Bodies>(&self, [x, terms]: [FloatTensor<B>; 2]) -> (FloatTensor<B>, Shape) {
        let shape = terms.shape();
        (B::float_add(x, terms), shape)
    }

    fn backward<B: Bodies>(self, shape: Shape, gradient: FloatTensor<B>) -> [FloatTensor<B>; 2] {
        [gradient.clone(), gather::<B>(gradient, &shape)]
    }
}

#[derive(Debug)]
struct SumColumns;

impl Operation<1> for SumColumns {
    type Saved<B: Bodies> = Shape;

    fn forward<B: Bodies>(&self, [x]: [FloatTensor<B>; 1]) -> (FloatTensor<B>, Shape) {
        let shape = x.shape();
        (B::sum_columns(x), shape)
    }

    fn backward<B: Bodies>(self, shape: Shape, gradient: FloatTensor<B>) -> [FloatTensor<B>; 1] {
        [B::float_expand(gradient, shape)]
    }
}
