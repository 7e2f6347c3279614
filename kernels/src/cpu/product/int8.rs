//! Rounds the operands of products to bytes, as [`Encoding::Int8`] describes.

use rayon::prelude::*;
use rten_simd::{
    Isa, Simd, SimdOp,
    ops::{BitOps, FloatOps, NarrowSaturate, NumOps},
};

use super::{
    super::{
        buffer::Buffer,
        matrix::Matrix,
        piece_rows,
        vector::{dot, larger, vectorized},
    },
    encode::{Encoding, INT8_BLOCK, STRIP, WEIGHT_ZERO, rounded},
};

/// The most that a rounded block may hold: in any number, and as the norm of either half.
struct Limits {
    largest: f32,
    norm: f32,
}

// Rounding adds at most sqrt(32) / 2 to a half's norm, and (247 + 2.83) (128 + 2.83) < 2^15.
const LEFT: Limits = Limits { largest: 127.0, norm: 247.0 };
const RIGHT: Limits = Limits { largest: (WEIGHT_ZERO - 1) as f32, norm: 128.0 };

impl Limits {
    /// The scale of a block, given its largest magnitude and its larger half's sum of squares.
    #[inline(always)]
    fn scale(&self, largest: f32, squares: f32) -> f32 {
        // The floor covers numbers whose squares underflow.
        larger(largest * self.largest.recip(), larger(1e-17, squares.sqrt()) * self.norm.recip())
    }

    /// The compiler doesn't vectorise these short reductions unaided.
    #[inline(always)]
    fn scale_of<I: Isa>(&self, isa: I, block: &[f32; INT8_BLOCK]) -> f32 {
        let ops = isa.f32();
        let (mut largest, mut squares) = (ops.zero(), ops.zero());
        for part in block.chunks_exact(ops.len()) {
            let part = ops.load(part);
            largest = ops.max(largest, ops.abs(part));
            squares = ops.mul_add(part, part, squares);
        }
        let [a, b] = by_half(largest.to_array(), larger);
        let [c, d] = by_half(squares.to_array(), |a, b| a + b);
        // The last term lets a number that is not one spread from either half.
        self.scale(larger(a, b), larger(c, d) + 0.0 * c)
    }
}

/// Combines the lanes that belong to each half of a block.
#[inline(always)]
fn by_half<T: Copy + Default>(lanes: impl AsRef<[T]>, combine: impl Fn(T, T) -> T) -> [T; 2] {
    let words = lanes.as_ref().as_chunks::<4>().0.iter().copied();
    let [a, b, c, d] =
        words.reduce(|x, y| std::array::from_fn(|i| combine(x[i], y[i]))).unwrap_or_default();
    [combine(a, b), combine(c, d)]
}

/// Shows each block of a line with its index. Zeros fill up the last.
#[inline(always)]
fn for_each_block(numbers: &[f32], mut visit: impl FnMut(usize, &[f32; INT8_BLOCK])) {
    let ((blocks, rest), mut padded) = (numbers.as_chunks(), [0.0; INT8_BLOCK]);
    padded[..rest.len()].copy_from_slice(rest);
    for index in 0..numbers.len().div_ceil(INT8_BLOCK) {
        visit(index, blocks.get(index).unwrap_or(&padded));
    }
}

/// Encodes a left line whose numbers are contiguous.
#[inline(always)]
pub(super) fn left_line(numbers: &[f32], words: &mut [u32]) {
    LeftLine { numbers, words }.dispatch();
}

struct LeftLine<'a> {
    numbers: &'a [f32],
    words: &'a mut [u32],
}

impl SimdOp for LeftLine<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let blocks: &mut [LeftBlock] = self.words.as_chunks_mut().0;
        // All scales first: rounding a block right after would wait for its square root.
        for_each_block(
            self.numbers,
            #[inline(always)]
            |index, numbers| blocks[index][0] = LEFT.scale_of(isa, numbers).to_bits(),
        );
        for_each_block(
            self.numbers,
            #[inline(always)]
            |index, numbers| left_block(isa, numbers, &mut blocks[index]),
        );
    }
}

type LeftBlock = [u32; 2 + INT8_BLOCK / 4];

/// Fills a block that already holds its scale.
#[inline(always)]
fn left_block<I: Isa>(isa: I, numbers: &[f32; INT8_BLOCK], words: &mut LeftBlock) {
    let (floats, ints, shorts, bytes) = (isa.f32(), isa.i32(), isa.i16(), isa.u8());
    let (inverse, lanes) = (floats.splat(f32::from_bits(words[0]).recip()), floats.len());
    let mut sums = ints.zero();
    let outputs = bytemuck::cast_slice_mut(&mut words[2..]).chunks_exact_mut(4 * lanes);
    for (numbers, output) in numbers.chunks_exact(4 * lanes).zip(outputs) {
        let mut parts = [ints.zero(); 4];
        for (part, numbers) in parts.iter_mut().zip(numbers.chunks_exact(lanes)) {
            *part = floats.to_int_round(floats.mul(floats.load(numbers), inverse));
            sums = ints.sub(sums, *part);
        }
        // Narrowing only gives unsigned bytes, so the numbers go up by 128 and come down again.
        let [a, b, c, d] = parts;
        let low = shorts.add(ints.narrow_saturate(a, b), shorts.splat(128));
        let high = shorts.add(ints.narrow_saturate(c, d), shorts.splat(128));
        bytes.store(bytes.xor(shorts.narrow_saturate(low, high), bytes.splat(128)), output);
    }
    let [first, second] = by_half(sums.to_array(), i32::wrapping_add).map(i32::cast_unsigned);
    words[1] = first & 0xffff | second << 16;
}

