//! The texts of each step: a pure function of the seed and the step's number.

use std::{
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
        dataset::{Dataset, DatasetError},
    },
    prelude::Device,
};
use hanspan_kernels::Precision;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use rayon::prelude::*;

use super::{
    distill::Tutor,
    step::{Shard, Step},
};
use crate::{
    Config, Document, Error, Result, corpus,
    model::{Example, Featurizer, Pass},
    store::Model,
    text::training_windows,
};

/// Texts are sorted by length within pools of this many batches, so batches still vary by epoch.
const POOL: usize = 50;

/// How long a run is.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub epochs: usize,
    pub steps: usize,
    steps_an_epoch: usize,
    pub characters_a_step: f64,
}

impl Plan {
    /// The steps of an epoch, which is counted from 1.
    pub fn steps_of(&self, epoch: usize) -> Range<usize> {
        (epoch - 1) * self.steps_an_epoch..self.steps.min(epoch * self.steps_an_epoch)
    }
}

/// Makes any step of a run.
pub(super) struct Batches {
    pub plan: Plan,
    windows: Vec<Document>,
    /// How many of the windows, from the first, have labels.
    labelled: usize,
    tutor: Option<Tutor>,
    lengths: Vec<usize>,
    config: Config,
    featurizer: Arc<Featurizer>,
    /// One for each device.
    precisions: Vec<Precision>,
    /// The latest epoch asked for, and each of its batches' windows with their seeds.
    order: Mutex<Option<(usize, Order)>>,
}

type Order = Vec<Vec<(usize, u64)>>;

impl Batches {
    pub fn new(
        documents: &[Document],
        config: &Config,
        model: &Model,
        precisions: Vec<Precision>,
    ) -> Result<Self> {
        Self::taught(documents, &[], None, config, model, precisions)
    }

    /// With a tutor, which labels all the `unlabelled` texts and most of the others.
    pub fn taught(
        documents: &[Document],
        unlabelled: &[Document],
        tutor: Option<Tutor>,
        config: &Config,
        model: &Model,
        precisions: Vec<Precision>,
    ) -> Result<Self> {
        let (mut windows, mut overlaps) = (Vec::new(), 0);
        for (flat, lost) in documents.iter().map(corpus::without_overlaps) {
            windows.extend(training_windows(&flat, model.config.window));
            overlaps += lost;
        }
        if overlaps > 0 {
            log::warn!("not training on {overlaps} spans that overlap a longer or an earlier one");
        }
        if windows.is_empty() {
            return Err(Error::input("there is no text to train on"));
        }
        let labelled = windows.len();
        windows.extend(unlabelled.iter().flat_map(|it| training_windows(it, model.config.window)));
        let lengths: Vec<usize> =
            windows.iter().map(|window| window.text.chars().count()).collect();
        let training = &config.training;
        let steps_an_epoch = windows.len().div_ceil(training.batch_size);
        let steps = training.steps(steps_an_epoch);
        let characters_a_step = lengths.iter().sum::<usize>() as f64 / steps_an_epoch as f64;
        let mut config = Config { model: model.config.clone(), ..config.clone() };
        // In another field, DIS may be a disease.
        if !config.model.quantities {
            config.augmentation.quantities = 0.0;
        }
        Ok(Self {
            plan: Plan {
                epochs: steps.div_ceil(steps_an_epoch),
                steps,
                steps_an_epoch,
                characters_a_step,
            },
            windows,
            labelled,
            tutor,
            lengths,
            config,
            featurizer: model.featurizer.clone(),
            precisions,
            order: Mutex::default(),
        })
    }

    /// All the steps of the run, made ahead of need on a thread of their own.
    pub fn into_loader(self) -> Arc<dyn DataLoader<Step>> {
        let steps = StepNumbers(self.plan.steps);
        DataLoaderBuilder::new(self).num_workers(1).set_device(Device::flex()).build(steps)
    }

    /// Distinct for each seed and number.
    fn seed(&self, number: usize) -> u64 {
        u64::from(self.config.training.seed) << 32 ^ number as u64
    }

    fn order_of(&self, epoch: usize) -> Order {
        let training = &self.config.training;
        let generator = &mut Xoshiro256PlusPlus::seed_from_u64(self.seed(epoch));
        let mut order: Vec<(usize, u64)> =
            (0..self.windows.len()).map(|window| (window, generator.random())).collect();
        order.shuffle(generator);
        if training.group_by_length {
            for pool in order.chunks_mut(POOL * training.batch_size) {
                pool.sort_by_key(|&(window, _)| self.lengths[window]);
            }
        }
        let mut batches: Order = order.chunks(training.batch_size).map(Vec::from).collect();
        batches.shuffle(generator);
        batches
    }

    /// The model's examples, each with the teacher's if a teacher labels it. Those come first.
    fn examples(&self, step: usize) -> Vec<(Example, Option<Example>)> {
        let (epoch, index) = (step / self.plan.steps_an_epoch, step % self.plan.steps_an_epoch);
        let mut cached = self.order.lock().unwrap_or_else(PoisonError::into_inner);
        cached.take_if(|(held, _)| *held != epoch);
        let (_, order) = cached.get_or_insert_with(|| (epoch, self.order_of(epoch)));
        let examples_of = |&(window, seed): &(usize, u64)| self.examples_of(window, seed);
        let mut examples: Vec<_> = match self.tutor {
            // A small student's steps are quicker than one thread can vary their texts.
            Some(_) => order[index].par_iter().flat_map_iter(examples_of).collect(),
            None => order[index].iter().flat_map(examples_of).collect(),
        };
        examples.sort_by_key(|(_, for_teacher)| for_teacher.is_none());
        examples
    }

    fn examples_of(&self, window: usize, seed: u64) -> Vec<(Example, Option<Example>)> {
        let (Config { augmentation, model, .. }, original) = (&self.config, &self.windows[window]);
        let augment = |document: &Document| {
            let pieces = training_windows(&augmentation.apply(document, seed), model.window);
            if pieces.is_empty() { vec![original.clone()] } else { pieces }
        };
        match &self.tutor {
            Some(tutor) => {
                tutor.examples(original, window < self.labelled, seed, &self.featurizer, augment)
            }
            None if augmentation.is_off() => vec![(self.featurizer.example(original), None)],
            None => {
                augment(original).iter().map(|it| (self.featurizer.example(it), None)).collect()
            }
        }
    }
}

impl Batcher<usize, Step> for Batches {
    fn batch(&self, numbers: Vec<usize>, _: &Device) -> Step {
        let (step, devices) = (numbers[0], self.precisions.len());
        let examples = self.examples(step);
        let shard = |(device, &precision): (usize, &Precision)| {
            let dealt = examples.iter().skip(device).step_by(devices);
            let taught: Vec<&Example> = dealt.clone().filter_map(|both| both.1.as_ref()).collect();
            let dealt: Vec<&Example> = dealt.map(|both| &both.0).collect();
            Shard {
                batch: Arc::new(self.featurizer.batch(&dealt)),
                pass: Pass::training(precision, self.seed(step * devices + device)),
                share: dealt.len() as f64 / examples.len() as f64,
                lesson: self.tutor.as_ref().and_then(|tutor| tutor.lesson(device, &taught)),
                adversarial: self.config.training.adversarial,
            }
        };
        Step {
            shards: self.precisions.iter().enumerate().take(examples.len()).map(shard).collect(),
        }
    }
}

struct StepNumbers(usize);

impl Dataset<usize> for StepNumbers {
    fn get(&self, index: usize) -> Result<usize, DatasetError> {
        Ok(index)
    }

    fn len(&self) -> usize {
        self.0
    }
}
