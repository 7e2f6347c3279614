use std::ops::Range;

use burn::backend::{Flex, TensorMetadata, flex::FlexTensor};
use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use super::{
    buffer::Buffer,
    disjoint::Disjoint,
    dropout,
    matrix::{Matrix, values},
    product::multiply_f32,
    vector::{dot, vectorized},
};
use crate::ops::attention::{Attention, Body, KEY, QUERY, VALUE};

/// One head of one sequence, and room for its work.
struct Head<'a> {
    settings: &'a Attention,
    rows: Range<usize>,
    column: usize,
    /// Where its weights stand among all.
    weights: Range<usize>,
}

/// Calls `work` with every head and three buffers: two as large as its weights, one as its output.
fn for_each_head(settings: &Attention, work: impl Fn(&Head, [&mut [f32]; 3]) + Sync) {
    let Attention { sequences, heads, size, .. } = settings;
    let longest = sequences.longest();
    let room = || [longest, longest, *size].map(|width| Buffer::new(longest * width));
    (0..sequences.count() * heads).into_par_iter().for_each_init(room, |[a, b, c], index| {
        let (sequence, head) = (index / heads, index % heads);
        let rows = sequences.range(sequence);
        let (length, pairs) = (rows.len(), rows.len() * rows.len());
        let start = sequences.pair_offsets[sequence] as usize * heads + head * pairs;
        let head = Head { settings, rows, column: head * size, weights: start..start + pairs };
        work(&head, [&mut a[..pairs], &mut b[..pairs], &mut c[..length * size]]);
    });
}

impl Head<'_> {
    /// This head's share of the queries, keys or values.
    fn of<'a>(&self, all: Matrix<'a>, part: usize) -> Matrix<'a> {
        let start = part * self.settings.hidden() + self.column;
        all.block(self.rows.clone(), start..start + self.settings.size)
    }

    fn square<'a>(&self, table: &'a [f32]) -> Matrix<'a> {
        Matrix::new(table, self.rows.len(), self.rows.len())
    }

    /// Writes this head's share of one part of a matrix whose rows hold `parts` parts.
    fn store(&self, share: &[f32], all: &Disjoint<f32>, part: usize, parts: usize) {
        let (size, hidden) = (self.settings.size, self.settings.hidden());
        for (row, share) in self.rows.clone().zip(share.chunks(size)) {
            // SAFETY: each head is visited once, and no other has these rows and columns.
            unsafe { all.part((row * parts + part) * hidden + self.column, size) }
                .copy_from_slice(share);
        }
    }
}

impl Body for Flex {
    fn attend(
        qkv: FlexTensor,
        settings: &Attention,
        keep: bool,
    ) -> (FlexTensor, Option<FlexTensor>) {
        let qkv = qkv.to_contiguous();
        let qkv = Matrix::of(&qkv);
        let count = if keep { settings.sequences.pairs() * settings.heads } else { 0 };
        let (mut output, mut kept) =
            (Buffer::new(qkv.rows * settings.hidden()), Buffer::new(count));
        let (outputs, all_weights) = (Disjoint::new(&mut output), Disjoint::new(&mut kept));
        for_each_head(settings, |head, [weights, _, share]| {
            let keys = head.of(qkv, KEY).transposed();
            multiply_f32(head.of(qkv, QUERY), keys, weights, settings.scale());
            for row in weights.chunks_mut(head.rows.len()) {
                Softmax::new_mut(row).dispatch();
            }
            if keep {
                // SAFETY: the heads' tables don't overlap.
                unsafe { all_weights.part(head.weights.start, weights.len()) }
                    .copy_from_slice(weights);
            }
            dropout::apply(settings.dropout, weights, head.weights.start);
            multiply_f32(head.square(weights), head.of(qkv, VALUE), share, 1.0);
            head.store(share, &outputs, 0, 1);
        });
        (output.into_tensor([qkv.rows, settings.hidden()]), keep.then(|| kept.into_tensor([count])))
    }

    fn attend_backward(
        qkv: FlexTensor,
        weights: FlexTensor,
        gradient: FlexTensor,
        settings: &Attention,
    ) -> FlexTensor {
        let (shape, qkv, gradient) = (qkv.shape(), qkv.to_contiguous(), gradient.to_contiguous());
        let (qkv, gradient) = (Matrix::of(&qkv), Matrix::of(&gradient));
        let mut result = Buffer::new(shape.num_elements());
        let results = Disjoint::new(&mut result);
        for_each_head(settings, |head, [dropped, of_scores, share]| {
            let (weights, upstream) =
                (&values(&weights)[head.weights.clone()], head.of(gradient, 0));
            dropped.copy_from_slice(weights);
            dropout::apply(settings.dropout, dropped, head.weights.start);
            multiply_f32(upstream, head.of(qkv, VALUE).transposed(), of_scores, settings.scale());
            dropout::apply(settings.dropout, of_scores, head.weights.start);
            vectorized(
                #[inline(always)]
                || {
                    let length = head.rows.len();
                    for (row, weights) in of_scores.chunks_mut(length).zip(weights.chunks(length)) {
                        let mean = dot(row, weights);
                        row.iter_mut()
                            .zip(weights)
                            .for_each(|(x, weight)| *x = (*x - mean) * weight);
                    }
                },
            );
            for (part, a, b) in [
                (QUERY, head.square(of_scores), head.of(qkv, KEY)),
                (KEY, head.square(of_scores).transposed(), head.of(qkv, QUERY)),
                (VALUE, head.square(dropped).transposed(), upstream),
            ] {
                multiply_f32(a, b, share, 1.0);
                head.store(share, &results, part, 3);
            }
        });
        result.into_tensor(shape)
    }
}
