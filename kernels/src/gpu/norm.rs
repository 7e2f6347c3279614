use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    dropout::{Mask, mask, masked},
    launch::{UNITS, buffer, element, empty, grid, optional, units, vector_size},
    linear::COLUMNS,
    reduce::{LANES, ROWS, across_row, down_column, lane_sum, rows_are_planes},
};
use crate::ops::norm::{AddLayerNorm, Body, Normalized};

/// The mean over a row of `width` vectors, given each unit's sum.
#[cube]
fn row_mean<N: Size>(
    sum: Vector<f32, N>,
    #[comptime] width: usize,
    #[comptime] planes: bool,
) -> f32 {
    across_row(lane_sum(sum), false, planes) / f32::cast_from(width * N::value())
}

#[cube(launch)]
fn normalize<F: Float, N: Size>(
    x: &[Vector<F, N>],
    residual: &[Vector<F, N>],
    gamma: &[Vector<f32, N>],
    beta: &[Vector<f32, N>],
    output: &mut [Vector<F, N>],
    normalized: &mut [Vector<F, N>],
    scales: &mut [f32],
    mask: &Mask,
    rows: usize,
    epsilon: f32,
    #[comptime] width: usize,
    #[comptime] keep: bool,
    #[comptime] planes: bool,
    #[define(F)] _element: ElemType,
) {
    let row = CUBE_POS_X as usize * ROWS + UNIT_POS as usize / LANES;
    let lane = UNIT_POS as usize % LANES;
    let turns = comptime![width.div_ceil(LANES)];
    let mut values = Array::<Vector<f32, N>>::new(turns);
    let mut sum = Vector::<f32, N>::new(0.0f32);
    #[unroll]
    for turn in 0..turns {
        let column = turn * LANES + lane;
        if row < rows && column < width {
            let index = row * width + column;
            values[turn] = masked(x, index, mask) + Vector::cast_from(residual[index]);
            sum += values[turn];
        }
    }
    let mean = Vector::new(row_mean(sum, width, planes));
    let mut squares = Vector::<f32, N>::new(0.0f32);
    #[unroll]
    for turn in 0..turns {
        if row < rows && turn * LANES + lane < width {
            values[turn] -= mean;
            squares += values[turn] * values[turn];
        }
    }
    let scale = 1.0f32 / f32::sqrt(row_mean(squares, width, planes) + epsilon);
    #[unroll]
    for turn in 0..turns {
        let column = turn * LANES + lane;
        if row < rows && column < width {
            let value = values[turn] * Vector::new(scale);
            output[row * width + column] = Vector::cast_from(value * gamma[column] + beta[column]);
            if keep {
                normalized[row * width + column] = Vector::cast_from(value);
            }
        }
    }
    if keep {
        if row < rows && lane == 0 {
            scales[row] = scale;
        }
    }
}

#[cube(launch)]
fn input_gradient<F: Float, N: Size>(
    normalized: &[Vector<F, N>],
    scales: &[f32],
    gamma: &[Vector<f32, N>],
    gradient: &[Vector<F, N>],
    output: &mut [Vector<F, N>],
    rows: usize,
    #[comptime] width: usize,
    #[comptime] planes: bool,
    #[define(F)] _element: ElemType,
) {
    let row = CUBE_POS_X as usize * ROWS + UNIT_POS as usize / LANES;
    let lane = UNIT_POS as usize % LANES;
    let mut sum = Vector::<f32, N>::new(0.0f32);
    let mut product = Vector::<f32, N>::new(0.0f32);
    if row < rows {
        for column in range_stepped(lane, width, LANES) {
            let scaled = Vector::cast_from(gradient[row * width + column]) * gamma[column];
            sum += scaled;
            product += scaled * Vector::cast_from(normalized[row * width + column]);
        }
    }
    let mean = Vector::new(row_mean(sum, width, planes));
    let along = Vector::new(row_mean(product, width, planes));
    if row < rows {
        for column in range_stepped(lane, width, LANES) {
            let index = row * width + column;
            let scaled = Vector::cast_from(gradient[index]) * gamma[column];
            let centred = scaled - mean - along * Vector::cast_from(normalized[index]);
            output[index] = Vector::cast_from(centred * Vector::new(scales[row]));
        }
    }
}

