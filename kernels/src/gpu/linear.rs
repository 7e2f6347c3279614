use std::f32::consts::FRAC_1_SQRT_2;

use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{
    CubeBackend,
    kernel::{cast, into_contiguous},
    tensor::CubeTensor,
};
use cubecl::prelude::*;

use super::{
    launch::{UNITS, buffer, count, cover, element, empty, grid, units, vector_size},
    product,
    reduce::down_column,
};
use crate::{Activation, Precision, ops::linear::Body};

/// Vectors of columns that one cube sums. Few, so that there are many cubes.
pub(super) const COLUMNS: usize = 4;
/// The height of the standard normal density: one over the root of 2π.
const PEAK: f32 = 0.398_942_3;

/// The standard normal distribution function.
#[cube]
fn normal<N: Size>(x: Vector<f32, N>) -> Vector<f32, N> {
    let half = Vector::new(0.5f32);
    half + half * Vector::erf(x * Vector::new(FRAC_1_SQRT_2))
}

#[cube]
pub(super) fn activated<N: Size>(
    x: Vector<f32, N>,
    #[comptime] activation: Activation,
) -> Vector<f32, N> {
    match activation {
        Activation::None => x,
        Activation::Relu => max(x, Vector::new(0.0f32)),
        Activation::Gelu => x * normal(x),
    }
}

#[cube(launch)]
fn activate<F: Float, N: Size>(
    x: &[Vector<F, N>],
    bias: &[Vector<f32, N>],
    output: &mut [Vector<F, N>],
    len: usize,
    width: usize,
    #[comptime] activation: Activation,
    #[define(F)] _element: ElemType,
) {
    if ABSOLUTE_POS < len {
        let input = Vector::cast_from(x[ABSOLUTE_POS]) + bias[ABSOLUTE_POS % width];
        output[ABSOLUTE_POS] = Vector::cast_from(activated(input, activation));
    }
}

#[cube(launch)]
fn activate_backward<F: Float, N: Size>(
    x: &[Vector<F, N>],
    bias: &[Vector<f32, N>],
    gradient: &[Vector<F, N>],
    output: &mut [Vector<F, N>],
    len: usize,
    width: usize,
    #[comptime] activation: Activation,
    #[define(F)] _element: ElemType,
) {
    if ABSOLUTE_POS < len {
        let input = Vector::cast_from(x[ABSOLUTE_POS]) + bias[ABSOLUTE_POS % width];
        let slope = match activation {
            Activation::None => Vector::new(1.0f32),
            Activation::Relu => Vector::cast_from(input.greater_than(&Vector::new(0.0f32))),
            Activation::Gelu => {
                let bell = Vector::exp(input * input * Vector::new(-0.5f32));
                normal(input) + input * bell * Vector::new(PEAK)
            }
        };
        output[ABSOLUTE_POS] = Vector::cast_from(slope * Vector::cast_from(gradient[ABSOLUTE_POS]));
    }
}

#[cube(launch)]
fn sum_rows<F: Float, N: Size>(
    x: &[Vector<F, N>],
    sums: &mut [Vector<f32, N>],
    rows: usize,
    width: usize,
    #[define(F)] _element: ElemType,
) {
    let unit = UNIT_POS as usize;
    let column = CUBE_POS_X as usize * COLUMNS + unit % COLUMNS;
    let mut sum = Vector::<f32, N>::new(0.0f32);
    if column < width {
        for row in range_stepped(unit / COLUMNS, rows, UNITS / COLUMNS) {
            sum += Vector::cast_from(x[row * width + column]);
        }
    }
    let total = down_column(sum, COLUMNS);
    if unit < COLUMNS && column < width {
        sums[column] = total;
    }
}

impl Body for CubeBackend {
    fn operand(x: CubeTensor, precision: Precision) -> CubeTensor {
        match precision {
            Precision::F32 => x,
            Precision::Bf16 => cast(x, DType::BF16),
            Precision::Int16 | Precision::Int8 => panic!("{precision} is only for the CPU"),
        }
    }

    fn product(a: CubeTensor, b: CubeTensor, _: Precision, dtype: DType) -> CubeTensor {
        product::dense(a, b, None, dtype)
    }

    fn affine(
        [x, weight, bias]: [CubeTensor; 3],
        activation: Activation,
        _: Precision,
        dtype: DType,
    ) -> CubeTensor {
        product::dense(x, weight, Some((into_contiguous(bias), activation)), dtype)
    }

    fn activate(x: CubeTensor, bias: CubeTensor, activation: Activation) -> CubeTensor {
        let (x, bias) = (into_contiguous(x), into_contiguous(bias));
        let (output, vector) = (empty(&x, x.shape(), x.dtype), vector_size(count(&bias)));
        let (len, width) = (count(&x) / vector, count(&bias) / vector);
        activate::launch(
            &x.client,
            cover(len, &x),
            units(UNITS),
            vector,
            buffer(&x),
            buffer(&bias),
            buffer(&output),
            len,
            width,
            activation,
            element(&x),
        );
        output
    }

    fn activate_backward(
        x: CubeTensor,
        bias: CubeTensor,
        gradient: CubeTensor,
        activation: Activation,
    ) -> CubeTensor {
        let [x, bias, gradient] = [x, bias, gradient].map(into_contiguous);
        let (output, vector) = (empty(&x, x.shape(), x.dtype), vector_size(count(&bias)));
        let (len, width) = (count(&x) / vector, count(&bias) / vector);
        activate_backward::launch(
            &x.client,
            cover(len, &x),
            units(UNITS),
            vector,
            buffer(&x),
            buffer(&bias),
            buffer(&gradient),
            buffer(&output),
            len,
            width,
            activation,
            element(&x),
        );
        output
    }

    fn sum_rows(x: CubeTensor) -> CubeTensor {
        let x = into_contiguous(x);
        let [rows, width] = x.shape().dims();
        let (sums, vector) = (empty(&x, [width], DType::F32), vector_size(width));
        let cubes = grid((width / vector).div_ceil(COLUMNS), 1, 1);
        sum_rows::launch(
            &x.client,
            cubes,
            units(UNITS),
            vector,
            buffer(&x),
            buffer(&sums),
            rows,
            width / vector,
            element(&x),
        );
        sums
    }
}
