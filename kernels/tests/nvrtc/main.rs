//! Compiles every kernel with NVRTC, and counts launches. Run it under `with-mock-driver`.
//!
//! Nothing is computed there, so the sizes are BERT-base's and no value is looked at.

use std::{fs, path::Path, sync::Mutex};

use burn::tensor::{Device, Tensor};
use hanspan_kernels::{
    Activation, Adam, Api, Dropout, Lookup, Moments, PackedLinear, PackedLstm, Precision,
    Sequences, add_layer_norm, attention, bilstm, crf_decode, crf_loss, dropout, linear, lookup,
    squared_norm,
};

const HIDDEN: usize = 768;
const STATE: usize = 256;
const TAGS: usize = 21;

/// The driver's calls during `work`, which gets the device to itself.
fn calls(work: impl FnOnce(&Device)) -> Vec<String> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let record = std::env::var("MOCK_CUDA_RECORD").expect("run this under with-mock-driver");
    let lines = || fs::read_to_string(Path::new(&record).join("calls")).unwrap_or_default();
    let device = Api::Cuda.gpus().remove(0).device;
    let before = lines().len();
    work(&device);
    device.sync().expect("every kernel compiles");
    lines()[before..].lines().map(String::from).collect()
}

/// Each operation once, as a model chains them. Returns the emissions and the transitions.
fn forward(
    parameter: &mut dyn FnMut([usize; 2]) -> Tensor<2>,
    sequences: &Sequences,
    precision: Precision,
    mask: Dropout,
) -> [Tensor<2>; 2] {
    let ids = Lookup::one_each((0..sequences.rows() as u32).map(|row| row % 50).collect());
    let x = precision.narrow(lookup(parameter([50, HIDDEN]), &ids));
    let [gamma, beta] = [0; 2].map(|_| parameter([1, HIDDEN]).flatten(0, 1));
    let recurrent = parameter([2 * STATE, 4 * STATE]).reshape([2, STATE, 4 * STATE]);
    let transitions = parameter([TAGS + 1, TAGS + 1]);
    let mut dense = |x: Tensor<2>, outputs, activation| {
        let (weight, bias) = (parameter([x.dims()[1], outputs]), parameter([1, outputs]));
        linear(x, weight, bias.flatten(0, 1), activation, precision)
    };
    let attended = attention(dense(x.clone(), 3 * HIDDEN, Activation::None), sequences, 12, mask);
    let inner = dense(attended, 4 * HIDDEN, Activation::Gelu);
    let x = add_layer_norm(dense(inner, HIDDEN, Activation::None), x, gamma, beta, 1e-12, mask);
    let x = dense(precision.widen(dropout(x, mask)), HIDDEN, Activation::Relu);
    let states = bilstm(dense(x, 8 * STATE, Activation::None), recurrent, sequences, precision);
    [dense(dropout(states, mask), TAGS, Activation::None), transitions]
}

/// A training step. Returns what it wrote: a kernel's failure shows when its output is read.
fn step(device: &Device, sequences: &Sequences, precision: Precision) -> Vec<Tensor<1>> {
    let (device, mut parameters) = (device.clone().autodiff(), Vec::new());
    let mut parameter = |shape| {
        parameters.push(Tensor::<2>::zeros(shape, &device).require_grad());
        parameters[parameters.len() - 1].clone()
    };
    let [emissions, transitions] =
        forward(&mut parameter, sequences, precision, Dropout::new(0.1, 1));
    let loss = crf_loss(emissions, transitions, sequences, &vec![0; sequences.rows()]);
    let all = loss.sum().backward();
    let gradient = |weights: &Tensor<2>| weights.grad(&all).expect("a gradient").flatten(0, 1);
    let gradients: Vec<Tensor<1>> = parameters.iter().map(gradient).collect();
    let norm = squared_norm(&gradients);
    let adam = Adam {
        rate: 0.01,
        beta1: 0.9,
        beta2: 0.999,
        epsilon: 1e-8,
        weight_decay: 0.1,
        step: 1,
        max_norm: 1.0,
    };
    let update = |gradient: Tensor<1>| {
        let moments = Moments { first: gradient.zeros_like(), second: gradient.zeros_like() };
        adam.update(gradient.zeros_like(), gradient, moments, &norm).0
    };
    gradients.into_iter().map(update).collect()
}

fn compiles(precision: Precision) {
    // Small and large products are tiled differently.
    for lengths in [vec![1], vec![37, 128, 5, 90], vec![512; 32]] {
        let sequences = Sequences::from_lengths(lengths);
        let calls = calls(|device| {
            for weights in step(device, &sequences, precision) {
                weights.into_data();
            }
            let zeros = |shape| Tensor::<2>::zeros(shape, device);
            let [emissions, transitions] =
                forward(&mut { zeros }, &sequences, precision, Dropout::OFF);
            crf_decode(emissions, transitions, &sequences, &[0; TAGS]);

            let bias = Tensor::zeros([8 * STATE], device);
            let gates = PackedLinear::new(zeros([HIDDEN, 8 * STATE]), bias, precision)
                .forward(zeros([sequences.rows(), HIDDEN]), Activation::None);
            let lstm = PackedLstm::new(Tensor::zeros([2, STATE, 4 * STATE], device), precision);
            lstm.forward(gates, &sequences).into_data();
        });
        let on_matrix_units = calls.iter().any(|call| call.contains("bf16"));
        assert_eq!(on_matrix_units, precision == Precision::Bf16, "{calls:#?}");
    }
}

#[test]
fn every_kernel_compiles_in_f32() {
    compiles(Precision::F32);
}

#[test]
fn every_kernel_compiles_in_bf16() {
    compiles(Precision::Bf16);
}

#[test]
fn a_step_reads_nothing_back_and_its_launches_ignore_sequence_length() {
    for precision in [Precision::F32, Precision::Bf16] {
        let [short, medium, long] = [16, 128, 512].map(|length| {
            let sequences = Sequences::from_lengths([length; 4]);
            calls(|device| drop(step(device, &sequences, precision)))
        });
        assert!(!long.is_empty() && long.iter().all(|call| call.starts_with("launch")), "{long:?}");
        assert_eq!([medium.len(), long.len()], [short.len(); 2], "{short:#?} against {long:#?}");
    }
}
