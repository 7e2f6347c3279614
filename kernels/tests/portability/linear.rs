use burn::tensor::{Device, Tensor, TensorData, activation};
use hanspan_kernels::{Activation, InstructionSet, PackedLinear, Precision, linear};

use crate::{
    compare::{assert_close, assert_matches, noise, numbers, on_cpu, on_subject, tolerance},
    device::SUBJECT,
};

/// Rows, inputs and outputs.
const SHAPES: [[usize; 3]; 4] = [[1, 8, 8], [37, 301, 31], [263, 72, 300], [1601, 64, 1400]];

fn inputs([rows, depth, columns]: [usize; 3]) -> [TensorData; 3] {
    let scale = 2.0 / (depth as f32).sqrt();
    [noise([rows, depth], 2.0, 1), noise([depth, columns], scale, 2), noise([1, columns], 1.0, 3)]
}

fn reference([x, weight, bias]: [Tensor<2>; 3], by: Activation) -> Tensor<2> {
    let sum = x.matmul(weight) + bias;
    match by {
        Activation::None => sum,
        Activation::Relu => activation::relu(sum),
        Activation::Gelu => activation::gelu(sum),
    }
}

fn check(shape: [usize; 3], by: Activation, precision: Precision) {
    assert_matches(
        &format!("{shape:?} with {by:?} on {}", InstructionSet::current()),
        inputs(shape),
        precision,
        |[x, weight, bias]| {
            precision.widen(linear(precision.narrow(x), weight, bias.flatten(0, 1), by, precision))
        },
        |inputs| reference(inputs, by),
    );
}

fn packed([x, weight, bias]: [Tensor<2>; 3], by: Activation, precision: Precision) -> Vec<f32> {
    numbers(PackedLinear::new(weight, bias.flatten(0, 1), precision).forward(x, by))
}

#[test]
fn linear_matches_matmul_bias_and_activation() {
    // Rounding moves inputs across ReLU's corner, so only f32 can match its gradients.
    check(SHAPES[1], Activation::Relu, Precision::F32);
    for &precision in &SUBJECT.precisions {
        for (shape, by) in SHAPES.into_iter().zip([Activation::Gelu, Activation::None].repeat(2)) {
            check(shape, by, precision);
        }
    }
}

#[test]
fn inputs_and_gradients_may_be_transposed_views() {
    let [_, weight, bias] = inputs([37, 70, 50]);
    for &precision in &SUBJECT.precisions {
        assert_matches(
            "transposed",
            [noise([70, 37], 2.0, 1), weight.clone(), bias.clone()],
            precision,
            |[x, weight, bias]| {
                let (x, bias) = (precision.narrow(x).transpose(), bias.flatten(0, 1));
                precision.widen(linear(x, weight, bias, Activation::None, precision)).transpose()
            },
            |[x, weight, bias]| {
                reference([x.transpose(), weight, bias], Activation::None).transpose()
            },
        );
    }
}

#[test]
fn no_rows_give_the_weights_no_gradient() {
    let device = Device::flex().autodiff();
    for precision in [Precision::F32, Precision::Int16, Precision::Int8] {
        let weight = Tensor::ones([3, 300], &device).require_grad();
        let (x, bias) = (Tensor::zeros([0, 3], &device), Tensor::zeros([300], &device));
        let output = linear(x, weight.clone(), bias, Activation::None, precision);
        let gradient = weight.grad(&output.sum().backward()).expect("a gradient");
        assert_eq!(numbers(gradient), [0.0; 900], "{precision}");
    }
}

#[test]
fn packed_weights_give_the_same_outputs() {
    for &precision in &SUBJECT.precisions {
        let inputs = inputs(SHAPES[2]);
        let expected = numbers(reference(inputs.each_ref().map(on_cpu), Activation::Relu));
        let actual = packed(inputs.each_ref().map(on_subject), Activation::Relu, precision);
        assert_close(&actual, &expected, tolerance(precision), &precision.to_string());
    }
}

