use burn::tensor::{Tensor, TensorData, activation::sigmoid};
use hanspan_kernels::{PackedLstm, Sequences, bilstm};

use crate::{
    compare::{
        LENGTHS, assert_close, assert_matches, noise, numbers, on_cpu, on_subject, tolerance,
    },
    device::SUBJECT,
};

fn inputs(sequences: &Sequences, size: usize) -> [TensorData; 2] {
    [
        noise([sequences.rows(), 8 * size], 2.0, 1),
        noise([2 * size, 4 * size], (size as f32).powf(-0.5), 2),
    ]
}

fn stacked(recurrent: Tensor<2>) -> Tensor<3> {
    let size = recurrent.dims()[0] / 2;
    recurrent.reshape([2, size, 4 * size])
}

fn reference([gates, recurrent]: [Tensor<2>; 2], sequences: &Sequences) -> Tensor<2> {
    let (size, rows) = (recurrent.dims()[0] / 2, gates.chunk(sequences.rows(), 0));
    let directions = [0, 1].map(|direction| {
        let weights = recurrent.clone().narrow(0, direction * size, size);
        let zeros = Tensor::<2>::zeros([1, size], &weights.device());
        let mut outputs = vec![zeros.clone(); rows.len()];
        for range in sequences.ranges() {
            let (mut hidden, mut cell) = (zeros.clone(), zeros.clone());
            let order: Vec<_> =
                if direction == 0 { range.collect() } else { range.rev().collect() };
            for row in order {
                let sum = rows[row].clone().narrow(1, direction * 4 * size, 4 * size)
                    + hidden.matmul(weights.clone());
                let [i, f, g, o] =
                    [0, 1, 2, 3].map(|gate| sum.clone().narrow(1, gate * size, size));
                cell = sigmoid(f) * cell + sigmoid(i) * g.tanh();
                hidden = sigmoid(o) * cell.clone().tanh();
                outputs[row] = hidden.clone();
            }
        }
        Tensor::cat(outputs, 0)
    });
    Tensor::cat(directions.into(), 1)
}

#[test]
fn bilstm_matches_a_loop_over_steps() {
    let crowd: Vec<usize> = (0..37).map(|index| 1 + index % 3).collect();
    for (lengths, size) in
        [(&LENGTHS[..], 7), (&[512][..], 4), (&[5, 2][..], 300), (&crowd[..], 12)]
    {
        let sequences = Sequences::from_lengths(lengths.iter().copied());
        for &precision in &SUBJECT.precisions {
            assert_matches(
                &format!("{lengths:?} of size {size}"),
                inputs(&sequences, size),
                precision,
                |[gates, recurrent]| bilstm(gates, stacked(recurrent), &sequences, precision),
                |inputs| reference(inputs, &sequences),
            );
        }
    }
}

#[test]
fn packed_recurrent_weights_give_the_same_states() {
    let sequences = Sequences::from_lengths(LENGTHS);
    let inputs = inputs(&sequences, 20);
    let expected = numbers(reference(inputs.each_ref().map(on_cpu), &sequences));
    for &precision in &SUBJECT.precisions {
        let [gates, recurrent] = inputs.each_ref().map(on_subject);
        let actual =
            numbers(PackedLstm::new(stacked(recurrent), precision).forward(gates, &sequences));
        assert_close(&actual, &expected, tolerance(precision), &precision.to_string());
    }
}
