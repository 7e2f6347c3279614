//! Times each operation at BERT-base's sizes, on the device that `HANSPAN_DEVICE` names.
//!
//! An argument keeps only the operations whose names contain it.

#[path = "../tests/portability/device.rs"]
mod device;

use std::time::{Duration, Instant};

use burn::tensor::{Device, Tensor, TensorData};
use device::SUBJECT;
use hanspan_kernels::{
    Activation, Dropout, PackedLinear, PackedLstm, Precision, Sequences, add_layer_norm, attention,
    bilstm, crf_decode, linear,
};

fn noise<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    let numbers = (0..shape.iter().product()).map(|i: usize| (i * 7919 % 2003) as f32 / 2e4 - 0.05);
    Tensor::from_data(TensorData::new(numbers.collect(), shape), device).require_grad()
}

/// Prints the time of one call, and its rate if it makes any multiplications.
fn time<T>(name: &str, multiplications: usize, work: impl Fn() -> T) {
    if std::env::args().skip(1).any(|wanted| !wanted.starts_with('-') && !name.contains(&wanted)) {
        return;
    }
    let round = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(work()));
        SUBJECT.device.sync().expect("the device works");
        start.elapsed() / calls
    };
    let first = round(1);
    let calls = Duration::from_millis(30).div_duration_f32(round(1)).ceil() as u32;
    let best = (0..5).map(|_| round(calls)).min().expect("five rounds ran").as_secs_f64();
    let rate = 2e-9 * multiplications as f64 / best;
    println!("{name:40} {:10.1} µs {rate:9.0} GOP/s   first call {first:.1?}", best * 1e6);
}

fn backward(output: Tensor<2>) -> impl Sized {
    output.narrow(0, 0, 1).cast(burn::tensor::FloatDType::F32).sum().backward()
}

fn run(precision: Precision, count: usize, length: usize) {
    let (plain, tracked) = (&SUBJECT.device, &SUBJECT.device.clone().autodiff());
    let sequences = Sequences::from_lengths(vec![length; count]);
    let rows = sequences.rows();
    let name = |operation: &str| format!("{precision} {count}x{length} {operation}");
    let input = |width: usize| {
        let x = precision.narrow(noise([rows, width], tracked)).detach().require_grad();
        (x.clone().inner(), x)
    };
    for [depth, width] in [[768, 768], [768, 3072], [3072, 768]] {
        let ((x, with_gradient), size) = (input(depth), rows * depth * width);
        let (weight, bias) = (noise([depth, width], tracked), noise([width], tracked));
        let packed = PackedLinear::new(weight.clone(), bias.clone(), precision);
        time(&name(&format!("linear {depth}>{width}")), size, || {
            packed.forward(x.clone(), Activation::None)
        });
        time(&name(&format!("linear {depth}>{width} training")), 3 * size, || {
            backward(linear(
                with_gradient.clone(),
                weight.clone(),
                bias.clone(),
                Activation::None,
                precision,
            ))
        });
    }
    let ((qkv, with_gradient), size) = (input(3 * 768), 2 * rows * length * 768);
    time(&name("attention"), size, || attention(qkv.clone(), &sequences, 12, Dropout::OFF));
    let mask = Dropout::new(0.1, 1);
    time(&name("attention training"), 3 * size, || {
        backward(attention(with_gradient.clone(), &sequences, 12, mask))
    });
    let (x, row) = (input(768).0, noise([768], tracked).inner());
    time(&name("layer norm"), 0, || {
        add_layer_norm(x.clone(), x.clone(), row.clone(), row.clone(), 1e-12, Dropout::OFF)
    });
    let (gates, recurrent) = (noise([rows, 2400], tracked), noise([2, 300, 1200], tracked));
    let (packed, size) = (PackedLstm::new(recurrent.clone(), precision), rows * 300 * 2400);
    time(&name("lstm"), size, || packed.forward(gates.clone().inner(), &sequences));
    time(&name("lstm training"), 3 * size, || {
        backward(bilstm(gates.clone(), recurrent.clone(), &sequences, precision))
    });
    let [emissions, transitions] =
        [[rows, 31], [32, 32]].map(|shape| noise(shape, tracked).inner().to_device(plain));
    time(&name("crf"), 0, || {
        crf_decode(emissions.clone(), transitions.clone(), &sequences, &[0; 31])
    });
}

fn main() {
    let on_cpu = SUBJECT.device == Device::flex();
    let batches: &[_] =
        if on_cpu { &[(1, 32), (4, 128)] } else { &[(1, 32), (4, 128), (32, 128), (128, 128)] };
    rayon::scope(|_| {
        for precision in SUBJECT.precisions.iter().copied() {
            batches.iter().for_each(|&(count, length)| run(precision, count, length));
        }
    });
}
