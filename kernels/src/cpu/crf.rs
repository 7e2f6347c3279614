use std::ops::Range;

use burn::backend::{Flex, flex::FlexTensor};
use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Exp;

use super::{
    buffer::Buffer,
    disjoint::Disjoint,
    matrix::{Matrix, values},
    vector::{add_to, larger, vectorized},
};
use crate::{
    FORBIDDEN,
    indices::Indices,
    ops::crf::{Body, Chain},
};

/// Below this, `exp` is zero for every purpose here, and subnormal results would be slow.
const NEGLIGIBLE: f32 = -60.0;

/// The transition scores, by the tag they leave and by the tag they reach.
struct Transitions {
    tags: usize,
    leaving: Vec<f32>,
    reaching: Vec<f32>,
    start: Vec<f32>,
    end: Vec<f32>,
}

impl Transitions {
    fn new(tensor: &FlexTensor, tags: usize) -> Self {
        let tensor = tensor.to_contiguous();
        let score = |from: usize, to: usize| values(&tensor)[from * (tags + 1) + to];
        Self {
            tags,
            leaving: (0..tags * tags).map(|pair| score(pair / tags, pair % tags)).collect(),
            reaching: (0..tags * tags).map(|pair| score(pair % tags, pair / tags)).collect(),
            start: (0..tags).map(|tag| score(tags, tag)).collect(),
            end: (0..tags).map(|tag| score(tag, tags)).collect(),
        }
    }

    fn between(&self, from: usize, to: usize) -> f32 {
        self.leaving[from * self.tags + to]
    }
}

/// `best[j] = max_i(scores[i] + table[i, j])`.
#[inline(always)]
fn best_through(scores: &[f32], table: &[f32], best: &mut [f32]) {
    best.fill(f32::MIN);
    for (score, row) in scores.iter().zip(table.chunks_exact(best.len())) {
        best.iter_mut().zip(row).for_each(|(best, step)| *best = best.max(score + step));
    }
}

/// `terms[i, j] = exp(rows[i] + table[i, j] + sign * columns[j])`.
#[inline(always)]
fn exponentials(rows: &[f32], table: &[f32], (sign, columns): (f32, &[f32]), terms: &mut [f32]) {
    let lines = terms.chunks_exact_mut(columns.len()).zip(table.chunks_exact(columns.len()));
    for ((terms, steps), row) in lines.zip(rows) {
        for ((term, step), column) in terms.iter_mut().zip(steps).zip(columns) {
            *term = larger(NEGLIGIBLE, row + step + sign * column);
        }
    }
    Exp {}.map_mut(terms);
}

/// `total[j] = log sum_i exp(scores[i] + table[i, j])`, with `terms` as room for the table.
#[inline(always)]
fn total_through(scores: &[f32], table: &[f32], total: &mut [f32], terms: &mut [f32]) {
    best_through(scores, table, total);
    exponentials(scores, table, (-1.0, total), terms);
    let (sums, rest) = terms.split_at_mut(total.len());
    rest.chunks_exact(total.len()).for_each(|row| add_to(sums, row));
    total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.ln());
}

/// The first of the largest scores.
fn best(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best })
}

fn sums<'a>(a: &'a [f32], b: &'a [f32]) -> impl Iterator<Item = f32> + Clone + 'a {
    a.iter().zip(b).map(|(a, b)| a + b)
}

fn log_sum_exp(scores: impl Iterator<Item = f32> + Clone) -> f32 {
    let most = best(scores.clone()).1;
    most + scores.map(|score| larger(NEGLIGIBLE, score - most).exp()).sum::<f32>().ln()
}

/// A lattice row's `before`, `after` and `onward`.
fn columns<'a>(lattice: Matrix<'a>, row: usize) -> [&'a [f32]; 3] {
    let tags = lattice.columns / 3;
    [0, 1, 2].map(|part| &lattice.row(row)[part * tags..][..tags])
}

