//! The number formats that matrix products can run in.

use std::fmt;

use burn::tensor::{DType, FloatDType, Tensor};

use crate::extension::is_on_cpu;

/// How the operands of matrix products are rounded. Sums and parameters are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// No rounding.
    #[default]
    F32,
    /// bfloat16. On a GPU, activations may be stored that way too: see [`Precision::narrow`].
    Bf16,
    /// 16-bit integers with a scale for each 256 numbers: finer than bfloat16. CPU only.
    Int16,
    /// 8-bit activations with a scale for each 64 numbers, and 7-bit weights with a scale for each
    /// output. CPU only.
    Int8,
}

impl Precision {
    /// Stores activations in the narrowest type that this precision allows on their device.
    pub fn narrow(self, x: Tensor<2>) -> Tensor<2> {
        if self == Self::Bf16 && !is_on_cpu(&x.device()) { x.cast(FloatDType::BF16) } else { x }
    }

    /// Stores activations as f32 again, after [`Precision::narrow`].
    pub fn widen(self, x: Tensor<2>) -> Tensor<2> {
        if x.dtype() == DType::F32 { x } else { x.cast(FloatDType::F32) }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Int16 => "int16",
            Self::Int8 => "int8",
        })
    }
}
