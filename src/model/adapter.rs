//! Words, radicals, glyphs and sounds, and the two ways to fuse them with the backbone.

use burn::{module::Param, prelude::*};
use hanspan_kernels::{
    Activation, Dropout, Lookup, Precision, broadcast_mul, linear, lookup, sum_columns,
};

use super::{
    Batch, Builder, Featurizer, Init, ModelConfig,
    batch::{WORD_PLACES, WordInputs},
    layers::{Dense, Norm},
};
use crate::{Result, text::RADICALS};

/// The lexicon alignment layer (MMIEE-BERT, equations 2-5).
#[derive(Module, Debug)]
struct Words {
    table: Param<Tensor<2>>,
    reduce: Param<Tensor<2>>,         // W_R transposed: [word, reduced]
    places: Option<Param<Tensor<2>>>, // [WORD_PLACES, reduced]
    probe: Param<Tensor<2>>,          // w_N: [1, reduced]
    align: Dense,                     // W_A and b_N
    no_bias: Tensor<1>,
}

impl Words {
    fn new(builder: &Builder, config: &ModelConfig, words: usize, outputs: usize) -> Result<Self> {
        let (size, reduced) = (config.features.word_size, config.features.reduced_size);
        let places = || builder.param("places", [WORD_PLACES, reduced], Init::Normal(0.5));
        Ok(Self {
            table: builder.param("table", [words.max(1), size], Init::Normal(1.0))?,
            reduce: builder.param("reduce", [size, reduced], Init::fan_in(size))?,
            places: config.features.word_positions.then(places).transpose()?,
            probe: builder.param("probe", [1, reduced], Init::fan_in(reduced))?,
            align: Dense::new(&builder.at("align"), reduced, outputs)?,
            no_bias: Tensor::zeros([reduced], &builder.device),
        })
    }

    /// `ReLU(w_N' (R'R) W_A + b_N)`, where `w_N' R'R` is the sum of `(r . w_N) r` over a
    /// character's words.
    fn forward(&self, words: &WordInputs) -> Tensor<2> {
        let vectors = lookup(self.table.val(), &words.vectors); // [matches, word]
        let mut r = linear(
            vectors,
            self.reduce.val(),
            self.no_bias.clone(),
            Activation::None,
            Precision::F32,
        );
        if let (Some(table), Some((matches, places))) = (&self.places, &words.places) {
            r = lookup(r, matches) + lookup(table.val(), places); // a row for each character of each match
        }
        let weighted = broadcast_mul(r.clone(), sum_columns(broadcast_mul(r, self.probe.val())));
        self.align.forward(lookup(weighted, &words.covering), Activation::Relu, Precision::F32)
    }
}

/// The radical alignment layer (MMIEE-BERT, equations 6 and 7).
#[derive(Module, Debug)]
struct Radicals {
    table: Param<Tensor<2>>,
    ends: Param<Tensor<2>>, // W_NR: [2, 1], for the head and the tail
    align: Dense,           // W_AR and b_NR
}

impl Radicals {
    fn new(builder: &Builder, size: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            table: builder.param("table", [RADICALS, size], Init::Normal(1.0))?,
            ends: builder.param("ends", [2, 1], Init::fan_in(2))?,
            align: Dense::new(&builder.at("align"), size, outputs)?,
        })
    }

    /// `ReLU(W_NR' V_r W_AR + b_NR)`
    fn forward(&self, ends: &[Lookup; 2]) -> Tensor<2> {
        let [head, tail] = [0, 1].map(|end| {
            broadcast_mul(lookup(self.table.val(), &ends[end]), self.ends.val().narrow(0, end, 1))
        });
        self.align.forward(head + tail, Activation::Relu, Precision::F32)
    }
}

/// The information adapter layer.
#[derive(Module, Debug)]
pub(super) struct Adapter {
    words: Option<Words>,
    radicals: Option<Radicals>,
    spelling: Option<Dense>,
    mix: Vec<Param<Tensor<2>>>, // [1, 1] each: for the hidden states, then for each feature above that is present
}

