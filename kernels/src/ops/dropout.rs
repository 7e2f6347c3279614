//! Dropout whose mask is a hash of a seed and the position, so it is never stored.

use burn::{
    backend::{Backend, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::extension::{Operation, apply};

/// One dropout mask. The same rate and seed give the same mask on every device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    pub(crate) key: u32,
    /// Positions whose hash is below this are dropped.
    pub(crate) threshold: u32,
    /// What the others are multiplied by.
    pub(crate) scale: f32,
}

/// The multipliers of the position hash: the golden ratio, then Chris Wellons's `lowbias32`.
pub(crate) const MULTIPLIERS: [u32; 3] = [0x9e37_79b1, 0x7feb_352d, 0x846c_a68b];

impl Dropout {
    /// Keeps everything.
    pub const OFF: Self = Self { key: 0, threshold: 0, scale: 1.0 };

    /// Drops a share `rate` of the positions.
    ///
    /// # Panics
    /// Unless `0 <= rate < 1`.
    pub fn new(rate: f32, seed: u64) -> Self {
        assert!((0.0..1.0).contains(&rate), "dropout rate {rate} is outside [0, 1)");
        let mixed = (seed ^ (seed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        Self {
            key: ((mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32,
            threshold: (f64::from(rate) * 2f64.powi(32)) as u32,
            scale: 1.0 / (1.0 - rate),
        }
    }

    pub(crate) fn is_off(self) -> bool {
        self.threshold == 0
    }

    /// What the value at `position` is multiplied by.
    #[inline(always)]
    pub(crate) fn factor(self, position: u32) -> f32 {
        let hash = position.wrapping_mul(MULTIPLIERS[0]).wrapping_add(self.key);
        let hash = (hash ^ (hash >> 16)).wrapping_mul(MULTIPLIERS[1]);
        let hash = (hash ^ (hash >> 15)).wrapping_mul(MULTIPLIERS[2]);
        if hash < self.threshold { 0.0 } else { self.scale }
    }
}

/// Zeroes the positions that `mask` drops, and scales the rest to keep the mean.
pub fn dropout(x: Tensor<2>, mask: Dropout) -> Tensor<2> {
    if mask.is_off() { x } else { apply!(apply1, mask, x) }
}

pub(crate) trait Body: Backend {
    fn dropout(x: FloatTensor<Self>, mask: Dropout) -> FloatTensor<Self>;
}

impl Operation<1> for Dropout {
    type Saved<B: Bodies> = ();

    fn forward<B: Bodies>(&self, [x]: [FloatTensor<B>; 1]) -> (FloatTensor<B>, ()) {
        (B::dropout(x, *self), ())
    }

    fn backward<B: Bodies>(self, (): (), gradient: FloatTensor<B>) -> [FloatTensor<B>; 1] {
        [B::dropout(gradient, self)]
    }
}
