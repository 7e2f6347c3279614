//! The operations' bodies in CubeCL: one source for CUDA, Vulkan, Metal and WebGPU.
//!
//! Sizes that vary from batch to batch are run-time arguments, so a new length compiles nothing.

#![expect(clippy::needless_range_loop, reason = "kernels can't iterate over slices")]
#![expect(clippy::collapsible_if, reason = "an outer test may be settled when compiling")]

mod adam;
mod attention;
mod broadcast;
mod crf;
pub(crate) mod devices;
mod dropout;
mod launch;
mod linear;
mod lookup;
mod lstm;
mod norm;
mod product;
mod reduce;

impl crate::ops::Bodies for burn_cubecl::CubeBackend {}
