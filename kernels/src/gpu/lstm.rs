//! One cube walks a few sequences in one direction from end to end, so a layer is one launch.

use burn::{backend::ops::FloatTensorOps, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::launch::{buffer, element, empty, grid, optional, units, uploaded, vector_size};
use crate::ops::lstm::{Body, Lstm, Trace};

/// Loads that each unit keeps in flight: the weights come from the second-level cache.
const IN_FLIGHT: usize = 8;

/// How a cube multiplies its sequences' vectors by the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    size: usize,
    /// The weights' rows and columns.
    depth: usize,
    width: usize,
    /// Sequences in a cube.
    group: usize,
    /// Units that share a column, each summing some of the rows.
    splits: usize,
    units: usize,
}

impl Plan {
    fn new(settings: &Lstm, [depth, width]: [usize; 2], client: &Client) -> Self {
        let (size, hardware) = (settings.size, &client.properties().hardware);
        let vectors = width / vector_size(size);
        let units = (hardware.max_units_per_cube as usize)
            .min(1024)
            .min((vectors * depth / IN_FLIGHT).next_multiple_of(32).max(32));
        let shared = hardware.max_shared_memory_size / size_of::<f32>();
        let splits =
            (units / vectors).min(shared.saturating_sub(depth + size) / width).clamp(1, depth);
        // Many cubes that each read all the weights would be bound by the cache's bandwidth.
        let is_crowded = settings.sequences.count() > 32;
        let group =
            if is_crowded { (shared / (splits * width + depth + size)).clamp(1, 4) } else { 1 };
        Self { size, depth, width, group, splits, units }
    }

    fn grid(&self, settings: &Lstm) -> CubeCount {
        grid(settings.sequences.count().div_ceil(self.group), 2, 1)
    }
}

/// Leaves in `partial` the parts that [`total`] sums to `vectors · weights`.
#[cube]
fn multiply<F: Float, N: Size>(
    vectors: &[f32],
    weights: &[Vector<F, N>],
    partial: &mut [f32],
    #[comptime] plan: Plan,
) {
    let vector = N::value();
    let columns = comptime![plan.width / vector];
    let share = comptime![plan.depth.div_ceil(plan.splits)];
    for task in range_stepped(UNIT_POS as usize, columns * plan.splits, plan.units) {
        let split = task / columns;
        let start = CUBE_POS_Y as usize * plan.depth * columns + task % columns;
        let end = min((split + 1) * share, plan.depth);
        let mut sums = Array::<Vector<f32, N>>::new(plan.group);
        #[unroll]
        for member in 0..plan.group {
            sums[member] = Vector::new(0.0f32);
        }
        for first in range_stepped(split * share, end, IN_FLIGHT) {
            let mut loaded = Array::<Vector<F, N>>::new(IN_FLIGHT);
            #[unroll]
            for offset in 0..IN_FLIGHT {
                loaded[offset] = weights[start + min(first + offset, end - 1) * columns];
            }
            #[unroll]
            for offset in 0..IN_FLIGHT {
                if first + offset < end {
                    let weight = Vector::<f32, N>::cast_from(loaded[offset]);
                    #[unroll]
                    for member in 0..plan.group {
                        sums[member] +=
                            weight * Vector::new(vectors[member * plan.depth + first + offset]);
                    }
                }
            }
        }
        #[unroll]
        for member in 0..plan.group {
            #[unroll]
            for lane in 0..vector {
                partial[member * plan.splits * plan.width + task * vector + lane] =
                    sums[member].extract(lane);
            }
        }
    }
}

#[cube]
fn total(partial: &[f32], member: usize, column: usize, #[comptime] plan: Plan) -> f32 {
    let mut sum = 0.0f32;
    for split in 0..plan.splits {
        sum += partial[(member * plan.splits + split) * plan.width + column];
    }
    sum
}

/// The first row of one of this cube's sequences. Those past the last are empty.
#[cube]
fn edge(offsets: &[u32], count: usize, member: usize, #[comptime] plan: Plan) -> usize {
    offsets[min(CUBE_POS_X as usize * plan.group + member, count)] as usize
}

