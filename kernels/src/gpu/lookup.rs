use burn::backend::TensorMetadata;
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::launch::{UNITS, buffer, cover, element, empty, units, uploaded, vector_size};
use crate::{Lookup, ops::lookup::Body};

#[cube(launch)]
fn sum_entries<F: Float, N: Size>(
    table: &[Vector<F, N>],
    entries: &[u32],
    offsets: &[u32],
    output: &mut [Vector<F, N>],
    rows: usize,
    width: usize,
    #[define(F)] _element: ElemType,
) {
    let row = ABSOLUTE_POS / width;
    if row < rows {
        let column = ABSOLUTE_POS % width;
        let mut sum = Vector::<f32, N>::new(0.0f32);
        for entry in offsets[row] as usize..offsets[row + 1] as usize {
            sum += Vector::cast_from(table[entries[entry] as usize * width + column]);
        }
        output[ABSOLUTE_POS] = Vector::cast_from(sum);
    }
}

impl Body for CubeBackend {
    fn lookup(table: CubeTensor, lookup: &Lookup) -> CubeTensor {
        let table = into_contiguous(table);
        let (rows, width) = (lookup.rows(), table.shape()[1]);
        let (output, vector) = (empty(&table, [rows, width], table.dtype), vector_size(width));
        sum_entries::launch(
            &table.client,
            cover(rows * width / vector, &table),
            units(UNITS),
            vector,
            buffer(&table),
            uploaded(&lookup.entries, &table),
            uploaded(&lookup.offsets, &table),
            buffer(&output),
            rows,
            width / vector,
            element(&table),
        );
        output
    }
}