#[cube(launch)]
fn parameter_gradients<F: Float, N: Size>(
    normalized: &[Vector<F, N>],
    gradient: &[Vector<F, N>],
    of_gamma: &mut [Vector<f32, N>],
    of_beta: &mut [Vector<f32, N>],
    rows: usize,
    width: usize,
    #[define(F)] _element: ElemType,
) {
    let unit = UNIT_POS as usize;
    let column = CUBE_POS_X as usize * COLUMNS + unit % COLUMNS;
    let mut weighted = Vector::<f32, N>::new(0.0f32);
    let mut plain = Vector::<f32, N>::new(0.0f32);
    if column < width {
        for row in range_stepped(unit / COLUMNS, rows, UNITS / COLUMNS) {
            let upstream = Vector::cast_from(gradient[row * width + column]);
            plain += upstream;
            weighted += upstream * Vector::cast_from(normalized[row * width + column]);
        }
    }
    let weighted_total = down_column(weighted, COLUMNS);
    let plain_total = down_column(plain, COLUMNS);
    if unit < COLUMNS && column < width {
        of_gamma[column] = weighted_total;
        of_beta[column] = plain_total;
    }
}

impl Body for CubeBackend {
    fn add_layer_norm(
        inputs: [CubeTensor; 4],
        settings: AddLayerNorm,
        keep: bool,
    ) -> (CubeTensor, Option<Normalized<CubeTensor>>) {
        let [x, residual, gamma, beta] = inputs.map(into_contiguous);
        let [rows, width] = x.shape().dims();
        let (output, vector) = (empty(&x, x.shape(), x.dtype), vector_size(width));
        let values = optional(keep, &x, x.shape(), x.dtype);
        let scales = optional(keep, &x, [rows], DType::F32);
        normalize::launch(
            &x.client,
            grid(rows.div_ceil(ROWS), 1, 1),
            units(UNITS),
            vector,
            buffer(&x),
            buffer(&residual),
            buffer(&gamma),
            buffer(&beta),
            buffer(&output),
            buffer(&values),
            buffer(&scales),
            mask(settings.dropout),
            rows,
            settings.epsilon,
            width / vector,
            keep,
            rows_are_planes(&x.client),
            element(&x),
        );
        (output, keep.then_some(Normalized { values, scales }))
    }

    fn layer_norm_backward(
        Normalized { values, scales }: Normalized<CubeTensor>,
        gamma: CubeTensor,
        gradient: CubeTensor,
    ) -> [CubeTensor; 3] {
        let (gamma, gradient) = (into_contiguous(gamma), into_contiguous(gradient));
        let ([rows, width], client) = (values.shape().dims(), &values.client);
        let (of_sum, vector) = (empty(&values, values.shape(), values.dtype), vector_size(width));
        let [of_gamma, of_beta] = [(); 2].map(|()| empty(&values, [width], DType::F32));
        let width = width / vector;
        input_gradient::launch(
            client,
            grid(rows.div_ceil(ROWS), 1, 1),
            units(UNITS),
            vector,
            buffer(&values),
            buffer(&scales),
            buffer(&gamma),
            buffer(&gradient),
            buffer(&of_sum),
            rows,
            width,
            rows_are_planes(client),
            element(&values),
        );
        parameter_gradients::launch(
            client,
            grid(width.div_ceil(COLUMNS), 1, 1),
            units(UNITS),
            vector,
            buffer(&values),
            buffer(&gradient),
            buffer(&of_gamma),
            buffer(&of_beta),
            rows,
            width,
            element(&values),
        );
        [of_sum, of_gamma, of_beta]
    }
}