#[cube]
fn longest(offsets: &[u32], count: usize, #[comptime] plan: Plan) -> usize {
    let mut steps = 0usize;
    for member in 0..plan.group {
        steps =
            max(steps, edge(offsets, count, member + 1, plan) - edge(offsets, count, member, plan));
    }
    steps
}

/// Which half row a sequence is at, counting two for each row.
#[cube]
fn place(start: usize, end: usize, step: usize) -> usize {
    select(CUBE_POS_Y == 0, 2 * (start + step), 2 * (end - 1 - step) + 1)
}

#[cube]
fn clear(values: &mut [f32], #[comptime] len: usize) {
    for index in range_stepped(UNIT_POS as usize, len, CUBE_DIM as usize) {
        values[index] = 0.0f32;
    }
}

/// Some drivers' own overflows for large numbers, and a cell can grow with the sequence.
#[cube]
fn tanh(x: f32) -> f32 {
    f32::tanh(select(x > 15.0f32, 15.0f32, select(x < -15.0f32, -15.0f32, x)))
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    0.5f32 + 0.5f32 * tanh(0.5f32 * x)
}

#[cube(launch_unchecked)]
fn forward<F: Float, N: Size>(
    inputs: &[f32],
    weights: &[Vector<F, N>],
    offsets: &[u32],
    all_hidden: &mut [f32],
    all_gates: &mut [f32],
    all_cells: &mut [f32],
    count: usize,
    #[comptime] plan: Plan,
    #[comptime] keep: bool,
    #[define(F)] _element: ElemType,
) {
    let size = comptime![plan.size];
    let states = comptime![plan.group * size];
    let mut hidden = Shared::<[f32]>::new_slice(states);
    let mut cells = Shared::<[f32]>::new_slice(states);
    let mut partial = Shared::<[f32]>::new_slice(comptime![plan.group * plan.splits * plan.width]);
    clear(&mut hidden, states);
    clear(&mut cells, states);
    for step in 0..longest(offsets, count, plan) {
        sync_cube();
        multiply(&hidden, weights, &mut partial, plan);
        sync_cube();
        for state in range_stepped(UNIT_POS as usize, states, plan.units) {
            let member = state / size;
            let column = state % size;
            let start = edge(offsets, count, member, plan);
            let end = edge(offsets, count, member + 1, plan);
            if start + step < end {
                let here = place(start, end, step) * size;
                let mut gates = Array::<f32>::new(4usize);
                #[unroll]
                for gate in 0..4usize {
                    let index = gate * size + column;
                    let sum = inputs[4 * here + index] + total(&partial, member, index, plan);
                    gates[gate] = if gate == 2 { tanh(sum) } else { sigmoid(sum) };
                    if keep {
                        all_gates[4 * here + index] = gates[gate];
                    }
                }
                let cell = gates[1] * cells[state] + gates[0] * gates[2];
                let output = gates[3] * tanh(cell);
                cells[state] = cell;
                hidden[state] = output;
                all_hidden[here + column] = output;
                if keep {
                    all_cells[here + column] = cell;
                }
            }
        }
    }
}

