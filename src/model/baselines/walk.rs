//! Stepping through all texts, in both directions, at once.
//!
//! A step has a row for each text that is still going, longest first. Each gate of that row has two
//! halves: the forward direction's, then the backward direction's.

use std::{cmp::Reverse, ops::Range};

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, Lookup, PackedLinear, Precision, Sequences, linear, lookup};

use crate::{
    Result,
    model::{Builder, Init, layers::Dense},
};

/// The order in which a batch's characters are visited.
pub(super) struct Walk {
    /// The number of rows in each step.
    pub counts: Vec<usize>,
    /// For each row of each step, the character that each direction reads.
    visits: Vec<[Option<usize>; 2]>,
    /// For each character and direction, the step that reads it and its row in that step.
    pub places: Vec<[(usize, usize); 2]>,
}

impl Walk {
    pub fn new(texts: &Sequences) -> Self {
        let mut ranked: Vec<Range<usize>> = texts.ranges().collect();
        ranked.sort_by_key(|rows| Reverse(rows.len()));
        let (mut counts, mut visits) = (Vec::new(), Vec::new());
        let mut places = vec![[(0, 0); 2]; texts.rows()];
        for step in 0..texts.longest() {
            ranked.retain(|rows| rows.len() > step);
            counts.push(ranked.len());
            for (rank, rows) in ranked.iter().enumerate() {
                let (forward, backward) = (rows.start + step, rows.end - 1 - step);
                (places[forward][0], places[backward][1]) = ((step, rank), (step, rank));
                visits.push([Some(forward), Some(backward)]);
            }
        }
        Self { counts, visits, places }
    }

    /// Each step's rows of some of the gates in `projected`, which has a row for each character.
    pub fn inputs(&self, projected: &Gates, gates: Range<usize>) -> Vec<Tensor<2>> {
        split(projected.pick(&self.visits, gates), &self.counts)
    }

    /// The steps' states as a row for each character.
    pub fn outputs(&self, states: Vec<Tensor<2>>) -> Tensor<2> {
        let mut sources = vec![0; 2 * self.visits.len()];
        for (half, character) in self.visits.iter().flatten().flatten().enumerate() {
            sources[2 * character + half % 2] = half as u32;
        }
        pick_halves(Tensor::cat(states, 0), &Lookup::one_each(sources))
    }
}

/// A lookup among half rows: half `2 * row + direction` of the result sums halves of `table`.
pub(super) fn pick_halves(table: Tensor<2>, halves: &Lookup) -> Tensor<2> {
    let [rows, width] = table.dims();
    lookup(table.reshape([2 * rows, width / 2]), halves).reshape([halves.rows() / 2, width])
}

/// Runs of rows of these sizes, none zero. A slice's backward pass costs as much as the table that
/// it was cut from, so a long table is cut in stages.
pub(super) fn split(table: Tensor<2>, sizes: &[usize]) -> Vec<Tensor<2>> {
    const FAN: usize = 8;
    if sizes.len() <= FAN {
        return table.split_with_sizes(sizes.to_vec(), 0);
    }
    let groups = sizes.chunks(sizes.len().div_ceil(FAN));
    let parts = table.split_with_sizes(groups.clone().map(|sizes| sizes.iter().sum()).collect(), 0);
    parts.into_iter().zip(groups).flat_map(|(part, sizes)| split(part, sizes)).collect()
}

/// Inputs projected for all gates and both directions, ahead of the walk.
pub(super) struct Gates {
    halves: Tensor<2>,
    count: usize,
}

impl Gates {
    /// The layer that [`Self::new`] takes the output of.
    pub fn layer(builder: &Builder, inputs: usize, gates: usize, size: usize) -> Result<Dense> {
        let init = Init::fan_in(size.max(inputs));
        Dense::starting(builder, [inputs, gates * 2 * size], init, init)
    }

    pub fn new(projected: Tensor<2>, count: usize) -> Self {
        let [rows, width] = projected.dims();
        Self { halves: projected.reshape([rows * count * 2, width / count / 2]), count }
    }

    /// A row for each entry of `sources`, whose directions come from those rows, or are zero.
    pub fn pick(&self, sources: &[[Option<usize>; 2]], gates: Range<usize>) -> Tensor<2> {
        let (mut entries, mut offsets) = (Vec::new(), vec![0]);
        for rows in sources {
            for gate in gates.clone() {
                for (direction, row) in rows.iter().enumerate() {
                    entries
                        .extend(row.map(|row| (2 * (row * self.count + gate) + direction) as u32));
                    offsets.push(entries.len() as u32);
                }
            }
        }
        let shape = [sources.len(), gates.len() * 2 * self.halves.dims()[1]];
        lookup(self.halves.clone(), &Lookup::grouped(entries, offsets)).reshape(shape)
    }
}

/// Both directions' recurrent weights. They act as one matrix, in which neither sees the other.
#[derive(Module, Debug)]
pub(super) struct Recurrent {
    weight: Param<Tensor<2>>, // [2 * size, gates * size]: the forward direction's rows first
    /// A GRU's reset gate scales this bias too. Other cells need only the inputs' bias.
    bias: Option<Param<Tensor<1>>>,
    #[module(skip)]
    packed: Option<PackedLinear>,
}

impl Recurrent {
    pub fn new(builder: &Builder, gates: usize, size: usize, biased: bool) -> Result<Self> {
        let init = Init::fan_in(size);
        let weight = builder.param("weight", [2 * size, gates * size], init)?;
        let bias = biased.then(|| builder.param("bias", [gates * 2 * size], init)).transpose()?;
        let layer = Self { weight, bias, packed: None };
        let packed = builder.packing.map(|precision| {
            let (weight, bias) = layer.joined();
            PackedLinear::new(weight, bias, precision)
        });
        Ok(Self { packed, ..layer })
    }

    /// The product that each step applies to its states.
    pub fn product(&self, precision: Precision) -> Box<dyn Fn(Tensor<2>) -> Tensor<2> + '_> {
        if let Some(packed) = &self.packed {
            return Box::new(|states| packed.forward(states, Activation::None));
        }
        let (weight, bias) = self.joined();
        Box::new(move |states| {
            linear(states, weight.clone(), bias.clone(), Activation::None, precision)
        })
    }

    fn joined(&self) -> (Tensor<2>, Tensor<1>) {
        let weight = self.weight.val();
        let [rows, width] = weight.dims();
        let blocks = (2 * width) as u32; // one for each gate of each row
        let places: Vec<_> =
            (0..blocks).map(|block| (2 * block + u32::from(block >= blocks / 2), block)).collect();
        let zeros = || Tensor::zeros([2 * width], &weight.device());
        let bias = self.bias.as_ref().map_or_else(zeros, Param::val);
        let spread = Lookup::from_pairs(4 * width, &places);
        (lookup(weight.reshape([2 * width, rows / 2]), &spread).reshape([rows, 2 * width]), bias)
    }
}

/// The rows of the texts that are still going.
pub(super) fn going(states: Tensor<2>, count: usize) -> Tensor<2> {
    if states.dims()[0] == count { states } else { states.narrow(0, 0, count) }
}
