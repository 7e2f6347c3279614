use burn::backend::{Flex, flex::FlexTensor};

use super::{buffer::Buffer, matrix::Matrix, vector::sum_pairs};
use crate::ops::broadcast::Body;

impl Body for Flex {
    fn sum_columns(x: FlexTensor) -> FlexTensor {
        let x = x.to_contiguous();
        let x = Matrix::of(&x);
        let mut sums = Buffer::new(x.rows);
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = sum_pairs(x.row(row), x.row(row), |x, _| x);
        }
        sums.into_tensor([x.rows, 1])
    }
}
