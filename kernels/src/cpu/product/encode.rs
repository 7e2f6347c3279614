//! Rounds matrices to narrow numbers, several to a 32-bit word.
//!
//! A product pairs *lines*: rows of the left matrix with columns of the right one. A line is cut
//! into blocks, and each block is stored as a header followed by its words.
//!
//! Scales bound a block's Euclidean norm as well as its largest number. By the Cauchy-Schwarz
//! inequality no sum over a block can then overflow, so the kernel needs no wider accumulator.

use std::ops::Range;

use rten_simd::{
    Isa, Simd, SimdOp,
    ops::{BitOps, FloatOps, NumOps},
};

use super::super::{
    matrix::Matrix,
    vector::{dot, larger},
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
            return ActivationLine { numbers, words }.dispatch();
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

/// 1.5 * 2^23. Adding it leaves no room for a fraction.
const ROUNDING: f32 = 12_582_912.0;

/// The nearest integer, in the low bits.
#[inline(always)]
fn rounded(x: f32) -> u32 {
    (x + ROUNDING).to_bits()
}

#[inline(always)]
fn column_squares(lines: Matrix, rows: impl Iterator<Item = usize>) -> Vec<f32> {
    let mut squares = vec![0.0; lines.columns];
    for row in rows {
        squares.iter_mut().zip(lines.row(row)).for_each(|(sum, x)| *sum += x * x);
    }
    squares
}

/// Encodes an `Int8` left line. The compiler doesn't vectorise these short reductions unaided.
struct ActivationLine<'a> {
    numbers: &'a [f32],
    words: &'a mut [u32],
}

impl SimdOp for ActivationLine<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let ((blocks, rest), mut padded) = (self.numbers.as_chunks(), [0.0; INT8_BLOCK]);
        padded[..rest.len()].copy_from_slice(rest);
        for (index, words) in self.words.as_chunks_mut().0.iter_mut().enumerate() {
            activation_block(isa, blocks.get(index).unwrap_or(&padded), words);
        }
    }
}

/// Combines the lanes that belong to each half of a block.
#[inline(always)]
fn by_half(lanes: impl AsRef<[f32]>, combine: impl Fn(f32, f32) -> f32) -> [f32; 2] {
    let words = lanes.as_ref().as_chunks::<4>().0.iter().copied();
    let [a, b, c, d] =
        words.reduce(|x, y| std::array::from_fn(|i| combine(x[i], y[i]))).unwrap_or_default();
    [combine(a, b), combine(c, d)]
}

#[inline(always)]
fn activation_block<I: Isa>(
    isa: I,
    numbers: &[f32; INT8_BLOCK],
    words: &mut [u32; INT8_BLOCK / 4 + 2],
) {
    let ops = isa.f32();
    let (mut largest, mut squares, mut sums) = (ops.zero(), ops.zero(), ops.zero());
    for part in numbers.chunks_exact(ops.len()) {
        let part = ops.load(part);
        largest = ops.max(largest, ops.abs(part));
        squares = ops.mul_add(part, part, squares);
    }
    let [largest, squares] =
        [by_half(largest.to_array(), larger), by_half(squares.to_array(), |a, b| a + b)]
            .map(|[a, b]| larger(a, b));
    let norm = larger(1e-17, squares.sqrt());
    let scale = larger(largest * (1.0 / 127.0), norm * (1.0 / ACTIVATION_NORM));
    let (inverse, shift, mut shifted) =
        (ops.splat(scale.recip()), ops.splat(ROUNDING), [0.0f32; INT8_BLOCK]);
    for (part, shifted) in numbers.chunks_exact(ops.len()).zip(shifted.chunks_exact_mut(ops.len()))
    {
        let part = ops.mul_add(ops.load(part), inverse, shift);
        sums = ops.add(sums, ops.sub(shift, part));
        ops.store(part, shifted);
    }
    let [first, second] = by_half(sums.to_array(), |a, b| a + b).map(rounded);
    (words[0], words[1]) = (scale.to_bits(), first & 0xffff | second << 16);
    for (byte, number) in
        bytemuck::cast_slice_mut::<_, u8>(&mut words[2..]).iter_mut().zip(&shifted)
    {
        *byte = number.to_bits() as u8;
    }
}

/// Encodes whole columns as `Int8` right lines, a word of each at a time, and returns their scales.
#[inline(always)]
pub(super) fn weight_columns(lines: Matrix, mut emit: impl FnMut(usize, &[u32])) -> Vec<f32> {
    let zeros = vec![0.0; lines.columns];
    let mut scales = vec![1e-20f32; lines.columns];
    for start in (0..lines.rows).step_by(INT8_BLOCK) {
        let block: Range<usize> = start..lines.rows.min(start + INT8_BLOCK);
        for half in 0..2 {
            let squares = column_squares(lines, block.clone().filter(|row| row % 4 / 2 == half));
            for (scale, squares) in scales.iter_mut().zip(squares) {
                *scale = scale.max(squares.sqrt() * (1.0 / WEIGHT_NORM));
            }
        }
        for row in block {
            for (scale, x) in scales.iter_mut().zip(lines.row(row)) {
                *scale = scale.max(x.abs() * (1.0 / f32::from(WEIGHT_ZERO - 1)));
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
