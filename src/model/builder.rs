//! Hands modules their weights as they are built, so that a loaded model is never initialised
//! first.

use std::{f32::consts::TAU, fmt};

use burn::{module::Param, prelude::*};
use hanspan_kernels::Precision;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::pass::derive_seed;
use crate::Result;

/// How a parameter is drawn when nothing gives its values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Init {
    Constant(f32),
    /// Within this distance of zero.
    Uniform(f32),
    /// The sum of two uniform draws, as of the two biases that PyTorch gives an LSTM.
    TwoUniforms(f32),
    /// With this standard deviation.
    Normal(f32),
}

impl Init {
    /// PyTorch's default for a layer with this many inputs.
    pub fn fan_in(inputs: usize) -> Self {
        Self::Uniform((inputs as f32).sqrt().recip())
    }
}

/// A module's request for one parameter.
pub(crate) struct Wanted<'a> {
    pub path: &'a str,
    pub shape: &'a [usize],
    pub init: Init,
    pub device: &'a Device,
}

impl Wanted<'_> {
    /// Starting values. They depend on the seed and the path alone, so an ablation leaves the other
    /// modules' alone.
    pub fn draw(&self, seed: u64) -> Vec<f32> {
        let seed = self.path.bytes().fold(seed, |seed, byte| derive_seed(seed, byte.into()));
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut unit = move || generator.random::<f32>();
        let draw = |_| match self.init {
            Init::Constant(value) => value,
            Init::Uniform(bound) => bound * (2.0 * unit() - 1.0),
            Init::TwoUniforms(bound) => 2.0 * bound * (unit() - unit()),
            Init::Normal(deviation) => {
                deviation * (-2.0 * (1.0 - unit()).ln()).sqrt() * (TAU * unit()).cos()
            }
        };
        (0..self.shape.iter().product::<usize>()).map(draw).collect()
    }

    /// The answer to this request, from row-major values.
    pub fn answer(&self, values: Vec<f32>) -> Tensor<1> {
        let count = values.len();
        Tensor::from_data(TensorData::new(values, [count]), self.device)
    }
}

/// A place in the module tree, and the source of the weights there.
#[derive(Clone)]
pub(crate) struct Builder<'a> {
    source: &'a dyn Fn(&Wanted) -> Result<Tensor<1>>,
    prefix: String,
    pub(super) device: Device,
    /// The precision that matrices are packed at, for inference.
    pub(super) packing: Option<Precision>,
}

impl<'a> Builder<'a> {
    /// The root. `source` answers each request with a flat tensor.
    pub fn new(
        source: &'a dyn Fn(&Wanted) -> Result<Tensor<1>>,
        device: &Device,
        packing: Option<Precision>,
    ) -> Self {
        Self { source, prefix: String::new(), device: device.clone().without_autodiff(), packing }
    }

    /// The builder of a field. Names must be those of the fields, since saving takes its paths from
    /// them.
    pub(super) fn at(&self, name: impl fmt::Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// For layers so small that rounding them would save no time.
    pub(super) fn in_f32(&self) -> Self {
        Self { packing: self.packing.map(|_| Precision::F32), ..self.clone() }
    }

    pub(super) fn param<const D: usize>(
        &self,
        name: &str,
        shape: [usize; D],
        init: Init,
    ) -> Result<Param<Tensor<D>>> {
        let path = format!("{}{name}", self.prefix);
        let flat =
            (self.source)(&Wanted { path: &path, shape: &shape, init, device: &self.device })?;
        Ok(Param::from_tensor(flat.reshape(shape)))
    }
}
