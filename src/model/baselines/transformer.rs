//! The transformer encoder of MMIEE-BERT's Table 12.

use burn::prelude::*;
use hanspan_kernels::{Activation, Lookup, Sequences, lookup};

use crate::{
    Result,
    model::{BertShape, Builder, ModelConfig, Pass, bert::Layer, layers::Dense},
};

/// The dropout rate inside a layer, as in Vaswani et al. (2017).
const DROPOUT: f32 = 0.1;

/// A projection to the encoder's width, sinusoidal positions, then layers built as BERT's are.
#[derive(Module, Debug)]
pub(crate) struct Transformer {
    input: Dense,
    layers: Vec<Layer>,
}

impl Transformer {
    pub fn new(builder: &Builder, config: &ModelConfig, inputs: usize) -> Result<Self> {
        let width = config.encoder.attention_width();
        let shape = BertShape {
            hidden_size: width,
            num_hidden_layers: config.encoder.layers,
            num_attention_heads: config.encoder.heads,
            intermediate_size: 4 * width,
            max_position_embeddings: config.window,
            layer_norm_eps: 1e-5,
        };
        let layer = |index: usize| Layer::new(&builder.at("layers").at(index), &shape, DROPOUT);
        Ok(Self {
            input: Dense::new(&builder.at("input"), inputs, width)?,
            layers: (0..config.encoder.layers).map(layer).collect::<Result<_>>()?,
        })
    }

    pub fn forward(&self, x: Tensor<2>, texts: &Sequences, pass: Pass) -> Tensor<2> {
        let x = self.input.forward(x, Activation::None, pass.precision);
        let table = sinusoids(0..texts.longest() as i32, x.dims()[1], &x.device());
        let places = texts.ranges().flat_map(|rows| 0..rows.len() as u32).collect();
        let x = x + lookup(table, &Lookup::one_each(places));
        let layers = self.layers.iter().enumerate();
        layers.fold(x, |x, (index, layer)| layer.forward(x, texts, pass.at(index)))
    }
}

/// A row for each position `p`: the sine, then the cosine, of `p / 10000^(2k / width)` for each `k`.
pub(super) fn sinusoids(
    positions: std::ops::Range<i32>,
    width: usize,
    device: &Device,
) -> Tensor<2> {
    let rates: Vec<f32> =
        (0..width).step_by(2).map(|even| 1e4_f32.powf(-(even as f32) / width as f32)).collect();
    let row = |position: i32| {
        let waves = rates.iter().map(move |rate| (position as f32 * rate).sin_cos());
        waves.flat_map(<[f32; 2]>::from).take(width)
    };
    let shape = [positions.len(), width];
    Tensor::from_data(TensorData::new(positions.flat_map(row).collect::<Vec<_>>(), shape), device)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    #[test]
    fn positions_restart_in_each_text_and_attention_stays_inside_it() {
        let (encoder, w) = build(|builder, config, _| Transformer::new(builder, config, 5));
        let batch = batch(&featurizer(&config()), &TEXTS);
        let x = noise(batch.characters.rows(), 5);
        // The layers are BERT's, which are checked against PyTorch.
        let alone = |rows: std::ops::Range<usize>| {
            let texts = Sequences::from_lengths([rows.len()]);
            let placed = x[rows].iter().zip(0..).map(|(x, p)| add(&w.dense("input", x), &wave(p)));
            let start = tensor(&placed.collect::<Vec<_>>());
            rows_of(encoder.layers.iter().fold(start, |x, layer| layer.forward(x, &texts, pass())))
        };
        let expected: Vec<Row> = batch.characters.ranges().flat_map(alone).collect();
        assert_rows(encoder.forward(tensor(&x), &batch.characters, pass()), &expected);
    }
}
