//! Adam in one pass and in place, with clipping by the norm of all gradients together.

use burn::{
    backend::{Backend, tensor::FloatTensor},
    tensor::Tensor,
};

use crate::extension::{on_backend, primitive};

/// The settings of one Adam step, as in PyTorch's `AdamW`.
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    /// The learning rate.
    pub rate: f32,
    /// How much of the first moment carries over.
    pub beta1: f32,
    /// How much of the second moment carries over.
    pub beta2: f32,
    /// Added to the root of the second moment.
    pub epsilon: f32,
    /// Decoupled weight decay; zero gives plain Adam.
    pub weight_decay: f32,
    /// This step's number, from 1.
    pub step: usize,
    /// Gradients are scaled down together to this norm. Infinity turns clipping off.
    pub max_norm: f32,
}

/// Adam's running means for one parameter.
#[derive(Clone, Debug)]
pub struct Moments {
    /// Of the gradient.
    pub first: Tensor<1>,
    /// Of the squared gradient.
    pub second: Tensor<1>,
}

impl Adam {
    /// Takes one step, in the tensors' own memory if nothing else holds them.
    ///
    /// If `squared_norm` is not finite, nothing changes.
    pub fn update(
        &self,
        weights: Tensor<1>,
        gradient: Tensor<1>,
        Moments { first, second }: Moments,
        squared_norm: &Tensor<1>,
    ) -> (Tensor<1>, Moments) {
        assert_eq!([gradient.dims(), first.dims(), second.dims()], [weights.dims(); 3]);
        let correction = |beta: f32| (1.0 - f64::from(beta).powf(self.step as f64)) as f32;
        let step = Step {
            beta1: self.beta1,
            beta2: self.beta2,
            epsilon: self.epsilon,
            decay: 1.0 - self.rate * self.weight_decay,
            size: self.rate / correction(self.beta1),
            root_correction: correction(self.beta2).sqrt().recip(),
            max_norm: self.max_norm.min(f32::MAX),
        };
        let [weights, first, second] = on_backend!(&weights.device(), B => {
            let state = [weights, first, second].map(primitive::<B, 1>);
            let [gradient, norm] = [gradient, squared_norm.clone()].map(primitive::<B, 1>);
            B::adam(state, gradient, norm, step).map(Tensor::from_primitive::<B>)
        });
        (weights, Moments { first, second })
    }
}

/// The sum of the squares of all the tensors' elements, as one element left on their device.
///
/// # Panics
/// If there are no tensors.
pub fn squared_norm(tensors: &[Tensor<1>]) -> Tensor<1> {
    on_backend!(&tensors[0].device(), B => {
        let tensors = tensors.iter().cloned().map(primitive::<B, 1>).collect();
        Tensor::from_primitive::<B>(B::squared_norm(tensors))
    })
}

/// `weight = weight * decay - size * first / (sqrt(second) * root_correction + epsilon)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    pub decay: f32,
    pub size: f32,
    pub root_correction: f32,
    pub max_norm: f32,
}

/// Added to the norm before dividing by it, as in PyTorch's `clip_grad_norm_`.
pub(crate) const NORM_EPSILON: f32 = 1e-6;

pub(crate) trait Body: Backend {
    fn squared_norm(tensors: Vec<FloatTensor<Self>>) -> FloatTensor<Self>;

    /// Updates the weights, the first moment and the second.
    fn adam(
        state: [FloatTensor<Self>; 3],
        gradient: FloatTensor<Self>,
        squared_norm: FloatTensor<Self>,
        step: Step,
    ) -> [FloatTensor<Self>; 3];
}
