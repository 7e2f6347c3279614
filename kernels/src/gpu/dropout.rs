use burn::backend::TensorMetadata;
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::launch::{UNITS, buffer, count, cover, element, empty, units, vector_size};
use crate::{
    Dropout,
    ops::dropout::{Body, MULTIPLIERS},
};

/// A [`Dropout`], as kernels see it.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Mask {
    key: u32,
    threshold: u32,
    scale: f32,
}

pub(super) fn mask(dropout: Dropout) -> MaskLaunch {
    MaskLaunch::new(dropout.key, dropout.threshold, dropout.scale)
}

/// As [`Dropout::factor`].
#[cube]
pub(super) fn factor(mask: &Mask, position: usize) -> f32 {
    let mut hash = position as u32 * comptime![MULTIPLIERS[0]] + mask.key;
    hash = (hash ^ (hash >> 16)) * comptime![MULTIPLIERS[1]];
    hash = (hash ^ (hash >> 15)) * comptime![MULTIPLIERS[2]];
    select(hash < mask.threshold, 0.0f32, mask.scale)
}

/// The vector at `index` of `x`, after dropout.
#[cube]
pub(super) fn masked<F: Float, N: Size>(
    x: &[Vector<F, N>],
    index: usize,
    mask: &Mask,
) -> Vector<f32, N> {
    let mut vector = Vector::<f32, N>::cast_from(x[index]);
    if mask.threshold > 0 {
        #[unroll]
        for lane in 0..N::value() {
            vector.insert(lane, vector.extract(lane) * factor(mask, index * N::value() + lane));
        }
    }
    vector
}

#[cube(launch)]
fn drop_out<F: Float, N: Size>(
    x: &[Vector<F, N>],
    output: &mut [Vector<F, N>],
    mask: &Mask,
    len: usize,
    #[define(F)] _element: ElemType,
) {
    if ABSOLUTE_POS < len {
        output[ABSOLUTE_POS] = Vector::cast_from(masked(x, ABSOLUTE_POS, mask));
    }
}

impl Body for CubeBackend {
    fn dropout(x: CubeTensor, dropout: Dropout) -> CubeTensor {
        let x = into_contiguous(x);
        let output = empty(&x, x.shape(), x.dtype);
        let vector = vector_size(x.shape()[1]);
        let len = count(&x) / vector;
        drop_out::launch(
            &x.client,
            cover(len, &x),
            units(UNITS),
            vector,
            buffer(&x),
            buffer(&output),
            mask(dropout),
            len,
            element(&x),
        );
        output
    }
}
