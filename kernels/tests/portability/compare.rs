//! Runs a function on the device under test, and its reference on the CPU.

use burn::tensor::{Device, Tensor, TensorData};
use hanspan_kernels::{Dropout, Precision, dropout};

use crate::device::SUBJECT;

/// Odd lengths, a length of one, and one past a tile's edge.
pub const LENGTHS: [usize; 5] = [7, 1, 65, 2, 33];

/// Repeatable numbers between `-scale` and `scale`.
pub fn noise(shape: [usize; 2], scale: f32, seed: u64) -> TensorData {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut next = || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * scale
    };
    TensorData::new((0..shape[0] * shape[1]).map(|_| next()).collect(), shape)
}

pub fn on_subject(data: &TensorData) -> Tensor<2> {
    Tensor::from_data(data.clone(), &SUBJECT.device)
}

pub fn on_cpu(data: &TensorData) -> Tensor<2> {
    Tensor::from_data(data.clone(), &Device::flex())
}

pub fn numbers<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

/// The factors that `mask` gives the first positions, as the CPU computes them.
pub fn factors(mask: Dropout, shape: [usize; 2], device: &Device) -> Tensor<2> {
    Tensor::from_data(dropout(Tensor::ones(shape, &Device::flex()), mask).into_data(), device)
}

/// The error allowed, as a share of the largest expected number.
pub fn tolerance(precision: Precision) -> f32 {
    match precision {
        Precision::F32 => 5e-5,
        Precision::Int16 => 1e-3,
        Precision::Bf16 | Precision::Int8 => 2e-2,
    }
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let limit = tolerance * expected.iter().fold(1e-3f32, |most, x| most.max(x.abs()));
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= limit, "{what}: element {index} is {a}, not {e} ± {limit}");
    }
}

/// Checks `operation`'s result, with and without gradients, and the gradient of each input.
#[track_caller]
pub fn assert_matches<const N: usize>(
    what: &str,
    inputs: [TensorData; N],
    precision: Precision,
    operation: impl Fn([Tensor<2>; N]) -> Tensor<2>,
    reference: impl Fn([Tensor<2>; N]) -> Tensor<2>,
) {
    let run = |device: &Device, function: &dyn Fn([Tensor<2>; N]) -> Tensor<2>| {
        let device = device.clone().autodiff();
        let inputs = inputs.clone().map(|data| Tensor::from_data(data, &device).require_grad());
        let output = function(inputs.clone());
        let weights = Tensor::from_data(noise(output.dims(), 1.0, 99), &device);
        let gradients = (output.clone() * weights).sum().backward();
        (numbers(output), inputs.map(|input| numbers(input.grad(&gradients).expect("a gradient"))))
    };
    let (actual, expected) = (run(&SUBJECT.device, &operation), run(&Device::flex(), &reference));
    let (tolerance, what) = (tolerance(precision), format!("{what} in {precision}"));
    assert_close(&actual.0, &expected.0, tolerance, &what);
    let inferred = numbers(operation(inputs.each_ref().map(on_subject)));
    assert_close(&inferred, &expected.0, tolerance, &format!("{what}, without gradients"));
    for (input, (actual, expected)) in actual.1.iter().zip(&expected.1).enumerate() {
        assert_close(actual, expected, tolerance, &format!("{what}, gradient of input {input}"));
    }
}
