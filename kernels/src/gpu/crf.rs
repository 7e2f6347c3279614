//! One cube walks one sequence, with a unit for each tag.

use burn::tensor::DType;
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{UNITS, buffer, cover, empty, grid, units, uploaded},
    reduce::LANES,
};
use crate::{
    FORBIDDEN,
    indices::Indices,
    ops::crf::{Body, Chain},
};

const BEFORE: usize = 0;
const AFTER: usize = 1;
const ONWARD: usize = 2;
const NORMALIZER: usize = 3;

/// An index into a lattice.
#[cube]
fn at(row: usize, part: usize, tag: usize, #[comptime] tags: usize) -> usize {
    row * (3 * tags + 1) + part * tags + tag
}

/// `max_i(scores[i] + transitions[start + i * stride])`.
#[cube]
fn best_through(
    scores: &[f32],
    transitions: &[f32],
    start: usize,
    stride: usize,
    #[comptime] tags: usize,
) -> f32 {
    let mut best = scores[0] + transitions[start];
    for tag in 1..tags {
        best = max(best, scores[tag] + transitions[start + tag * stride]);
    }
    best
}

/// `log sum_i exp(scores[i] + transitions[start + i * stride])`.
#[cube]
fn total_through(
    scores: &[f32],
    transitions: &[f32],
    start: usize,
    stride: usize,
    #[comptime] tags: usize,
) -> f32 {
    let best = best_through(scores, transitions, start, stride, tags);
    let mut sum = 0.0f32;
    for tag in 0..tags {
        sum += f32::exp(scores[tag] + transitions[start + tag * stride] - best);
    }
    best + f32::ln(sum)
}

/// The first tag whose score, with its transition to `to`, is the largest.
#[cube]
fn best_source(scores: &[f32], transitions: &[f32], to: usize, #[comptime] tags: usize) -> usize {
    let mut source = 0usize;
    let mut best = scores[0] + transitions[to];
    for tag in 1..tags {
        let score = scores[tag] + transitions[tag * (tags + 1) + to];
        source = select(score > best, tag, source);
        best = max(best, score);
    }
    source
}

#[cube]
fn largest(scores: &[f32], #[comptime] tags: usize) -> f32 {
    let mut best = scores[0];
    for tag in 1..tags {
        best = max(best, scores[tag]);
    }
    best
}

#[cube(launch)]
fn fill_lattice(
    emissions: &[f32],
    transitions: &[f32],
    offsets: &[u32],
    lattice: &mut [f32],
    #[comptime] tags: usize,
) {
    let side = comptime![tags + 1];
    let unit = UNIT_POS as usize;
    let start = offsets[CUBE_POS_X as usize] as usize;
    let end = offsets[CUBE_POS_X as usize + 1] as usize;
    let mut known = Shared::<[f32]>::new_slice(tags);
    let mut fresh = Shared::<[f32]>::new_slice(tags);
    for row in start..end {
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            let mut arriving = transitions[tags * side + tag];
            if row > start {
                arriving = total_through(&known, transitions, tag, side, tags);
            }
            fresh[tag] = arriving + emissions[row * tags + tag];
        }
        sync_cube();
        let mut normalizer = largest(&fresh, tags);
        if row + 1 == end {
            normalizer = total_through(&fresh, transitions, tags, side, tags);
        }
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            known[tag] = fresh[tag] - normalizer;
            lattice[at(row, BEFORE, tag, tags)] = known[tag];
            lattice[at(row, ONWARD, tag, tags)] = emissions[row * tags + tag] - normalizer;
        }
        if unit == 0 {
            lattice[at(row, NORMALIZER, 0, tags)] = normalizer;
        }
        sync_cube();
    }
    for done in 0..end - start {
        let row = end - 1 - done;
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            let mut after = transitions[tag * side + tags];
            if done > 0 {
                after = total_through(&known, transitions, tag * side, 1, tags);
            }
            fresh[tag] = lattice[at(row, ONWARD, tag, tags)] + after;
            lattice[at(row, AFTER, tag, tags)] = after;
            lattice[at(row, ONWARD, tag, tags)] = fresh[tag];
        }
        sync_cube();
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            known[tag] = fresh[tag];
        }
        sync_cube();
    }
}

