//! The recurrent encoder.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, PackedLstm, Precision, Sequences, bilstm};

use super::{Builder, Init, layers::Dense};
use crate::Result;

/// One bidirectional LSTM layer (MMIEE-BERT, equations 9-15).
#[derive(Module, Debug)]
pub(super) struct BiLstm {
    input: Dense, // [inputs, 2 * 4 * size]: forward then backward, each with gates i, f, g, o
    recurrent: Param<Tensor<3>>, // [2, size, 4 * size]
    #[module(skip)]
    packed: Option<PackedLstm>,
}

impl BiLstm {
    pub fn new(builder: &Builder, inputs: usize, size: usize) -> Result<Self> {
        let bound = (size as f32).sqrt().recip();
        let (weight, bias) = (Init::Uniform(bound), Init::TwoUniforms(bound));
        let input = Dense::starting(&builder.at("input"), [inputs, 8 * size], weight, bias)?;
        let recurrent = builder.param("recurrent", [2, size, 4 * size], weight)?;
        let packed = builder.packing.map(|precision| PackedLstm::new(recurrent.val(), precision));
        Ok(Self { input, recurrent, packed })
    }

    /// `[characters, inputs]` to `[characters, 2 * size]`.
    pub fn forward(&self, x: Tensor<2>, sequences: &Sequences, precision: Precision) -> Tensor<2> {
        let gates = self.input.forward(x, Activation::None, precision);
        match &self.packed {
            Some(packed) => packed.forward(gates, sequences),
            None => bilstm(gates, self.recurrent.val(), sequences, precision),
        }
    }
}
