//! Views of Flex tensors as plain numbers.

use std::ops::Range;

use burn::backend::{TensorMetadata, flex::FlexTensor};

use super::buffer::Buffer;

/// The numbers of a tensor that [`FlexTensor::to_contiguous`] returned.
pub(super) fn values(tensor: &FlexTensor) -> &[f32] {
    tensor.storage()
}

/// A contiguous copy of `tensor` that nothing else holds, or `tensor` itself if it is one.
pub(super) fn owned(tensor: FlexTensor) -> FlexTensor {
    let contiguous = tensor.to_contiguous();
    drop(tensor);
    if contiguous.is_unique() {
        return contiguous;
    }
    let mut copy = Buffer::new(values(&contiguous).len());
    copy.copy_from_slice(values(&contiguous));
    copy.into_tensor(contiguous.shape())
}

/// `tensor`, copied only if [`Matrix::of`] can't view it as it is.
pub(super) fn viewable(tensor: FlexTensor) -> FlexTensor {
    match *tensor.layout().strides() {
        [1, (1..)] | [(1..), 1] => tensor,
        _ => tensor.to_contiguous(),
    }
}

/// A matrix whose rows or whose columns are contiguous.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    data: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    pub fn new(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Self { data, rows, columns, row_stride: columns, column_stride: 1 }
    }

    pub fn of(tensor: &'a FlexTensor) -> Self {
        let layout = tensor.layout();
        let [rows, columns] = layout.shape().dims();
        let [row_stride, column_stride] = [0, 1].map(|axis| layout.strides()[axis] as usize);
        let data = &tensor.storage()[layout.start_offset()..];
        Self { data, rows, columns, row_stride, column_stride }
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self {
            data,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let start = rows.start * self.row_stride + columns.start * self.column_stride;
        Self { data: &self.data[start..], rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn has_contiguous_rows(&self) -> bool {
        self.column_stride == 1 || self.columns == 1
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f32] {
        debug_assert!(self.has_contiguous_rows());
        &self.data[row * self.row_stride..][..self.columns]
    }

    pub fn view(self) -> rten_tensor::Matrix<'a, f32> {
        let (shape, strides) = ([self.rows, self.columns], [self.row_stride, self.column_stride]);
        rten_tensor::Matrix::from_slice_with_strides(shape, self.data, strides)
            .expect("the matrix lies within its data")
    }
}
