//! The device under test.

use std::sync::LazyLock;

use burn::tensor::Device;
use hanspan_kernels::{Api, Precision};

pub struct Subject {
    pub device: Device,
    /// The precisions that it trains in.
    pub precisions: Vec<Precision>,
}

pub static SUBJECT: LazyLock<Subject> = LazyLock::new(|| {
    let name = std::env::var("HANSPAN_DEVICE").unwrap_or("cpu".into());
    if name == "cpu" {
        let precisions = vec![Precision::F32, Precision::Bf16, Precision::Int16, Precision::Int8];
        return Subject { device: Device::flex(), precisions };
    }
    let (api, index) = name.split_once(':').unwrap_or((&name, "0"));
    let api = Api::ALL.into_iter().find(|known| known.to_string() == api).expect("a known API");
    let gpu = api.gpus().into_iter().nth(index.parse().expect("a number")).expect("the GPU exists");
    let bf16 = gpu.start().expect("the GPU works").bf16.then_some(Precision::Bf16);
    Subject { device: gpu.device, precisions: [Precision::F32].into_iter().chain(bf16).collect() }
});
