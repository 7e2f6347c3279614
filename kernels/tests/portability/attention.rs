use burn::tensor::{Tensor, activation::softmax};
use hanspan_kernels::{Dropout, Sequences, attention};

use crate::{
    compare::{LENGTHS, assert_matches, factors, noise},
    device::SUBJECT,
};

fn reference(qkv: Tensor<2>, sequences: &Sequences, heads: usize, mask: Dropout) -> Tensor<2> {
    let size = qkv.dims()[1] / 3 / heads;
    let pairs: usize = sequences.ranges().map(|rows| rows.len().pow(2)).sum();
    let (factors, mut used) = (factors(mask, [1, heads * pairs], &qkv.device()), 0);
    let outputs = sequences.ranges().map(|rows| {
        let length = rows.len();
        let parts = qkv.clone().narrow(0, rows.start, length).reshape([length, 3 * heads, size]);
        let [q, k, v] =
            [0, 1, 2].map(|part| parts.clone().narrow(1, part * heads, heads).swap_dims(0, 1));
        let weights = softmax(q.matmul(k.transpose()) / (size as f32).sqrt(), 2);
        let kept = factors.clone().narrow(1, used, heads * length * length).reshape(weights.dims());
        used += heads * length * length;
        (weights * kept).matmul(v).swap_dims(0, 1).reshape([length, heads * size])
    });
    Tensor::cat(outputs.collect(), 0)
}

#[test]
fn attention_matches_softmax_within_each_sequence() {
    for (lengths, heads, size, mask) in [
        (&LENGTHS[..], 3, 64, Dropout::new(0.25, 5)),
        (&LENGTHS[..], 2, 5, Dropout::OFF),
        (&[512, 3][..], 1, 16, Dropout::OFF),
    ] {
        let sequences = Sequences::from_lengths(lengths.iter().copied());
        for &precision in &SUBJECT.precisions {
            assert_matches(
                &format!("{lengths:?} with heads of {size}"),
                [noise([sequences.rows(), 3 * heads * size], 1.5, 1)],
                precision,
                |[qkv]| precision.widen(attention(precision.narrow(qkv), &sequences, heads, mask)),
                |[qkv]| reference(qkv, &sequences, heads, mask),
            );
        }
    }
}
