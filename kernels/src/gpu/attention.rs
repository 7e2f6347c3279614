use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    dropout::{Mask, factor, mask},
    launch::{UNITS, buffer, element, empty, grid, optional, units, uploaded},
    product::{LENGTH, Place, Product},
    reduce::{LANES, ROWS, across_row, rows_are_planes},
};
use crate::ops::attention::{Attention, Body, KEY, QUERY, VALUE};

/// Rows of weights are filled with zeros to a multiple of this, so products can load whole vectors.
const ALIGNMENT: usize = 8;

/// One query's row in tables of `[heads, rows, pitch]`.
#[derive(CubeType)]
struct Row {
    start: usize,
    /// Zero for units past the sequence's last query.
    length: usize,
    /// Its first weight's position in the dropout mask.
    position: usize,
}

#[cube]
fn row(offsets: &[u32], pair_offsets: &[u32], rows: usize, pitch: usize) -> Row {
    let head = CUBE_POS_Y as usize;
    let sequence = CUBE_POS_Z as usize;
    let query = CUBE_POS_X as usize * ROWS + UNIT_POS as usize / LANES;
    let first = offsets[sequence] as usize;
    let length = offsets[sequence + 1] as usize - first;
    Row {
        start: (head * rows + first + query) * pitch,
        length: select(query < length, length, 0),
        position: pair_offsets[sequence] as usize * CUBE_COUNT_Y as usize
            + (head * length + query) * length,
    }
}

#[cube]
fn padded(length: usize) -> usize {
    length.div_ceil(ALIGNMENT) * ALIGNMENT
}

#[cube(launch)]
fn softmax<F: Float>(
    scores: &[f32],
    dropped: &mut [F],
    weights: &mut [F],
    offsets: &[u32],
    pair_offsets: &[u32],
    mask: &Mask,
    rows: usize,
    pitch: usize,
    #[comptime] keep: bool,
    #[comptime] planes: bool,
    #[define(F)] _element: ElemType,
) {
    let row = row(offsets, pair_offsets, rows, pitch);
    let lane = UNIT_POS as usize % LANES;
    let mut own_largest = f32::new(-1e30f32);
    for key in range_stepped(lane, row.length, LANES) {
        own_largest = max(own_largest, scores[row.start + key]);
    }
    let largest = across_row(own_largest, true, planes);
    let mut own_sum = 0.0f32;
    for key in range_stepped(lane, row.length, LANES) {
        own_sum += f32::exp(scores[row.start + key] - largest);
    }
    let scale = 1.0f32 / across_row(own_sum, false, planes);
    for key in range_stepped(lane, padded(row.length), LANES) {
        let mut weight = 0.0f32;
        if key < row.length {
            weight = f32::exp(scores[row.start + key] - largest) * scale;
        }
        dropped[row.start + key] = F::cast_from(weight * factor(mask, row.position + key));
        if keep {
            weights[row.start + key] = F::cast_from(weight);
        }
    }
}

#[cube(launch)]
fn softmax_backward<F: Float>(
    of_dropped: &[f32],
    weights: &[F],
    of_scores: &mut [F],
    dropped: &mut [F],
    offsets: &[u32],
    pair_offsets: &[u32],
    mask: &Mask,
    rows: usize,
    pitch: usize,
    #[comptime] planes: bool,
    #[define(F)] _element: ElemType,
) {
    let row = row(offsets, pair_offsets, rows, pitch);
    let lane = UNIT_POS as usize % LANES;
    let mut own_sum = 0.0f32;
    for key in range_stepped(lane, row.length, LANES) {
        let weight = f32::cast_from(weights[row.start + key]) * factor(mask, row.position + key);
        own_sum += weight * of_dropped[row.start + key];
    }
    let mean = across_row(own_sum, false, planes);
    for key in range_stepped(lane, padded(row.length), LANES) {
        let weight = f32::cast_from(weights[row.start + key]);
        let kept = factor(mask, row.position + key);
        let mut slope = 0.0f32;
        if key < row.length {
            slope = (of_dropped[row.start + key] * kept - mean) * weight;
        }
        of_scores[row.start + key] = F::cast_from(slope);
        dropped[row.start + key] = F::cast_from(weight * kept);
    }
}

impl Attention {
    fn pitch(&self) -> usize {
        self.sequences.longest().next_multiple_of(ALIGNMENT)
    }