/// A `[rows, width]` tensor that `fill(sequence, rows, its part)` writes, sequences in parallel.
fn by_sequence(
    chain: &Chain,
    width: usize,
    fill: impl Fn(usize, Range<usize>, &mut [f32]) + Sync,
) -> FlexTensor {
    let mut result = Buffer::new(chain.sequences.rows() * width);
    let parts = Disjoint::new(&mut result);
    (0..chain.sequences.count()).into_par_iter().for_each(|sequence| {
        let rows = chain.sequences.range(sequence);
        // SAFETY: sequences don't share rows.
        let part = unsafe { parts.part(rows.start * width, rows.len() * width) };
        fill(sequence, rows, part);
    });
    result.into_tensor([chain.sequences.rows(), width])
}

#[inline(always)]
fn fill_lattice(emissions: Matrix, transitions: &Transitions, lattice: &mut [f32]) {
    let (tags, last) = (transitions.tags, emissions.rows - 1);
    let (width, mut terms) = (3 * tags + 1, vec![0.0; tags * tags]);
    for step in 0..=last {
        let (above, row) = lattice.split_at_mut(step * width);
        let before = &mut row[..tags];
        if step == 0 {
            before.copy_from_slice(&transitions.start);
        } else {
            let previous = &above[(step - 1) * width..][..tags];
            total_through(previous, &transitions.leaving, before, &mut terms);
        }
        add_to(before, emissions.row(step));
        let normalizer = match step == last {
            true => log_sum_exp(sums(before, &transitions.end)),
            false => best(before.iter().copied()).1,
        };
        before.iter_mut().for_each(|score| *score -= normalizer);
        row[3 * tags] = normalizer;
    }
    for step in (0..=last).rev() {
        let (row, below) = lattice[step * width..].split_at_mut(width);
        let normalizer = row[3 * tags];
        let (after, onward) = row[tags..3 * tags].split_at_mut(tags);
        if step == last {
            after.copy_from_slice(&transitions.end);
        } else {
            total_through(&below[2 * tags..3 * tags], &transitions.reaching, after, &mut terms);
        }
        for (onward, sum) in onward.iter_mut().zip(sums(after, emissions.row(step))) {
            *onward = sum - normalizer;
        }
    }
}

#[inline(always)]
fn best_path(emissions: Matrix, transitions: &Transitions) -> Vec<usize> {
    let tags = transitions.tags;
    let mut scores = vec![0.0; emissions.rows * tags];
    for step in 0..emissions.rows {
        let (above, rest) = scores.split_at_mut(step * tags);
        let row = &mut rest[..tags];
        match above.rchunks(tags).next() {
            Some(previous) => best_through(previous, &transitions.leaving, row),
            None => row.copy_from_slice(&transitions.start),
        }
        add_to(row, emissions.row(step));
        let most = best(row.iter().copied()).1;
        row.iter_mut().for_each(|score| *score -= most);
    }
    let mut path = vec![0; emissions.rows];
    let mut onward = &transitions.end[..];
    for (tag, row) in path.iter_mut().zip(scores.chunks(tags)).rev() {
        *tag = best(sums(row, onward)).0;
        onward = &transitions.reaching[*tag * tags..][..tags];
    }
    path
}

impl Body for Flex {
    fn crf_lattice(emissions: FlexTensor, transitions: FlexTensor, chain: &Chain) -> FlexTensor {
        let (emissions, transitions) =
            (emissions.to_contiguous(), Transitions::new(&transitions, chain.tags));
        by_sequence(chain, 3 * chain.tags + 1, |_, rows, lattice| {
            let emissions = Matrix::of(&emissions).block(rows, 0..chain.tags);
            vectorized(
                #[inline(always)]
                || fill_lattice(emissions, &transitions, lattice),
            );
        })
    }

