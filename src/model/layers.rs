//! The linear layer and layer normalisation.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, Dropout, PackedLinear, Precision, add_layer_norm, linear};

use super::{Builder, Init};
use crate::Result;

/// `activation(x W + b)`. Packing for inference replaces the weight, so that memory holds it only
/// once.
#[derive(Module, Debug)]
pub(super) struct Dense {
    weight: Option<Param<Tensor<2>>>, // [inputs, outputs]
    bias: Param<Tensor<1>>,
    #[module(skip)]
    packed: Option<PackedLinear>,
}

impl Dense {
    /// A layer that starts as PyTorch's `nn.Linear` does.
    pub fn new(builder: &Builder, inputs: usize, outputs: usize) -> Result<Self> {
        Self::starting(builder, [inputs, outputs], Init::fan_in(inputs), Init::fan_in(inputs))
    }

    pub fn starting(
        builder: &Builder,
        shape: [usize; 2],
        weight: Init,
        bias: Init,
    ) -> Result<Self> {
        let weight = builder.param("weight", shape, weight)?;
        let bias = builder.param("bias", [shape[1]], bias)?;
        let packed =
            builder.packing.map(|precision| PackedLinear::new(weight.val(), bias.val(), precision));
        Ok(Self { weight: packed.is_none().then_some(weight), bias, packed })
    }

    pub fn forward(&self, x: Tensor<2>, activation: Activation, precision: Precision) -> Tensor<2> {
        match (&self.packed, &self.weight) {
            (Some(packed), _) => packed.forward(x, activation),
            (None, Some(weight)) => linear(x, weight.val(), self.bias.val(), activation, precision),
            (None, None) => unreachable!("only packing drops the weight"),
        }
    }
}

/// `x W`, without a bias.
#[derive(Module, Debug)]
pub(super) struct Projection {
    weight: Param<Tensor<2>>,
    #[module(skip)]
    packed: Option<PackedLinear>,
}

impl Projection {
    pub fn new(builder: &Builder, shape: [usize; 2], init: Init) -> Result<Self> {
        let weight = builder.param("weight", shape, init)?;
        let zeros = || Tensor::zeros([shape[1]], &builder.device);
        let pack = |precision| PackedLinear::new(weight.val(), zeros(), precision);
        Ok(Self { packed: builder.packing.map(pack), weight })
    }

    pub fn forward(&self, x: Tensor<2>, precision: Precision) -> Tensor<2> {
        if let Some(packed) = &self.packed {
            return packed.forward(x, Activation::None);
        }
        let zeros = Tensor::zeros([self.weight.dims()[1]], &x.device());
        linear(x, self.weight.val(), zeros, Activation::None, precision)
    }
}

#[derive(Module, Debug)]
pub(super) struct Norm {
    gamma: Param<Tensor<1>>,
    beta: Param<Tensor<1>>,
    epsilon: f32,
}

impl Norm {
    pub fn new(builder: &Builder, width: usize, epsilon: f32) -> Result<Self> {
        let gamma = builder.param("gamma", [width], Init::Constant(1.0))?;
        let beta = builder.param("beta", [width], Init::Constant(0.0))?;
        Ok(Self { gamma, beta, epsilon })
    }

    /// `LayerNorm(dropout(x) + residual)`
    pub fn forward(&self, x: Tensor<2>, residual: Tensor<2>, dropout: Dropout) -> Tensor<2> {
        add_layer_norm(x, residual, self.gamma.val(), self.beta.val(), self.epsilon, dropout)
    }
}