#[test]
fn every_instruction_set_of_this_cpu_gives_the_same_products() {
    for precision in [Precision::Bf16, Precision::Int16, Precision::Int8] {
        for shape in (1..=9).map(|rows| [rows, 70, 50]).chain([[41, 301, 270], [700, 520, 17]]) {
            let inputs = inputs(shape).each_ref().map(on_cpu);
            let expected = numbers(reference(inputs.clone(), Activation::None));
            let run = |set: InstructionSet| {
                set.force(|| packed(inputs.clone(), Activation::None, precision))
            };
            let portable = run(InstructionSet::Portable);
            for &set in InstructionSet::available() {
                let (actual, what) = (run(set), format!("{shape:?} in {precision} on {set}"));
                assert_close(&actual, &expected, tolerance(precision), &what);
                assert!(precision == Precision::Bf16 || actual == portable, "{what}");
            }
        }
    }
}

#[test]
fn integer_sums_never_overflow() {
    // Equal numbers of one sign meet the Cauchy-Schwarz bound exactly.
    for (x, weight) in [(1.0, 1.0), (-3.0, 0.5), (1e6, -1e-6), (0.0, 1.0)] {
        for precision in [Precision::Int16, Precision::Int8] {
            let inputs = [([2, 512], x), ([512, 20], weight), ([1, 20], 0.0)];
            let inputs =
                inputs.map(|(shape, value)| on_cpu(&TensorData::full(shape, value as f32)));
            let actual = packed(inputs, Activation::None, precision);
            assert_close(&actual, &[(512.0 * x * weight) as f32; 40], 0.03, &precision.to_string());
        }
    }
}

#[test]
fn an_outlier_costs_int8_nothing_outside_its_block() {
    let [x, weight, bias] = inputs([4, 768, 32]).each_ref().map(on_cpu);
    let x = x.slice_fill([0..4, 0..1], 500.0);
    let inputs = [x, weight.slice_fill([0..64, 0..32], 0.0), bias];
    let expected = numbers(reference(inputs.clone(), Activation::None));
    let actual = packed(inputs, Activation::None, Precision::Int8);
    assert_close(&actual, &expected, tolerance(Precision::Int8), "int8");
}

#[test]
fn an_int8_row_ignores_its_batch_neighbours() {
    let [x, weight, bias] = inputs([30, 200, 40]).each_ref().map(on_cpu);
    let run = |x| packed([x, weight.clone(), bias.clone()], Activation::Gelu, Precision::Int8);
    assert_eq!(run(x.clone().narrow(0, 17, 1)), run(x)[17 * 40..18 * 40]);
}

#[test]
fn many_faint_gradients_survive_int8_beside_a_strong_one() {
    let device = Device::flex().autodiff();
    // The first input is seen by 2,000 tokens that each have a thousandth of the first's gradient.
    let x = Tensor::ones([2001, 2], &device).slice_fill([0..1, 0..1], 0.0);
    let upstream = Tensor::full([2001, 3], 1e-3, &device).slice_fill([0..1, 0..3], 1.0);
    let weight = Tensor::ones([2, 3], &device).require_grad();
    let bias = Tensor::zeros([3], &device);
    let output = linear(x, weight.clone(), bias, Activation::None, Precision::Int8);
    let gradient = weight.grad(&(output * upstream).sum().backward()).expect("a gradient");
    assert_close(&numbers(gradient), &[2.0, 2.0, 2.0, 3.0, 3.0, 3.0], 0.01, "int8");
}

#[test]
fn a_number_that_is_not_one_spreads_through_training_products() {
    for &precision in &SUBJECT.precisions {
        let [x, weight, bias] = inputs(SHAPES[0]).each_ref().map(on_subject);
        let x = x.slice_assign([0..1, 3..4], on_subject(&TensorData::from([[f32::NAN]])));
        let output = numbers(linear(x, weight, bias.flatten(0, 1), Activation::None, precision));
        assert!(output.iter().all(|x| x.is_nan()), "{precision}: {output:?}");
    }
}