    fn table_shape(&self) -> [usize; 3] {
        [self.heads, self.sequences.rows(), self.pitch()]
    }

    fn table<'a>(&self, tensor: &'a CubeTensor) -> Place<'a> {
        let [_, rows, stride] = tensor.shape().dims();
        Place { tensor, start: 0, stride, head_stride: rows * stride, transposed: false }
    }

    /// The queries, keys or values in `tensor`.
    fn part<'a>(&self, tensor: &'a CubeTensor, part: usize) -> Place<'a> {
        let (start, stride) = (part * self.hidden(), tensor.shape()[1]);
        Place { tensor, start, stride, head_stride: self.size, transposed: false }
    }

    /// The scaled products of each row of `a` with each row of `b`, as an f32 table.
    fn compare(&self, a: Place, b: Place) -> CubeTensor {
        let table = empty(a.tensor, self.table_shape(), DType::F32);
        let (b, output, sizes) = (b.transposed(), self.table(&table), [LENGTH, LENGTH, self.size]);
        Product { a, b, output, sizes, scale: self.scale() }.for_each_head(self);
        table
    }

    /// Writes the sums of the rows of `b` that the table `a` weighs.
    fn mix(&self, a: Place, b: Place, output: Place) {
        Product { a, b, output, sizes: [LENGTH, self.size, LENGTH], scale: 1.0 }
            .for_each_head(self);
    }

    fn query_grid(&self) -> CubeCount {
        grid(self.sequences.longest().div_ceil(ROWS), self.heads, self.sequences.count())
    }
}

impl Body for CubeBackend {
    fn attend(
        qkv: CubeTensor,
        settings: &Attention,
        keep: bool,
    ) -> (CubeTensor, Option<CubeTensor>) {
        let (qkv, rows) = (into_contiguous(qkv), settings.sequences.rows());
        let scores = settings.compare(settings.part(&qkv, QUERY), settings.part(&qkv, KEY));
        let dropped = empty(&qkv, scores.shape(), qkv.dtype);
        let weights = optional(keep, &qkv, scores.shape(), qkv.dtype);
        softmax::launch(
            &qkv.client,
            settings.query_grid(),
            units(UNITS),
            buffer(&scores),
            buffer(&dropped),
            buffer(&weights),
            uploaded(&settings.sequences.offsets, &qkv),
            uploaded(&settings.sequences.pair_offsets, &qkv),
            mask(settings.dropout),
            rows,
            settings.pitch(),
            keep,
            rows_are_planes(&qkv.client),
            element(&qkv),
        );
        let output = empty(&qkv, [rows, settings.hidden()], qkv.dtype);
        settings.mix(
            settings.table(&dropped),
            settings.part(&qkv, VALUE),
            settings.part(&output, 0),
        );
        (output, keep.then_some(weights))
    }

    fn attend_backward(
        qkv: CubeTensor,
        weights: CubeTensor,
        gradient: CubeTensor,
        settings: &Attention,
    ) -> CubeTensor {
        let (qkv, gradient) = (into_contiguous(qkv), into_contiguous(gradient));
        let upstream = settings.part(&gradient, 0);
        let of_dropped = settings.compare(upstream, settings.part(&qkv, VALUE));
        let [of_scores, dropped] = [(); 2].map(|()| empty(&qkv, weights.shape(), qkv.dtype));
        softmax_backward::launch(
            &qkv.client,
            settings.query_grid(),
            units(UNITS),
            buffer(&of_dropped),
            buffer(&weights),
            buffer(&of_scores),
            buffer(&dropped),
            uploaded(&settings.sequences.offsets, &qkv),
            uploaded(&settings.sequences.pair_offsets, &qkv),
            mask(settings.dropout),
            settings.sequences.rows(),
            settings.pitch(),
            rows_are_planes(&qkv.client),
            element(&qkv),
        );
        let (result, of_scores) = (empty(&qkv, qkv.shape(), qkv.dtype), settings.table(&of_scores));
        settings.mix(of_scores, settings.part(&qkv, KEY), settings.part(&result, QUERY));
        settings.mix(
            of_scores.transposed(),
            settings.part(&qkv, QUERY),
            settings.part(&result, KEY),
        );
        settings.mix(
            settings.table(&dropped).transposed(),
            upstream,
            settings.part(&result, VALUE),
        );
        result
    }
}
