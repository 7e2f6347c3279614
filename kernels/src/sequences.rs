//! How the rows of a batch divide into sequences.

use std::ops::Range;

use crate::indices::{Indices, offsets};

/// Consecutive, non-empty runs of rows. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Sequences {
    pub(crate) offsets: Indices,
    /// Where each sequence's length-by-length table starts, when all are laid end to end.
    pub(crate) pair_offsets: Indices,
}

impl Sequences {
    /// Sequences of these lengths, one after another.
    ///
    /// # Panics
    /// If a length is zero.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let lengths: Vec<usize> = lengths.into_iter().collect();
        assert!(!lengths.contains(&0), "a sequence is empty");
        Self {
            pair_offsets: offsets(lengths.iter().map(|length| length * length)).into(),
            offsets: offsets(lengths).into(),
        }
    }

    /// The number of sequences.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of rows in all.
    pub fn rows(&self) -> usize {
        self.offsets[self.count()] as usize
    }

    /// The rows of one sequence.
    pub fn range(&self, index: usize) -> Range<usize> {
        self.offsets[index] as usize..self.offsets[index + 1] as usize
    }

    /// The rows of each sequence.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + '_ {
        (0..self.count()).map(|index| self.range(index))
    }

    /// The length of the longest sequence.
    pub fn longest(&self) -> usize {
        self.ranges().map(|range| range.len()).max().unwrap_or(0)
    }

    /// The number of ordered pairs of rows that share a sequence.
    pub(crate) fn pairs(&self) -> usize {
        self.pair_offsets[self.count()] as usize
    }
}
