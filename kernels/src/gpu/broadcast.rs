use burn::{backend::TensorMetadata, tensor::DType};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{UNITS, buffer, cover, empty, units},
    reduce::{LANES, across_row, rows_are_planes},
};
use crate::ops::broadcast::Body;

#[cube(launch)]
fn sum_columns(x: &[f32], sums: &mut [f32], rows: usize, width: usize, #[comptime] planes: bool) {
    let row = CUBE_POS * (UNITS / LANES) + UNIT_POS as usize / LANES;
    let lane = UNIT_POS as usize % LANES;
    let mut sum = 0.0f32;
    if row < rows {
        for column in range_stepped(lane, width, LANES) {
            sum += x[row * width + column];
        }
    }
    let total = across_row(sum, false, planes);
    if row < rows && lane == 0 {
        sums[row] = total;
    }
}

impl Body for CubeBackend {
    fn sum_columns(x: CubeTensor) -> CubeTensor {
        let x = into_contiguous(x);
        let [rows, width] = x.shape().dims();
        let (sums, planes) = (empty(&x, [rows, 1], DType::F32), rows_are_planes(&x.client));
        sum_columns::launch(
            &x.client,
            cover(rows * LANES, &x),
            units(UNITS),
            buffer(&x),
            buffer(&sums),
            rows,
            width,
            planes,
        );
        sums
    }
}
