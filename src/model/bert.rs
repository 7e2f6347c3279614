//! BERT above its token table, over sequences without padding.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, Dropout, Sequences, attention, broadcast_add, dropout, lookup};
use serde::{Deserialize, Serialize};

use super::{
    Batch, Builder, Init, ModelConfig, Pass,
    config::{MAX_WIDTH, within},
    layers::{Dense, Norm},
};
use crate::{Error, Result};

/// How BERT draws its matrices and tables.
pub(super) const BERT_INIT: Init = Init::Normal(0.02);

/// A BERT's size, under the names of its `config.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BertShape {
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub max_position_embeddings: usize,
    #[serde(default = "original_epsilon")]
    pub layer_norm_eps: f64,
}

/// Google's first checkpoints leave it out.
fn original_epsilon() -> f64 {
    1e-12
}

impl BertShape {
    /// Refuses sizes that no BERT has.
    pub fn validate(&self) -> Result<()> {
        within("hidden_size", self.hidden_size, 1..=MAX_WIDTH)?;
        within("num_hidden_layers", self.num_hidden_layers, 1..=256)?;
        within("num_attention_heads", self.num_attention_heads, 1..=self.hidden_size)?;
        within("intermediate_size", self.intermediate_size, 1..=MAX_WIDTH)?;
        within("max_position_embeddings", self.max_position_embeddings, 10..=1 << 20)?;
        within("layer_norm_eps", self.layer_norm_eps, 1e-30..=1.0)?;
        if !self.hidden_size.is_multiple_of(self.num_attention_heads) {
            return Err(Error::input("hidden_size is not a multiple of num_attention_heads"));
        }
        Ok(())
    }

    /// The number of layers that `config` keeps, if it fits this BERT.
    pub fn layers_for(&self, config: &ModelConfig) -> Result<usize> {
        let layers = config.backbone.layers.unwrap_or(self.num_hidden_layers);
        let check = || {
            within("backbone.layers", layers, 1..=self.num_hidden_layers)?;
            if config.fusion.kind.is_inside() {
                within("fusion.after_layer", config.fusion.after_layer, 0..=layers)?;
            }
            within("window", config.window, 8..=self.max_position_embeddings - 2) // [CLS] and [SEP] take two
        };
        check().map_err(|error| error.with_help("the limit comes from the size of this BERT"))?;
        Ok(layers)
    }
}

#[derive(Module, Debug)]
pub(super) struct Bert {
    positions: Param<Tensor<2>>,
    token_type: Param<Tensor<2>>, // [1, hidden]: every text is a first segment
    norm: Norm,
    layers: Vec<Layer>,
    before_adapter: usize,
    dropout: f32,
}

impl Bert {
    pub fn new(builder: &Builder, shape: &BertShape, config: &ModelConfig) -> Result<Self> {
        let (hidden, layers) = (shape.hidden_size, shape.layers_for(config)?);
        let dropout = if config.backbone.frozen { 0.0 } else { config.backbone.dropout as f32 };
        let layer = |index: usize| Layer::new(&builder.at("layers").at(index), shape, dropout);
        Ok(Self {
            positions: builder.param(
                "positions",
                [shape.max_position_embeddings, hidden],
                BERT_INIT,
            )?,
            token_type: builder.param("token_type", [1, hidden], BERT_INIT)?,
            norm: Norm::new(&builder.at("norm"), hidden, shape.layer_norm_eps as f32)?,
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            before_adapter: config.fusion.after_layer.min(layers),
            dropout,
        })
    }

    /// The last hidden states, `[tokens, hidden]`, from the tokens' embeddings.
    pub fn forward(
        &self,
        tokens: Tensor<2>,
        adapter: Option<impl FnOnce(Tensor<2>) -> Tensor<2>>,
        batch: &Batch,
        pass: Pass,
    ) -> Tensor<2> {
        let places =
            broadcast_add(lookup(self.positions.val(), &batch.positions), self.token_type.val());
        let hidden = dropout(
            self.norm.forward(tokens, places, Dropout::OFF),
            pass.at(0).dropout(self.dropout),
        );
        let Some(adapter) = adapter else {
            return through(&self.layers, hidden, &batch.tokens, pass.at(1));
        };
        let (lower, upper) = self.layers.split_at(self.before_adapter);
        let hidden = adapter(through(lower, hidden, &batch.tokens, pass.at(1)));
        through(upper, hidden, &batch.tokens, pass.at(2))
    }
}

fn through(layers: &[Layer], hidden: Tensor<2>, sequences: &Sequences, pass: Pass) -> Tensor<2> {
    let step =
        |hidden, (index, layer): (usize, &Layer)| layer.forward(hidden, sequences, pass.at(index));
    pass.precision.widen(layers.iter().enumerate().fold(pass.precision.narrow(hidden), step))
}

#[derive(Module, Debug)]
pub(super) struct Layer {
    qkv: Dense,
    attended: Dense,
    attention_norm: Norm,
    up: Dense,
    down: Dense,
    output_norm: Norm,
    heads: usize,
    dropout: f32,
}

impl Layer {
    pub fn new(builder: &Builder, shape: &BertShape, dropout: f32) -> Result<Self> {
        let (hidden, inner) = (shape.hidden_size, shape.intermediate_size);
        let dense = |name: &str, shape| {
            Dense::starting(&builder.at(name), shape, BERT_INIT, Init::Constant(0.0))
        };
        let norm = |name: &str| Norm::new(&builder.at(name), hidden, shape.layer_norm_eps as f32);
        Ok(Self {
            qkv: dense("qkv", [hidden, 3 * hidden])?,
            attended: dense("attended", [hidden, hidden])?,
            attention_norm: norm("attention_norm")?,
            up: dense("up", [hidden, inner])?,
            down: dense("down", [inner, hidden])?,
            output_norm: norm("output_norm")?,
            heads: shape.num_attention_heads,
            dropout,
        })
    }

    pub fn forward(&self, hidden: Tensor<2>, sequences: &Sequences, pass: Pass) -> Tensor<2> {
        let dropout = |site| pass.at(site).dropout(self.dropout);
        let qkv = self.qkv.forward(hidden.clone(), Activation::None, pass.precision);
        let context = attention(qkv, sequences, self.heads, dropout(0));
        let attended = self.attended.forward(context, Activation::None, pass.precision);
        let hidden = self.attention_norm.forward(attended, hidden, dropout(1));
        let inner = self.up.forward(hidden.clone(), Activation::Gelu, pass.precision);
        let output = self.down.forward(inner, Activation::None, pass.precision);
        self.output_norm.forward(output, hidden, dropout(2))
    }
}
