//! Matrix products: one large one, or one for each head of each sequence in a single launch.
//!
//! Burn's own have no ragged form, and compile anew for each class of shape, which takes seconds.

mod matrix_units;
mod scalar;

use std::sync::LazyLock;

use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;
pub(super) use matrix_units::has_matrix_units;

use super::launch::{empty, uploaded};
use crate::{
    Activation,
    indices::Indices,
    ops::{attention::Attention, linear::Body},
};

/// Where a matrix lies in a tensor. Each sequence's and each head's lies further on.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub tensor: &'a CubeTensor,
    pub start: usize,
    /// From one stored row to the next.
    pub stride: usize,
    pub head_stride: usize,
    /// Whether the product reads the stored rows as columns.
    pub transposed: bool,
}

impl<'a> Place<'a> {
    fn whole(tensor: &'a CubeTensor) -> Self {
        let strides = tensor.meta.strides();
        let transposed = strides[1] != 1;
        Self {
            tensor,
            start: 0,
            stride: strides[usize::from(transposed)],
            head_stride: 0,
            transposed,
        }
    }

    pub fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn argument(&self) -> LayoutLaunch {
        LayoutLaunch::new(self.start, self.stride, self.head_stride)
    }
}

/// A [`Place`], as kernels see it.
#[derive(CubeLaunch, CubeType)]
struct Layout {
    start: usize,
    stride: usize,
    head_stride: usize,
}

/// The size that stands for "the sequence's length".
pub(super) const LENGTH: usize = 0;

/// `output = scale * a · b`.
pub(super) struct Product<'a> {
    pub a: Place<'a>,
    pub b: Place<'a>,
    pub output: Place<'a>,
    /// The rows of `a`, the columns of `b`, and the depth that they share.
    pub sizes: [usize; 3],
    pub scale: f32,
}

/// A [`Product`]'s sizes, as kernels see them.
#[derive(CubeLaunch, CubeType)]
struct Sizes {
    rows: usize,
    columns: usize,
    depth: usize,
    heads: usize,
}

/// The product that one cube has a tile of.
#[derive(CubeType)]
struct Problem {
    rows: usize,
    columns: usize,
    depth: usize,
    first_row: usize,
    head: usize,
}

#[cube]
fn problem(sizes: &Sizes, offsets: &[u32]) -> Problem {
    let sequence = CUBE_POS_Z as usize;
    let first_row = offsets[sequence] as usize;
    let length = offsets[sequence + 1] as usize - first_row;
    Problem {
        rows: select(sizes.rows == LENGTH, length, sizes.rows),
        columns: select(sizes.columns == LENGTH, length, sizes.columns),
        depth: select(sizes.depth == LENGTH, length, sizes.depth),
        first_row,
        head: CUBE_POS_X as usize % sizes.heads,
    }
}

#[cube]
fn origin(layout: &Layout, problem: &Problem) -> usize {
    layout.start + problem.first_row * layout.stride + problem.head * layout.head_stride
}

impl Product<'_> {
    /// Computes the product for each head of each sequence.
    pub fn for_each_head(&self, attention: &Attention) {
        match self.a.tensor.dtype {
            DType::BF16 => matrix_units::launch(self, Some(attention), None),
            _ => scalar::launch(self, Some(attention)),
        }
    }

    fn offsets(&self, attention: Option<&Attention>) -> BufferArg {
        /// A dense product is one sequence that starts at row zero.
        static WHOLE: LazyLock<Indices> = LazyLock::new(|| [0, 0].into());
        uploaded(attention.map_or(&WHOLE, |attention| &attention.sequences.offsets), self.a.tensor)
    }

    fn sizes(&self, attention: Option<&Attention>) -> SizesLaunch {
        let heads = attention.map_or(1, |attention| attention.heads);
        SizesLaunch::new(self.sizes[0], self.sizes[1], self.sizes[2], heads)
    }

    /// Cubes for tiles of `[rows, columns]`: across the columns and heads, down the rows, and by sequence.
    fn grid(&self, tile: [usize; 2], attention: Option<&Attention>) -> CubeCount {
        let (longest, heads, sequences) = attention.map_or((0, 1, 1), |attention| {
            (attention.sequences.longest(), attention.heads, attention.sequences.count())
        });
        let tiles = |axis: usize| {
            (if self.sizes[axis] == LENGTH { longest } else { self.sizes[axis] })
                .div_ceil(tile[axis])
        };
        super::launch::grid(tiles(1) * heads, tiles(0), sequences)
    }
}

/// `a · b`, then a bias and an activation if given, stored as `dtype`.
pub(super) fn dense(
    a: CubeTensor,
    b: CubeTensor,
    then: Option<(CubeTensor, Activation)>,
    dtype: DType,
) -> CubeTensor {
    let [a, b] = [a, b].map(|x| if x.meta.strides().contains(&1) { x } else { into_contiguous(x) });
    let ([rows, depth], columns) = (a.shape().dims(), b.shape()[1]);
    let output = empty(&a, [rows, columns], dtype);
    let [left, right, place] = [&a, &b, &output].map(Place::whole);
    let product =
        Product { a: left, b: right, output: place, sizes: [rows, columns, depth], scale: 1.0 };
    if a.dtype == DType::BF16 {
        matrix_units::launch(&product, None, then.as_ref());
        return output;
    }
    scalar::launch(&product, None);
    match then {
        Some((bias, activation)) => CubeBackend::activate(output, bias, activation),
        None => output,
    }
}
