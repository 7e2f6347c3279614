use burn::tensor::Tensor;
use hanspan_kernels::{Adam, Moments, squared_norm};

use crate::compare::{assert_close, noise, numbers, on_cpu, on_subject};

const ADAM: Adam = Adam {
    rate: 0.01,
    beta1: 0.9,
    beta2: 0.999,
    epsilon: 1e-8,
    weight_decay: 0.1,
    step: 1,
    max_norm: 30.0,
};

fn vector(len: usize, scale: f32, seed: u64) -> [Tensor<1>; 2] {
    let data = noise([1, len], scale, seed);
    [on_subject(&data).flatten(0, 1), on_cpu(&data).flatten(0, 1)]
}

#[test]
fn adam_matches_its_equations_with_clipping_by_the_global_norm() {
    for len in [7, 40_000] {
        let [mut weights, mut expected] = vector(len, 1.0, 1);
        let mut moments = Moments { first: weights.zeros_like(), second: weights.zeros_like() };
        let (mut first, mut second) = (expected.zeros_like(), expected.zeros_like());
        for (step, scale) in (1..).zip([0.01, 5.0, 0.1]) {
            let ([gradient, plain], [other, plain_other]) =
                (vector(len, scale, step), vector(333, scale, 9));
            let norm = squared_norm(&[other, gradient.clone()]);
            (weights, moments) =
                Adam { step: step as usize, ..ADAM }.update(weights, gradient, moments, &norm);

            let norm = (plain.clone().square().sum() + plain_other.square().sum()).sqrt();
            let clipped = plain * (ADAM.max_norm / norm.into_scalar::<f32>()).min(1.0);
            first = first * ADAM.beta1 + clipped.clone() * (1.0 - ADAM.beta1);
            second = second * ADAM.beta2 + clipped.square() * (1.0 - ADAM.beta2);
            let mean = first.clone() / (1.0 - ADAM.beta1.powi(step as i32));
            let root =
                (second.clone() / (1.0 - ADAM.beta2.powi(step as i32))).sqrt() + ADAM.epsilon;
            expected = expected * (1.0 - ADAM.rate * ADAM.weight_decay) - mean / root * ADAM.rate;
        }
        assert_close(&numbers(weights), &numbers(expected), 1e-5, "the weights");
        assert_close(&numbers(moments.second), &numbers(second), 1e-4, "the second moment");
    }
}

#[test]
fn adam_leaves_other_holders_of_the_weights_alone() {
    let ([weights, before], [gradient, _]) = (vector(64, 1.0, 1), vector(64, 1.0, 2));
    let (zeros, norm) = (weights.zeros_like(), squared_norm(std::slice::from_ref(&gradient)));
    let moments = Moments { first: zeros.clone(), second: zeros };
    let (moved, _) = ADAM.update(weights.clone(), gradient, moments, &norm);
    assert_ne!(numbers(moved), numbers(before.clone()));
    assert_eq!(numbers(weights), numbers(before));
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing() {
    for bad in [f32::NAN, f32::INFINITY] {
        let [weights, before] = vector(2, 1.0, 1);
        let gradient = Tensor::from_floats([1.0, bad], &weights.device());
        let norm = squared_norm(std::slice::from_ref(&gradient));
        let moments = Moments { first: weights.zeros_like(), second: weights.zeros_like() };
        assert_eq!(numbers(ADAM.update(weights, gradient, moments, &norm).0), numbers(before));
    }
}
