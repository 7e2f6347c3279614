use burn::tensor::{Device, Tensor};
use hanspan_kernels::{Dropout, add_layer_norm, dropout};

use crate::{
    compare::{assert_matches, factors, noise, numbers},
    device::SUBJECT,
};

#[test]
fn add_layer_norm_matches_its_equation() {
    for (shape, mask) in [([1, 5], Dropout::OFF), ([77, 768], Dropout::new(0.1, 3))] {
        let row = [1, shape[1]];
        for &precision in &SUBJECT.precisions {
            assert_matches(
                &format!("{shape:?}"),
                [
                    noise(shape, 3.0, 1),
                    noise(shape, 1.0, 2),
                    noise(row, 2.0, 3),
                    noise(row, 1.0, 4),
                ],
                precision,
                |[x, residual, gamma, beta]| {
                    let [x, residual] = [x, residual].map(|x| precision.narrow(x));
                    let [gamma, beta] = [gamma, beta].map(|row| row.flatten(0, 1));
                    precision.widen(add_layer_norm(x, residual, gamma, beta, 1e-5, mask))
                },
                |[x, residual, gamma, beta]| {
                    let sum = factors(mask, shape, &x.device()) * x + residual;
                    let centred = sum.clone() - sum.mean_dim(1);
                    let variance = centred.clone().square().mean_dim(1);
                    centred / (variance + 1e-5).sqrt() * gamma + beta
                },
            );
        }
    }
}

#[test]
fn dropout_drops_the_same_positions_on_every_device() {
    let (mask, shape) = (Dropout::new(0.5, 7), [130, 131]);
    let reference = |[x]: [Tensor<2>; 1]| factors(mask, shape, &x.device()) * x;
    let precision = SUBJECT.precisions[0];
    assert_matches("dropout", [noise(shape, 1.0, 1)], precision, |[x]| dropout(x, mask), reference);
}

#[test]
fn masks_have_their_rate_and_are_independent() {
    let [a, b] =
        [1, 2].map(|seed| numbers(factors(Dropout::new(0.2, seed), [400, 500], &Device::flex())));
    let share = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).filter(|&pair| pair == (&0.0, &0.0)).count() as f32 / b.len() as f32
    };
    assert!(a.iter().all(|&factor| factor == 0.0 || factor == 1.25));
    assert!((share(&a, &a) - 0.2).abs() < 0.004);
    for other in [&b[..], &a[1..], &a[500..]] {
        assert!((share(&a, other) - 0.04).abs() < 0.002);
    }
}
