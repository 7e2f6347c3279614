//! Attention between spans by their relative positions: the layer of FLAT and MECT.

use std::{iter, ops::Range};

use burn::{module::Param, prelude::*, tensor::activation::relu};
use hanspan_kernels::{Activation, Lookup, broadcast_mul, dropout, lookup};
use rustc_hash::FxHashMap;

use super::{segments::Segments, transformer::sinusoids};
use crate::{
    Result,
    model::{
        Batch, Builder, EncoderConfig, Init, Pass,
        layers::{Dense, Norm},
    },
};

/// The dropout rate inside a layer.
const DROPOUT: f32 = 0.15;

/// Every ordered pair of tokens that share a text, by query and then by key. The tokens are the
/// batch's characters, then its matches.
pub(super) struct Pairs {
    queries: Segments,
    keys: Lookup,
    /// Each pair's key and relation, in a table of all tokens followed by all relations.
    keys_and_relations: Lookup,
    /// The distinct relations: head to head, head to tail, tail to head and tail to tail.
    relations: Vec<[i32; 4]>,
    /// Each token's place in its own text's lattice, and that lattice's size.
    pub places: Vec<(usize, usize)>,
}

impl Pairs {
    pub fn new(batch: &Batch) -> Self {
        let characters = (0..batch.characters.rows() as i32).map(|row| (row, row));
        let words = batch.matches().map(|found| (found.start as i32, found.end as i32 - 1));
        let spans: Vec<(i32, i32)> = characters.chain(words).collect();

        // For each token, its place and the rows of its text's characters and words.
        let mut lattices = vec![(0, [0..0, 0..0]); spans.len()];
        let mut next = batch.characters.rows();
        for (text, rows) in batch.texts.iter().zip(batch.characters.ranges()) {
            let own: [Range<usize>; 2] = [rows, next..next + text.words.len()];
            next = own[1].end;
            for (place, token) in own.iter().cloned().flatten().enumerate() {
                lattices[token] = (place, own.clone());
            }
        }
        let places: Vec<_> =
            lattices.iter().map(|(place, own)| (*place, own[0].len() + own[1].len())).collect();

        let (mut keys, mut both) = (Vec::new(), Vec::new());
        let (mut relations, mut numbers) = (Vec::new(), FxHashMap::default());
        for (&(head, tail), (_, own)) in spans.iter().zip(lattices) {
            for key in own.into_iter().flatten() {
                let (start, end) = spans[key];
                let relation = [head - start, head - end, tail - start, tail - end];
                let number = *numbers.entry(relation).or_insert_with(|| {
                    relations.push(relation);
                    spans.len() + relations.len() - 1
                });
                keys.push(key as u32);
                both.extend([key as u32, number as u32]);
            }
        }
        Self {
            queries: Segments::new(&places.iter().map(|&(_, size)| size).collect::<Vec<_>>()),
            keys_and_relations: in_groups(both, 2),
            keys: Lookup::one_each(keys),
            relations,
            places,
        }
    }
}

fn in_groups(entries: Vec<u32>, size: usize) -> Lookup {
    let offsets = (0..=entries.len() as u32).step_by(size).collect();
    Lookup::grouped(entries, offsets)
}

/// `R = ReLU(W [p_hh, p_ht, p_th, p_tt] + b)`, where `p` is the sinusoid of a distance.
#[derive(Module, Debug)]
pub(super) struct Relations {
    fuse: Dense, // [width, 4 * width]: a block for each of the four distances
    width: usize,
}

impl Relations {
    pub fn new(builder: &Builder, width: usize) -> Result<Self> {
        let init = Init::fan_in(4 * width);
        Ok(Self {
            fuse: Dense::starting(&builder.at("fuse"), [width, 4 * width], init, init)?,
            width,
        })
    }

