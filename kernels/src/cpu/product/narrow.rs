//! Products of narrow numbers: lays out both operands, and shares the tiles among threads.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    super::{buffer::Buffer, disjoint::Disjoint, matrix::Matrix, piece_rows, vector::vectorized},
    Finish,
    encode::{Encoding, PAIR_BLOCK, STRIP},
    instructions::InstructionSet,
    int8,
    tile::{Band, Kernel, PANEL},
};

/// Words of left lines that a task keeps in the second-level cache.
const CACHED_WORDS: usize = 40_000;

/// A right-hand matrix in panels of [`PANEL`] columns. A panel holds word 0 of each of its
/// columns, then word 1 of each, and so on.
pub(crate) struct Panels {
    encoding: Encoding,
    kernel: Kernel,
    pub depth: usize,
    columns: usize,
    words: Buffer,
    scales: Vec<f32>,
}

/// `0..len` in pieces of `size`.
fn pieces(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// Encodes the columns of `lines` as 16-bit lines, handing `emit` the first column, a word's
/// index, and that word of a strip of columns. Each word of each column is emitted once.
fn encode_columns(lines: Matrix, encoding: Encoding, emit: impl Fn(usize, usize, &[u32]) + Sync) {
    let blocks = 0..lines.rows.div_ceil(PAIR_BLOCK);
    let tasks: Vec<_> = blocks
        .flat_map(|block| pieces(lines.columns, STRIP).map(move |strip| (block, strip)))
        .collect();
    tasks.into_par_iter().for_each(|(block, strip)| {
        let (first, lines) = (strip.start, lines.block(0..lines.rows, strip));
        vectorized(
            #[inline(always)]
            || encoding.columns(lines, block, |word, words| emit(first, word, words)),
        );
    });
}

fn encode_line(encoding: Encoding, numbers: &[f32], words: &mut [u32]) {
    vectorized(
        #[inline(always)]
        || encoding.line(numbers, words),
    );
}

/// Fills the panels, and int8's scales, from a matrix whose rows are contiguous.
fn lay_out_rows(b: Matrix, encoding: Encoding, words: &mut [u32], scales: &mut [f32]) {
    let (line, all) = (encoding.line_words(b.rows)[1], Disjoint::new(words));
    let store = |first: usize, word: usize, strip: &[u32]| {
        for (column, part) in (first..).step_by(PANEL).zip(strip.chunks(PANEL)) {
            // SAFETY: each word of each column is stored once.
            let place = unsafe { all.part(column * line + word * PANEL, part.len()) };
            match (place.first_chunk_mut::<PANEL>(), part.first_chunk()) {
                (Some(place), Some(whole)) => *place = *whole,
                _ => place.copy_from_slice(part),
            }
        }
    };
    if encoding != Encoding::Int8 {
        return encode_columns(b, encoding, store);
    }
    scales.par_chunks_mut(STRIP).enumerate().for_each(|(strip, scales)| {
        let first = strip * STRIP;
        let lines = b.block(0..b.rows, first..first + scales.len());
        scales.copy_from_slice(&vectorized(
            #[inline(always)]
            || int8::right_columns(lines, |word, words| store(first, word, words)),
        ));
    });
}

/// The same from a matrix whose columns are contiguous.
fn lay_out_columns(b: Matrix, encoding: Encoding, words: &mut [u32], scales: &mut [f32]) {
    let (line, lines) = (encoding.line_words(b.rows)[1], b.transposed());
    let panels = words.par_chunks_mut(PANEL * line).zip(scales.par_chunks_mut(PANEL));
    panels.enumerate().for_each(|(panel, (words, scales))| {
        let mut encoded = vec![0; line];
        for (lane, scale) in scales.iter_mut().enumerate() {
            let numbers = lines.row(panel * PANEL + lane);
            match encoding {
                Encoding::Int8 => *scale = int8::right_line(numbers, &mut encoded),
                _ => encode_line(encoding, numbers, &mut encoded),
            }
            for (words, word) in words.as_chunks_mut::<PANEL>().0.iter_mut().zip(&encoded) {
                words[lane] = *word;
            }
        }
    });
}

impl Panels {
    pub(super) fn new(b: Matrix, encoding: Encoding) -> Self {
        let kernel = InstructionSet::current().kernel(encoding);
        let line = encoding.line_words(b.rows)[1];
        // Columns past the last hold leftovers, whose products are never stored.
        let mut words = Buffer::new(b.columns.next_multiple_of(kernel.columns) * line);
        let mut scales = vec![1.0; b.columns];
        let lay_out = if b.has_contiguous_rows() { lay_out_rows } else { lay_out_columns };
        lay_out(b, encoding, words.words_mut(), &mut scales);
        Self { encoding, kernel, depth: b.rows, columns: b.columns, words, scales }
    }

    /// The rows of `a`, each as one contiguous line.
    fn encode_left(&self, a: Matrix, threads: usize) -> Buffer {
        let line = self.encoding.line_words(self.depth)[0];
        let mut buffer = Buffer::new(a.rows * line);
        let words = buffer.words_mut();
        let encode = |(row, words)| encode_line(self.encoding, a.row(row), words);
        if !a.has_contiguous_rows() {
            assert_ne!(self.encoding, Encoding::Int8, "`int8::balanced` comes first");
            let all = Disjoint::new(words);
            encode_columns(a.transposed(), self.encoding, |first, index, strip| {
                for (row, &word) in (first..).zip(strip) {
                    // SAFETY: each word of each line is stored once.
                    unsafe { all.part(row * line + index, 1)[0] = word };
                }
            });
        } else if threads == 1 {
            words.chunks_mut(line).enumerate().for_each(encode);
        } else {
            let lines = words.par_chunks_mut(line).with_min_len(piece_rows(self.depth) / 2);
            lines.enumerate().for_each(encode);
        }
        buffer
    }

    pub(super) fn multiply(&self, a: Matrix, output: &mut [f32], threads: usize, finish: Finish) {
        assert_eq!(
            (a.columns, output.len()),
            (self.depth, a.rows * self.columns),
            "the shapes don't fit"
        );
        if output.is_empty() || self.depth == 0 {
            return output.fill(0.0);
        }
        let left = self.encode_left(a, threads);
        let bands = left.len().div_ceil(CACHED_WORDS);
        let height = a.rows.div_ceil(bands).next_multiple_of(self.kernel.rows);
        // Several tasks a thread, so that none waits long for the last.
        let strips = if threads == 1 { 1 } else { (8 * threads).div_ceil(bands) };
        let width = self.columns.div_ceil(strips).next_multiple_of(self.kernel.columns);
        let output = Disjoint::new(output);
        let run = |(rows, columns)| self.run_task(left.words(), rows, columns, &output, finish);
        let tasks = pieces(self.columns, width)
            .flat_map(|columns| pieces(a.rows, height).map(move |rows| (rows, columns.clone())));
        match threads {
            1 => tasks.for_each(run),
            _ => tasks.collect::<Vec<_>>().into_par_iter().with_max_len(1).for_each(run),
        }
    }

    /// Computes one block of the output, which no other task shares.
    fn run_task(
        &self,
        left: &[u32],
        rows: Range<usize>,
        columns: Range<usize>,
        output: &Disjoint<f32>,
        finish: Finish,
    ) {
        let [left_line, right_line] = self.encoding.line_words(self.depth);
        let (right, group) = (self.words.words(), self.kernel.columns * right_line);
        for column in columns.clone().step_by(self.kernel.columns) {
            let (right, next) = right[column * right_line..].split_at(group);
            let band = Band {
                left: &left[rows.start * left_line..rows.end * left_line],
                rows: rows.len(),
                depth: self.depth,
                right,
                scales: &self.scales[column..columns.end.min(column + self.kernel.columns)],
                upcoming: &next[..group.min(next.len())],
                output,
                start: rows.start * self.columns + column,
                stride: self.columns,
            };
            // SAFETY: within this task's block.
            unsafe { self.kernel.run(&band) };
        }
        for row in rows {
            // SAFETY: within this task's block.
            finish(columns.start, unsafe {
                output.part(row * self.columns + columns.start, columns.len())
            });
        }
    }
}