#[cube(launch)]
fn gold_losses(
    emissions: &[f32],
    transitions: &[f32],
    lattice: &[f32],
    offsets: &[u32],
    gold: &[u32],
    losses: &mut [f32],
    count: usize,
    #[comptime] tags: usize,
) {
    if ABSOLUTE_POS < count {
        let mut loss = 0.0f32;
        let mut previous = tags.runtime();
        for row in offsets[ABSOLUTE_POS] as usize..offsets[ABSOLUTE_POS + 1] as usize {
            let tag = gold[row] as usize;
            let score = emissions[row * tags + tag] + transitions[previous * (tags + 1) + tag];
            loss += lattice[at(row, NORMALIZER, 0, tags)] - score;
            previous = tag;
        }
        losses[ABSOLUTE_POS] = loss - transitions[previous * (tags + 1) + tags];
    }
}

#[cube]
fn log_marginal(lattice: &[f32], row: usize, tag: usize, #[comptime] tags: usize) -> f32 {
    lattice[at(row, BEFORE, tag, tags)] + lattice[at(row, AFTER, tag, tags)]
}

/// A tag's probability in a row, less one if it is the gold tag.
#[cube]
fn excess(lattice: &[f32], gold: &[u32], row: usize, tag: usize, #[comptime] tags: usize) -> f32 {
    f32::exp(log_marginal(lattice, row, tag, tags)) - f32::cast_from(gold[row] as usize == tag)
}

#[cube(launch)]
fn gradients(
    transitions: &[f32],
    lattice: &[f32],
    upstream: &[f32],
    offsets: &[u32],
    gold: &[u32],
    of_emissions: &mut [f32],
    shares: &mut [f32],
    #[comptime] tags: usize,
) {
    let side = comptime![tags + 1];
    let sequence = CUBE_POS_Y as usize;
    let start = offsets[sequence] as usize;
    let end = offsets[sequence + 1] as usize;
    let pair = CUBE_POS_X as usize * UNITS + UNIT_POS as usize;
    for index in range_stepped(start * tags + pair, end * tags, CUBE_COUNT_X as usize * UNITS) {
        of_emissions[index] =
            excess(lattice, gold, index / tags, index % tags, tags) * upstream[sequence];
    }
    if pair < side * side {
        let from = pair / side;
        let to = pair % side;
        let mut sum = 0.0f32;
        if from < tags && to < tags {
            for row in start + 1..end {
                let ends =
                    lattice[at(row - 1, BEFORE, from, tags)] + lattice[at(row, ONWARD, to, tags)];
                let is_gold = gold[row - 1] as usize * side + gold[row] as usize == pair;
                sum += f32::exp(ends + transitions[pair]) - f32::cast_from(is_gold);
            }
        } else if to < tags {
            sum = excess(lattice, gold, start, to, tags);
        } else if from < tags {
            sum = excess(lattice, gold, end - 1, from, tags);
        }
        shares[sequence * side * side + pair] = sum * upstream[sequence];
    }
}

/// The log probability of `to` in `row`, given `from` in the row above.
#[cube]
fn given(
    transitions: &[f32],
    lattice: &[f32],
    row: usize,
    from: usize,
    to: usize,
    #[comptime] tags: usize,
) -> f32 {
    transitions[from * (tags + 1) + to] + lattice[at(row, ONWARD, to, tags)]
        - lattice[at(row - 1, AFTER, from, tags)]
}

#[cube(launch)]
fn best_paths(
    emissions: &[f32],
    transitions: &[f32],
    lattice: &[f32],
    offsets: &[u32],
    continuations: &[u32],
    sources: &mut [u32],
    steps: &mut [f32],
    #[comptime] tags: usize,
) {
    let side = comptime![tags + 1];
    let unit = UNIT_POS as usize;
    let start = offsets[CUBE_POS_X as usize] as usize;
    let end = offsets[CUBE_POS_X as usize + 1] as usize;
    let mut known = Shared::<[f32]>::new_slice(tags);
    let mut fresh = Shared::<[f32]>::new_slice(tags);
    for row in start..end {
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            let mut arriving = transitions[tags * side + tag];
            if row > start {
                let source = best_source(&known, transitions, tag, tags);
                sources[row * tags + tag] = source as u32;
                arriving = known[source] + transitions[source * side + tag];
            }
            fresh[tag] = arriving + emissions[row * tags + tag];
        }
        sync_cube();
        let normalizer = largest(&fresh, tags);
        for tag in range_stepped(unit, tags, CUBE_DIM as usize) {
            known[tag] = fresh[tag] - normalizer;
        }
        sync_cube();
    }
    sync_storage();
    if unit == 0 {
        let mut tag = best_source(&known, transitions, tags, tags);
        for done in 0..end - start {
            let row = end - 1 - done;
            steps[4 * row] = f32::cast_from(tag);
            if row > start {
                tag = sources[row * tags + tag] as usize;
            }
        }
    }
    sync_storage();
    for row in range_stepped(start + unit, end, CUBE_DIM as usize) {
        let tag = usize::cast_from(steps[4 * row]);
        steps[4 * row + 1] = log_marginal(lattice, row, tag, tags);
        steps[4 * row + 2] = 0.0f32;
        steps[4 * row + 3] = FORBIDDEN;
        if row > start {
            steps[4 * row + 2] =
                given(transitions, lattice, row, usize::cast_from(steps[4 * row - 4]), tag, tags);
        }
        if row + 1 < end {
            steps[4 * row + 3] =
                given(transitions, lattice, row + 1, tag, continuations[tag] as usize, tags);
        }
    }
}

