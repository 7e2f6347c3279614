use burn::backend::{Flex, flex::FlexTensor};
use rayon::prelude::*;

use super::{
    PIECE,
    buffer::Buffer,
    matrix::{owned, values},
    vector::{dot, vectorized},
};
use crate::ops::adam::{Body, NORM_EPSILON, Step};

impl Body for Flex {
    fn squared_norm(tensors: Vec<FlexTensor>) -> FlexTensor {
        let tensors: Vec<_> = tensors.iter().map(FlexTensor::to_contiguous).collect();
        let pieces: Vec<_> =
            tensors.iter().flat_map(|tensor| values(tensor).chunks(PIECE)).collect();
        // Collected first, so that the order of the sum doesn't depend on the threads.
        let squares: Vec<f64> = pieces.par_iter().map(|piece| dot(piece, piece).into()).collect();
        let mut norm = Buffer::new(1);
        norm[0] = squares.iter().sum::<f64>() as f32;
        norm.into_tensor([1])
    }

    fn adam(
        state: [FlexTensor; 3],
        gradient: FlexTensor,
        squared_norm: FlexTensor,
        step: Step,
    ) -> [FlexTensor; 3] {
        let norm = values(&squared_norm.to_contiguous())[0].sqrt();
        if !norm.is_finite() {
            return state;
        }
        let clip = (step.max_norm / (norm + NORM_EPSILON)).min(1.0);
        let (mut state, gradient) = (state.map(owned), gradient.to_contiguous());
        let [weights, first, second] =
            state.each_mut().map(|tensor| tensor.storage_mut().par_chunks_mut(PIECE));
        let pieces = (weights, first, second, values(&gradient).par_chunks(PIECE)).into_par_iter();
        pieces.for_each(|(weights, first, second, gradient)| {
            vectorized(
                #[inline(always)]
                || update(weights, first, second, gradient, clip, step),
            );
        });
        state
    }
}

#[inline(always)]
fn update(
    weights: &mut [f32],
    first: &mut [f32],
    second: &mut [f32],
    gradient: &[f32],
    clip: f32,
    step: Step,
) {
    // An unused embedding's moments decay into subnormal numbers, which are slow and never reach zero.
    let flush = |moment: f32| if moment.abs() < 1e-30 { 0.0 } else { moment };
    for (((weight, first), second), gradient) in
        weights.iter_mut().zip(first).zip(second).zip(gradient)
    {
        let gradient = gradient * clip;
        *first = flush(step.beta1 * *first + (1.0 - step.beta1) * gradient);
        *second = flush(step.beta2 * *second + (1.0 - step.beta2) * gradient * gradient);
        let root = second.sqrt() * step.root_correction + step.epsilon;
        *weight = *weight * step.decay - step.size * *first / root;
    }
}
