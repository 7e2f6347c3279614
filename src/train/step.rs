//! A step's gradients, on one device or several.

use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    module::{ModuleVisitor, Param},
    optim::GradientsParams,
    prelude::*,
    tensor::{ExecutionError, Gradients},
    train::{ItemLazy, TrainOutput, TrainStep, train::MultiDevicesTrainStep},
};
use hanspan_kernels::{Lookup, Sequences, lookup, sum_columns};

use super::{Rates, distill::Lesson};
use crate::{
    Result,
    device::{self, Processor},
    model::{Batch, Network, Pass},
};

/// The texts of a step, divided among devices.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub shards: Vec<Shard>,
}

/// One device's part of a step.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    pub batch: Arc<Batch>,
    pub pass: Pass,
    /// Its share of the step's texts.
    pub share: f64,
    pub lesson: Option<Lesson>,
    pub adversarial: f64,
}

/// A step's loss, still on its device. For the dashboard, the loop adds the rest.
#[derive(Clone)]
pub(crate) struct Readings {
    pub loss: Tensor<1>,
    pub rates: Rates,
    pub speed: f64,
}

impl ItemLazy for Readings {
    fn sync(self) -> Result<Self, ExecutionError> {
        Ok(self)
    }
}

impl TrainStep for Network {
    type Input = Step;
    type Output = Readings;

    /// The gradients are flat, and summed over the shards.
    fn step(&self, step: Step) -> TrainOutput<Readings> {
        let network = self.clone().train();
        let mut grads = GradientsParams::new();
        let losses = step.shards.iter().map(|shard| backpropagate(&network, shard, &mut grads));
        let loss = losses.reduce(Tensor::add).expect("a step has texts");
        TrainOutput { grads, item: Readings { loss, rates: Rates::default(), speed: 0.0 } }
    }
}

fn backpropagate(network: &Network, shard: &Shard, sums: &mut GradientsParams) -> Tensor<1> {
    let Shard { batch, pass, share, lesson, adversarial } = shard;
    let mut descend = |loss: Tensor<1>| {
        let loss = if *share < 1.0 { loss * *share } else { loss };
        let mut gradients = loss.backward();
        network.visit(&mut Gather { from: &mut gradients, sums });
        (loss.without_autodiff(), gradients)
    };
    if let Some(lesson) = lesson {
        return descend(lesson.loss(network, batch, *pass)).0;
    }
    if *adversarial == 0.0 {
        return descend(network.loss(batch, *pass)).0;
    }
    // The fast gradient method: learn also from the embeddings pushed the way that hurts most.
    let embeddings = network.embed(batch);
    let probe = Tensor::zeros(embeddings.dims(), &embeddings.device()).require_grad();
    let (loss, gradients) = descend(network.loss_from(embeddings + probe.clone(), batch, *pass));
    let slope = probe.grad(&gradients).expect("the loss depends on the embeddings");
    let push = unit_per_text(slope, &batch.tokens) * *adversarial;
    descend(network.loss_from(network.embed(batch) + push.autodiff(), batch, *pass));
    loss
}

/// Scales each text's rows to a joint norm of 1, so that no text depends on its batch or device.
fn unit_per_text(rows: Tensor<2>, texts: &Sequences) -> Tensor<2> {
    let owners = texts.ranges().zip(0..).flat_map(|(rows, text)| rows.map(move |_| text));
    let members: Vec<(u32, u32)> = owners.zip(0..).collect();
    let squares =
        lookup(sum_columns(rows.clone().square()), &Lookup::from_pairs(texts.count(), &members));
    let owners = Lookup::one_each(members.iter().map(|&(text, _)| text).collect());
    rows / lookup(squares.sqrt() + 1e-12, &owners)
}

struct Gather<'a> {
    from: &'a mut Gradients,
    sums: &'a mut GradientsParams,
}

impl ModuleVisitor for Gather<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let Some(gradient) = param.grad_remove(self.from) else { return };
        let size = gradient.shape().num_elements();
        let parts = self.sums.remove::<1>(param.id).into_iter();
        self.sums.register::<1>(param.id, parts.fold(gradient.reshape([size]), Tensor::add));
    }
}

/// The devices of a run. The first holds the weights, and any others get a copy for each step.
pub(super) struct Devices {
    main: Processor,
    workers: Option<MultiDevicesTrainStep<Network>>,
    count: usize,
}

impl Devices {
    pub fn new(processors: &[Processor]) -> Self {
        let devices: Vec<Device> = processors.iter().map(|each| each.device().clone()).collect();
        let workers = (devices.len() > 1).then(|| MultiDevicesTrainStep::new(&devices));
        Self { main: processors[0].clone(), workers, count: devices.len() }
    }

    /// The step's loss, and each device's gradients.
    pub fn gradients(
        &self,
        network: Network,
        step: Step,
    ) -> Result<(Tensor<1>, Vec<GradientsParams>)> {
        let outputs = match &self.workers {
            None => vec![self.main.run(move || TrainStep::step(&network, step))?],
            Some(workers) => {
                let mut steps = step.shards.into_iter().map(|shard| Step { shards: vec![shard] });
                let mut inputs: Vec<Box<dyn DataLoaderIterator<Step>>> =
                    (0..self.count).map(|_| Box::new(Once(steps.next())) as _).collect();
                let (outputs, _) = workers
                    .step(&mut inputs, &network)
                    .map_err(|error| device::failure("a GPU", &error.to_string()))?;
                outputs.into_iter().map(|worker| worker.output).collect()
            }
        };
        let losses =
            outputs.iter().map(|output| output.item.loss.clone().to_device(self.main.device()));
        let loss = losses.reduce(Tensor::add).expect("a step has texts");
        Ok((loss, outputs.into_iter().map(|output| output.grads).collect()))
    }
}

/// A device's shard, if the step has one for it, in the form that Burn's workers take.
struct Once(Option<Step>);

impl Iterator for Once {
    type Item = Result<Step, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl DataLoaderIterator<Step> for Once {
    fn progress(&self) -> Progress {
        Progress::new(1, 1, None)
    }
}
