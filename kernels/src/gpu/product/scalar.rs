//! Products in f32, on any GPU.

use cubecl::prelude::*;

use super::{Layout, Product, Sizes, origin, problem};
use crate::{
    gpu::launch::{UNITS, buffer, units},
    ops::attention::Attention,
};

/// A cube's tile is this many rows and columns.
const TILE: usize = 64;
/// The depth that is staged at once. Also the side of the square of units.
const DEPTH: usize = 16;
/// Each unit computes this many rows and columns.
const EACH: usize = TILE / DEPTH;

/// Copies `DEPTH` numbers of `TILE` lines into `stage`, with zeros past the matrix's edges.
#[cube]
fn fill(
    stage: &mut [f32],
    matrix: &[f32],
    start: usize,
    stride: usize,
    lines: usize,
    depth: usize,
    #[comptime] lines_are_rows: bool,
) {
    #[unroll]
    for turn in 0..TILE * DEPTH / UNITS {
        let index = turn * UNITS + UNIT_POS as usize;
        let line = if lines_are_rows { index / DEPTH } else { index % TILE };
        let step = if lines_are_rows { index % DEPTH } else { index / TILE };
        let mut value = 0.0f32;
        if line < lines && step < depth {
            value = matrix
                [start + if lines_are_rows { line * stride + step } else { step * stride + line }];
        }
        stage[step * (TILE + 1) + line] = value;
    }
}

#[cube(launch_unchecked)]
fn multiply(
    a: &[f32],
    b: &[f32],
    output: &mut [f32],
    offsets: &[u32],
    a_layout: &Layout,
    b_layout: &Layout,
    output_layout: &Layout,
    sizes: &Sizes,
    scale: f32,
    #[comptime] a_transposed: bool,
    #[comptime] b_transposed: bool,
) {
    let problem = problem(sizes, offsets);
    let top = CUBE_POS_Y as usize * TILE;
    let left = CUBE_POS_X as usize / sizes.heads * TILE;
    if top >= problem.rows || left >= problem.columns {
        terminate!();
    }
    let mut a_stage = Shared::<[f32]>::new_slice(DEPTH * (TILE + 1));
    let mut b_stage = Shared::<[f32]>::new_slice(DEPTH * (TILE + 1));
    let unit_row = UNIT_POS as usize / DEPTH;
    let unit_column = UNIT_POS as usize % DEPTH;
    let mut sums = Array::<f32>::new(EACH * EACH);
    #[unroll]
    for index in 0..EACH * EACH {
        sums[index] = 0.0f32;
    }
    for done in range_stepped(0, problem.depth, DEPTH) {
        let a_start =
            if a_transposed { done * a_layout.stride + top } else { top * a_layout.stride + done };
        let b_start = if b_transposed {
            left * b_layout.stride + done
        } else {
            done * b_layout.stride + left
        };
        let depth = problem.depth - done;
        sync_cube();
        fill(
            &mut a_stage,
            a,
            origin(a_layout, &problem) + a_start,
            a_layout.stride,
            problem.rows - top,
            depth,
            !a_transposed,
        );
        fill(
            &mut b_stage,
            b,
            origin(b_layout, &problem) + b_start,
            b_layout.stride,
            problem.columns - left,
            depth,
            b_transposed,
        );
        sync_cube();
        for step in 0..DEPTH {
            #[unroll]
            for index in 0..EACH * EACH {
                let row = step * (TILE + 1) + index / EACH * DEPTH + unit_row;
                let column = step * (TILE + 1) + index % EACH * DEPTH + unit_column;
                sums[index] += a_stage[row] * b_stage[column];
            }
        }
    }
    #[unroll]
    for index in 0..EACH * EACH {
        let row = top + index / EACH * DEPTH + unit_row;
        let column = left + index % EACH * DEPTH + unit_column;
        if row < problem.rows && column < problem.columns {
            output[origin(output_layout, &problem) + row * output_layout.stride + column] =
                sums[index] * scale;
        }
    }
}

pub(super) fn launch(product: &Product, attention: Option<&Attention>) {
    let Product { a, b, output, scale, .. } = product;
    // SAFETY: every load and store is checked against the sizes, which the places' tensors cover.
    unsafe {
        multiply::launch_unchecked(
            &a.tensor.client,
            product.grid([TILE; 2], attention),
            units(UNITS),
            buffer(a.tensor),
            buffer(b.tensor),
            buffer(output.tensor),
            product.offsets(attention),
            a.argument(),
            b.argument(),
            output.argument(),
            product.sizes(attention),
            *scale,
            a.transposed,
            b.transposed,
        );
    }
}
