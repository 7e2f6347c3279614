use burn::backend::{Flex, TensorMetadata, flex::FlexTensor};
use rayon::prelude::*;

use super::{
    buffer::Buffer,
    dropout,
    linear::fold_rows,
    matrix::{Matrix, owned, values},
    piece_rows,
    vector::{add_to, dot, sum_pairs, vectorized},
};
use crate::ops::{
    linear::Body as _,
    norm::{AddLayerNorm, Body, Normalized},
};

impl Body for Flex {
    fn add_layer_norm(
        [x, residual, gamma, beta]: [FlexTensor; 4],
        settings: AddLayerNorm,
        keep: bool,
    ) -> (FlexTensor, Option<Normalized<FlexTensor>>) {
        let [rows, width] = x.shape().dims();
        let others = [residual, gamma, beta].map(|tensor| tensor.to_contiguous());
        let [residual, gamma, beta] = others.each_ref().map(values);
        let (mut x, mut output, mut scales) =
            (owned(x), Buffer::new(rows * width), Buffer::new(rows));
        let work =
            (x.storage_mut().par_chunks_mut(width), output.par_chunks_mut(width), &mut *scales);
        work.into_par_iter().with_min_len(piece_rows(width)).enumerate().for_each(
            |(row, (x, output, scale))| {
                dropout::apply(settings.dropout, x, row * width);
                vectorized(
                    #[inline(always)]
                    || {
                        add_to(x, &residual[row * width..]);
                        *scale = normalize(x, settings.epsilon);
                        for (((output, x), gamma), beta) in
                            output.iter_mut().zip(x).zip(gamma).zip(beta)
                        {
                            *output = *x * gamma + beta;
                        }
                    },
                );
            },
        );
        let normalized = keep.then(|| Normalized { values: x, scales: scales.into_tensor([rows]) });
        (output.into_tensor([rows, width]), normalized)
    }

    fn layer_norm_backward(
        normalized: Normalized<FlexTensor>,
        gamma: FlexTensor,
        gradient: FlexTensor,
    ) -> [FlexTensor; 3] {
        let (gamma, mut gradient) = (gamma.to_contiguous(), owned(gradient));
        let (gamma, scales) = (values(&gamma), values(&normalized.scales));
        let (normal, upstream) = (Matrix::of(&normalized.values), Matrix::of(&gradient));
        let width = normal.columns;
        let of_gamma = fold_rows(normal.rows, width, |sums, row, column| {
            let pairs = upstream.row(row)[column..].iter().zip(&normal.row(row)[column..]);
            sums.iter_mut().zip(pairs).for_each(|(sum, (gradient, x))| *sum += gradient * x);
        });
        let of_beta = Self::sum_rows(gradient.clone());
        let rows = gradient.storage_mut::<f32>().par_chunks_mut(width);
        rows.with_min_len(piece_rows(width)).enumerate().for_each(|(row, gradient)| {
            vectorized(
                #[inline(always)]
                || {
                    let (normal, scale) = (normal.row(row), scales[row]);
                    gradient.iter_mut().zip(gamma).for_each(|(gradient, gamma)| *gradient *= gamma);
                    let mean = sum_pairs(gradient, gradient, |x, _| x) / width as f32;
                    let along = dot(gradient, normal) / width as f32;
                    for (gradient, normal) in gradient.iter_mut().zip(normal) {
                        *gradient = (*gradient - mean - normal * along) * scale;
                    }
                },
            );
        });
        [gradient, of_gamma, of_beta]
    }
}

/// Brings `row` to zero mean and unit variance, and returns the factor that took.
#[inline(always)]
fn normalize(row: &mut [f32], epsilon: f32) -> f32 {
    let count = row.len() as f32;
    let mean = sum_pairs(row, row, |x, _| x) / count;
    let variance = sum_pairs(row, row, |x, _| (x - mean) * (x - mean)) / count;
    let scale = (variance + epsilon).sqrt().recip();
    row.iter_mut().for_each(|x| *x = (*x - mean) * scale);
    scale
}
