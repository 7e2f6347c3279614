use std::{cmp::Reverse, ops::Range};

use burn::backend::{Flex, TensorMetadata, flex::FlexTensor};
use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Tanh};

use super::{
    buffer::Buffer,
    disjoint::Disjoint,
    matrix::{Matrix, values},
    product::Packed,
    vector::{add_to, vectorized},
};
use crate::{
    Precision, Sequences,
    ops::lstm::{Body, Lstm, Trace},
};

/// Each direction's weights, ready to multiply states or, if `transposed`, the gates' gradients.
pub(crate) fn pack(recurrent: FlexTensor, precision: Precision, transposed: bool) -> [Packed; 2] {
    let (size, recurrent) = (recurrent.shape()[1], recurrent.to_contiguous());
    [0, 1].map(|direction| {
        let weights =
            Matrix::new(&values(&recurrent)[direction * 4 * size * size..], size, 4 * size);
        Packed::new(if transposed { weights.transposed() } else { weights }, precision)
    })
}

/// Sequences that one thread walks side by side in one direction, sharing each pass over the weights.
struct Walk {
    direction: usize,
    /// Longest first, so those still under way are always a prefix.
    sequences: Vec<Range<usize>>,
}

impl Walk {
    fn all(sequences: &Sequences) -> Vec<Self> {
        let mut ranges: Vec<_> = sequences.ranges().collect();
        ranges.sort_by_key(|range| Reverse(range.len()));
        let groups = rayon::current_num_threads().div_ceil(2).min(ranges.len());
        let walk = |index: usize| Self {
            direction: index % 2,
            sequences: ranges.iter().skip(index / 2).step_by(groups).cloned().collect(),
        };
        (0..2 * groups).map(walk).collect()
    }

    fn steps(&self) -> Range<usize> {
        0..self.sequences[0].len()
    }

    fn under_way(&self, step: usize) -> usize {
        self.sequences.partition_point(|range| range.len() > step)
    }

    /// Which half row a sequence is at, counting two for each row.
    fn place(&self, sequence: usize, step: usize) -> usize {
        let rows = &self.sequences[sequence];
        2 * if self.direction == 0 { rows.start + step } else { rows.end - 1 - step }
            + self.direction
    }

    fn zeros(&self, width: usize) -> Vec<f32> {
        vec![0.0; self.sequences.len() * width]
    }
}

fn split_gates(gates: &[f32]) -> [&[f32]; 4] {
    let size = gates.len() / 4;
    [0, 1, 2, 3].map(|gate| &gates[gate * size..][..size])
}

/// Squashes `gates`, and advances `cell` and `hidden` by one step.
#[inline(always)]
fn advance(gates: &mut [f32], cell: &mut [f32], hidden: &mut [f32]) {
    let size = cell.len();
    Sigmoid {}.map_mut(&mut gates[..2 * size]);
    Tanh {}.map_mut(&mut gates[2 * size..3 * size]);
    Sigmoid {}.map_mut(&mut gates[3 * size..]);
    let [input, forget, candidate, output] = split_gates(gates).map(|gate| &gate[..size]);
    (0..size).for_each(|i| cell[i] = forget[i] * cell[i] + input[i] * candidate[i]);
    hidden.copy_from_slice(cell);
    Tanh {}.map_mut(hidden);
    hidden.iter_mut().zip(output).for_each(|(hidden, output)| *hidden *= output);
}

pub(crate) fn run(
    gates: FlexTensor,
    weights: &[Packed; 2],
    sequences: &Sequences,
    keep: bool,
) -> (FlexTensor, Option<Trace<FlexTensor>>) {
    let (rows, size) = (sequences.rows(), weights[0].depth());
    assert_eq!(gates.shape().dims(), [rows, 8 * size], "the gates don't fit");
    let gates = gates.to_contiguous();
    let inputs = Matrix::new(values(&gates), 2 * rows, 4 * size);
    let kept = usize::from(keep);
    let mut results = [1, 4 * kept, kept].map(|parts| Buffer::new(2 * rows * parts * size));
    let parts = results.each_mut().map(|result| Disjoint::new(result));
    Walk::all(sequences).into_par_iter().for_each(|walk| {
        let [mut hidden, mut cells, mut gates] = [1, 1, 4].map(|parts| walk.zeros(parts * size));
        for step in walk.steps() {
            let count = walk.under_way(step);
            let gates = &mut gates[..count * 4 * size];
            weights[walk.direction].multiply_alone(Matrix::new(&hidden, count, size), gates);
            let states = hidden.chunks_mut(size).zip(cells.chunks_mut(size));
            for (sequence, (gates, (hidden, cell))) in
                gates.chunks_mut(4 * size).zip(states).enumerate()
            {
                let place = walk.place(sequence, step);
                vectorized(
                    #[inline(always)]
                    || {
                        add_to(gates, inputs.row(place));
                        advance(gates, cell, hidden);
                    },
                );
                for (all, part) in parts.iter().zip([hidden, gates, cell]).take(1 + 2 * kept) {
                    // SAFETY: each place belongs to one step of one walk.
                    unsafe { all.part(place * part.len(), part.len()) }.copy_from_slice(part);
                }
            }
        }
    });
    let [hidden, gates, cells] = results;
    let trace = keep.then(|| Trace {
        gates: gates.into_tensor([rows, 8 * size]),
        cells: cells.into_tensor([rows, 2 * size]),
    });
    (hidden.into_tensor([rows, 2 * size]), trace)
}

