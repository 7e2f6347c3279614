//! Matrix products: f32 from `rten-gemm`, and the narrow formats from this module's own kernel.

mod encode;
mod instructions;
mod int8;
mod narrow;
mod tile;

use std::fmt;

pub use instructions::InstructionSet;
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};

use super::{matrix::Matrix, piece_rows};
use crate::Precision;

thread_local! {
    static F32: GemmExecutor = GemmExecutor::new();
}

/// Called on each finished run of outputs in a row, with its first column, while it is in cache.
type Finish<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// The right-hand matrix of a product, in the layout that its kernel reads.
pub(crate) enum Packed {
    F32(PackedBMatrix<f32>),
    Narrow(narrow::Panels),
}

impl Packed {
    pub(super) fn new(b: Matrix, precision: Precision) -> Self {
        match encode::Encoding::of(precision) {
            None => Self::F32(F32.with(|gemm| gemm.prepack_b(b.view()))),
            Some(encoding) => Self::Narrow(narrow::Panels::new(b, encoding)),
        }
    }

    /// The number of rows.
    pub(super) fn depth(&self) -> usize {
        match self {
            Self::F32(b) => b.rows(),
            Self::Narrow(b) => b.depth,
        }
    }

    /// `output = a · self`, on all threads.
    pub(super) fn multiply(&self, a: Matrix, output: &mut [f32], finish: Finish) {
        match self {
            Self::F32(b) => {
                self.multiply_alone(a, output);
                let rows = output.par_chunks_mut(b.cols()).with_min_len(piece_rows(b.cols()));
                rows.for_each(|row| finish(0, row));
            }
            Self::Narrow(b) => b.multiply(a, output, rayon::current_num_threads(), finish),
        }
    }

    /// `output = a · self`, for a caller that has given the other threads work of their own.
    pub(super) fn multiply_alone(&self, a: Matrix, output: &mut [f32]) {
        match self {
            Self::F32(b) => gemm(a, GemmInputB::Packed(b), output, 1.0),
            Self::Narrow(b) => b.multiply(a, output, 1, &|_, _| {}),
        }
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("depth", &self.depth()).finish_non_exhaustive()
    }
}

/// `output = a · b`.
pub(super) fn multiply(a: Matrix, b: Matrix, output: &mut [f32], precision: Precision) {
    match precision {
        _ if a.columns == 0 => output.fill(0.0),
        Precision::F32 => multiply_f32(a, b, output, 1.0),
        // Bytes have no encoder for this rare layout.
        Precision::Int8 if !a.has_contiguous_rows() && !b.has_contiguous_rows() => {
            multiply(a, b, output, Precision::Int16);
        }
        Precision::Int8 if !a.has_contiguous_rows() => {
            let [left, right] = int8::balanced(a, b);
            let a = Matrix::new(&left, a.rows, a.columns);
            multiply(a, Matrix::new(&right, b.rows, b.columns), output, precision);
        }
        _ => Packed::new(b, precision).multiply(a, output, &|_, _| {}),
    }
}

/// `output = scale * a · b`.
pub(super) fn multiply_f32(a: Matrix, b: Matrix, output: &mut [f32], scale: f32) {
    gemm(a, GemmInputB::Unpacked(b.view()), output, scale);
}

fn gemm(a: Matrix, b: GemmInputB<f32>, output: &mut [f32], alpha: f32) {
    let options = GemmOptions { alpha, ..GemmOptions::default() };
    F32.with(|gemm| gemm.gemm(output, GemmInputA::Unpacked(a.view()), b, options))
        .expect("the shapes fit");
}
