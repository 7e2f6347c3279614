//! Matrix products: one large one, or one for each head of each sequence in a single launch.

mod matrix_units;
mod scalar;

use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;
use cubek::{
    matmul::{definition::MatmulElems, launch::launch_ref, multi_level::Strategy},
    std::InputBinding,
};
pub(super) use matrix_units::has_matrix_units;

use super::launch::{element, empty};
use crate::{
    Activation,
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
            _ => scalar::launch(self, attention),
        }
    }

    fn sizes(&self, heads: usize) -> SizesLaunch {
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
    let library = std::env::var("HANSPAN_LIBRARY").ok();
    if a.dtype == DType::BF16 && library.is_none() {
        let [a, b, place] = [&a, &b, &output].map(Place::whole);
        let product = Product { a, b, output: place, sizes: [rows, columns, depth], scale: 1.0 };
        matrix_units::launch(&product, None, then.as_ref());
        return output;
    }
    let mut elements = MatmulElems::from_globals(&cubek::matmul::definition::MatmulGlobalElems {
        lhs: element(&a),
        rhs: element(&b),
        out: element(&output),
    });
    let [a, b] = [a, b].map(|x| InputBinding::new(x.clone().binding(), element(&x)));
    use cubek::matmul::{
        multi_level::{
            components::tile::TileMatmulKind::*,
            routines::batch::{ordered_double_buffering::OrderedSelectionArgs, simple::SimpleArgs},
        },
        routine::BlueprintStrategy::Inferred,
    };
    let strategy = match library.as_deref() {
        Some("simple") => Strategy::SimpleCyclicCmma(Default::default()),
        Some("tma") => {
            Strategy::SimpleTmaMma(Inferred(SimpleArgs { multi_rows: true, tile_matmul: Mma }))
        }
        Some("special") => Strategy::SpecializedTmaMma(Inferred(().into())),
        Some("cyclic") => Strategy::SpecializedCyclicMma(Inferred(().into())),
        Some("ordered") => Strategy::OrderedDoubleMma(Inferred(OrderedSelectionArgs {
            partition_k: Some(2),
            row_count: Some(8),
            rows_per_plane: Some(2),
            tile_matmul: Mma,
        })),
        // Matrix units would round f32 to ten bits.
        _ => Strategy::SimpleUnit(Default::default()),
    };
    launch_ref(&strategy.into(), &output.client, a, b, output.clone().binding(), &mut elements)
        .unwrap_or_else(|error| panic!("a matrix product can't run: {error}"));
    match then {
        Some((bias, activation)) => CubeBackend::activate(output, bias, activation),
        None => output,
    }
}
