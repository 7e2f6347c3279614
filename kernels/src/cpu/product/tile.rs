//! The innermost loop of narrow products, written once for every encoding and instruction set.

use super::encode::{Encoding, INT8_BLOCK, PAIR_BLOCK};

/// Columns in a panel: one cache line of words.
pub(super) const PANEL: usize = 16;

/// A few left lines, against the panels of as many columns as the kernel takes.
pub(super) struct Tile<'a> {
    pub left: &'a [u32],
    pub rows: usize,
    pub depth: usize,
    pub right: &'a [u32],
    /// Words to fetch into the cache meanwhile: weights come from main memory.
    pub upcoming: &'a [u32],
}

/// A tile's results, with room for the largest.
#[repr(align(64))]
pub(super) struct Sums(pub [[f32; 3 * PANEL]; 8]);

impl Default for Sums {
    fn default() -> Self {
        Self([[0.0; 3 * PANEL]; 8])
    }
}

/// A register of 32-bit lanes.
///
/// # Safety
/// Every method needs the instructions that the type stands for, and valid pointers.
pub(super) trait Vector: Copy {
    const LANES: usize;

    unsafe fn load(from: *const u32) -> Self;
    unsafe fn store(self, to: *mut u32);
    unsafe fn splat(word: u32) -> Self;
    /// `self * factor + term`, as f32, rounded once.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    unsafe fn prefetch(_: *const u32) {}
}

/// How one instruction set sums products of one encoding's words. Safety is as for [`Vector`].
pub(super) trait Dot {
    type Vector: Vector;
    const ENCODING: Encoding;

    /// The sums before a block, given the last word of its left header.
    #[inline(always)]
    unsafe fn start(_header: u32) -> Self::Vector {
        unsafe { Self::Vector::splat(0) }
    }
    unsafe fn step(sums: Self::Vector, left: Self::Vector, right: Self::Vector) -> Self::Vector;
    /// The sums as f32.
    unsafe fn finish(sums: Self::Vector) -> Self::Vector;
}

/// The tile loop, compiled for one encoding and one instruction set that this CPU has.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub encoding: Encoding,
    pub rows: usize,
    pub columns: usize,
    pub compiled: unsafe fn(&Tile, &mut Sums),
}

impl Kernel {
    #[inline]
    pub fn run(&self, tile: &Tile, sums: &mut Sums) {
        let [left, right] = self.encoding.line_words(tile.depth);
        assert!((1..=self.rows).contains(&tile.rows));
        assert_eq!([tile.left.len(), tile.right.len()], [tile.rows * left, self.columns * right]);
        // SAFETY: the lengths were just checked, and kernels are only made for this CPU.
        unsafe { (self.compiled)(tile, sums) }
    }
}

/// A [`Kernel`] for `$dot` with up to `$rows` rows of `$vectors` vectors.
macro_rules! kernel {
    ($dot:ty, $rows:literal x $vectors:literal $(, $features:literal)?) => {{
        $(#[target_feature(enable = $features)])?
        unsafe fn compiled(tile: &Tile, sums: &mut Sums) {
            // SAFETY: by `Kernel::run`.
            unsafe {
                match tile.rows {
                    1 => multiply::<$dot, 1, $vectors>(tile, sums),
                    2 => multiply::<$dot, 2, $vectors>(tile, sums),
                    3 => multiply::<$dot, 3, $vectors>(tile, sums),
                    4 if $rows > 4 => multiply::<$dot, 4, $vectors>(tile, sums),
                    5 if $rows > 5 => multiply::<$dot, 5, $vectors>(tile, sums),
                    6 if $rows > 6 => multiply::<$dot, 6, $vectors>(tile, sums),
                    7 if $rows > 7 => multiply::<$dot, 7, $vectors>(tile, sums),
                    _ => multiply::<$dot, $rows, $vectors>(tile, sums),
                }
            }
        }
        let columns = $vectors * <<$dot as Dot>::Vector as Vector>::LANES;
        Kernel { encoding: <$dot>::ENCODING, rows: $rows, columns, compiled }
    }};
}

pub(super) use kernel;

/// # Safety
/// The CPU has `D`'s instructions, and the tile holds `ROWS` lines and `VECTORS` vectors of columns.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the arrays in registers")]
pub(super) unsafe fn multiply<D: Dot, const ROWS: usize, const VECTORS: usize>(
    tile: &Tile,
    results: &mut Sums,
) {
    let bytes = D::ENCODING == Encoding::Int8;
    let (header, block) = if bytes { (2, INT8_BLOCK / 4) } else { (1, PAIR_BLOCK / 2) };
    let [left_line, right_line] = D::ENCODING.line_words(tile.depth);
    let (mut remaining, lanes) = (D::ENCODING.steps(tile.depth), D::Vector::LANES);
    let column =
        |vector: usize| vector * lanes / PANEL * PANEL * right_line + vector * lanes % PANEL;
    let (mut left, mut right) = (tile.left.as_ptr(), tile.right.as_ptr());
    let fetches = tile.upcoming.len().div_ceil(PANEL * remaining.div_ceil(block)).min(2 * block);
    let mut upcoming = tile.upcoming.as_ptr();
    let results = results.0.as_mut_ptr();
    // SAFETY: `left` and `right` walk once along their lines, and `Sums` fits the largest tile.
    unsafe {
        let zero = D::Vector::splat(0);
        let result = |row: usize, vector: usize| results.add(row).cast::<u32>().add(vector * lanes);
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                zero.store(result(row, vector));
            }
        }
        while remaining > 0 {
            let steps = if bytes { block } else { remaining.min(block) };
            let (left_scales, right_scales) = (left, right);
            let mut sums = [[zero; VECTORS]; ROWS];
            for row in 0..ROWS {
                sums[row] = [D::start(*left.add(row * left_line + header - 1)); VECTORS];
            }
            left = left.add(header);
            right = right.add(if bytes { 0 } else { PANEL });
            for _ in 0..fetches {
                D::Vector::prefetch(upcoming);
                upcoming = upcoming.wrapping_add(PANEL);
            }
            for _ in 0..steps {
                let mut weights = [zero; VECTORS];
                for vector in 0..VECTORS {
                    weights[vector] = D::Vector::load(right.add(column(vector)));
                }
                for row in 0..ROWS {
                    let word = D::Vector::splat(*left.add(row * left_line));
                    for vector in 0..VECTORS {
                        sums[row][vector] = D::step(sums[row][vector], word, weights[vector]);
                    }
                }
                (left, right) = (left.add(1), right.add(PANEL));
            }
            for row in 0..ROWS {
                let scale = D::Vector::splat(*left_scales.add(row * left_line));
                for vector in 0..VECTORS {
                    let mut sum = D::finish(sums[row][vector]);
                    if D::ENCODING == Encoding::Int16 {
                        sum = sum.mul_add(D::Vector::load(right_scales.add(column(vector))), zero);
                    }
                    sum.mul_add(scale, D::Vector::load(result(row, vector)))
                        .store(result(row, vector));
                }
            }
            remaining -= steps;
        }
    }
}
