use std::f32::consts::{FRAC_1_SQRT_2, TAU};

use burn::{
    backend::{Flex, flex::FlexTensor},
    tensor::DType,
};
use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Erf, Exp, Gelu};

use super::{
    buffer::Buffer,
    matrix::{Matrix, owned, values, viewable},
    piece_rows,
    product::{self, Packed},
    vector::{add_to, larger, vectorized},
};
use crate::{Activation, Precision, ops::linear::Body};

pub(crate) fn pack(weight: FlexTensor, bias: FlexTensor, at: Precision) -> (Packed, Vec<f32>) {
    (Packed::new(Matrix::of(&weight.to_contiguous()), at), values(&bias.to_contiguous()).to_vec())
}

pub(crate) fn run(x: FlexTensor, weight: &Packed, bias: &[f32], by: Activation) -> FlexTensor {
    let x = x.to_contiguous();
    let x = Matrix::of(&x);
    let mut output = Buffer::new(x.rows * bias.len());
    weight.multiply(x, &mut output, &|column, part| activate(part, &bias[column..], by));
    output.into_tensor([x.rows, bias.len()])
}

fn activate(values: &mut [f32], bias: &[f32], activation: Activation) {
    vectorized(
        #[inline(always)]
        || {
            add_to(values, bias);
            match activation {
                Activation::None => {}
                Activation::Relu => values.iter_mut().for_each(|x| *x = x.max(0.0)),
                Activation::Gelu => Gelu {}.map_mut(values),
            }
        },
    );
}

/// Multiplies `gradient` by the activation's slope at `x + bias`.
#[inline(always)]
fn scale_by_slope(gradient: &mut [f32], x: &[f32], bias: &[f32], activation: Activation) {
    const STRIP: usize = 256;
    let inputs = x.chunks(STRIP).zip(bias.chunks(STRIP));
    for (gradient, (x, bias)) in gradient.chunks_mut(STRIP).zip(inputs) {
        let len = gradient.len();
        let (x, bias) = (&x[..len], &bias[..len]);
        let input = |index: usize| x[index] + bias[index];
        match activation {
            Activation::None => {}
            Activation::Relu => {
                (0..len).for_each(|i| gradient[i] *= f32::from(input(i) > 0.0));
            }
            Activation::Gelu => {
                let (erf, bell) = (&mut [0.0; STRIP][..len], &mut [0.0; STRIP][..len]);
                for i in 0..len {
                    erf[i] = input(i) * FRAC_1_SQRT_2;
                    // The floor keeps results clear of subnormal numbers, which are slow.
                    bell[i] = larger(-40.0, -erf[i] * erf[i]);
                }
                Erf {}.map_mut(erf);
                Exp {}.map_mut(bell);
                let peak = TAU.sqrt().recip();
                for i in 0..len {
                    gradient[i] *= 0.5 + 0.5 * erf[i] + peak * input(i) * bell[i];
                }
            }
        }
    }
}

impl Body for Flex {
    fn operand(x: FlexTensor, _: Precision) -> FlexTensor {
        x
    }

    fn product(a: FlexTensor, b: FlexTensor, precision: Precision, _: DType) -> FlexTensor {
        let (a, b) = (viewable(a), viewable(b));
        let (a, b) = (Matrix::of(&a), Matrix::of(&b));
        let mut output = Buffer::new(a.rows * b.columns);
        product::multiply(a, b, &mut output, precision);
        output.into_tensor([a.rows, b.columns])
    }

    fn activate(x: FlexTensor, bias: FlexTensor, activation: Activation) -> FlexTensor {
        let (mut x, bias) = (owned(x), bias.to_contiguous());
        let bias = values(&bias);
        let rows = x.storage_mut().par_chunks_mut(bias.len()).with_min_len(piece_rows(bias.len()));
        rows.for_each(|row| activate(row, bias, activation));
        x
    }

    fn activate_backward(
        x: FlexTensor,
        bias: FlexTensor,
        gradient: FlexTensor,
        activation: Activation,
    ) -> FlexTensor {
        let (x, bias, mut gradient) = (x.to_contiguous(), bias.to_contiguous(), owned(gradient));
        let (x, bias) = (values(&x), values(&bias));
        let rows = gradient.storage_mut().par_chunks_mut(bias.len()).zip(x.par_chunks(bias.len()));
        rows.with_min_len(piece_rows(bias.len())).for_each(|(gradient, x)| {
            vectorized(
                #[inline(always)]
                || scale_by_slope(gradient, x, bias, activation),
            );
        });
        gradient
    }

    fn sum_rows(x: FlexTensor) -> FlexTensor {
        let x = x.to_contiguous();
        let x = Matrix::of(&x);
        fold_rows(x.rows, x.columns, |sums, row, column| add_to(sums, &x.row(row)[column..]))
    }
}

/// Calls `add(sums, row, first_column)` for every row and strip of columns. Threads divide the
/// columns, so the order of the sums doesn't depend on how many there are.
pub(super) fn fold_rows(
    rows: usize,
    width: usize,
    add: impl Fn(&mut [f32], usize, usize) + Sync,
) -> FlexTensor {
    const STRIP: usize = 384;
    let mut sums = Buffer::new(width);
    sums.par_chunks_mut(STRIP).enumerate().for_each(|(strip, sums)| {
        sums.fill(0.0);
        (0..rows).for_each(|row| add(sums, row, strip * STRIP));
    });
    sums.into_tensor([width])
}
