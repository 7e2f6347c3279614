use burn::backend::{Flex, flex::FlexTensor};
use rayon::prelude::*;

use super::{PIECE, matrix::owned, vector::vectorized};
use crate::{Dropout, ops::dropout::Body};

impl Body for Flex {
    fn dropout(x: FlexTensor, mask: Dropout) -> FlexTensor {
        let mut x = owned(x);
        let pieces = x.storage_mut().par_chunks_mut(PIECE).enumerate();
        pieces.for_each(|(index, piece)| apply(mask, piece, index * PIECE));
        x
    }
}

/// Applies `mask` to `values`, the first of which stands at position `start`.
pub(super) fn apply(mask: Dropout, values: &mut [f32], start: usize) {
    if mask.is_off() {
        return;
    }
    vectorized(
        #[inline(always)]
        || {
            for (offset, value) in values.iter_mut().enumerate() {
                *value *= mask.factor((start as u32).wrapping_add(offset as u32));
            }
        },
    );
}