impl Chain {
    fn walkers(&self) -> (CubeCount, CubeDim) {
        (grid(self.sequences.count(), 1, 1), units(self.tags.next_multiple_of(LANES).min(UNITS)))
    }
}

impl Body for CubeBackend {
    fn crf_lattice(emissions: CubeTensor, transitions: CubeTensor, chain: &Chain) -> CubeTensor {
        let (emissions, transitions) = (into_contiguous(emissions), into_contiguous(transitions));
        let lattice = empty(&emissions, [chain.sequences.rows(), 3 * chain.tags + 1], DType::F32);
        let ((cubes, units), offsets) =
            (chain.walkers(), uploaded(&chain.sequences.offsets, &lattice));
        fill_lattice::launch(
            &lattice.client,
            cubes,
            units,
            buffer(&emissions),
            buffer(&transitions),
            offsets,
            buffer(&lattice),
            chain.tags,
        );
        lattice
    }

    fn crf_loss(
        emissions: CubeTensor,
        transitions: CubeTensor,
        lattice: CubeTensor,
        chain: &Chain,
        gold: &Indices,
    ) -> CubeTensor {
        let (emissions, transitions) = (into_contiguous(emissions), into_contiguous(transitions));
        let count = chain.sequences.count();
        let losses = empty(&lattice, [count], DType::F32);
        gold_losses::launch(
            &lattice.client,
            cover(count, &lattice),
            units(UNITS),
            buffer(&emissions),
            buffer(&transitions),
            buffer(&lattice),
            uploaded(&chain.sequences.offsets, &lattice),
            uploaded(gold, &lattice),
            buffer(&losses),
            count,
            chain.tags,
        );
        losses
    }

    fn crf_backward(
        transitions: CubeTensor,
        lattice: CubeTensor,
        gradient: CubeTensor,
        chain: &Chain,
        gold: &Indices,
    ) -> [CubeTensor; 2] {
        let (transitions, gradient) = (into_contiguous(transitions), into_contiguous(gradient));
        let (count, pairs) = (chain.sequences.count(), (chain.tags + 1).pow(2));
        let of_emissions = empty(&lattice, [chain.sequences.rows(), chain.tags], DType::F32);
        let shares = empty(&lattice, [count, pairs], DType::F32);
        gradients::launch(
            &lattice.client,
            grid(pairs.div_ceil(UNITS), count, 1),
            units(UNITS),
            buffer(&transitions),
            buffer(&lattice),
            buffer(&gradient),
            uploaded(&chain.sequences.offsets, &lattice),
            uploaded(gold, &lattice),
            buffer(&of_emissions),
            buffer(&shares),
            chain.tags,
        );
        [of_emissions, shares]
    }

    fn viterbi(
        emissions: CubeTensor,
        transitions: CubeTensor,
        lattice: CubeTensor,
        chain: &Chain,
        continuations: &Indices,
    ) -> CubeTensor {
        let (emissions, transitions) = (into_contiguous(emissions), into_contiguous(transitions));
        let (rows, (cubes, units)) = (chain.sequences.rows(), chain.walkers());
        let (sources, steps) = (
            empty(&lattice, [rows, chain.tags], DType::U32),
            empty(&lattice, [rows, 4], DType::F32),
        );
        best_paths::launch(
            &lattice.client,
            cubes,
            units,
            buffer(&emissions),
            buffer(&transitions),
            buffer(&lattice),
            uploaded(&chain.sequences.offsets, &lattice),
            uploaded(continuations, &lattice),
            buffer(&sources),
            buffer(&steps),
            chain.tags,
        );
        steps
    }
}