    /// A row for each distinct relation. The product is taken once for each distance.
    pub fn forward(&self, pairs: &Pairs, device: &Device, pass: Pass) -> Tensor<2> {
        let reach = pairs.relations.iter().flatten().copied().max().unwrap_or(0);
        let waves = sinusoids(-reach..reach + 1, self.width, device);
        let terms = self.fuse.forward(waves, Activation::None, pass.precision);
        let terms = terms.reshape([4 * (2 * reach as usize + 1), self.width]);
        let rows = pairs.relations.iter().flat_map(|distances| iter::zip(distances, 0..));
        let rows = rows.map(|(distance, block)| 4 * (distance + reach) as u32 + block).collect();
        relu(lookup(terms, &in_groups(rows, 4)))
    }
}

/// Unscaled attention, then a feed-forward network, each with a residual and a layer norm.
#[derive(Module, Debug)]
pub(super) struct RelativeLayer {
    query: Dense,
    /// Without it, the inputs are the keys.
    key: Option<Dense>,
    value: Dense,
    relation: Dense,
    u: Param<Tensor<2>>,
    v: Param<Tensor<2>>,
    attention_norm: Norm,
    up: Dense,
    down: Dense,
    output_norm: Norm,
    heads: usize,
}

impl RelativeLayer {
    pub fn new(builder: &Builder, config: &EncoderConfig, projects_keys: bool) -> Result<Self> {
        let width = config.attention_width();
        let square = |name: &str| Dense::new(&builder.at(name), width, width);
        let norm = |name: &str| Norm::new(&builder.at(name), width, 1e-5);
        Ok(Self {
            query: square("query")?,
            key: projects_keys.then(|| square("key")).transpose()?,
            value: square("value")?,
            relation: square("relation")?,
            u: builder.param("u", [1, width], Init::Normal(0.25))?,
            v: builder.param("v", [1, width], Init::Normal(0.25))?,
            attention_norm: norm("attention_norm")?,
            up: Dense::new(&builder.at("up"), width, 3 * width)?,
            down: Dense::new(&builder.at("down"), 3 * width, width)?,
            output_norm: norm("output_norm")?,
            heads: config.heads,
        })
    }

    /// Scores are `(q_i + u) . k_j + (q_i + v) . W_R R_ij`, plus `bias`, which is `[pairs, heads]`.
    /// Queries come from `asking`; keys, values and the residual from `x`.
    pub fn forward(
        &self,
        [asking, x]: [Tensor<2>; 2],
        relations: Tensor<2>,
        bias: Option<Tensor<2>>,
        pairs: &Pairs,
        pass: Pass,
    ) -> Tensor<2> {
        let project = |layer: &Dense, x| layer.forward(x, Activation::None, pass.precision);
        let k = self.key.as_ref().map_or(x.clone(), |key| project(key, x.clone()));
        let r = project(&self.relation, relations);

        // As `q_i . (k_j + r_ij) + (u . k_j + v . r_ij)`, which leaves one product for each pair.
        let offsets = Tensor::cat(
            vec![broadcast_mul(k.clone(), self.u.val()), broadcast_mul(r.clone(), self.v.val())],
            0,
        );
        let offsets = lookup(self.sum_heads(offsets), &pairs.keys_and_relations);
        let targets = lookup(Tensor::cat(vec![k, r], 0), &pairs.keys_and_relations);
        let products = pairs.queries.spread(project(&self.query, asking)) * targets;
        let scores = bias.into_iter().fold(self.sum_heads(products) + offsets, Tensor::add);

        let values = lookup(project(&self.value, x.clone()), &pairs.keys);
        let [count, width] = values.dims();
        let weights = pairs.queries.softmax(scores).reshape([count * self.heads, 1]);
        let weighted = values.reshape([count * self.heads, width / self.heads]) * weights;
        let context = pairs.queries.sum(weighted.reshape([count, width]));

        let mask = |site| pass.at(site).dropout(DROPOUT);
        let x = self.attention_norm.forward(context, x, mask(0));
        let inner = dropout(self.up.forward(x.clone(), Activation::Relu, pass.precision), mask(1));
        self.output_norm.forward(project(&self.down, inner), x, mask(2))
    }

    /// `[rows, width]` to `[rows, heads]`.
    fn sum_heads(&self, x: Tensor<2>) -> Tensor<2> {
        let [rows, width] = x.dims();
        x.reshape([rows * self.heads, width / self.heads]).sum_dim(1).reshape([rows, self.heads])
    }
}
