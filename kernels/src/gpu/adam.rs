use burn::tensor::DType;
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{UNITS, buffer, count, cover, empty, grid, owned, units, vector_size},
    reduce::{down_column, lane_sum},
};
use crate::ops::adam::{Body, NORM_EPSILON, Step};

/// Each cube sums its share of `x`, squared if `square`, into a slot of its own.
#[cube(launch)]
fn partial_sums<N: Size>(
    x: &[Vector<f32, N>],
    sums: &mut [f32],
    len: usize,
    first_slot: usize,
    #[comptime] square: bool,
) {
    let mut sum = Vector::<f32, N>::new(0.0f32);
    for index in range_stepped(ABSOLUTE_POS, len, CUBE_COUNT_X as usize * UNITS) {
        let value = x[index];
        sum += if square { value * value } else { value };
    }
    let total = down_column(sum, 1usize);
    if UNIT_POS == 0 {
        sums[first_slot + CUBE_POS_X as usize] = lane_sum(total);
    }
}

#[cube(launch)]
fn update<N: Size>(
    weights: &mut [Vector<f32, N>],
    first: &mut [Vector<f32, N>],
    second: &mut [Vector<f32, N>],
    gradient: &[Vector<f32, N>],
    squared_norm: &[f32],
    len: usize,
    beta1: f32,
    beta2: f32,
    epsilon: f32,
    decay: f32,
    size: f32,
    root_correction: f32,
    max_norm: f32,
) {
    let index = ABSOLUTE_POS;
    // By its bits, since shader compilers may assume that every number is finite.
    let is_finite = u32::reinterpret(squared_norm[0]) < 0x7f80_0000u32;
    if index < len && is_finite {
        let norm = f32::sqrt(squared_norm[0]) + NORM_EPSILON;
        let clipped = gradient[index] * Vector::new(min(max_norm, norm) / norm);
        let mean = first[index] * Vector::new(beta1) + clipped * Vector::new(1.0f32 - beta1);
        let square =
            second[index] * Vector::new(beta2) + clipped * clipped * Vector::new(1.0f32 - beta2);
        let root = Vector::sqrt(square) * Vector::new(root_correction) + Vector::new(epsilon);
        first[index] = mean;
        second[index] = square;
        weights[index] = weights[index] * Vector::new(decay) - mean * Vector::new(size) / root;
    }
}

impl Body for CubeBackend {
    fn squared_norm(tensors: Vec<CubeTensor>) -> CubeTensor {
        let cubes = |tensor: &CubeTensor| count(tensor).div_ceil(16 * UNITS).clamp(1, 512);
        let sums = empty(&tensors[0], [tensors.iter().map(cubes).sum::<usize>()], DType::F32);
        let (client, norm) = (&sums.client, empty(&sums, [1], DType::F32));
        let mut slot = 0;
        for tensor in tensors.into_iter().map(into_contiguous) {
            let vector = vector_size(count(&tensor));
            partial_sums::launch(
                client,
                grid(cubes(&tensor), 1, 1),
                units(UNITS),
                vector,
                buffer(&tensor),
                buffer(&sums),
                count(&tensor) / vector,
                slot,
                true,
            );
            slot += cubes(&tensor);
        }
        partial_sums::launch(
            client,
            grid(1, 1, 1),
            units(UNITS),
            1,
            buffer(&sums),
            buffer(&norm),
            slot,
            0,
            false,
        );
        norm
    }

    fn adam(
        state: [CubeTensor; 3],
        gradient: CubeTensor,
        squared_norm: CubeTensor,
        step: Step,
    ) -> [CubeTensor; 3] {
        let (state, gradient) = (state.map(owned), into_contiguous(gradient));
        let [weights, first, second] = state.each_ref().map(buffer);
        let vector = vector_size(count(&gradient));
        let len = count(&gradient) / vector;
        update::launch(
            &gradient.client,
            cover(len, &gradient),
            units(UNITS),
            vector,
            weights,
            first,
            second,
            buffer(&gradient),
            buffer(&squared_norm),
            len,
            step.beta1,
            step.beta2,
            step.epsilon,
            step.decay,
            step.size,
            step.root_correction,
            step.max_norm,
        );
        state
    }
}
