//! What differs from one forward pass to the next.

use hanspan_kernels::{Dropout, Precision};

/// The precision of a forward pass and, in training, the seed of its dropout masks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub(super) precision: Precision,
    seed: Option<u64>,
}

impl Pass {
    /// A pass without dropout.
    pub fn inference(precision: Precision) -> Self {
        Self { precision, seed: None }
    }

    /// A pass with dropout. Give each step its own seed; consecutive numbers will do.
    pub fn training(precision: Precision, seed: u64) -> Self {
        Self { precision, seed: Some(seed) }
    }

    /// The pass for one part of a module, whose masks are independent of every other part's.
    pub(super) fn at(self, site: usize) -> Self {
        Self { seed: self.seed.map(|seed| derive_seed(seed, site as u64)), ..self }
    }

    pub(super) fn dropout(self, rate: f32) -> Dropout {
        self.seed.filter(|_| rate > 0.0).map_or(Dropout::OFF, |seed| Dropout::new(rate, seed))
    }
}

/// A seed unrelated to `seed`, and to that of any other `site`. The constants are SplitMix64's.
pub(super) fn derive_seed(seed: u64, site: u64) -> u64 {
    let z = seed.wrapping_add(site.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}
