//! Index lists that live on the host and follow their tensors to a GPU.

use std::{ops::Deref, sync::Arc};

/// Indices that are uploaded once, when a GPU kernel first asks for them.
#[derive(Clone, Debug)]
pub(crate) struct Indices {
    values: Arc<[u32]>,
    #[cfg(feature = "gpu")]
    pub(crate) uploaded: Arc<std::sync::Mutex<Option<burn_cubecl::tensor::CubeTensor>>>,
}

impl<T: Into<Arc<[u32]>>> From<T> for Indices {
    fn from(values: T) -> Self {
        Self {
            values: values.into(),
            #[cfg(feature = "gpu")]
            uploaded: Arc::default(),
        }
    }
}

impl Deref for Indices {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.values
    }
}

/// Zero, then the running totals of `sizes`.
pub(crate) fn offsets(sizes: impl IntoIterator<Item = usize>) -> Vec<u32> {
    let totals = sizes.into_iter().scan(0, |total, size| {
        *total += size;
        Some(u32::try_from(*total).expect("a batch has fewer than 2^32 elements"))
    });
    std::iter::once(0).chain(totals).collect()
}
