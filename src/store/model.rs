//! A model in memory.

use std::sync::Arc;

use burn::prelude::*;
use hanspan_kernels::Precision;
use rustc_hash::FxHashMap;

use super::{Card, tensors::host_values};
use crate::{
    Error, Result,
    corpus::{MAX_LABELS, TagSet},
    model::{BertShape, Builder, Featurizer, ModelConfig, Network, Parameter, Wanted},
};

/// Everything that a model folder holds. Clones share the weights.
#[derive(Clone)]
pub(crate) struct Model {
    pub config: ModelConfig,
    pub bert: Option<BertShape>,
    pub featurizer: Arc<Featurizer>,
    /// Tracks gradients if the device that it was built on does.
    pub network: Network,
    pub card: Card,
}

/// A model without its weights.
#[derive(Clone)]
pub(super) struct Design {
    pub config: ModelConfig,
    pub bert: Option<BertShape>,
    pub featurizer: Arc<Featurizer>,
    pub card: Card,
}

impl Design {
    pub fn build(
        self,
        source: &dyn Fn(&Wanted) -> Result<Tensor<1>>,
        device: &Device,
        packing: Option<Precision>,
    ) -> Result<Model> {
        let Self { config, bert, featurizer, card } = self;
        let network = Network::new(
            &Builder::new(source, device, packing),
            &config,
            bert.as_ref(),
            &featurizer,
        )?;
        let network =
            if device.is_autodiff() && packing.is_none() { network.train() } else { network };
        Ok(Model { config, bert, featurizer, network, card })
    }
}

impl Model {
    pub(super) fn design(&self) -> Design {
        let Self { config, bert, featurizer, card, .. } = self;
        Design {
            config: config.clone(),
            bert: bert.clone(),
            featurizer: featurizer.clone(),
            card: card.clone(),
        }
    }

    /// The weights as [`super::write_tensors`] takes them, each named `prefix` and then its path.
    pub fn tensors(&self, prefix: &str) -> Vec<(String, Vec<usize>, Tensor<1>)> {
        let named = |parameter: Parameter| {
            (format!("{prefix}{}", parameter.path), parameter.shape, parameter.values)
        };
        self.network.parameters().into_iter().map(named).collect()
    }

    /// The number of weights.
    pub fn size(&self) -> usize {
        self.network.parameters().iter().map(|parameter| parameter.values.dims()[0]).sum()
    }

    /// This model on `device`. With `packing` it is quicker, but can no longer be trained or saved.
    pub fn rebuilt(&self, device: &Device, packing: Option<Precision>) -> Result<Self> {
        let old = self.parameters_by_path();
        self.design().build(
            &|wanted| Ok(find(&old, wanted)?.values.clone().to_device(wanted.device)),
            device,
            packing,
        )
    }

    /// This model, able to learn `labels` as well as its own. What it knows of its own is kept.
    pub fn with_labels(&self, labels: &[String], seed: u64) -> Result<Self> {
        let mut all = self.featurizer.tags.labels().to_vec();
        all.extend(
            labels.iter().filter(|label| !self.featurizer.tags.labels().contains(label)).cloned(),
        );
        check_labels(&all)?;
        let mut featurizer = Featurizer::clone(&self.featurizer);
        featurizer.tags = TagSet::new(all, self.config.scheme);
        let (old_tags, new_tags) = (self.featurizer.tags.len(), featurizer.tags.len());

        let old = self.parameters_by_path();
        let widen = |wanted: &Wanted| {
            let old = find(&old, wanted)?;
            if old.shape == wanted.shape {
                return Ok(old.values.clone());
            }
            // Tags keep their numbers, but the CRF's last row and column, for the text's edges,
            // move.
            let moved = |index: usize| if index == old_tags { new_tags } else { index };
            let (old_width, width) =
                (old.shape[old.shape.len() - 1], wanted.shape[old.shape.len() - 1]);
            let mut values = wanted.draw(seed);
            for (index, value) in host_values(old.values.clone())?.into_iter().enumerate() {
                let row = if wanted.path.starts_with("crf.") {
                    moved(index / old_width)
                } else {
                    index / old_width
                };
                values[row * width + moved(index % old_width)] = value;
            }
            Ok(wanted.answer(values))
        };
        let card = Card { seed, ..Card::default() };
        Design { featurizer: Arc::new(featurizer), card, ..self.design() }.build(
            &widen,
            &self.network.device(),
            None,
        )
    }

    fn parameters_by_path(&self) -> FxHashMap<String, Parameter> {
        self.network
            .parameters()
            .into_iter()
            .map(|parameter| (parameter.path.clone(), parameter))
            .collect()
    }
}

fn find<'a>(
    parameters: &'a FxHashMap<String, Parameter>,
    wanted: &Wanted,
) -> Result<&'a Parameter> {
    parameters
        .get(wanted.path)
        .ok_or_else(|| Error::usage(format!("the model has no weights for {}", wanted.path)))
}

pub(super) fn check_labels(labels: &[String]) -> Result<()> {
    if labels.is_empty() || labels.len() > MAX_LABELS {
        return Err(Error::input(format!(
            "there are {} labels, but a model has 1 to {MAX_LABELS}",
            labels.len()
        ))
        .with_help("`hanspan data check` lists the labels that were read"));
    }
    Ok(())
}
