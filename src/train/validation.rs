//! Scoring the dev data after an epoch, as a user's tagger would.

use std::{fmt, sync::Arc};

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
        dataset::InMemDataset,
    },
    prelude::Device,
    tensor::ExecutionError,
    train::{InferenceStep, ItemLazy},
};
use hanspan_kernels::Precision;

use super::Stop;
use crate::{
    Document, Result,
    device::Processor,
    model::{FrozenOutputs, Network},
    score::{Counts, Scores},
    store::Model,
    tagger::{Tagger, count},
};

/// Documents, and what turns a network into a tagger for them.
#[derive(Clone)]
pub(crate) struct Exam {
    pub documents: Vec<Document>,
    /// Its own network is not used.
    pub model: Model,
    pub processor: Processor,
    pub precision: Precision,
    pub stop: Stop,
    pub frozen: FrozenOutputs,
}

/// `None` until every document is scored.
pub(crate) struct DevScores(pub Result<Option<Scores>>);

impl Exam {
    /// Gives the whole exam as one item, so that the weights are packed once an epoch.
    pub fn into_loader(mut self) -> Arc<dyn DataLoader<Self>> {
        let documents = std::mem::take(&mut self.documents);
        let builder = DataLoaderBuilder::new(self).batch_size(documents.len());
        builder.set_device(Device::flex()).build(InMemDataset::new(documents))
    }

    fn score(self, network: Network) -> Result<Option<Scores>> {
        let mut tagger =
            Tagger::packed(&Model { network, ..self.model }, &self.processor, self.precision)?;
        tagger.keep_outputs(&self.frozen);
        let mut counts = Counts::default();
        // A second or two at a time, to notice a request to stop.
        for documents in self.documents.chunks(if self.processor.is_gpu() { 2048 } else { 64 }) {
            if self.stop.is_requested() {
                return Ok(None);
            }
            counts.merge(&count(&tagger, documents)?);
        }
        Ok(Some(counts.scores()))
    }
}

impl fmt::Debug for Exam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an exam of {} documents", self.documents.len())
    }
}

impl Batcher<Document, Self> for Exam {
    fn batch(&self, documents: Vec<Document>, _: &Device) -> Self {
        Self { documents, ..self.clone() }
    }
}

impl InferenceStep for Network {
    type Input = Exam;
    type Output = DevScores;

    fn step(&self, exam: Exam) -> DevScores {
        DevScores(exam.score(self.clone()))
    }
}

impl ItemLazy for DevScores {
    fn sync(self) -> Result<Self, ExecutionError> {
        Ok(self)
    }
}