    fn crf_loss(
        emissions: FlexTensor,
        transitions: FlexTensor,
        lattice: FlexTensor,
        chain: &Chain,
        gold: &Indices,
    ) -> FlexTensor {
        let tensors = [emissions, transitions, lattice].map(|tensor| tensor.to_contiguous());
        let [emissions, transitions, lattice] = tensors.each_ref().map(Matrix::of);
        let mut losses = Buffer::new(chain.sequences.count());
        for (loss, rows) in losses.iter_mut().zip(chain.sequences.ranges()) {
            let mut previous = chain.tags;
            *loss = 0.0;
            for row in rows {
                let tag = gold[row] as usize;
                let score = emissions.row(row)[tag] + transitions.row(previous)[tag];
                *loss += lattice.row(row)[3 * chain.tags] - score;
                previous = tag;
            }
            *loss -= transitions.row(previous)[chain.tags];
        }
        losses.into_tensor([chain.sequences.count()])
    }

    fn crf_backward(
        transitions: FlexTensor,
        lattice: FlexTensor,
        gradient: FlexTensor,
        chain: &Chain,
        gold: &Indices,
    ) -> [FlexTensor; 2] {
        let (tags, side, count) = (chain.tags, chain.tags + 1, chain.sequences.count());
        let (transitions, gradient) =
            (Transitions::new(&transitions, tags), gradient.to_contiguous());
        let lattice = Matrix::of(&lattice);
        let mut shares = Buffer::new(count * side * side);
        let parts = Disjoint::new(&mut shares);
        let of_emissions = by_sequence(chain, tags, |sequence, rows, of_emissions| {
            // SAFETY: each sequence has its own share.
            let share = unsafe { parts.part(sequence * side * side, side * side) };
            share.fill(0.0);
            let mut pairs = vec![0.0; tags * tags];
            for (row, of_row) in rows.clone().zip(of_emissions.chunks_mut(tags)) {
                let ([before, after, onward], tag) = (columns(lattice, row), gold[row] as usize);
                for (result, marginal) in of_row.iter_mut().zip(sums(before, after)) {
                    *result = if marginal < NEGLIGIBLE { 0.0 } else { marginal.exp() };
                }
                of_row[tag] -= 1.0;
                if row == rows.start {
                    add_to(&mut share[tags * side..], of_row);
                } else {
                    let previous = columns(lattice, row - 1)[0];
                    exponentials(previous, &transitions.leaving, (1.0, onward), &mut pairs);
                    pairs[gold[row - 1] as usize * tags + tag] -= 1.0;
                    share.chunks_mut(side).zip(pairs.chunks(tags)).for_each(|(a, b)| add_to(a, b));
                }
                if row + 1 == rows.end {
                    share.chunks_mut(side).zip(of_row).for_each(|(line, x)| line[tags] += *x);
                }
            }
            let weight = values(&gradient)[sequence];
            share.iter_mut().chain(of_emissions).for_each(|x| *x *= weight);
        });
        [of_emissions, shares.into_tensor([count, side * side])]
    }

    fn viterbi(
        emissions: FlexTensor,
        transitions: FlexTensor,
        lattice: FlexTensor,
        chain: &Chain,
        continuations: &Indices,
    ) -> FlexTensor {
        let (emissions, transitions) =
            (emissions.to_contiguous(), Transitions::new(&transitions, chain.tags));
        let lattice = Matrix::of(&lattice);
        let given = |row: usize, from: usize, to: usize| {
            transitions.between(from, to) + columns(lattice, row)[2][to]
                - columns(lattice, row - 1)[1][from]
        };
        by_sequence(chain, 4, |_, rows, steps| {
            let emissions = Matrix::of(&emissions).block(rows.clone(), 0..chain.tags);
            let path = vectorized(
                #[inline(always)]
                || best_path(emissions, &transitions),
            );
            for (index, (row, step)) in rows.clone().zip(steps.as_chunks_mut().0).enumerate() {
                let ([before, after, _], tag) = (columns(lattice, row), path[index]);
                let next = continuations[tag] as usize;
                *step = [
                    tag as f32,
                    before[tag] + after[tag],
                    if index > 0 { given(row, path[index - 1], tag) } else { 0.0 },
                    if row + 1 < rows.end { given(row + 1, tag, next) } else { FORBIDDEN },
                ];
            }
        })
    }
}
