//! The recurrence of a bidirectional LSTM layer, over whole sequences.

use std::sync::Arc;

use burn::{
    backend::{Backend, Flex, TensorMetadata, tensor::FloatTensor},
    tensor::{DType, Tensor},
};

use super::Bodies;
use crate::{
    Lookup, Precision, Sequences, cpu,
    extension::{Operation, apply, is_on_cpu, primitive},
};

/// Runs an LSTM forwards and another backwards over each sequence, from zero states.
///
/// `gates` is `[rows, 2 * 4 * size]`: the input's projection with its bias, for the forward
/// direction and then the backward one, each in the order input, forget, candidate, output.
/// `recurrent` is `[2, size, 4 * size]`. The result is `[rows, 2 * size]`.
pub fn bilstm(
    gates: Tensor<2>,
    recurrent: Tensor<3>,
    sequences: &Sequences,
    precision: Precision,
) -> Tensor<2> {
    let size = size_of(&recurrent);
    assert_eq!(gates.dims(), [sequences.rows(), 8 * size], "the gates don't fit");
    apply!(apply2, Lstm { sequences: sequences.clone(), size, precision }, gates, recurrent)
}

fn size_of(recurrent: &Tensor<3>) -> usize {
    let size = recurrent.dims()[1];
    assert_eq!(recurrent.dims(), [2, size, 4 * size], "the recurrent weights are misshapen");
    size
}

/// An LSTM layer's recurrent weights, laid out once for inference on their device.
#[derive(Clone, Debug)]
pub struct PackedLstm(Storage);

#[derive(Clone, Debug)]
enum Storage {
    Cpu(Arc<[cpu::Packed; 2]>),
    Gpu(Box<(Tensor<3>, Precision)>),
}

impl PackedLstm {
    /// Packs `recurrent`, of `[2, size, 4 * size]`.
    pub fn new(recurrent: Tensor<3>, precision: Precision) -> Self {
        let size = size_of(&recurrent);
        let recurrent = recurrent.without_autodiff();
        Self(if is_on_cpu(&recurrent.device()) {
            let recurrent = primitive::<Flex, 3>(recurrent);
            Storage::Cpu(Arc::new(cpu::lstm::pack(recurrent, precision, false)))
        } else {
            let narrow = precision.narrow(recurrent.reshape([2 * size, 4 * size]));
            Storage::Gpu(Box::new((narrow.reshape([2, size, 4 * size]), precision)))
        })
    }

    /// As [`bilstm`], with no gradients.
    pub fn forward(&self, gates: Tensor<2>, sequences: &Sequences) -> Tensor<2> {
        match &self.0 {
            Storage::Cpu(weights) => {
                let gates = primitive::<Flex, 2>(gates);
                Tensor::from_primitive::<Flex>(cpu::lstm::run(gates, weights, sequences, false).0)
            }
            Storage::Gpu(layer) => bilstm(gates, layer.0.clone(), sequences, layer.1),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Lstm {
    pub sequences: Sequences,
    pub size: usize,
    pub precision: Precision,
}

#[derive(Clone, Debug)]
pub(crate) struct Trace<T> {
    /// The gates after their sigmoid or tanh: `[rows, 2 * 4 * size]`.
    pub gates: T,
    /// The cell states: `[rows, 2 * size]`.
    pub cells: T,
}

pub(crate) trait Body: Backend {
    /// The hidden states, and if `keep`, what the backward pass needs.
    fn bilstm(
        gates: FloatTensor<Self>,
        recurrent: FloatTensor<Self>,
        settings: &Lstm,
        keep: bool,
    ) -> (FloatTensor<Self>, Option<Trace<FloatTensor<Self>>>);

    /// The gradient of the gates.
    fn bilstm_backward(
        trace: Trace<FloatTensor<Self>>,
        recurrent: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        settings: &Lstm,
    ) -> FloatTensor<Self>;
}

impl Lstm {
    /// Picks each row's previous state in one direction from states laid out `[rows * 2, size]`.
    fn previous(&self, direction: usize) -> Lookup {
        let neighbours = self.sequences.ranges().flat_map(|rows| rows.skip(1));
        let pairs: Vec<_> = neighbours
            .map(|later| (later - direction, 2 * (later - 1 + direction) + direction))
            .map(|(row, state)| (row as u32, state as u32))
            .collect();
        Lookup::from_pairs(self.sequences.rows(), &pairs)
    }
}

impl Operation<2> for Lstm {
    type Saved<B: Bodies> = (Trace<FloatTensor<B>>, [FloatTensor<B>; 2]);

    fn forward<B: Bodies>(
        &self,
        [gates, recurrent]: [FloatTensor<B>; 2],
    ) -> (FloatTensor<B>, Self::Saved<B>) {
        let recurrent = B::operand(recurrent, self.precision);
        let (hidden, trace) = B::bilstm(gates, recurrent.clone(), self, true);
        (hidden.clone(), (trace.expect("it was asked for"), [recurrent, hidden]))
    }

    fn infer<B: Bodies>(&self, [gates, recurrent]: [FloatTensor<B>; 2]) -> FloatTensor<B> {
        B::bilstm(gates, B::operand(recurrent, self.precision), self, false).0
    }

    fn backward<B: Bodies>(
        self,
        (trace, [recurrent, hidden]): Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 2] {
        let (rows, size, shape) = (self.sequences.rows(), self.size, recurrent.shape());
        let of_gates = B::bilstm_backward(trace, recurrent, gradient, &self);
        let states = B::float_reshape(hidden, [2 * rows, size].into());
        let operand = B::operand(of_gates.clone(), self.precision);
        // These sums mostly cancel, so bytes would leave errors of several per cent.
        let precision = match self.precision {
            Precision::Int8 => Precision::Int16,
            other => other,
        };
        let of_recurrent = [0, 1].map(|direction| {
            let previous = B::lookup(states.clone(), &self.previous(direction));
            let previous = B::float_transpose(B::operand(previous, self.precision));
            let columns = direction * 4 * size..(direction + 1) * 4 * size;
            let gates = B::float_slice(operand.clone(), &[(0..rows).into(), columns.into()]);
            B::product(previous, gates, precision, DType::F32)
        });
        [of_gates, B::float_reshape(B::float_cat(of_recurrent.into(), 0), shape)]
    }
}
