//! The GPU interfaces that this build has, and the devices that each of them finds.

use std::fmt;

use burn::tensor::Device;

/// A way to reach GPUs. Each is a Cargo feature of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// NVIDIA's driver, with kernels compiled by NVRTC.
    Cuda,
    /// Vulkan, with SPIR-V kernels.
    Vulkan,
    /// Apple's Metal.
    Metal,
    /// Whichever interface wgpu prefers, with WGSL kernels unless a feature above is on.
    Wgpu,
}

/// A device that an [`Api`] lists. It may still fail to start: see [`Gpu::start`].
#[derive(Clone, Debug)]
pub struct Gpu {
    /// Burn's name for it.
    pub device: Device,
    /// Whether it is emulated on the CPU, and so only good for tests.
    pub is_software: bool,
}

/// What a working GPU can do.
#[derive(Clone, Debug)]
pub struct Abilities {
    /// The product's name.
    pub name: String,
    /// Whether it has matrix instructions for bfloat16.
    pub bf16: bool,
    /// The largest tensor, in bytes.
    pub largest_buffer: u64,
}

impl Api {
    /// All of them, fastest first.
    pub const ALL: [Self; 4] = [Self::Cuda, Self::Metal, Self::Vulkan, Self::Wgpu];

    /// Whether its feature was on when this crate was built.
    pub fn is_built(self) -> bool {
        match self {
            Self::Cuda => cfg!(feature = "cuda"),
            Self::Vulkan => cfg!(feature = "vulkan"),
            Self::Metal => cfg!(feature = "metal"),
            Self::Wgpu => cfg!(feature = "wgpu"),
        }
    }

    /// Its devices, fastest kind first. Empty without a driver.
    pub fn gpus(self) -> Vec<Gpu> {
        cfg_select! {
            feature = "gpu" => crate::gpu::devices::list(self),
            _ => Vec::new(),
        }
    }
}

impl Gpu {
    /// Compiles and runs a kernel, and returns the device's abilities or what went wrong.
    pub fn start(&self) -> Result<Abilities, String> {
        cfg_select! {
            feature = "gpu" => crate::gpu::devices::start(&self.device),
            _ => Err("this build has no GPU backend".into()),
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
            Self::Wgpu => "wgpu",
        })
    }
}
