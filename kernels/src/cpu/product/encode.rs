//! Rounds matrices to narrow numbers, several to a 32-bit word.
//!
//! A product pairs *lines*: rows of the left matrix with columns of the right one. A line is cut
//! into blocks, and each block is stored as a header followed by its words.
//!
//! Scales bound a block's Euclidean norm as well as its largest number. By the Cauchy-Schwarz
//! inequality no sum over a block can then overflow, so the kernel needs no wider accumulator.

use super::{
    super::{
        matrix::Matrix,
        vector::{dot, larger},
    },
    int8,
};
use crate::Precision;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    /// The header is a scale of one.
    Bf16,
    /// The header is the block's scale.
    Int16,
    /// On the left, signed bytes under a header of the block's scale and its halves' negated sums.
    /// On the right, 7-bit numbers plus [`WEIGHT_ZERO`], with no header and one scale a column.
    ///
    /// A block's *halves* are the first two bytes of its words, and the last two. AVX2 sums each
    /// half in 16 bits, which makes it twice as fast as widening every product would.
    Int8,
}

/// Columns that are encoded together: long enough runs for the prefetcher, few enough for the cache.
pub(super) const STRIP: usize = 256;
pub(super) const WEIGHT_ZERO: i16 = 64;
pub(super) const INT8_BLOCK: usize = 64;
pub(super) const PAIR_BLOCK: usize = 256;

// No number exceeds its block's norm, and 32,000^2 < 2^31.
const INT16_NORM: f32 = 32_000.0;

impl Encoding {
    pub fn of(precision: Precision) -> Option<Self> {
        match precision {
            Precision::F32 => None,
            Precision::Bf16 => Some(Self::Bf16),
            Precision::Int16 => Some(Self::Int16),
            Precision::Int8 => Some(Self::Int8),
        }
    }

    /// The words of numbers in a line of `depth` numbers.
    pub fn steps(self, depth: usize) -> usize {
        match self {
            Self::Int8 => depth.next_multiple_of(INT8_BLOCK) / 4,
            _ => depth.div_ceil(2),
        }
    }

    /// The words in a line of `depth` numbers, headers included: on the left, and on the right.
    pub fn line_words(self, depth: usize) -> [usize; 2] {
        let steps = self.steps(depth);
        match self {
            Self::Int8 => [steps + 2 * depth.div_ceil(INT8_BLOCK), steps],
            _ => [steps + depth.div_ceil(PAIR_BLOCK); 2],
        }
    }

    /// The scale of a 16-bit block with this sum of squares.
    #[inline(always)]
    fn pair_scale(self, squares: f32) -> f32 {
        // The floor covers numbers whose squares underflow.
        if self == Self::Int16 { larger(1e-17, squares.sqrt()) / INT16_NORM } else { 1.0 }
    }

    #[inline(always)]
    fn pair(self, low: f32, high: f32) -> u32 {
        let narrow = |x: f32| match self {
            Self::Int16 => rounded(x) & 0xffff,
            _ => x.to_bits().wrapping_add(0x7fff + (x.to_bits() >> 16 & 1)) >> 16,
        };
        narrow(low) | narrow(high) << 16
    }

    /// Encodes a line whose numbers are contiguous. For `Int8`, as a left line.
    #[inline(always)]
    pub fn line(self, numbers: &[f32], words: &mut [u32]) {
        if self == Self::Int8 {
            return int8::left_line(numbers, words);
        }
        for (block, words) in numbers.chunks(PAIR_BLOCK).zip(words.chunks_mut(PAIR_BLOCK / 2 + 1)) {
            let scale = self.pair_scale(dot(block, block));
            let (inverse, (pairs, rest)) = (scale.recip(), block.as_chunks());
            words[0] = scale.to_bits();
            for (word, [low, high]) in words[1..].iter_mut().zip(pairs) {
                *word = self.pair(low * inverse, high * inverse);
            }
            if let [last] = rest {
                words[1 + pairs.len()] = self.pair(last * inverse, 0.0);
            }
        }
    }

    /// Encodes one 16-bit block of each column of `lines`, a word of every column at a time.
    #[inline(always)]
    pub fn columns(self, lines: Matrix, block: usize, mut emit: impl FnMut(usize, &[u32])) {
        let rows = block * PAIR_BLOCK..lines.rows.min((block + 1) * PAIR_BLOCK);
        let (first, zeros) = (block * (PAIR_BLOCK / 2 + 1), vec![0.0; lines.columns]);
        let mut scales = vec![0.0; lines.columns];
        for row in rows.clone() {
            scales.iter_mut().zip(lines.row(row)).for_each(|(squares, x)| *squares += x * x);
        }
        scales.iter_mut().for_each(|scale| *scale = self.pair_scale(*scale));
        emit(first, bytemuck::cast_slice(&scales));
        scales.iter_mut().for_each(|scale| *scale = scale.recip());
        let mut words = vec![0; lines.columns];
        for (step, row) in rows.step_by(2).enumerate() {
            let high = if row + 1 < lines.rows { lines.row(row + 1) } else { &zeros };
            for (((word, low), high), inverse) in
                words.iter_mut().zip(lines.row(row)).zip(high).zip(&scales)
            {
                *word = self.pair(low * inverse, high * inverse);
            }
            emit(first + 1 + step, &words);
        }
    }
}

/// 1.5 * 2^23. Adding it leaves no room for a fraction.
const ROUNDING: f32 = 12_582_912.0;

/// The nearest integer, in the low bits.
#[inline(always)]
pub(super) fn rounded(x: f32) -> u32 {
    (x + ROUNDING).to_bits()
}
