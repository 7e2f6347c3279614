//! Memory for results, reused so that each step doesn't fault the same pages in again.

use std::{
    mem::{self, MaybeUninit},
    ops::{Deref, DerefMut},
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn::{
    backend::{
        Shape,
        flex::{FlexTensor, Layout},
    },
    tensor::{AllocationProperty, Bytes, DType},
};
use cubecl_environment::bytes::{AccessError, AccessPolicy, AllocationController};

/// The allocator serves smaller requests well.
const SMALLEST_POOLED: usize = 1 << 13;
/// Numbers in a cache line.
const LINE: usize = 16;

/// Free allocations, shortest first.
static POOL: Mutex<Vec<Vec<f32>>> = Mutex::new(Vec::new());

fn pool() -> MutexGuard<'static, Vec<Vec<f32>>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the memory that CPU operations keep for reuse to the operating system.
pub fn release_buffers() {
    pool().clear();
}

/// Numbers that start on a cache line. A new buffer holds whatever was last written there.
#[derive(Debug)]
pub(super) struct Buffer {
    memory: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Self {
        let memory = reuse(len + LINE).unwrap_or_else(|| vec![0.0; len + LINE]);
        Self { start: memory.as_ptr().align_offset(LINE * size_of::<f32>()), memory, len }
    }

    pub fn words(&self) -> &[u32] {
        bytemuck::cast_slice(self)
    }

    pub fn words_mut(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(self)
    }

    pub fn into_tensor(self, shape: impl Into<Shape>) -> FlexTensor {
        let (shape, bytes) = (shape.into(), size_of_val(&*self));
        assert_eq!(shape.num_elements(), self.len);
        // SAFETY: the controller's memory is exactly `bytes` initialised bytes.
        let bytes = unsafe { Bytes::from_controller(Box::new(self), bytes) };
        FlexTensor::new(bytes, Layout::contiguous(shape), DType::F32)
    }
}

fn reuse(len: usize) -> Option<Vec<f32>> {
    if len < SMALLEST_POOLED {
        return None;
    }
    let mut pool = pool();
    let fit = pool.partition_point(|free| free.len() < len);
    if pool.get(fit).is_some_and(|free| free.len() <= 3 * len) {
        return Some(pool.remove(fit));
    }
    // The new allocation takes the place of a smaller one, so varied sizes don't pile up.
    if fit > 0 {
        pool.remove(fit - 1);
    }
    None
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.memory.len() >= SMALLEST_POOLED {
            let mut pool = pool();
            // Ahead of its equals, so that the buffer still in cache is the next one used.
            let place = pool.partition_point(|free| free.len() < self.memory.len());
            pool.insert(place, mem::take(&mut self.memory));
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.memory[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.start..][..self.len]
    }
}

impl AllocationController for Buffer {
    fn alloc_align(&self) -> usize {
        16
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Other
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: the same bytes, which are all initialised, and are only read.
        Ok(unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), size_of_val(&**self)) })
    }

    unsafe fn memory_mut(
        &mut self,
        _: AccessPolicy,
    ) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        let bytes = size_of_val(&**self);
        // SAFETY: the same bytes; the caller promises to write only initialised ones.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), bytes) })
    }
}
