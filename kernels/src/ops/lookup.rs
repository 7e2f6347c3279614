//! Sums of table rows: embeddings, gathers and segment sums.

use burn::{
    backend::{Backend, TensorMetadata, tensor::FloatTensor},
    tensor::Tensor,
};

use super::Bodies;
use crate::{
    extension::{Operation, apply},
    indices::{Indices, offsets},
};

/// For each output row, the table rows that it sums. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub(crate) entries: Indices,
    pub(crate) offsets: Indices,
}

impl Lookup {
    /// Output row `i` is table row `entries[i]`.
    pub fn one_each(entries: Vec<u32>) -> Self {
        let offsets = (0..=entries.len() as u32).collect();
        Self::grouped(entries, offsets)
    }

    /// Output row `i` sums the table rows `entries[offsets[i]..offsets[i + 1]]`.
    ///
    /// # Panics
    /// Unless the offsets rise from zero to the number of entries.
    pub fn grouped(entries: Vec<u32>, offsets: Vec<u32>) -> Self {
        let ends = (offsets.first(), offsets.last());
        assert!(offsets.is_sorted() && ends == (Some(&0), Some(&(entries.len() as u32))));
        Self { entries: entries.into(), offsets: offsets.into() }
    }

    /// `rows` output rows, from pairs of an output row and a table row, in any order.
    pub fn from_pairs(rows: usize, pairs: &[(u32, u32)]) -> Self {
        let mut counts = vec![0; rows];
        for &(row, _) in pairs {
            counts[row as usize] += 1;
        }
        let offsets = offsets(counts);
        let mut next = offsets.clone();
        let mut entries = vec![0; pairs.len()];
        for &(row, entry) in pairs {
            entries[next[row as usize] as usize] = entry;
            next[row as usize] += 1;
        }
        Self::grouped(entries, offsets)
    }

    /// The number of output rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn group(&self, row: usize) -> &[u32] {
        &self.entries[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// For each table row, the output rows that use it. Summing by it needs no atomics, so
    /// gradients are the same from run to run.
    fn inverse(&self, table_rows: usize) -> Self {
        let pairs: Vec<_> = (0..self.rows())
            .flat_map(|row| self.group(row).iter().map(move |&entry| (entry, row as u32)))
            .collect();
        Self::from_pairs(table_rows, &pairs)
    }
}

/// Each output row is the sum of its rows of `table`, or zero if it has none.
pub fn lookup(table: Tensor<2>, rows: &Lookup) -> Tensor<2> {
    let size = table.dims()[0];
    assert!(rows.entries.iter().all(|&entry| (entry as usize) < size), "no such table row");
    apply!(apply1, rows.clone(), table)
}

pub(crate) trait Body: Backend {
    fn lookup(table: FloatTensor<Self>, rows: &Lookup) -> FloatTensor<Self>;
}

impl Operation<1> for Lookup {
    type Saved<B: Bodies> = usize;

    fn forward<B: Bodies>(&self, [table]: [FloatTensor<B>; 1]) -> (FloatTensor<B>, usize) {
        let table_rows = table.shape()[0];
        (B::lookup(table, self), table_rows)
    }

    fn backward<B: Bodies>(
        self,
        table_rows: usize,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 1] {
        [B::lookup(gradient, &self.inverse(table_rows))]
    }
}