#[inline(always)]
fn right_byte(scaled: f32) -> u32 {
    rounded(scaled).wrapping_add(WEIGHT_ZERO as u32) & 0x7f
}

/// Encodes a right line whose numbers are contiguous, and returns its scale.
pub(super) fn right_line(numbers: &[f32], words: &mut [u32]) -> f32 {
    RightLine { numbers, words }.dispatch()
}

struct RightLine<'a> {
    numbers: &'a [f32],
    words: &'a mut [u32],
}

impl SimdOp for RightLine<'_> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let mut scale = 0.0;
        for_each_block(
            self.numbers,
            #[inline(always)]
            |_, block| scale = larger(scale, RIGHT.scale_of(isa, block)),
        );
        let inverse = scale.recip();
        let (bytes, padding) =
            bytemuck::cast_slice_mut::<_, u8>(self.words).split_at_mut(self.numbers.len());
        for (byte, x) in bytes.iter_mut().zip(self.numbers) {
            *byte = right_byte(x * inverse) as u8;
        }
        padding.fill(WEIGHT_ZERO as u8);
        scale
    }
}

/// Encodes up to [`STRIP`] columns as right lines, a word of each at a time, and returns their scales.
#[inline(always)]
pub(super) fn right_columns(lines: Matrix, mut emit: impl FnMut(usize, &[u32])) -> Vec<f32> {
    let width = lines.columns;
    assert!(width <= STRIP);
    // On the stack, where the compiler can see that they don't overlap, and so vectorises.
    let (zeros, mut scales, mut largest) = ([0.0; STRIP], [0.0; STRIP], [0.0; STRIP]);
    let (mut first, mut second, mut words) = ([0.0; STRIP], [0.0; STRIP], [0; STRIP]);
    let row = |row: usize| if row < lines.rows { lines.row(row) } else { &zeros[..width] };
    let steps = 0..Encoding::Int8.steps(lines.rows);
    for step in steps.clone() {
        let [a, b, c, d] = [row(4 * step), row(4 * step + 1), row(4 * step + 2), row(4 * step + 3)];
        for i in 0..width {
            let most = larger(larger(a[i].abs(), b[i].abs()), larger(c[i].abs(), d[i].abs()));
            largest[i] = most.max(largest[i]);
            first[i] += a[i] * a[i] + b[i] * b[i];
            second[i] += c[i] * c[i] + d[i] * d[i];
        }
        if (4 * step + 4).is_multiple_of(INT8_BLOCK) {
            for i in 0..width {
                scales[i] = RIGHT.scale(largest[i], larger(first[i], second[i])).max(scales[i]);
                (first[i], second[i]) = (0.0, 0.0);
            }
        }
    }
    let inverses = scales.map(f32::recip);
    for step in steps {
        let [a, b, c, d] = [row(4 * step), row(4 * step + 1), row(4 * step + 2), row(4 * step + 3)];
        for i in 0..width {
            let byte = |x: f32| right_byte(x * inverses[i]);
            words[i] = byte(a[i]) | byte(b[i]) << 8 | byte(c[i]) << 16 | byte(d[i]) << 24;
        }
        emit(step, &words[..width]);
    }
    scales[..width].to_vec()
}

/// Copies of `a` and `b` with contiguous rows and the same product, for a weight's gradient.
/// `a`'s columns and `b`'s rows must be contiguous.
///
/// `b` has a row for each token, and the few tokens that the model gets wrong dwarf the
/// others, which a column's one scale would round to zero. So the square root of each row's norm
/// moves to `a`, and each operand has to hold only half of that range.
pub(super) fn balanced(a: Matrix, b: Matrix) -> [Buffer; 2] {
    const TILE: usize = 16;
    let (tokens, depth) = (a.transposed(), b.rows);
    let (mut left, mut right) = (Buffer::new(a.rows * depth), Buffer::new(depth * b.columns));
    let shrink = |(token, shrunk): (usize, &mut [f32])| {
        vectorized(
            #[inline(always)]
            || {
                let row = b.row(token);
                let factor = larger(1e-10, dot(row, row).sqrt().sqrt());
                let inverse = factor.recip();
                shrunk.iter_mut().zip(row).for_each(|(shrunk, x)| *shrunk = x * inverse);
                factor
            },
        )
    };
    let rows = right.par_chunks_mut(b.columns).with_min_len(piece_rows(b.columns));
    let factors: Vec<f32> = rows.enumerate().map(shrink).collect();
    left.par_chunks_mut(STRIP * depth).enumerate().for_each(|(strip, lines)| {
        // Through a tile, so that reads are long runs and writes are whole cache lines.
        let mut tile = [[0.0; STRIP]; TILE];
        for (start, factors) in (0..).step_by(TILE).zip(factors.chunks(TILE)) {
            for ((row, token), factor) in tile.iter_mut().zip(start..).zip(factors) {
                let numbers = &tokens.row(token)[strip * STRIP..];
                row.iter_mut().zip(numbers).for_each(|(grown, x)| *grown = x * factor);
            }
            for (column, line) in (0..STRIP).zip(lines.chunks_mut(depth)) {
                line[start..].iter_mut().zip(&tile).for_each(|(x, row)| *x = row[column]);
            }
        }
    });
    [left, right]
}
