//! MECT (Wu et al., 2021): FLAT, and a stream of radicals that swaps queries with it.

use std::iter;

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Activation, Lookup, dropout, lookup};

use super::{
    flat::Tokens,
    relative::{Pairs, Relations, RelativeLayer},
    segments::Segments,
};
use crate::{
    Result,
    model::{Batch, Builder, Featurizer, Init, ModelConfig, Pass, layers::Dense},
    text::{self, COMPONENTS},
};

/// The convolution's width, in components.
const KERNEL: usize = 3;

#[derive(Module, Debug)]
pub(crate) struct Mect {
    tokens: Tokens,
    radicals: RadicalCnn,
    relations: Relations,
    lattice_stream: Vec<Stream>,
    radical_stream: Vec<Stream>,
    /// The places that have a bias of their own. Later tokens share the last.
    places: usize,
}

/// One layer of one stream.
#[derive(Module, Debug)]
struct Stream {
    layer: RelativeLayer,
    bias: Param<Tensor<2>>, // the paper's random attention: [places * places, heads]
}

impl Mect {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        width: usize,
    ) -> Result<Self> {
        let (encoder, places) = (&config.encoder, 2 * config.window);
        let stream = |name: &str| -> Result<Vec<Stream>> {
            let layers = (0..encoder.layers).map(|index| {
                let builder = builder.at(name).at(index);
                let shape = [places * places, encoder.heads];
                Ok(Stream {
                    layer: RelativeLayer::new(&builder.at("layer"), encoder, false)?,
                    bias: builder.param("bias", shape, Init::Uniform(0.002))?,
                })
            });
            layers.collect()
        };
        Ok(Self {
            tokens: Tokens::new(&builder.at("tokens"), config, inputs, width)?,
            radicals: RadicalCnn::new(&builder.at("radicals"), config)?,
            relations: Relations::new(&builder.at("relations"), encoder.attention_width())?,
            lattice_stream: stream("lattice_stream")?,
            radical_stream: stream("radical_stream")?,
            places,
        })
    }

    /// Both streams' rows for each character, side by side.
    pub fn forward(&self, characters: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let pairs = Pairs::new(batch);
        let relations = self.relations.forward(&pairs, &characters.device(), pass);
        let cell =
            |i: usize, j: usize| i.min(self.places - 1) * self.places + j.min(self.places - 1);
        let cells = pairs.places.iter().flat_map(|&(i, size)| (0..size).map(move |j| cell(i, j)));
        let cells = Lookup::one_each(cells.map(|cell| cell as u32).collect());
        let attend = |stream: &Stream, asking: &Tensor<2>, x: &Tensor<2>, site| {
            let bias = Some(lookup(stream.bias.val(), &cells));
            let inputs = [asking.clone(), x.clone()];
            stream.layer.forward(inputs, relations.clone(), bias, &pairs, pass.at(site))
        };

        let mut lattice = self.tokens.forward(characters, batch, pass.at(0));
        let mut radicals = self.radicals.forward(batch, pass.at(1));
        for ((first, second), n) in self.lattice_stream.iter().zip(&self.radical_stream).zip(1..) {
            (lattice, radicals) = (
                attend(first, &radicals, &lattice, 2 * n),
                attend(second, &lattice, &radicals, 2 * n + 1),
            );
        }
        Tensor::cat(vec![lattice, radicals], 1).narrow(0, 0, batch.characters.rows())
    }
}

/// A convolution over a character's components, a maximum over them, and a projection.
#[derive(Module, Debug)]
struct RadicalCnn {
    table: Param<Tensor<2>>,
    filters: Dense,
    output: Dense,
    dropout: f32,
}

impl RadicalCnn {
    fn new(builder: &Builder, config: &ModelConfig) -> Result<Self> {
        let size = config.features.radical_size;
        Ok(Self {
            table: builder.param("table", [COMPONENTS, size], Init::Normal(1.0))?,
            filters: Dense::new(&builder.at("filters"), KERNEL * size, size)?,
            output: Dense::new(&builder.at("output"), size, config.encoder.attention_width())?,
            dropout: config.encoder.dropout as f32,
        })
    }

    /// A row for each of the batch's characters, then for each match. Words have no components.
    fn forward(&self, batch: &Batch, pass: Pass) -> Tensor<2> {
        let (mut lengths, mut taps, mut windows) = (Vec::new(), Vec::new(), 0);
        for &c in batch.texts.iter().flat_map(|text| &text.characters) {
            let parts = text::components(c);
            for centre in 0..parts.len() {
                let rows = (KERNEL * (windows + centre)) as u32..;
                let around = [centre.checked_sub(1), Some(centre), Some(centre + 1)];
                taps.extend(rows.zip(around).filter_map(|(row, at)| Some((row, *parts.get(at?)?))));
            }
            lengths.push(parts.len());
            windows += parts.len();
        }
        lengths.extend(iter::repeat_n(0, batch.matches().count()));

        let vectors = lookup(self.table.val(), &Lookup::from_pairs(KERNEL * windows, &taps));
        let size = vectors.dims()[1];
        let vectors = vectors.reshape([windows, KERNEL * size]);
        let filtered = self.filters.forward(vectors, Activation::Relu, pass.precision);
        let pooled = dropout(Segments::new(&lengths).max(filtered), pass.dropout(self.dropout));
        self.output.forward(pooled, Activation::None, pass.precision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    fn radical_vector(w: &Weights, parts: &[u32]) -> Row {
        let vectors = parts.iter().map(|&part| w.row("radicals.table", part as usize));
        let padded: Vec<Row> =
            iter::once(vec![0.0; 3]).chain(vectors).chain([vec![0.0; 3]]).collect();
        let filtered =
            padded.windows(3).map(|window| w.dense("radicals.filters", &window.concat()));
        let pooled = filtered.fold(vec![0.0; 3], |most, row| zip(&most, &row, f32::max));
        w.dense("radicals.output", &pooled)
    }

    #[test]
    fn the_two_streams_swap_queries() {
        let (mect, w) = build(|builder, config, inputs| Mect::new(builder, config, inputs, 5));
        let batch = batch(&featurizer(&config()), &TEXTS);
        let input = noise(batch.characters.rows(), 5);
        let mut expected = Vec::new();
        for (text, rows) in batch.texts.iter().zip(batch.characters.ranges()) {
            let mut lattice = w.lattice(text, &input[rows]);
            let parts = text.characters.iter().map(|&c| text::components(c));
            let parts = parts.chain(text.words.iter().map(|_| &[][..]));
            let mut radicals: Vec<Row> = parts.map(|parts| radical_vector(&w, parts)).collect();
            let attend = |stream: String, asking: &[Row], x: &[Row]| {
                let table = format!("{stream}.bias");
                let bias = |i: usize, j: usize, head: usize| {
                    w.row(&table, 16 * i.min(15) + j.min(15))[head]
                };
                w.relative_layer(&format!("{stream}.layer"), text, [asking, x, x], bias)
            };
            for layer in 0..2 {
                (lattice, radicals) = (
                    attend(format!("lattice_stream.{layer}"), &radicals, &lattice),
                    attend(format!("radical_stream.{layer}"), &lattice, &radicals),
                );
            }
            expected.extend((0..text.len()).map(|i| [&lattice[i][..], &radicals[i]].concat()));
        }
        assert_rows(mect.forward(tensor(&input), &batch, pass()), &expected);
    }
}
