//! Lattice LSTM (Zhang and Yang, 2018): each matched word has a cell that joins its last character's.

use std::iter;

use burn::{prelude::*, tensor::activation::sigmoid};
use hanspan_kernels::{Activation, Lookup, Precision, dropout};

use super::{
    walk::{Gates, Recurrent, Walk, going, pick_halves, split},
    words::WordVectors,
};
use crate::{
    Result,
    model::{Batch, Builder, Featurizer, ModelConfig, Pass, layers::Dense},
    text::WordMatch,
};

#[derive(Module, Debug)]
pub(crate) struct Lattice {
    words: WordVectors,
    layers: Vec<Layer>,
    dropout: f32,
}

impl Lattice {
    pub fn new(
        builder: &Builder,
        config: &ModelConfig,
        inputs: &Featurizer,
        width: usize,
    ) -> Result<Self> {
        let size = config.encoder.size;
        let layer = |index: usize| {
            let builder = builder.at("layers").at(index);
            let width = if index == 0 { width } else { 2 * size };
            let recurrent =
                |name: &str, gates| Recurrent::new(&builder.at(name), gates, size, false);
            Ok(Layer {
                character: Gates::layer(&builder.at("character"), width, 5, size)?,
                word: Gates::layer(&builder.at("word"), config.features.word_size, 3, size)?,
                character_past: recurrent("character_past", 4)?,
                word_past: recurrent("word_past", 3)?,
                link: recurrent("link", 1)?,
                size,
            })
        };
        Ok(Self {
            words: WordVectors::new(builder, config, inputs)?,
            layers: (0..config.encoder.layers).map(layer).collect::<Result<_>>()?,
            dropout: config.encoder.dropout as f32,
        })
    }

    /// `[characters, inputs]` to `[characters, 2 * size]`.
    pub fn forward(&self, x: Tensor<2>, batch: &Batch, pass: Pass) -> Tensor<2> {
        let (walk, matches) = (Walk::new(&batch.characters), batch.matches().collect::<Vec<_>>());
        let arrivals = Arrivals::by_step(&walk, &matches);
        let words = self.words.forward(&matches).map(|x| dropout(x, pass.dropout(self.dropout)));
        let through =
            |x, layer: &Layer| layer.forward(x, words.clone(), &walk, &arrivals, pass.precision);
        self.layers.iter().fold(x, through)
    }
}

/// The words that end at one step. Each row holds a word for each direction, or for only one.
struct Arrivals {
    matches: Vec<[Option<usize>; 2]>,
    last_characters: Vec<[Option<usize>; 2]>,
    /// The steps at which they began.
    origins: Vec<usize>,
    /// Each word's first character, among the rows of those steps.
    starts: Lookup,
    /// The words of each of this step's rows.
    ends: Lookup,
}

impl Arrivals {
    fn by_step(walk: &Walk, matches: &[WordMatch]) -> Vec<Option<Self>> {
        let mut ending = vec![[Vec::new(), Vec::new()]; walk.counts.len()];
        for (index, found) in matches.iter().enumerate() {
            let (head, tail) = (found.start, found.end - 1);
            for (direction, [first, last]) in [[head, tail], [tail, head]].into_iter().enumerate() {
                ending[walk.places[last][direction].0][direction].push([index, first, last]);
            }
        }
        ending.iter().zip(&walk.counts).map(|(words, &rows)| Self::new(walk, words, rows)).collect()
    }

