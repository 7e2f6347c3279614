//! LEBERT's lexicon adapter (Liu et al., 2021).

use burn::prelude::*;
use hanspan_kernels::{Activation, Lookup, lookup};

use super::{segments::Segments, words::WordVectors};
use crate::{
    Result,
    model::{
        Batch, Builder, Featurizer, Init, ModelConfig, Pass,
        bert::BERT_INIT,
        layers::{Dense, Norm, Projection},
    },
};

#[derive(Module, Debug)]
pub(crate) struct Lebert {
    words: WordVectors,
    first: Dense,
    second: Dense,
    bilinear: Projection, // W_attn transposed, so that it applies to the words
    norm: Norm,
    dropout: f32,
}

impl Lebert {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        hidden: usize,
    ) -> Result<Self> {
        let dense = |name: &str, inputs| {
            Dense::starting(&builder.at(name), [inputs, hidden], BERT_INIT, Init::Constant(0.0))
        };
        Ok(Self {
            words: WordVectors::new(builder, config, inputs)?,
            first: dense("first", config.features.word_size)?,
            second: dense("second", hidden)?,
            bilinear: Projection::new(&builder.at("bilinear"), [hidden, hidden], BERT_INIT)?,
            norm: Norm::new(&builder.at("norm"), hidden, 1e-12)?,
            dropout: config.backbone.dropout as f32,
        })
    }

    /// `LayerNorm(h + sum a_j v_j)`, where `v_j = W2 tanh(W1 x_j + b1) + b2` for each word that
    /// covers the token, and `a = softmax_j(h W v_j')`.
    pub fn forward(&self, mut hidden: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        if let Some(x) = self.words.forward(&batch.matches().collect::<Vec<_>>()) {
            let inner = self.first.forward(x, Activation::None, pass.precision).tanh();
            let values = self.second.forward(inner, Activation::None, pass.precision);
            let keys = self.bilinear.forward(values.clone(), pass.precision);
            let (tokens, matches) = covering(batch);
            let scores = (tokens.spread(hidden.clone()) * lookup(keys, &matches)).sum_dim(1);
            hidden = hidden + tokens.sum(tokens.softmax(scores) * lookup(values, &matches));
        }
        let nothing = hidden.zeros_like();
        self.norm.forward(hidden, nothing, pass.dropout(self.dropout))
    }
}

/// A run of rows for each token, and the match that each row stands for.
fn covering(batch: &Batch) -> (Segments, Lookup) {
    let mut matches = vec![Vec::new(); batch.tokens.rows()];
    let found = batch.texts.iter().zip(batch.tokens.ranges()).flat_map(|(text, rows)| {
        let first = rows.start + (rows.len() - text.len()) / 2; // past any [CLS]
        text.words.iter().map(move |found| first + found.start..first + found.end)
    });
    for (rows, index) in found.zip(0..) {
        matches[rows].iter_mut().for_each(|own| own.push(index));
    }
    let lengths: Vec<usize> = matches.iter().map(Vec::len).collect();
    (Segments::new(&lengths), Lookup::one_each(matches.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    #[test]
    fn each_character_attends_to_the_words_that_cover_it() {
        let (lebert, w) = build(|builder, config, inputs| Lebert::new(builder, config, inputs, 5));
        let batch = batch(&featurizer(&config()), &TEXTS);
        let hidden = noise(batch.tokens.rows(), 5);
        let mut expected = Vec::new();
        for (text, rows) in batch.texts.iter().zip(batch.tokens.ranges()) {
            for (token, h) in hidden[rows].iter().enumerate() {
                let own = text.words.iter().filter(|word| word.start < token && token <= word.end);
                let inner = own.map(|word| tanh(&w.dense("first", &w.word(word))));
                let v: Vec<Row> = inner.map(|inner| w.dense("second", &inner)).collect();
                let scores: Row = v.iter().map(|v| dot(h, &w.dense("bilinear", v))).collect();
                let weighted = softmax(&scores).into_iter().zip(&v).map(|(a, v)| scale(v, a));
                expected.push(w.norm("norm", &weighted.fold(h.clone(), |sum, v| add(&sum, &v))));
            }
        }
        assert_rows(lebert.forward(tensor(&hidden), &batch, pass()), &expected);
    }
}
