//! A matrix product with its bias and activation.

use std::sync::Arc;

use burn::{
    backend::{Backend, Flex, TensorMetadata, tensor::FloatTensor},
    tensor::{DType, Tensor},
};

use super::Bodies;
use crate::{
    Precision, cpu,
    extension::{Operation, apply, is_on_cpu, primitive},
};

/// The function applied to a linear layer's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    /// The outputs as they are.
    None,
    /// `max(x, 0)`.
    Relu,
    /// The exact GELU, through the error function.
    Gelu,
}

/// `activation(x · weight + bias)`, for `x` of `[rows, in]` and `weight` of `[in, out]`.
///
/// The result has `x`'s storage type.
pub fn linear(
    x: Tensor<2>,
    weight: Tensor<2>,
    bias: Tensor<1>,
    activation: Activation,
    precision: Precision,
) -> Tensor<2> {
    assert_eq!([x.dims()[1], bias.dims()[0]], weight.dims(), "the weight's shape doesn't fit");
    apply!(apply3, Linear { activation, precision }, x, weight, bias)
}

/// A linear layer's weights, laid out once for inference on their device.
#[derive(Clone, Debug)]
pub struct PackedLinear(Storage);

#[derive(Clone, Debug)]
enum Storage {
    Cpu(Arc<(cpu::Packed, Vec<f32>)>),
    Gpu(Box<(Tensor<2>, Tensor<1>, Precision)>),
}

impl PackedLinear {
    /// Packs `weight`, of `[in, out]`. Nothing refers to the f32 weights afterwards, unless needed.
    pub fn new(weight: Tensor<2>, bias: Tensor<1>, precision: Precision) -> Self {
        assert_eq!(weight.dims()[1], bias.dims()[0], "the bias's length doesn't fit");
        let (weight, bias) = (weight.without_autodiff(), bias.without_autodiff());
        Self(if is_on_cpu(&weight.device()) {
            let (weight, bias) = (primitive::<Flex, 2>(weight), primitive::<Flex, 1>(bias));
            Storage::Cpu(Arc::new(cpu::linear::pack(weight, bias, precision)))
        } else {
            Storage::Gpu(Box::new((precision.narrow(weight), bias, precision)))
        })
    }

    /// As [`linear`], with no gradients.
    pub fn forward(&self, x: Tensor<2>, activation: Activation) -> Tensor<2> {
        match &self.0 {
            Storage::Cpu(layer) => {
                let x = primitive::<Flex, 2>(x);
                Tensor::from_primitive::<Flex>(cpu::linear::run(x, &layer.0, &layer.1, activation))
            }
            Storage::Gpu(layer) => {
                let (weight, bias, precision) = (**layer).clone();
                linear(x, weight, bias, activation, precision)
            }
        }
    }
}

pub(crate) trait Body: Backend {
    /// `x` in the storage type that products at `precision` read.
    fn operand(x: FloatTensor<Self>, precision: Precision) -> FloatTensor<Self>;

    /// `a · b`, stored as `dtype`. Either operand may be a transposed or sliced view.
    fn product(
        a: FloatTensor<Self>,
        b: FloatTensor<Self>,
        precision: Precision,
        dtype: DType,
    ) -> FloatTensor<Self>;

    /// `activation(x · weight + bias)`, stored as `dtype`.
    fn affine(
        [x, weight, bias]: [FloatTensor<Self>; 3],
        activation: Activation,
        precision: Precision,
        dtype: DType,
    ) -> FloatTensor<Self> {
        Self::activate(Self::product(x, weight, precision, dtype), bias, activation)
    }

    /// `activation(x + bias)`, reusing `x`'s memory if nothing else holds it.
    fn activate(
        x: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        activation: Activation,
    ) -> FloatTensor<Self>;

    /// The gradient of [`Body::activate`]'s `x`.
    fn activate_backward(
        x: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        activation: Activation,
    ) -> FloatTensor<Self>;

    /// The sum of `x`'s rows, as f32.
    fn sum_rows(x: FloatTensor<Self>) -> FloatTensor<Self>;
}

#[derive(Debug)]
struct Linear {
    activation: Activation,
    precision: Precision,
}

#[derive(Clone, Debug)]
struct Saved<T> {
    x: T,
    weight: T,
    /// The product and the bias, where an activation followed.
    activated: Option<(T, T)>,
}

impl Operation<3> for Linear {
    type Saved<B: Bodies> = Saved<FloatTensor<B>>;

    fn forward<B: Bodies>(
        &self,
        [x, weight, bias]: [FloatTensor<B>; 3],
    ) -> (FloatTensor<B>, Self::Saved<B>) {
        let dtype = x.dtype();
        let [x, weight] = [x, weight].map(|tensor| B::operand(tensor, self.precision));
        if self.activation == Activation::None {
            let inputs = [x.clone(), weight.clone(), bias];
            let output = B::affine(inputs, self.activation, self.precision, dtype);
            return (output, Saved { x, weight, activated: None });
        }
        let product = B::product(x.clone(), weight.clone(), self.precision, dtype);
        let activated = Some((product.clone(), bias.clone()));
        (B::activate(product, bias, self.activation), Saved { x, weight, activated })
    }

    fn infer<B: Bodies>(&self, [x, weight, bias]: [FloatTensor<B>; 3]) -> FloatTensor<B> {
        let dtype = x.dtype();
        let [x, weight] = [x, weight].map(|tensor| B::operand(tensor, self.precision));
        B::affine([x, weight, bias], self.activation, self.precision, dtype)
    }

    fn backward<B: Bodies>(
        self,
        Saved { x, weight, activated }: Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; 3] {
        let dtype = gradient.dtype();
        let gradient = match activated {
            Some((product, bias)) => B::activate_backward(product, bias, gradient, self.activation),
            None => gradient,
        };
        let of_bias = B::sum_rows(gradient.clone());
        let gradient = B::operand(gradient, self.precision);
        let of_x = B::product(gradient.clone(), B::float_transpose(weight), self.precision, dtype);
        let of_weight = B::product(B::float_transpose(x), gradient, self.precision, DType::F32);
        [of_x, of_weight, of_bias]
    }
}
