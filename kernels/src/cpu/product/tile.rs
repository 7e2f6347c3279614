//! The innermost loop of narrow products, written once for every encoding and instruction set.

use super::{
    super::disjoint::Disjoint,
    encode::{Encoding, INT8_BLOCK, PAIR_BLOCK},
};

/// Columns in a panel: one cache line of words.
pub(super) const PANEL: usize = 16;

/// Left lines, against the panels of as many columns as the kernel takes.
pub(super) struct Band<'a> {
    pub left: &'a [u32],
    pub rows: usize,
    pub depth: usize,
    pub right: &'a [u32],
    /// One for each column that is stored.
    pub scales: &'a [f32],
    /// Words to fetch into the cache meanwhile: weights come from main memory.
    pub upcoming: &'a [u32],
    pub output: &'a Disjoint<'a, f32>,
    /// Where the first row's results go, and how far on the next row's do.
    pub start: usize,
    pub stride: usize,
}

/// As many of a band's lines as have their sums in registers at once.
struct Tile {
    left: *const u32,
    right: *const u32,
    depth: usize,
    upcoming: *const u32,
    /// Cache lines of `upcoming` to fetch for each block.
    fetches: usize,
}

/// A tile's results, with room for the largest.
#[repr(align(64))]
struct Sums([[f32; 3 * PANEL]; 8]);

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
    pub compiled: unsafe fn(&Band),
}

impl Kernel {
    /// # Safety
    /// Nothing else may be using the band's part of the output.
    pub unsafe fn run(&self, band: &Band) {
        let [left, right] = self.encoding.line_words(band.depth);
        assert_eq!([band.left.len(), band.right.len()], [band.rows * left, self.columns * right]);
        // SAFETY: the lengths were just checked, and kernels are only made for this CPU.
        unsafe { (self.compiled)(band) }
    }
}

/// A [`Kernel`] for `$dot` with up to `$rows` rows of `$vectors` vectors.
macro_rules! kernel {
    ($dot:ty, $rows:literal x $vectors:literal $(, $features:literal)?) => {{
        $(#[target_feature(enable = $features)])?
        unsafe fn compiled(band: &Band) {
            // SAFETY: by `Kernel::run`.
            unsafe { multiply::<$dot, $rows, $vectors>(band) }
        }
        let columns = $vectors * <<$dot as Dot>::Vector as Vector>::LANES;
        Kernel { encoding: <$dot>::ENCODING, rows: $rows, columns, compiled }
    }};
}

pub(super) use kernel;

/// The words in a block's left header, and the most words after it.
const fn block_words(encoding: Encoding) -> (usize, usize) {
    match encoding {
        Encoding::Int8 => (2, INT8_BLOCK / 4),
        _ => (1, PAIR_BLOCK / 2),
    }
}

/// # Safety
/// The CPU has `D`'s instructions, and [`Kernel::run`]'s conditions hold.
#[inline(always)]
pub(super) unsafe fn multiply<D: Dot, const ROWS: usize, const VECTORS: usize>(band: &Band) {
    let (line, tiles) = (D::ENCODING.line_words(band.depth)[0], band.rows.div_ceil(ROWS));
    let block = block_words(D::ENCODING).1;
    let blocks = D::ENCODING.steps(band.depth).div_ceil(block);
    let mut tile = Tile {
        left: band.left.as_ptr(),
        right: band.right.as_ptr(),
        depth: band.depth,
        upcoming: band.upcoming.as_ptr(),
        fetches: band.upcoming.len().div_ceil(PANEL * tiles * blocks).min(block),
    };
    // Even heights: a last tile of one row would take nearly as long as a full one.
    let (height, taller) = (band.rows / tiles, band.rows % tiles);
    let (mut sums, mut start) = (Sums([[0.0; 3 * PANEL]; 8]), band.start);
    for index in 0..tiles {
        let rows = height + usize::from(index < taller);
        // SAFETY: the band has `rows` more lines, and its part of the output is ours.
        unsafe {
            match rows {
                1 => sum::<D, 1, VECTORS>(&tile, &mut sums),
                2 => sum::<D, 2, VECTORS>(&tile, &mut sums),
                3 => sum::<D, 3, VECTORS>(&tile, &mut sums),
                4 if ROWS > 4 => sum::<D, 4, VECTORS>(&tile, &mut sums),
                5 if ROWS > 5 => sum::<D, 5, VECTORS>(&tile, &mut sums),
                6 if ROWS > 6 => sum::<D, 6, VECTORS>(&tile, &mut sums),
                7 if ROWS > 7 => sum::<D, 7, VECTORS>(&tile, &mut sums),
                _ => sum::<D, ROWS, VECTORS>(&tile, &mut sums),
            }
            for sums in &sums.0[..rows] {
                let (output, lanes) =
                    (band.output.part(start, band.scales.len()), D::Vector::LANES);
                if output.len() == VECTORS * lanes {
                    for offset in (0..VECTORS).map(|vector| vector * lanes) {
                        let [sum, scale] =
                            [sums.as_ptr(), band.scales.as_ptr()].map(|from| from.add(offset));
                        let scaled = D::Vector::load(sum.cast())
                            .mul_add(Vector::load(scale.cast()), Vector::splat(0));
                        scaled.store(output.as_mut_ptr().add(offset).cast());
                    }
                } else {
                    output
                        .iter_mut()
                        .zip(sums)
                        .zip(band.scales)
                        .for_each(|((x, sum), scale)| *x = sum * scale);
                }
                start += band.stride;
            }
            tile.left = tile.left.add(rows * line);
        }
        tile.upcoming = tile.upcoming.wrapping_add(PANEL * tile.fetches * blocks);
    }
}

/// # Safety
/// The CPU has `D`'s instructions, and the tile has `ROWS` lines and `VECTORS` vectors of columns.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the arrays in registers")]
unsafe fn sum<D: Dot, const ROWS: usize, const VECTORS: usize>(tile: &Tile, results: &mut Sums) {
    let bytes = D::ENCODING == Encoding::Int8;
    let (header, block) = block_words(D::ENCODING);
    let [left_line, right_line] = D::ENCODING.line_words(tile.depth);
    let (mut remaining, lanes) = (D::ENCODING.steps(tile.depth), D::Vector::LANES);
    let column =
        |vector: usize| vector * lanes / PANEL * PANEL * right_line + vector * lanes % PANEL;
    let Tile { mut left, mut right, mut upcoming, fetches, .. } = *tile;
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
            let lines: [*const u32; ROWS] = std::array::from_fn(|row| left.add(row * left_line));
            // Otherwise the compiler gives each line a counter of its own in loops of unknown length.
            let lines = if bytes { lines } else { std::hint::black_box(lines) };
            for step in 0..steps {
                let mut weights = [zero; VECTORS];
                for vector in 0..VECTORS {
                    weights[vector] = D::Vector::load(right.add(step * PANEL + column(vector)));
                }
                for row in 0..ROWS {
                    let word = D::Vector::splat(*lines[row].add(step));
                    for vector in 0..VECTORS {
                        sums[row][vector] = D::step(sums[row][vector], word, weights[vector]);
                    }
                }
            }
            (left, right) = (left.add(steps), right.add(steps * PANEL));
            // Otherwise the compiler tries to keep the results in registers, and spills them all.
            std::hint::black_box(results);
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
