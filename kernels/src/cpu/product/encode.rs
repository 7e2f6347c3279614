//! Rounds matrices to narrow numbers, several to a 32-bit word.
//!
//! A product pairs *lines*: rows of the left matrix with columns of the right one. A line is cut
//! into blocks, and each block is stored as a header followed by its words.
//!
//! Scales bound a block's Euclidean norm as well as its largest number. By the Cauchy-Schwarz
//! inequality no sum over a block can then overflow, so the kernel needs no wider accumulator.

use std::ops::Range;

use super::super::{
    matrix::Matrix,
    vector::{dot, fold_lanes, larger},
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

pub(super) const WEIGHT_ZERO: i16 = 64;
pub(super) const INT8_BLOCK: usize = 64;
pub(super) const PAIR_BLOCK: usize = 256;

// Rounding adds at most sqrt(32) / 2 to a half's norm, and (128 + 2.83) (247 + 2.83) < 2^15.
const WEIGHT_NORM: f32 = 128.0;
const ACTIVATION_NORM: f32 = 247.0;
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
            let (blocks, rest) = numbers.as_chunks();
            let outputs = words.as_chunks_mut().0;
            for (block, output) in blocks.iter().zip(&mut *outputs) {
                activation_block(block, output);
            }
            if !rest.is_empty() {
                let mut padded = [0.0; INT8_BLOCK];
                padded[..rest.len()].copy_from_slice(rest);
                activation_block(&padded, &mut outputs[blocks.len()]);
            }
            return;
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
        let mut scales = column_squares(lines, rows.clone());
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

/// The nearest integer, in the low bits: adding 1.5 * 2^23 leaves no room for a fraction.
#[inline(always)]
fn rounded(x: f32) -> u32 {
    (x + 12_582_912.0).to_bits()
}

#[inline(always)]
fn column_squares(lines: Matrix, rows: impl Iterator<Item = usize>) -> Vec<f32> {
    let mut squares = vec![0.0; lines.columns];
    for row in rows {
        squares.iter_mut().zip(lines.row(row)).for_each(|(sum, x)| *sum += x * x);
    }
    squares
}

#[inline(always)]
fn activation_block(numbers: &[f32; INT8_BLOCK], words: &mut [u32; INT8_BLOCK / 4 + 2]) {
    let quarters = numbers.as_chunks::<16>().0;
    let (mut largest, mut squares) = ([0.0; 16], [0.0; 16]);
    for quarter in quarters {
        for lane in 0..16 {
            largest[lane] = larger(largest[lane], quarter[lane].abs());
            squares[lane] += quarter[lane] * quarter[lane];
        }
    }
    let largest = fold_lanes(largest, larger).into_iter().fold(0.0, larger);
    let [a, b, c, d] = fold_lanes(squares, |a, b| a + b);
    let norm = larger(1e-17, larger(a + b, c + d).sqrt());
    let scale = larger(largest * (1.0 / 127.0), norm * (1.0 / ACTIVATION_NORM));
    let inverse = scale.recip();
    let mut sums = [0u32; 16];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words[2..]);
    for (bytes, quarter) in bytes.as_chunks_mut::<16>().0.iter_mut().zip(quarters) {
        for lane in 0..16 {
            let number = rounded(quarter[lane] * inverse);
            bytes[lane] = number as u8;
            sums[lane] = sums[lane].wrapping_sub(number);
        }
    }
    let [a, b, c, d] = fold_lanes(sums, u32::wrapping_add);
    words[0] = scale.to_bits();
    words[1] = a.wrapping_add(b) & 0xffff | c.wrapping_add(d) << 16;
}

/// Encodes whole columns as `Int8` right lines, a word of each at a time, and returns their scales.
#[inline(always)]
pub(super) fn weight_columns(lines: Matrix, mut emit: impl FnMut(usize, &[u32])) -> Vec<f32> {
    let zeros = vec![0.0; lines.columns];
    let mut scales = vec![1e-20; lines.columns];
    for start in (0..lines.rows).step_by(INT8_BLOCK) {
        let block: Range<usize> = start..lines.rows.min(start + INT8_BLOCK);
        for half in 0..2 {
            let squares = column_squares(lines, block.clone().filter(|row| row % 4 / 2 == half));
            for (scale, squares) in scales.iter_mut().zip(squares) {
                *scale = larger(*scale, squares.sqrt() * (1.0 / WEIGHT_NORM));
            }
        }
        for row in block {
            for (scale, x) in scales.iter_mut().zip(lines.row(row)) {
                *scale = larger(*scale, x.abs() * (1.0 / f32::from(WEIGHT_ZERO - 1)));
            }
        }
    }
    let inverses: Vec<f32> = scales.iter().map(|scale| scale.recip()).collect();
    let mut words = vec![0; lines.columns];
    for step in 0..Encoding::Int8.steps(lines.rows) {
        words.fill(0);
        for (byte, row) in (4 * step..4 * step + 4).enumerate() {
            let numbers = if row < lines.rows { lines.row(row) } else { &zeros };
            for ((word, x), inverse) in words.iter_mut().zip(numbers).zip(&inverses) {
                *word |=
                    (rounded(x * inverse).wrapping_add(WEIGHT_ZERO as u32) & 0x7f) << (8 * byte);
            }
        }
        emit(step, &words);
    }
    scales
}
