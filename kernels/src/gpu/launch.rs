//! What every launch needs: buffers, vector sizes and grids.

use std::sync::PoisonError;

use burn::{
    backend::{Shape, TensorMetadata, cubecl::dtype_to_storage_type},
    tensor::DType,
};
use burn_cubecl::{
    kernel::into_contiguous, ops::numeric::empty_device_contiguous_dtype, tensor::CubeTensor,
};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

use crate::indices::Indices;

/// Units in a cube. WebGPU promises no more.
pub(super) const UNITS: usize = 256;

/// An unwritten, contiguous tensor on `beside`'s device.
pub(super) fn empty(beside: &CubeTensor, shape: impl Into<Shape>, dtype: DType) -> CubeTensor {
    empty_device_contiguous_dtype(beside.client.clone(), beside.device.clone(), shape.into(), dtype)
}

/// An output that the kernel writes only if `wanted`. Otherwise a stand-in fills its place.
pub(super) fn optional(
    wanted: bool,
    beside: &CubeTensor,
    shape: impl Into<Shape>,
    dtype: DType,
) -> CubeTensor {
    empty(beside, if wanted { shape.into() } else { [8].into() }, dtype)
}

/// `tensor` if it is contiguous and nothing else holds it, else a copy that is.
pub(super) fn owned(tensor: CubeTensor) -> CubeTensor {
    let tensor = into_contiguous(tensor);
    if tensor.can_mut() { tensor } else { into_contiguous(tensor.copy()) }
}

pub(super) fn buffer(tensor: &CubeTensor) -> BufferArg {
    tensor.clone().into_buffer_arg()
}

pub(super) fn element(tensor: &CubeTensor) -> ElemType {
    dtype_to_storage_type(tensor.dtype)
}

pub(super) fn count(tensor: &CubeTensor) -> usize {
    tensor.shape().num_elements()
}

/// `indices` on `beside`'s device.
pub(super) fn uploaded(indices: &Indices, beside: &CubeTensor) -> BufferArg {
    let mut slot = indices.uploaded.lock().unwrap_or_else(PoisonError::into_inner);
    slot.take_if(|tensor| tensor.device != beside.device);
    buffer(slot.get_or_insert_with(|| {
        // A buffer can't be empty.
        let values = if indices.is_empty() { &[0] } else { &indices[..] };
        let (client, handle) =
            (beside.client.clone(), beside.client.create_from_slice(bytemuck::cast_slice(values)));
        CubeTensor::new_contiguous(
            client,
            beside.device.clone(),
            [values.len()].into(),
            handle,
            DType::U32,
        )
    }))
}

/// How many numbers a unit can load at once from rows of `width`.
pub(super) fn vector_size(width: usize) -> usize {
    if width.is_multiple_of(4) { 4 } else { 1 }
}

pub(super) fn units(count: usize) -> CubeDim {
    CubeDim::new_1d(count as u32)
}

pub(super) fn grid(x: usize, y: usize, z: usize) -> CubeCount {
    CubeCount::Static(x as u32, y as u32, z as u32)
}

/// Enough cubes of [`UNITS`] for one unit an item.
pub(super) fn cover(items: usize, beside: &CubeTensor) -> CubeCount {
    calculate_cube_count_elemwise(&beside.client, items.max(1), units(UNITS))
}
