//! Products of bfloat16 on matrix units (tensor cores), with the bias and activation fused in.

use burn_cubecl::tensor::CubeTensor;
use cubecl::{
    cmma::{self, Matrix, MatrixIdent, MatrixLayout},
    features::MmaConfig,
    prelude::*,
};
use half::bf16;

use super::{Layout, Product, Sizes, origin, problem};
use crate::{
    Activation,
    gpu::{
        launch::{buffer, element, units},
        linear::activated,
        reduce::{LANES, rows_are_planes},
    },
    ops::attention::Attention,
};

/// The side of the fragments that matrix units multiply.
const SIDE: usize = 16;
/// Added to each staged row, so that a fragment's rows fall in different banks of shared memory.
const SKEW: usize = 8;

pub(in crate::gpu) fn has_matrix_units(client: &Client) -> bool {
    let (half, side) = (bf16::elem_type_native(), SIDE as u32);
    let wanted = MmaConfig {
        a_type: half,
        b_type: half,
        cd_type: f32::elem_type_native(),
        m: side,
        n: side,
        k: side,
    };
    rows_are_planes(client) && client.features().matmul.cmma.contains(&wanted)
}

/// How a cube divides its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tiling {
    rows: usize,
    columns: usize,
    depth: usize,
    /// Planes down the rows, and across the columns.
    planes: [usize; 2],
}

/// The part of an operand that is staged at once, in the orientation it is stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stage {
    rows: usize,
    columns: usize,
    /// Whether its stored rows run along the product's depth.
    depth_is_across: bool,
    units: usize,
}

impl Tiling {
    fn units(self) -> usize {
        self.planes[0] * self.planes[1] * LANES
    }

    fn stage(self, lines: usize, depth_is_across: bool) -> Stage {
        let (rows, columns) =
            if depth_is_across { (lines, self.depth) } else { (self.depth, lines) };
        Stage { rows, columns, depth_is_across, units: self.units() }
    }
}

/// Starts loading this unit's share of a stage into registers, with zeros past the edges.
#[cube]
fn fetch<N: Size>(
    registers: &mut Array<Vector<bf16, N>>,
    matrix: &[Vector<bf16, N>],
    origin: usize,
    stride: usize,
    first_line: usize,
    lines: usize,
    first_step: usize,
    depth: usize,
    #[comptime] stage: Stage,
) {
    let vector = N::value();
    let across = comptime![stage.columns / vector];
    let down = comptime![stage.units / across];
    let row =
        UNIT_POS as usize / across + if stage.depth_is_across { first_line } else { first_step };
    let column = UNIT_POS as usize % across * vector
        + if stage.depth_is_across { first_step } else { first_line };
    let rows = if stage.depth_is_across { lines } else { depth };
    let is_inside = column < if stage.depth_is_across { depth } else { lines };
    let start = (origin + row * stride + column) / vector;
    #[unroll]
    for turn in 0..comptime![stage.rows / down] {
        let mut value = Vector::<bf16, N>::new(bf16::new(0.0f32));
        if is_inside && row + turn * down < rows {
            value = matrix[start + turn * down * (stride / vector)];
        }
        registers[turn] = value;
    }
}

#[cube]
fn stash<N: Size>(
    registers: &Array<Vector<bf16, N>>,
    shared: &mut [Vector<bf16, N>],
    #[comptime] stage: Stage,
) {
    let vector = N::value();
    let across = comptime![stage.columns / vector];
    let down = comptime![stage.units / across];
    let pitch = comptime![(stage.columns + SKEW) / vector];
    let start = UNIT_POS as usize / across * pitch + UNIT_POS as usize % across;
    #[unroll]
    for turn in 0..comptime![stage.rows / down] {
        shared[start + turn * down * pitch] = registers[turn];
    }
}

/// The staged fragment whose corner is at `line` and `step`.
#[cube]
fn fragment<N: Size>(
    shared: &[Vector<bf16, N>],
    line: usize,
    step: usize,
    #[comptime] stage: Stage,
    #[comptime] side: MatrixIdent,
) -> Matrix<bf16> {
    let pitch = comptime![stage.columns + SKEW];
    let start = (if stage.depth_is_across { line * pitch + step } else { step * pitch + line })
        / N::value();
    let layout = comptime![match stage.depth_is_across == (side == MatrixIdent::A) {
        true => MatrixLayout::RowMajor,
        false => MatrixLayout::ColMajor,
    }];
    // SAFETY: it is loaded at once.
    let mut matrix = unsafe { Matrix::<bf16>::uninitialized(side, SIDE, SIDE, SIDE, layout) };
    cmma::load(&mut matrix, &shared[start..shared.len()], comptime![pitch as u32]);
    matrix
}

