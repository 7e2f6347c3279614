//! The whole network: backbone, fusion, encoder, output layer and CRF.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, BestPaths, Precision, dropout, lookup};

use super::{
    Batch, BertShape, Builder, EncoderKind, Featurizer, FusionKind, Init, ModelConfig, Pass,
    adapter::{Adapter, Concatenation},
    bert::{BERT_INIT, Bert},
    crf::Crf,
    encoder::BiLstm,
    layers::Dense,
};
use crate::{Result, text::CLASSES};

/// Characters in, tag scores out. The names of the fields, down the tree, are the paths of the
/// saved weights.
#[derive(Module, Debug)]
pub(crate) struct Network {
    characters: Param<Tensor<2>>,
    classes: Option<Param<Tensor<2>>>,
    bert: Option<Bert>,
    adapter: Option<Adapter>,
    concatenation: Option<Concatenation>,
    encoder: Vec<BiLstm>,
    output: Dense,
    pub crf: Crf,
    dropout: f32,
}

impl Network {
    /// Builds the network, without autodiff. `bert` is given exactly when the backbone is BERT.
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        bert: Option<&BertShape>,
        inputs: &Featurizer,
    ) -> Result<Self> {
        let (hidden, init) =
            bert.map_or((config.backbone.size, Init::Normal(1.0)), |b| (b.hidden_size, BERT_INIT));
        let trained = !config.backbone.frozen;
        let characters = builder.param("characters", [inputs.vocabulary.len(), hidden], init)?;
        let bert = bert.map(|shape| Bert::new(&builder.at("bert"), shape, config)).transpose()?;

        let small = builder.in_f32();
        let (mut classes, mut adapter, mut concatenation) = (None, None, None);
        match config.fusion.kind {
            FusionKind::Adapter => {
                // Zeros, so that training starts from what BERT already knows.
                let table = || builder.param("classes", [CLASSES, hidden], Init::Constant(0.0));
                classes = config.features.class.then(table).transpose()?;
                adapter = Adapter::new(&small.at("adapter"), config, inputs, hidden)?;
            }
            FusionKind::Concatenation => {
                concatenation =
                    Some(Concatenation::new(&small.at("concatenation"), config, inputs, hidden)?);
            }
        }

        let mut width = concatenation.as_ref().map_or(hidden, |concatenation| concatenation.width);
        let mut encoder = Vec::new();
        if config.encoder.kind == EncoderKind::Bilstm {
            for index in 0..config.encoder.layers {
                encoder.push(BiLstm::new(
                    &builder.at("encoder").at(index),
                    width,
                    config.encoder.size,
                )?);
                width = 2 * config.encoder.size;
            }
        }
        Ok(Self {
            characters: characters.set_require_grad(trained),
            classes,
            bert: bert.set_require_grad(trained),
            adapter,
            concatenation,
            encoder,
            output: Dense::new(&small.at("output"), width, inputs.tags.len())?,
            crf: Crf::new(&builder.at("crf"), &inputs.tags)?,
            dropout: config.encoder.dropout as f32,
        })
    }

    /// Each tag's score at each character: `[characters, tags]`.
    pub fn emissions(&self, batch: &Batch, pass: Pass) -> Tensor<2> {
        self.emissions_from(self.embed(batch), batch, pass)
    }

    /// The negative log-likelihood of the gold tags, as a mean over sequences: `[1]`.
    pub fn loss(&self, batch: &Batch, pass: Pass) -> Tensor<1> {
        self.loss_from(self.embed(batch), batch, pass)
    }

    /// Each sequence's best tags, and their probabilities at this temperature.
    pub fn decode(&self, batch: &Batch, pass: Pass, temperature: f32) -> BestPaths {
        self.crf.decode(self.emissions(batch, pass), batch, temperature)
    }

    /// The input embeddings, `[tokens, hidden]`. Adversarial training perturbs them and calls
    /// [`Self::loss_from`].
    pub fn embed(&self, batch: &Batch) -> Tensor<2> {
        let characters = lookup(self.characters.val(), &batch.ids);
        match &self.classes {
            Some(classes) => characters + lookup(classes.val(), &batch.classes),
            None => characters,
        }
    }

    /// [`Self::loss`] from given input embeddings.
    pub fn loss_from(&self, embeddings: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<1> {
        self.crf.loss(self.emissions_from(embeddings, batch, pass), batch, 1.0)
    }

    /// What the encoder reads: `[characters, width]`.
    pub fn fuse(&self, embeddings: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let hidden = match (&self.bert, &self.adapter) {
            (Some(bert), adapter) => {
                lookup(bert.forward(embeddings, adapter.as_ref(), batch, pass), &batch.unframe)
            }
            (None, Some(adapter)) => adapter.forward(embeddings, batch),
            (None, None) => embeddings,
        };
        match &self.concatenation {
            Some(concatenation) => concatenation.forward(hidden, batch),
            None => hidden,
        }
    }

    fn emissions_from(&self, embeddings: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let mut hidden =
            dropout(self.fuse(embeddings, batch, pass.at(0)), pass.at(1).dropout(self.dropout));
        if !self.encoder.is_empty() {
            hidden = self
                .encoder
                .iter()
                .fold(hidden, |x, layer| layer.forward(x, &batch.characters, pass.precision));
            hidden = dropout(hidden, pass.at(2).dropout(self.dropout));
        }
        self.output.forward(hidden, Activation::None, Precision::F32)
    }

    /// The device that holds the weights.
    pub fn device(&self) -> Device {
        self.characters.val().device()
    }

    pub(super) fn has_bert(&self) -> bool {
        self.bert.is_some()
    }
}