    /// `words` has each direction's matches, with their first and last characters.
    fn new(walk: &Walk, words: &[Vec<[usize; 3]>; 2], rows: usize) -> Option<Self> {
        let count = words.iter().map(Vec::len).max().filter(|&count| count > 0)?;
        let (mut origins, mut starts, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for (direction, words) in words.iter().enumerate() {
            let half = |row: usize| (2 * row + direction) as u32;
            for (row, &[_, first, last]) in words.iter().enumerate() {
                let (origin, rank) = walk.places[first][direction];
                if !origins.contains(&origin) {
                    origins.push(origin);
                }
                let earlier = origins.iter().take_while(|&&step| step != origin);
                let offset: usize = earlier.map(|&step| walk.counts[step]).sum();
                starts.push((half(row), half(offset + rank)));
                ends.push((half(walk.places[last][direction].1), half(row)));
            }
        }
        let column = |field: usize| -> Vec<_> {
            (0..count)
                .map(|row| words.each_ref().map(|words| Some(words.get(row)?[field])))
                .collect()
        };
        Some(Self {
            matches: column(0),
            last_characters: column(2),
            origins,
            starts: Lookup::from_pairs(2 * count, &starts),
            ends: Lookup::from_pairs(2 * rows, &ends),
        })
    }

    /// Each word's state at its first character, from every earlier step's states.
    fn at_start(&self, history: &[Tensor<2>]) -> Tensor<2> {
        let states = match self.origins[..] {
            [step] => history[step].clone(),
            _ => Tensor::cat(self.origins.iter().map(|&step| history[step].clone()).collect(), 0),
        };
        pick_halves(states, &self.starts)
    }
}

#[derive(Module, Debug)]
struct Layer {
    character: Dense, // gates i, f, o and g, then the character's part of its words' link gates
    word: Dense,      // gates i, f and g
    character_past: Recurrent,
    word_past: Recurrent,
    link: Recurrent,
    size: usize,
}

impl Layer {
    fn forward(
        &self,
        x: Tensor<2>,
        words: Option<Tensor<2>>,
        walk: &Walk,
        arrivals: &[Option<Arrivals>],
        precision: Precision,
    ) -> Tensor<2> {
        let width = 2 * self.size;
        let mut h = Tensor::zeros([walk.counts[0], width], &x.device());
        let mut c = h.clone();
        let characters = Gates::new(self.character.forward(x, Activation::None, precision), 5);
        let mut word_inputs = words.into_iter().flat_map(|words| {
            let words = Gates::new(self.word.forward(words, Activation::None, precision), 3);
            let all = || arrivals.iter().flatten();
            let sizes: Vec<usize> = all().map(|step| step.matches.len()).collect();
            let matches: Vec<_> = all().flat_map(|step| step.matches.clone()).collect();
            let lasts: Vec<_> = all().flat_map(|step| step.last_characters.clone()).collect();
            let links = characters.pick(&lasts, 4..5);
            iter::zip(split(words.pick(&matches, 0..3), &sizes), split(links, &sizes))
        });
        let [character_past, word_past, link] =
            [&self.character_past, &self.word_past, &self.link].map(|w| w.product(precision));

        let (mut states, mut cells) = (Vec::new(), Vec::new());
        for (input, arrivals) in walk.inputs(&characters, 0..4).into_iter().zip(arrivals) {
            let count = input.dims()[0];
            let ([i, f, o], g) = activate(input + character_past(going(h, count)));
            c = f * going(c, count) + i.clone() * g.clone();
            if let Some(arrivals) = arrivals {
                let (word, last) = word_inputs.next().expect("each such step has inputs");
                let ([word_i, word_f], word_g) =
                    activate(word + word_past(arrivals.at_start(&states)));
                let word_c = word_f * arrivals.at_start(&cells) + word_i * word_g;
                // A softmax over gates, which lie between 0 and 1 and so need no shift.
                let (own, theirs) = (i.exp(), sigmoid(last + link(word_c.clone())).exp());
                let total = pick_halves(theirs.clone(), &arrivals.ends);
                let sum = pick_halves(theirs * word_c, &arrivals.ends) + own.clone() * g;
                let has_words = total.clone().detach().clamp_max(1.0);
                c = c.clone() + has_words * (sum / (total + own) - c);
            }
            h = o * c.clone().tanh();
            states.push(h.clone());
            cells.push(c.clone());
        }
        walk.outputs(states)
    }
}

/// `N` gates through a sigmoid, and the candidate after them through a tanh.
fn activate<const N: usize>(x: Tensor<2>) -> ([Tensor<2>; N], Tensor<2>) {
    let width = x.dims()[1] / (N + 1);
    let gates = sigmoid(x.clone().narrow(1, 0, N * width));
    let gates = std::array::from_fn(|gate| gates.clone().narrow(1, gate * width, width));
    (gates, x.narrow(1, N * width, width).tanh())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Example, baselines::naive::*};

    /// One direction's states for one text, by the paper's equations 11-16.
    fn states(w: &Weights, layer: usize, text: &Example, x: &[Row], direction: usize) -> Vec<Row> {
        let gate = |names: [&str; 2], x: &[f32], past: &[f32], gate| {
            let [now, then] = names.map(|name| format!("layers.{layer}.{name}"));
            add(&half(&w.dense(&now, x), gate, direction), &w.recur(&then, past, gate, direction))
        };
        let (mut hs, mut cs) = (vec![Row::new(); x.len()], vec![Row::new(); x.len()]);
        let (mut h, mut c) = (vec![0.0; SIZE], vec![0.0; SIZE]);
        for j in visiting(0..x.len(), direction) {
            let own = |n| gate(["character", "character_past"], &x[j], &h, n);
            let ([i, f, o], g) = ([0, 1, 2].map(|n| logistic(&own(n))), tanh(&own(3)));
            let mut offers = vec![(i.clone(), g.clone())];
            for found in &text.words {
                let ends = [found.start, found.end - 1];
                let (first, last) = (ends[direction], ends[1 - direction]);
                if last == j {
                    let its = |n| gate(["word", "word_past"], &w.word(found), &hs[first], n);
                    let kept = mul(&logistic(&its(1)), &cs[first]);
                    let cell = add(&kept, &mul(&logistic(&its(0)), &tanh(&its(2))));
                    let now = w.dense(&format!("layers.{layer}.character"), &x[j]);
                    let then = w.recur(&format!("layers.{layer}.link"), &cell, 0, direction);
                    offers.push((logistic(&add(&half(&now, 4, direction), &then)), cell));
                }
            }
            let mixed = (0..SIZE).map(|unit| {
                let gates: Row = offers.iter().map(|(gate, _)| gate[unit]).collect();
                dot(&softmax(&gates), &offers.iter().map(|(_, cell)| cell[unit]).collect::<Row>())
            });
            c = if offers.len() > 1 { mixed.collect() } else { add(&mul(&f, &c), &mul(&i, &g)) };
            h = mul(&o, &tanh(&c));
            (hs[j], cs[j]) = (h.clone(), c.clone());
        }
        hs
    }

    #[test]
    fn word_cells_join_the_cell_of_their_last_character() {
        let (lattice, w) =
            build(|builder, config, inputs| Lattice::new(builder, config, inputs, 5));
        let batch = batch(&featurizer(&config()), &TEXTS);
        let input = noise(batch.characters.rows(), 5);
        let mut expected = Vec::new();
        for (text, rows) in batch.texts.iter().zip(batch.characters.ranges()) {
            expected.extend((0..2).fold(input[rows].to_vec(), |x, layer| {
                let [forward, backward] = [0, 1].map(|way| states(&w, layer, text, &x, way));
                iter::zip(forward, backward).map(|(a, b)| [a, b].concat()).collect()
            }));
        }
        assert_rows(lattice.forward(tensor(&input), &batch, pass()), &expected);
    }
}