#[cube(launch_unchecked)]
fn multiply<O: Float, N: Size, M: Size>(
    a: &[Vector<bf16, N>],
    b: &[Vector<bf16, N>],
    output: &mut [Vector<O, M>],
    bias: &[Vector<f32, M>],
    offsets: &[u32],
    a_layout: &Layout,
    b_layout: &Layout,
    output_layout: &Layout,
    sizes: &Sizes,
    scale: f32,
    #[comptime] tiling: Tiling,
    #[comptime] a_stage: Stage,
    #[comptime] b_stage: Stage,
    #[comptime] biased: bool,
    #[comptime] activation: Activation,
    #[define(O)] _element: ElemType,
) {
    let problem = problem(sizes, offsets);
    let top = CUBE_POS_Y as usize * tiling.rows;
    let left = CUBE_POS_X as usize / sizes.heads * tiling.columns;
    if top >= problem.rows || left >= problem.columns {
        terminate!();
    }
    let vector = N::value();
    let mut a_shared = Shared::<[Vector<bf16, N>]>::new_aligned_slice(
        comptime![a_stage.rows * (a_stage.columns + SKEW) / vector],
        32usize,
    );
    let mut b_shared = Shared::<[Vector<bf16, N>]>::new_aligned_slice(
        comptime![b_stage.rows * (b_stage.columns + SKEW) / vector],
        32usize,
    );
    let mut a_next = Array::<Vector<bf16, N>>::new(comptime![
        a_stage.rows * a_stage.columns / vector / a_stage.units
    ]);
    let mut b_next = Array::<Vector<bf16, N>>::new(comptime![
        b_stage.rows * b_stage.columns / vector / b_stage.units
    ]);

    let plane = UNIT_POS as usize / LANES;
    let down = comptime![tiling.rows / tiling.planes[0] / SIDE];
    let across = comptime![tiling.columns / tiling.planes[1] / SIDE];
    let plane_top = plane / comptime![tiling.planes[1]] * down * SIDE;
    let plane_left = plane % comptime![tiling.planes[1]] * across * SIDE;
    let mut sums = Sequence::<Matrix<f32>>::new();
    #[unroll]
    for _ in 0..down * across {
        sums.push(Matrix::<f32>::from_value(
            MatrixIdent::Accumulator,
            SIDE,
            SIDE,
            SIDE,
            MatrixLayout::Undefined,
            0.0f32,
        ));
    }

    let a_origin = origin(a_layout, &problem);
    let b_origin = origin(b_layout, &problem);
    fetch(&mut a_next, a, a_origin, a_layout.stride, top, problem.rows, 0, problem.depth, a_stage);
    fetch(
        &mut b_next,
        b,
        b_origin,
        b_layout.stride,
        left,
        problem.columns,
        0,
        problem.depth,
        b_stage,
    );
    for done in range_stepped(0, problem.depth, tiling.depth) {
        sync_cube();
        stash(&a_next, &mut a_shared, a_stage);
        stash(&b_next, &mut b_shared, b_stage);
        sync_cube();
        // The next stage is on its way from memory while this one is multiplied.
        let next = done + tiling.depth;
        fetch(
            &mut a_next,
            a,
            a_origin,
            a_layout.stride,
            top,
            problem.rows,
            next,
            problem.depth,
            a_stage,
        );
        fetch(
            &mut b_next,
            b,
            b_origin,
            b_layout.stride,
            left,
            problem.columns,
            next,
            problem.depth,
            b_stage,
        );
        #[unroll]
        for step in 0..comptime![tiling.depth / SIDE] {
            let mut columns = Sequence::<Matrix<bf16>>::new();
            #[unroll]
            for column in 0..across {
                columns.push(fragment(
                    &b_shared,
                    plane_left + column * SIDE,
                    step * SIDE,
                    b_stage,
                    MatrixIdent::B,
                ));
            }
            #[unroll]
            for row in 0..down {
                let rows = fragment(
                    &a_shared,
                    plane_top + row * SIDE,
                    step * SIDE,
                    a_stage,
                    MatrixIdent::A,
                );
                #[unroll]
                for column in 0..across {
                    let sum = &sums[row * across + column];
                    cmma::execute(&rows, &columns[column], sum, sum);
                }
            }
        }
    }

    // Which unit holds which sum is not defined, so each fragment goes out through shared memory.
    let stored = M::value();
    let room = comptime![SIDE * SIDE / stored];
    let mut finished = Shared::<[Vector<f32, M>]>::new_aligned_slice(
        comptime![room * a_stage.units / LANES],
        32usize,
    );
    let output_origin = origin(output_layout, &problem);
    #[unroll]
    for index in 0..down * across {
        sync_plane();
        cmma::store(
            &mut finished[plane * room..(plane + 1) * room],
            &sums[index],
            comptime![SIDE as u32],
            MatrixLayout::RowMajor,
        );
        sync_plane();
        for place in range_stepped(UNIT_POS as usize % LANES, room, LANES) {
            let row = top + plane_top + index / across * SIDE + place * stored / SIDE;
            let column = left + plane_left + index % across * SIDE + place * stored % SIDE;
            if row < problem.rows && column < problem.columns {
                let mut value = finished[plane * room + place] * Vector::new(scale);
                if biased {
                    value = activated(value + bias[column / stored], activation);
                }
                output[(output_origin + row * output_layout.stride + column) / stored] =
                    Vector::cast_from(value);
            }
        }
    }
}