/// Takes one step back: fills `of_gates`, and turns `of_cell` into the previous cell's gradient.
#[inline(always)]
fn retreat(
    [gates, cell, previous_cell, of_hidden]: [&[f32]; 4],
    of_cell: &mut [f32],
    of_gates: &mut [f32],
) {
    let size = of_cell.len();
    let [input, forget, candidate, output] = split_gates(gates).map(|gate| &gate[..size]);
    let (previous_cell, of_hidden) = (&previous_cell[..size], &of_hidden[..size]);
    let mut parts = of_gates.chunks_exact_mut(size);
    let [of_input, of_forget, of_candidate, of_output] =
        [(); 4].map(|()| parts.next().expect("there are four gates"));
    of_output.copy_from_slice(cell);
    Tanh {}.map_mut(of_output);
    for i in 0..size {
        let squashed = of_output[i];
        let total = of_cell[i] + of_hidden[i] * output[i] * (1.0 - squashed * squashed);
        of_input[i] = total * candidate[i] * input[i] * (1.0 - input[i]);
        of_forget[i] = total * previous_cell[i] * forget[i] * (1.0 - forget[i]);
        of_candidate[i] = total * input[i] * (1.0 - candidate[i] * candidate[i]);
        of_output[i] = of_hidden[i] * squashed * output[i] * (1.0 - output[i]);
        of_cell[i] = total * forget[i];
    }
}

impl Body for Flex {
    fn bilstm(
        gates: FlexTensor,
        recurrent: FlexTensor,
        settings: &Lstm,
        keep: bool,
    ) -> (FlexTensor, Option<Trace<FlexTensor>>) {
        run(gates, &pack(recurrent, settings.precision, false), &settings.sequences, keep)
    }

    fn bilstm_backward(
        trace: Trace<FlexTensor>,
        recurrent: FlexTensor,
        gradient: FlexTensor,
        settings: &Lstm,
    ) -> FlexTensor {
        let (rows, size) = (settings.sequences.rows(), settings.size);
        let (weights, gradient) =
            (pack(recurrent, settings.precision, true), gradient.to_contiguous());
        let [gates, cells, upstream] = [(&trace.gates, 4), (&trace.cells, 1), (&gradient, 1)]
            .map(|(tensor, parts)| Matrix::new(values(tensor), 2 * rows, parts * size));
        let (mut result, no_cell) = (Buffer::new(rows * 8 * size), vec![0.0; size]);
        let results = Disjoint::new(&mut result);
        Walk::all(&settings.sequences).into_par_iter().for_each(|walk| {
            let [mut of_hidden, mut of_cells, mut of_gates] =
                [1, 1, 4].map(|parts| walk.zeros(parts * size));
            for step in walk.steps().rev() {
                let count = walk.under_way(step);
                for sequence in 0..count {
                    let place = walk.place(sequence, step);
                    let of_hidden = &mut of_hidden[sequence * size..][..size];
                    let of_cell = &mut of_cells[sequence * size..][..size];
                    let of_gates = &mut of_gates[sequence * 4 * size..][..4 * size];
                    let previous = step.checked_sub(1).map(|step| walk.place(sequence, step));
                    let previous = previous.map_or(&no_cell[..], |place| cells.row(place));
                    vectorized(
                        #[inline(always)]
                        || {
                            add_to(of_hidden, upstream.row(place));
                            let known = [gates.row(place), cells.row(place), previous, of_hidden];
                            retreat(known, of_cell, of_gates);
                        },
                    );
                    // SAFETY: each place belongs to one step of one walk.
                    unsafe { results.part(place * 4 * size, 4 * size) }.copy_from_slice(of_gates);
                }
                let of_gates = Matrix::new(&of_gates, count, 4 * size);
                weights[walk.direction].multiply_alone(of_gates, &mut of_hidden[..count * size]);
            }
        });
        result.into_tensor([rows, 8 * size])
    }
}
