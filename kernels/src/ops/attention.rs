//! Multi-head self-attention within each sequence.

use burn::{
    backend::{Backend, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::{
    Dropout, Sequences,
    extension::{Operation, apply},
};

pub(crate) const QUERY: usize = 0;
pub(crate) const KEY: usize = 1;
pub(crate) const VALUE: usize = 2;

/// `dropout(softmax(Q Kᵀ / √size)) V` for each head of each sequence.
///
/// A row of `qkv` holds every head's query, then every key, then every value. The result is
/// `[rows, hidden]`, in `qkv`'s storage type.
pub fn attention(
    qkv: Tensor<2>,
    sequences: &Sequences,
    heads: usize,
    dropout: Dropout,
) -> Tensor<2> {
    let [rows, width] = qkv.dims();
    assert_eq!(rows, sequences.rows(), "the sequences don't cover the rows");
    assert!(width.is_multiple_of(3 * heads), "{width} columns don't divide into {heads} heads");
    let size = width / 3 / heads;
    apply!(apply1, Attention { sequences: sequences.clone(), heads, size, dropout }, qkv)
}

/// The attention weights form one table for each head of each sequence, laid end to end in that
/// order. A weight's position there decides whether it is dropped.
#[derive(Debug)]
pub(crate) struct Attention {
    pub sequences: Sequences,
    pub heads: usize,
    /// The width of one head.
    pub size: usize,
    pub dropout: Dropout,
}

impl Attention {
    pub fn hidden(&self) -> usize {
        self.heads * self.size
    }

    pub fn scale(&self) -> f32 {
        (self.size as f32).sqrt().recip()
    }
}

pub(crate) trait Body: Backend {
    /// The output, and if `keep`, the weights before dropout.
    fn attend(
        qkv: FloatTensor<Self>,
        settings: &Attention,
        keep: bool,
    ) -> (FloatTensor<Self>, Option<FloatTensor<Self>>);

    fn attend_backward(
        qkv: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        settings: &Attention,
    ) -> FloatTensor<Self>;
}

impl Operation<1> for Attention {
    type Saved<B: Bodies> = [FloatTensor<B>; 2];

    fn forward<B: Bodies>(&self, [qkv]: [FloatTensor<B>; 1]) -> (FloatTensor<B>, Self::Saved<B>) {
        let (output, weights) = B::attend(qkv.clone(), self, true);
        (output, [qkv, weights.expect("they were asked for")])
    }

    fn infer<B: Bodies>(&self, [qkv]: [FloatTensor<B>; 1]) -> FloatTensor<B> {
        B::attend(qkv, self, false).0
    }

    fn backward<B: Bodies>(
        self,
        [qkv, weights]: Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 1] {
        [B::attend_backward(qkv, weights, gradient, &self)]
    }
}