/// The largest tiles of which there are enough to keep the whole GPU busy.
fn tiling(product: &Product, vector: usize) -> Tiling {
    let [rows, columns, _] = product.sizes;
    let processors =
        product.a.tensor.client.properties().hardware.num_streaming_multiprocessors.unwrap_or(64);
    let fills_the_gpu = rows.div_ceil(128) * columns.div_ceil(128) >= processors as usize;
    match vector {
        ..4 => Tiling { rows: 32, columns: 32, depth: 32, planes: [2, 2] },
        _ if fills_the_gpu => Tiling { rows: 128, columns: 128, depth: 32, planes: [2, 2] },
        _ => Tiling { rows: 64, columns: 64, depth: 64, planes: [2, 2] },
    }
}

pub(super) fn launch(
    product: &Product,
    attention: Option<&Attention>,
    then: Option<&(CubeTensor, Activation)>,
) {
    let Product { a, b, output, sizes: [rows, columns, depth], scale } = *product;
    let widest = |limit: usize, places: &[(super::Place, usize)]| {
        let fits = |vector: usize| {
            places.iter().all(|(place, width)| {
                [place.start, place.stride, place.head_stride, *width]
                    .iter()
                    .all(|n| n.is_multiple_of(vector))
            })
        };
        [8, 4].into_iter().find(|&vector| vector <= limit && fits(vector)).unwrap_or(1)
    };
    let loaded = widest(
        a.tensor.client.io_optimized_vector_sizes(size_of::<bf16>()).max().unwrap_or(1),
        &[
            (a, if a.transposed { rows } else { depth }),
            (b, if b.transposed { depth } else { columns }),
        ],
    );
    let tiling = tiling(product, loaded);
    // SAFETY: every load and store is checked against the sizes, which the places' tensors cover.
    // Where a size is a sequence's length, the stride leaves room for the last whole vector.
    unsafe {
        multiply::launch_unchecked(
            &a.tensor.client,
            product.grid([tiling.rows, tiling.columns], attention),
            units(tiling.units()),
            loaded,
            widest(4, &[(output, columns)]),
            buffer(a.tensor),
            buffer(b.tensor),
            buffer(output.tensor),
            // Without a bias the kernel never reads this buffer.
            buffer(then.map_or(a.tensor, |(bias, _)| bias)),
            product.offsets(attention),
            a.argument(),
            b.argument(),
            output.argument(),
            product.sizes(attention),
            scale,
            tiling,
            tiling.stage(tiling.rows, !a.transposed),
            tiling.stage(tiling.columns, b.transposed),
            then.is_some(),
            then.map_or(Activation::None, |(_, activation)| *activation),
            element(output.tensor),
        );
    }
}
