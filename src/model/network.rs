//! The whole network: backbone, fusion, encoder, output layer and CRF.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, BestPaths, Precision, dropout, lookup};

use super::{
    Batch, BertShape, Builder, EncoderKind, Featurizer, FusionKind, Init, ModelConfig, Pass,
    adapter::{Adapter, Concatenation},
    baselines::{BiGru, Flat, Lattice, Lebert, Mect, SoftLexicon, Transformer},
    bert::{BERT_INIT, Bert},
    crf::Crf,
    encoder::BiLstm,
    frozen::FrozenOutputs,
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
    lebert: Option<Lebert>,
    softlexicon: Option<SoftLexicon>,
    encoder: Vec<BiLstm>,
    gru: Vec<BiGru>,
    transformer: Option<Transformer>,
    flat: Option<Flat>,
    mect: Option<Mect>,
    lattice: Option<Lattice>,
    output: Dense,
    pub crf: Crf,
    dropout: f32,
    /// Whether nothing that is trained comes before BERT's output.
    has_fixed_bert: bool,
    #[module(skip)]
    frozen: Option<FrozenOutputs>,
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

        let (small, fused) = (builder.in_f32(), &config.for_fusion());
        let (mut classes, mut adapter, mut concatenation) = (None, None, None);
        let (mut lebert, mut softlexicon) = (None, None);
        let mut width = hidden;
        match config.fusion.kind {
            FusionKind::Adapter => {
                // Zeros, so that training starts from what BERT already knows.
                let table = || builder.param("classes", [CLASSES, hidden], Init::Constant(0.0));
                classes = config.features.class.then(table).transpose()?;
                adapter = Adapter::new(&small.at("adapter"), fused, inputs, hidden)?;
            }
            FusionKind::Concatenation => {
                let layer = Concatenation::new(&small.at("concatenation"), fused, inputs, hidden)?;
                width = concatenation.insert(layer).width;
            }
            FusionKind::Lebert => {
                lebert = Some(Lebert::new(&builder.at("lebert"), config, inputs, hidden)?);
            }
            FusionKind::Softlexicon => {
                softlexicon = Some(SoftLexicon::new(&small.at("softlexicon"), config, inputs)?);
                width += 4 * config.features.word_size;
            }
        }

        let (mut encoder, mut gru, mut lattice) = (Vec::new(), Vec::new(), None);
        let (mut transformer, mut flat, mut mect) = (None, None, None);
        let (size, attended) = (config.encoder.size, config.encoder.attention_width());
        let widths = (0..config.encoder.layers).map(|n| (n, if n == 0 { width } else { 2 * size }));
        let width = match config.encoder.kind {
            EncoderKind::Bilstm => {
                let layer = |(n, width)| BiLstm::new(&builder.at("encoder").at(n), width, size);
                encoder = widths.map(layer).collect::<Result<_>>()?;
                2 * size
            }
            EncoderKind::Bigru => {
                let layer = |(n, width)| BiGru::new(&builder.at("gru").at(n), width, size);
                gru = widths.map(layer).collect::<Result<_>>()?;
                2 * size
            }
            EncoderKind::Lattice => {
                lattice = Some(Lattice::new(&builder.at("lattice"), config, inputs, width)?);
                2 * size
            }
            EncoderKind::Transformer => {
                transformer = Some(Transformer::new(&builder.at("transformer"), config, width)?);
                attended
            }
            EncoderKind::Flat => {
                flat = Some(Flat::new(&builder.at("flat"), config, inputs, width)?);
                attended
            }
            EncoderKind::Mect => {
                mect = Some(Mect::new(&builder.at("mect"), config, inputs, width)?);
                2 * attended
            }
            EncoderKind::None => width,
        };
        let fixed = !trained && classes.is_none() && adapter.is_none() && lebert.is_none();
        Ok(Self {
            has_fixed_bert: fixed && bert.is_some(),
            characters: characters.set_require_grad(trained),
            classes,
            bert: bert.set_require_grad(trained),
            adapter,
            concatenation,
            lebert,
            softlexicon,
            encoder,
            gru,
            transformer,
            flat,
            mect,
            lattice,
            frozen: None,
            output: Dense::new(&small.at("output"), width, inputs.tags.len())?,
            crf: Crf::new(&builder.at("crf"), &inputs.tags)?,
            dropout: config.encoder.dropout as f32,
        })
    }

    /// Keeps a fixed BERT's outputs in `outputs`, on a CPU, for texts that will come again.
    pub fn keep_outputs(&mut self, outputs: &FrozenOutputs) {
        let is_worthwhile = self.has_fixed_bert && self.device() == Device::flex();
        self.frozen = is_worthwhile.then(|| outputs.clone());
    }

    /// Each tag's score at each character: `[characters, tags]`.
    pub fn emissions(&self, batch: &Batch, pass: Pass) -> Tensor<2> {
        let compute = || self.backbone(self.embed(batch), batch, pass);
        let hidden = match &self.frozen {
            Some(outputs) => outputs.recall_or(batch, &self.device(), compute),
            None => compute(),
        };
        self.head(hidden, batch, pass)
    }

    /// The negative log-likelihood of the gold tags, as a mean over sequences: `[1]`.
    pub fn loss(&self, batch: &Batch, pass: Pass) -> Tensor<1> {
        self.crf.loss(self.emissions(batch, pass), batch, 1.0)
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
        self.crf.loss(self.head(self.backbone(embeddings, batch, pass), batch, pass), batch, 1.0)
    }

    /// What the encoder reads: `[characters, width]`.
    #[cfg(test)]
    pub fn fuse(&self, embeddings: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        self.concatenate(self.backbone(embeddings, batch, pass), batch)
    }

    /// The backbone's output, with the features that enter inside it: `[characters, hidden]`.
    fn backbone(&self, embeddings: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let pass = pass.at(0);
        let adapt = |hidden| match (&self.adapter, &self.lebert) {
            (Some(adapter), _) => adapter.forward(hidden, batch),
            (None, Some(lebert)) => lebert.forward(hidden, batch, pass.at(3)),
            (None, None) => hidden,
        };
        let Some(bert) = &self.bert else { return adapt(embeddings) };
        let adapt = (self.adapter.is_some() || self.lebert.is_some()).then_some(adapt);
        lookup(bert.forward(embeddings, adapt, batch, pass), &batch.unframe)
    }

    fn concatenate(&self, hidden: Tensor<2>, batch: &Batch) -> Tensor<2> {
        match (&self.concatenation, &self.softlexicon) {
            (Some(concatenation), _) => concatenation.forward(hidden, batch),
            (None, Some(sets)) => Tensor::cat(vec![hidden, sets.forward(batch)], 1),
            (None, None) => hidden,
        }
    }

    /// `None` if there is no encoder.
    fn encode(&self, x: &Tensor<2>, batch: &Batch, pass: Pass) -> Option<Tensor<2>> {
        let (x, texts, precision) = (x.clone(), &batch.characters, pass.precision);
        Some(match self {
            Self { transformer: Some(encoder), .. } => encoder.forward(x, texts, pass),
            Self { flat: Some(encoder), .. } => encoder.forward(x, batch, pass),
            Self { mect: Some(encoder), .. } => encoder.forward(x, batch, pass),
            Self { lattice: Some(encoder), .. } => encoder.forward(x, batch, pass),
            Self { gru, .. } if !gru.is_empty() => {
                gru.iter().fold(x, |x, layer| layer.forward(x, texts, precision))
            }
            Self { encoder, .. } if !encoder.is_empty() => {
                encoder.iter().fold(x, |x, layer| layer.forward(x, texts, precision))
            }
            _ => return None,
        })
    }

    /// The emissions, from the backbone's output.
    fn head(&self, hidden: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let fused = dropout(self.concatenate(hidden, batch), pass.at(1).dropout(self.dropout));
        let encoded = self.encode(&fused, batch, pass.at(3));
        let hidden = encoded.map_or(fused, |x| dropout(x, pass.at(2).dropout(self.dropout)));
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
