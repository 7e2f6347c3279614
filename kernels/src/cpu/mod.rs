//! The operations' bodies for Burn's Flex backend: threaded with rayon, vectorised at run time.

mod adam;
mod attention;
mod broadcast;
mod buffer;
mod crf;
mod disjoint;
mod dropout;
pub(crate) mod linear;
mod lookup;
pub(crate) mod lstm;
mod matrix;
mod norm;
mod product;
mod vector;

pub use buffer::release_buffers;
pub use product::InstructionSet;
pub(crate) use product::Packed;

impl crate::ops::Bodies for burn::backend::Flex {}

/// Work is shared among threads in pieces of about this many numbers.
const PIECE: usize = 1 << 14;

/// How many rows of `width` numbers make a piece of work.
fn piece_rows(width: usize) -> usize {
    PIECE.div_ceil(width.max(1))
}