impl Adapter {
    /// `None` if there is nothing to fuse.
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        hidden: usize,
    ) -> Result<Option<Self>> {
        let (features, [own, word, radical]) = (&config.features, config.fusion.weights);
        let spelled = inputs.spelling_width();
        let starts = [
            (true, own),
            (features.lexicon, word),
            (features.radical, radical),
            (spelled > 0, radical),
        ];
        let starts: Vec<f64> =
            starts.into_iter().filter_map(|(present, start)| present.then_some(start)).collect();
        if starts.len() == 1 {
            return Ok(None);
        }
        let words = || Words::new(&builder.at("words"), config, inputs.lexicon.len(), hidden);
        let radicals = || Radicals::new(&builder.at("radicals"), features.radical_size, hidden);
        let weight = |(index, start)| {
            builder.param(&format!("mix.{index}"), [1, 1], Init::Constant(start as f32))
        };
        Ok(Some(Self {
            words: features.lexicon.then(words).transpose()?,
            radicals: features.radical.then(radicals).transpose()?,
            spelling: (spelled > 0)
                .then(|| Dense::new(&builder.at("spelling"), spelled, hidden))
                .transpose()?,
            mix: starts.into_iter().enumerate().map(weight).collect::<Result<_>>()?,
        }))
    }

    /// Mixes word and radical evidence into the hidden states (MMIEE-BERT, equation 8).
    pub fn forward(&self, hidden: Tensor<2>, batch: &Batch) -> Tensor<2> {
        let words = self.words.as_ref().map(|words| words.forward(&batch.words));
        let radicals = self.radicals.as_ref().map(|radicals| radicals.forward(&batch.radicals));
        let spelling = self.spelling.as_ref().zip(batch.spelling(&hidden.device()));
        let spelling = spelling
            .map(|(align, vectors)| align.forward(vectors, Activation::Relu, Precision::F32));
        let terms = [Some(hidden), words, radicals, spelling].into_iter().flatten();
        let weighted = terms.zip(&self.mix).map(|(term, weight)| broadcast_mul(term, weight.val()));
        weighted.reduce(Tensor::add).expect("the hidden states are always a term")
    }
}

/// Fusion after the backbone: MFE-NER's, and MMIEE-BERT's model-level ablations.
#[derive(Module, Debug)]
pub(super) struct Concatenation {
    words: Option<Words>,
    radicals: Option<Radicals>,
    norm: Norm,
    pub width: usize,
}

impl Concatenation {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        hidden: usize,
    ) -> Result<Self> {
        let features = &config.features;
        let (word, radical) = (features.word_size, features.radical_size);
        let learned =
            usize::from(features.lexicon) * word + usize::from(features.radical) * radical;
        let width = hidden + learned + inputs.spelling_width();
        let words = || Words::new(&builder.at("words"), config, inputs.lexicon.len(), word);
        Ok(Self {
            words: features.lexicon.then(words).transpose()?,
            radicals: features
                .radical
                .then(|| Radicals::new(&builder.at("radicals"), radical, radical))
                .transpose()?,
            norm: Norm::new(&builder.at("norm"), width, 1e-5)?,
            width,
        })
    }

    /// `LayerNorm([hidden, words, radicals, glyph, sound, class])`
    pub fn forward(&self, hidden: Tensor<2>, batch: &Batch) -> Tensor<2> {
        let words = self.words.as_ref().map(|words| words.forward(&batch.words));
        let radicals = self.radicals.as_ref().map(|radicals| radicals.forward(&batch.radicals));
        let spelling = batch.spelling(&hidden.device());
        let joined = Tensor::cat(
            [Some(hidden), words, radicals, spelling].into_iter().flatten().collect(),
            1,
        );
        let nothing = joined.zeros_like();
        self.norm.forward(joined, nothing, Dropout::OFF)
    }
}