#[cube(launch_unchecked)]
fn backward<F: Float, N: Size>(
    gates: &[f32],
    cells: &[f32],
    upstream: &[f32],
    transposed_weights: &[Vector<F, N>],
    offsets: &[u32],
    result: &mut [f32],
    count: usize,
    #[comptime] plan: Plan,
    #[define(F)] _element: ElemType,
) {
    let size = comptime![plan.size];
    let states = comptime![plan.group * size];
    let mut of_gates = Shared::<[f32]>::new_slice(comptime![4 * states]);
    let mut of_cells = Shared::<[f32]>::new_slice(states);
    let mut partial = Shared::<[f32]>::new_slice(comptime![plan.group * plan.splits * plan.width]);
    clear(&mut of_gates, comptime![4 * states]);
    clear(&mut of_cells, states);
    let steps = longest(offsets, count, plan);
    for done in 0..steps {
        let step = steps - 1 - done;
        sync_cube();
        multiply(&of_gates, transposed_weights, &mut partial, plan);
        sync_cube();
        for state in range_stepped(UNIT_POS as usize, states, plan.units) {
            let member = state / size;
            let column = state % size;
            let start = edge(offsets, count, member, plan);
            let end = edge(offsets, count, member + 1, plan);
            if start + step < end {
                let here = place(start, end, step) * size;
                let input = gates[4 * here + column];
                let forget = gates[4 * here + size + column];
                let candidate = gates[4 * here + 2 * size + column];
                let output = gates[4 * here + 3 * size + column];
                let mut previous_cell = 0.0f32;
                if step > 0 {
                    previous_cell = cells[place(start, end, step - 1) * size + column];
                }
                let squashed = tanh(cells[here + column]);
                let of_hidden = upstream[here + column] + total(&partial, member, column, plan);
                let of_cell = of_cells[state] + of_hidden * output * (1.0f32 - squashed * squashed);
                of_cells[state] = of_cell * forget;
                let mut slopes = Array::<f32>::new(4usize);
                slopes[0] = of_cell * candidate * input * (1.0f32 - input);
                slopes[1] = of_cell * previous_cell * forget * (1.0f32 - forget);
                slopes[2] = of_cell * input * (1.0f32 - candidate * candidate);
                slopes[3] = of_hidden * squashed * output * (1.0f32 - output);
                #[unroll]
                for gate in 0..4usize {
                    of_gates[(4 * member + gate) * size + column] = slopes[gate];
                    result[4 * here + gate * size + column] = slopes[gate];
                }
            }
        }
    }
}

impl Body for CubeBackend {
    fn bilstm(
        gates: CubeTensor,
        recurrent: CubeTensor,
        settings: &Lstm,
        keep: bool,
    ) -> (CubeTensor, Option<Trace<CubeTensor>>) {
        let (inputs, recurrent) = (into_contiguous(gates), into_contiguous(recurrent));
        let (rows, size) = (settings.sequences.rows(), settings.size);
        let hidden = empty(&inputs, [rows, 2 * size], DType::F32);
        let [gates, cells] =
            [8, 2].map(|parts| optional(keep, &inputs, [rows, parts * size], DType::F32));
        let plan = Plan::new(settings, [size, 4 * size], &inputs.client);
        // SAFETY: `bilstm` checked the shapes against the sequences, which bound every index.
        unsafe {
            forward::launch_unchecked(
                &inputs.client,
                plan.grid(settings),
                units(plan.units),
                vector_size(size),
                buffer(&inputs),
                buffer(&recurrent),
                uploaded(&settings.sequences.offsets, &inputs),
                buffer(&hidden),
                buffer(&gates),
                buffer(&cells),
                settings.sequences.count(),
                plan,
                keep,
                element(&recurrent),
            );
        }
        (hidden, keep.then_some(Trace { gates, cells }))
    }

    fn bilstm_backward(
        Trace { gates, cells }: Trace<CubeTensor>,
        recurrent: CubeTensor,
        gradient: CubeTensor,
        settings: &Lstm,
    ) -> CubeTensor {
        let (weights, gradient) =
            (into_contiguous(Self::float_swap_dims(recurrent, 1, 2)), into_contiguous(gradient));
        let (rows, size) = (settings.sequences.rows(), settings.size);
        let result = empty(&gates, [rows, 8 * size], DType::F32);
        let plan = Plan::new(settings, [4 * size, size], &gates.client);
        // SAFETY: the shapes are those of the forward pass.
        unsafe {
            backward::launch_unchecked(
                &gates.client,
                plan.grid(settings),
                units(plan.units),
                vector_size(size),
                buffer(&gates),
                buffer(&cells),
                buffer(&gradient),
                buffer(&weights),
                uploaded(&settings.sequences.offsets, &gates),
                buffer(&result),
                settings.sequences.count(),
                plan,
                element(&weights),
            );
        }
        result
    }
}
