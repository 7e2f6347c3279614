//! Finding GPUs, and checking that one works.

use std::sync::Once;

use burn::tensor::{Device, Tensor};
use burn_cubecl::CubeBackend;
use cubecl::config::{
    CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig, streaming::StreamPolicy,
};

use super::product::has_matrix_units;
use crate::{Abilities, Api, Gpu, catch_failure, extension::primitive, squared_norm};

/// Keeps compiled kernels in the user's cache, unless the program has set CubeCL up itself.
fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
        config.compilation.cache = true;
        if matches!(config.environment.path, CacheConfig::Target) {
            config.environment.path = CacheConfig::Global;
        }
        // By default each thread gets a stream, with a memory pool of its own.
        config.streaming.policy = StreamPolicy::Single;
        CubeClRuntimeConfig::try_set(config);
    });
}

pub(crate) fn list(api: Api) -> Vec<Gpu> {
    configure();
    let devices = catch_failure(|| match api {
        // Burn's own listing of CUDA devices would start every other interface too.
        #[cfg(feature = "cuda")]
        Api::Cuda => {
            let first = cubecl::Device::Cuda(cubecl::cuda::CudaDevice::new(0)).to_id();
            (0..cubecl::Device::enumerate(first).len()).map(Device::cuda).collect()
        }
        #[cfg(feature = "vulkan")]
        Api::Vulkan => Device::enumerate(burn::tensor::DeviceType::Vulkan).into_vec(),
        #[cfg(feature = "metal")]
        Api::Metal => Device::enumerate(burn::tensor::DeviceType::Metal).into_vec(),
        #[cfg(feature = "wgpu")]
        Api::Wgpu => Device::enumerate(burn::tensor::DeviceType::Wgpu).into_vec(),
        #[allow(unreachable_patterns, reason = "unless every feature is on")]
        _ => Vec::new(),
    });
    let devices = devices.unwrap_or_default().into_iter();
    devices.map(|device| Gpu { is_software: is_software(&device), device }).collect()
}

fn is_software(device: &Device) -> bool {
    match device.as_dispatch() {
        #[cfg(any(feature = "vulkan", feature = "metal", feature = "wgpu"))]
        burn::backend::DispatchDevice::Cube(burn_cubecl::CubeDevice::Wgpu(device)) => {
            device.kind == cubecl::wgpu::WgpuDeviceKind::Cpu
        }
        _ => false,
    }
}

pub(crate) fn start(device: &Device) -> Result<Abilities, String> {
    catch_failure(|| {
        let sides = Tensor::<1>::from_floats([3.0, 4.0], device);
        let client = primitive::<CubeBackend, 1>(sides.clone()).client;
        let square = squared_norm(&[sides]).into_scalar::<f32>();
        let properties = client.properties();
        let abilities = Abilities {
            name: properties.identity.name.clone(),
            bf16: has_matrix_units(&client),
            largest_buffer: properties.memory.max_page_size,
        };
        (square == 25.0).then_some(abilities).ok_or(format!("it found 3² + 4² to be {square}"))
    })?
}
