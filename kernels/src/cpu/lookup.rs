use burn::backend::{Flex, flex::FlexTensor};
use rayon::prelude::*;

use super::{buffer::Buffer, matrix::Matrix, piece_rows, vector::add_to};
use crate::{Lookup, ops::lookup::Body};

impl Body for Flex {
    fn lookup(table: FlexTensor, rows: &Lookup) -> FlexTensor {
        let table = table.to_contiguous();
        let table = Matrix::of(&table);
        let width = table.columns;
        let mut output = Buffer::new(rows.rows() * width);
        let sums = output.par_chunks_mut(width).with_min_len(4 * piece_rows(width));
        sums.enumerate().for_each(|(row, sum)| {
            sum.fill(0.0);
            for &entry in rows.group(row) {
                add_to(sum, table.row(entry as usize));
            }
        });
        output.into_tensor([rows.rows(), width])
    }
}
