//! Joins operations to Burn: finds the body for a tensor's backend, and records the backward pass.

use std::fmt::Debug;

#[cfg(feature = "gpu")]
pub(crate) use burn::backend::Cube;
use burn::{
    backend::{
        Autodiff, Backend, DispatchDevice,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
        backend_extension,
        tensor::FloatTensor,
    },
    tensor::{Device, Tensor},
};

use crate::ops::Bodies;

/// A differentiable function of `N` tensors. `self` holds its other arguments.
pub(crate) trait Operation<const N: usize>: Debug + Send + 'static {
    /// What the forward pass leaves for the backward pass.
    type Saved<B: Bodies>: Clone + Debug + Send + 'static;

    fn forward<B: Bodies>(&self, inputs: [FloatTensor<B>; N]) -> (FloatTensor<B>, Self::Saved<B>);

    /// The gradient of each input.
    fn backward<B: Bodies>(
        self,
        saved: Self::Saved<B>,
        gradient: FloatTensor<B>,
    ) -> [FloatTensor<B>; N];

    /// The forward pass when no backward pass will follow.
    fn infer<B: Bodies>(&self, inputs: [FloatTensor<B>; N]) -> FloatTensor<B> {
        self.forward::<B>(inputs).0
    }
}

/// Burn routes by the tensor arguments it can see, so each number of inputs has a method.
#[backend_extension(Flex, Autodiff, Cube: cfg(feature = "gpu"))]
pub(crate) trait Apply: Backend {
    fn apply1<O: Operation<1>>(operation: O, a: FloatTensor<Self>) -> FloatTensor<Self>;

    fn apply2<O: Operation<2>>(
        operation: O,
        a: FloatTensor<Self>,
        b: FloatTensor<Self>,
    ) -> FloatTensor<Self>;

    fn apply3<O: Operation<3>>(
        operation: O,
        a: FloatTensor<Self>,
        b: FloatTensor<Self>,
        c: FloatTensor<Self>,
    ) -> FloatTensor<Self>;

    fn apply4<O: Operation<4>>(
        operation: O,
        a: FloatTensor<Self>,
        b: FloatTensor<Self>,
        c: FloatTensor<Self>,
        d: FloatTensor<Self>,
    ) -> FloatTensor<Self>;
}

macro_rules! apply_methods {
    ($run:expr) => {
        apply_methods!($run; apply1 1 (a), apply2 2 (a b), apply3 3 (a b c), apply4 4 (a b c d));
    };
    ($run:expr; $($name:ident $count:literal ($($input:ident)+)),+) => {$(
        fn $name<O: Operation<$count>>(
            operation: O,
            $($input: FloatTensor<Self>),+
        ) -> FloatTensor<Self> {
            $run(operation, [$($input),+])
        }
    )+};
}

impl<B: Bodies> Apply for B {
    apply_methods!(|operation: O, inputs| operation.infer::<B>(inputs));
}

impl<B: Bodies, C: CheckpointStrategy> Apply for Autodiff<B, C> {
    apply_methods!(record::<B, C, O, _>);
}

fn record<B: Bodies, C: CheckpointStrategy, O: Operation<N>, const N: usize>(
    operation: O,
    inputs: [FloatTensor<Autodiff<B, C>>; N],
) -> FloatTensor<Autodiff<B, C>> {
    let nodes = inputs.each_ref().map(|input| input.node());
    let tracked = inputs.iter().any(|input| input.is_tracked());
    let inputs = inputs.map(|input| input.into_primitive());
    let (output, saved) = if tracked {
        let (output, saved) = operation.forward::<B>(inputs);
        (output, Some(saved))
    } else {
        (operation.infer::<B>(inputs), None)
    };
    match Backward::<B, N>::prepare::<C>(Step(operation), nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(saved.expect("an input is tracked"), output),
        OpsKind::UnTracked(step) => step.finish(output),
    }
}

#[derive(Debug)]
struct Step<O>(O);

impl<B: Bodies, O: Operation<N>, const N: usize> Backward<B, N> for Step<O> {
    type State = O::Saved<B>;

    fn backward(self, ops: Ops<Self::State, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let results = self.0.backward::<B>(ops.state, gradients.consume::<B>(&ops.node));
        for (parent, gradient) in ops.parents.into_iter().zip(results) {
            if let Some(parent) = parent {
                gradients.register::<B>(parent.id, gradient);
            }
        }
    }
}

/// Applies an [`Operation`] to tensors of any rank.
macro_rules! apply {
    ($method:ident, $operation:expr, $($input:expr),+) => {
        burn::tensor::Tensor::from_dispatch(
            <burn::backend::Dispatch as $crate::extension::Apply>::$method(
                $operation,
                $($input.into_dispatch()),+
            ),
        )
    };
}

/// Evaluates `$body` with `$backend` naming the backend of `$device`, for work without gradients.
macro_rules! on_backend {
    ($device:expr, $backend:ident => $body:expr) => {
        match $crate::extension::is_on_cpu($device) {
            #[cfg(feature = "gpu")]
            false => {
                type $backend = $crate::extension::Cube;
                $body
            }
            _ => {
                type $backend = burn::backend::Flex;
                $body
            }
        }
    };
}

pub(crate) use {apply, on_backend};

pub(crate) fn is_on_cpu(device: &Device) -> bool {
    matches!(device.clone().without_autodiff().as_dispatch(), DispatchDevice::Flex(_))
}

/// The backend's own tensor, cut off from any gradient graph.
pub(crate) fn primitive<B: Backend, const D: usize>(tensor: Tensor<D>) -> FloatTensor<B>
where
    burn::backend::DispatchTensor: burn::backend::DispatchKindConversion<B>,
{
    tensor.without_autodiff().try_into_primitive::<B>().expect("tensors share one device")
}
