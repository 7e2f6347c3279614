//! FLAT (Li et al., 2020): matched words join the characters as tokens.

use burn::prelude::*;
use hanspan_kernels::{Activation, dropout};

use super::{
    relative::{Pairs, Relations, RelativeLayer},
    words::WordVectors,
};
use crate::{
    Result,
    model::{Batch, Builder, Featurizer, ModelConfig, Pass, layers::Dense},
};

#[derive(Module, Debug)]
pub(crate) struct Flat {
    tokens: Tokens,
    relations: Relations,
    layers: Vec<RelativeLayer>,
}

impl Flat {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        width: usize,
    ) -> Result<Self> {
        let encoder = &config.encoder;
        let layer = |index| RelativeLayer::new(&builder.at("layers").at(index), encoder, true);
        Ok(Self {
            tokens: Tokens::new(&builder.at("tokens"), config, inputs, width)?,
            relations: Relations::new(&builder.at("relations"), encoder.attention_width())?,
            layers: (0..encoder.layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// A row for each character. The words' rows are dropped after the last layer.
    pub fn forward(&self, characters: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let pairs = Pairs::new(batch);
        let relations = self.relations.forward(&pairs, &characters.device(), pass);
        let mut x = self.tokens.forward(characters, batch, pass.at(0));
        for (layer, site) in self.layers.iter().zip(1..) {
            x = layer.forward([x.clone(), x], relations.clone(), None, &pairs, pass.at(site));
        }
        x.narrow(0, 0, batch.characters.rows())
    }
}

/// Characters and words, each projected to the encoder's width.
#[derive(Module, Debug)]
pub(super) struct Tokens {
    words: WordVectors,
    character: Dense,
    word: Dense,
    dropout: f32,
}

impl Tokens {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        width: usize,
    ) -> Result<Self> {
        let outputs = config.encoder.attention_width();
        Ok(Self {
            words: WordVectors::new(builder, config, inputs)?,
            character: Dense::new(&builder.at("character"), width, outputs)?,
            word: Dense::new(&builder.at("word"), config.features.word_size, outputs)?,
            dropout: config.encoder.dropout as f32,
        })
    }

    /// The batch's characters, then its matches.
    pub fn forward(&self, characters: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let project = |layer: &Dense, x| layer.forward(x, Activation::None, pass.precision);
        let characters = project(&self.character, characters);
        let Some(words) = self.words.forward(&batch.matches().collect::<Vec<_>>()) else {
            return characters;
        };
        let words = project(&self.word, dropout(words, pass.dropout(self.dropout)));
        Tensor::cat(vec![characters, words], 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    #[test]
    fn characters_and_words_attend_by_their_four_distances() {
        let (flat, w) = build(|builder, config, inputs| Flat::new(builder, config, inputs, 5));
        let batch = batch(&featurizer(&config()), &TEXTS);
        let input = noise(batch.characters.rows(), 5);
        let mut expected = Vec::new();
        for (text, rows) in batch.texts.iter().zip(batch.characters.ranges()) {
            let mut x = w.lattice(text, &input[rows]);
            for layer in ["layers.0", "layers.1"] {
                let keys: Vec<Row> =
                    x.iter().map(|x| w.dense(&format!("{layer}.key"), x)).collect();
                x = w.relative_layer(layer, text, [&x, &keys, &x], |_, _, _| 0.0);
            }
            expected.extend_from_slice(&x[..text.len()]);
        }
        assert_rows(flat.forward(tensor(&input), &batch, pass()), &expected);
    }
}
