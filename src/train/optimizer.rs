//! The weights, and Adam over them.

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
};
use hanspan_kernels::{Adam, Moments, squared_norm};

use super::{Rates, Training};
use crate::model::{Group, Network, Parameter};

/// Averaging costs a pass over all weights, so it takes this many steps at once.
const AVERAGE_EVERY: usize = 8;

/// The only lasting owner of the weights, which lets Adam change them in place. A network is put
/// together from them for each step, and must be dropped before [`Self::update`].
pub(super) struct Optimizer {
    skeleton: Network,
    slots: Vec<Slot>,
    settings: Training,
}

/// One parameter. Its tensors are flat.
struct Slot {
    id: ParamId,
    path: String,
    shape: Vec<usize>,
    group: Group,
    /// Its rate as a share of its group's.
    scale: f64,
    decays: bool,
    weights: Tensor<1>,
    /// Frozen parameters have none.
    moments: Option<Moments>,
    average: Option<Tensor<1>>,
}

impl Optimizer {
    pub fn new(network: Network, settings: &Training) -> Self {
        let mut identities = Identities(Vec::new());
        network.clone().train().visit(&mut identities);
        let parameters = network.parameters();
        let top = parameters.iter().filter_map(|parameter| parameter.depth).max().unwrap_or(0);
        let slot = |(parameter, (id, trained)): (Parameter, (ParamId, bool))| {
            let Parameter { path, shape, group, depth, values } = parameter;
            let zeros = || Tensor::zeros(values.dims(), &values.device());
            Slot {
                id,
                group,
                scale: settings.layer_decay.powi((top - depth.unwrap_or(top)) as i32),
                decays: shape.iter().filter(|&&side| side > 1).count() > 1
                    && !path.starts_with("crf."),
                moments: trained.then(|| Moments { first: zeros(), second: zeros() }),
                average: (trained && settings.average > 0.0).then(|| values.clone()),
                path,
                shape,
                weights: values,
            }
        };
        let slots = parameters.into_iter().zip(identities.0).map(slot).collect();
        Self { skeleton: skeleton(network), slots, settings: settings.clone() }
    }

    /// The network that is being trained.
    pub fn network(&self) -> Network {
        self.fill(|slot| &slot.weights)
    }

    /// The network to score and save: the averaged one, if there is one.
    pub fn result(&self) -> Network {
        self.fill(|slot| slot.average.as_ref().unwrap_or(&slot.weights))
    }

    fn fill(&self, pick: fn(&Slot) -> &Tensor<1>) -> Network {
        let tensors = self.slots.iter().map(|slot| (pick(slot).clone(), &slot.shape[..]));
        self.skeleton.clone().map(&mut Fill(tensors))
    }

    /// Takes step number `step`, from 1, along the sum of the flat gradients of each device.
    /// Returns their squared norm. If that is not finite, nothing has changed.
    pub fn update(
        &mut self,
        mut shares: Vec<GradientsParams>,
        rates: Rates,
        step: usize,
    ) -> Tensor<1> {
        let sum = |slot: &Slot| {
            let parts = shares.iter_mut().filter_map(|share| share.remove::<1>(slot.id));
            parts.map(|part| part.to_device(&slot.weights.device())).reduce(Tensor::add)
        };
        let gradients: Vec<Option<Tensor<1>>> = self.slots.iter().map(sum).collect();
        let norm = squared_norm(&gradients.iter().flatten().cloned().collect::<Vec<_>>());
        let Training { weight_decay, clip, .. } = self.settings;
        let update = |(mut slot, gradient): (Slot, Option<Tensor<1>>)| {
            let Some(gradient) = gradient else { return slot };
            let Some(moments) = slot.moments.take() else { return slot };
            let rate = match slot.group {
                Group::Bert => rates.bert,
                Group::Adapter => rates.adapter,
                Group::Encoder => rates.encoder,
                Group::Crf => rates.crf,
            };
            let adam = Adam {
                rate: (rate * slot.scale) as f32,
                beta1: 0.9,
                beta2: 0.999,
                epsilon: 1e-8,
                weight_decay: if slot.decays { weight_decay as f32 } else { 0.0 },
                step,
                max_norm: if clip > 0.0 { clip as f32 } else { f32::INFINITY },
            };
            let (weights, moments) = adam.update(slot.weights, gradient, moments, &norm);
            Slot { weights, moments: Some(moments), ..slot }
        };
        self.slots = self.slots.drain(..).zip(gradients).map(update).collect();
        if step < AVERAGE_EVERY || step.is_multiple_of(AVERAGE_EVERY) {
            self.update_average(step);
        }
        norm
    }

    fn update_average(&mut self, step: usize) {
        // A short memory at first, so that the starting weights fade quickly.
        let decay = self.settings.average.min((1 + step) as f64 / (10 + step) as f64);
        let pull = 1.0 - decay.powi(AVERAGE_EVERY as i32);
        for Slot { average, weights, .. } in &mut self.slots {
            *average = average.take().map(|mean| {
                let change = (weights.clone() - mean.clone()) * pull;
                mean + change
            });
        }
    }

    /// Every tensor that a checkpoint holds, with its name.
    pub fn tensors(&mut self) -> impl Iterator<Item = (String, &mut Tensor<1>)> {
        self.slots.iter_mut().flat_map(|Slot { path, weights, moments, average, .. }| {
            let (first, second) =
                moments.as_mut().map(|both| (&mut both.first, &mut both.second)).unzip();
            let kinds = ["weights", "first", "second", "average"].into_iter();
            let tensors = kinds.zip([Some(weights), first, second, average.as_mut()]);
            tensors.filter_map(move |(kind, tensor)| Some((format!("{kind}.{path}"), tensor?)))
        })
    }
}

/// A network's structure without its weights, for those who must not hold them.
pub(super) fn skeleton(network: Network) -> Network {
    network.map(&mut Hollow)
}

/// Each parameter's id, and whether it is trained.
struct Identities(Vec<(ParamId, bool)>);

impl ModuleVisitor for Identities {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.0.push((param.id, param.is_require_grad()));
    }
}

struct Hollow;

impl ModuleMapper for Hollow {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| Tensor::zeros([1; D], &tensor.device()))
    }
}

struct Fill<I>(I);

impl<'a, I: Iterator<Item = (Tensor<1>, &'a [usize])>> ModuleMapper for Fill<I> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let (flat, shape) = self.0.next().expect("each parameter has a slot");
        param.map(|_| flat.reshape(std::array::from_fn::<usize, D, _>(|axis| shape[axis])))
    }
}
