//! Arithmetic in plain loops, for tests that state a layer's equations one character at a time.

use std::{cell::RefCell, collections::HashMap, ops::Range};

use burn::prelude::*;
use hanspan_kernels::Precision;

use crate::{
    Result,
    corpus::TagSet,
    model::{Batch, Builder, Example, Featurizer, Init, ModelConfig, Pass, Wanted},
    text::{Lexicon, Vocabulary, WordMatch},
};

pub type Row = Vec<f32>;

/// The encoder's size. It has two heads.
pub const SIZE: usize = 4;

/// With nested and overlapping words, with none, and with a character that has no components.
pub const TEXTS: [&str; 4] = ["加速度", "做匀加速直线运动的加速度", "m", "直线运动"];

pub fn config() -> ModelConfig {
    let settings = "window = 8\nfeatures = { word_size = 3, radical_size = 3 }\n\
                    encoder = { layers = 2, size = 4, heads = 2 }";
    toml::from_str(settings).unwrap()
}

pub fn featurizer(config: &ModelConfig) -> Featurizer {
    let words = "加速\t5\n加速度\t2\n匀加速\t1\n匀加速直线运动\t3\n直线\t7\n直线运动\t2\n运动\t9\n速度\t4\n";
    let tags = TagSet::new(vec!["STA".into()], config.scheme);
    Featurizer::new(config, Vocabulary::from_texts(TEXTS), Lexicon::parse(words).unwrap(), tags)
}

pub fn batch(inputs: &Featurizer, texts: &[&str]) -> Batch {
    let examples = texts.iter().map(|text| inputs.unlabelled(text.chars().collect()));
    inputs.batch(&examples.collect::<Vec<_>>())
}

pub fn pass() -> Pass {
    Pass::inference(Precision::F32)
}

/// Each parameter's rows, by its path.
pub struct Weights(HashMap<String, Vec<Row>>);

/// A module whose weights are all random, so that no zero or one hides a fault.
pub fn build<M>(new: impl Fn(&Builder, &ModelConfig, &Featurizer) -> Result<M>) -> (M, Weights) {
    let drawn = RefCell::new(HashMap::new());
    let source = |wanted: &Wanted| {
        let values = Wanted { init: Init::Uniform(0.8), ..*wanted }.draw(1);
        let rows = values.chunks(wanted.shape[wanted.shape.len() - 1]).map(Vec::from).collect();
        drawn.borrow_mut().insert(wanted.path.to_owned(), rows);
        Ok(wanted.answer(values))
    };
    let builder = Builder::new(&source, &Device::flex(), None);
    let module = new(&builder, &config(), &featurizer(&config())).unwrap();
    (module, Weights(drawn.take()))
}

impl Weights {
    pub fn row(&self, path: &str, index: usize) -> Row {
        self.0.get(path).expect(path)[index].clone()
    }

    pub fn word(&self, found: &WordMatch) -> Row {
        self.row("words.table", found.word as usize)
    }

    /// `x W`, plus the layer's bias if it has one.
    pub fn dense(&self, layer: &str, x: &[f32]) -> Row {
        let rows = self.0[&format!("{layer}.weight")].iter().zip(x).map(|(row, &x)| scale(row, x));
        sum(rows.chain(self.0.get(&format!("{layer}.bias")).map(|bias| bias[0].clone())))
    }

    /// One gate of one direction's recurrent product.
    pub fn recur(&self, layer: &str, state: &[f32], gate: usize, direction: usize) -> Row {
        let rows = &self.0[&format!("{layer}.weight")][direction * SIZE..];
        sum(rows.iter().zip(state).map(|(row, &x)| scale(&row[gate * SIZE..][..SIZE], x)))
    }

    pub fn norm(&self, layer: &str, x: &[f32]) -> Row {
        let mean = x.iter().sum::<f32>() / x.len() as f32;
        let centred: Row = x.iter().map(|x| x - mean).collect();
        let unit =
            scale(&centred, (dot(&centred, &centred) / x.len() as f32 + 1e-5).sqrt().recip());
        let [gamma, beta] = ["gamma", "beta"].map(|name| self.row(&format!("{layer}.{name}"), 0));
        add(&mul(&unit, &gamma), &beta)
    }

    /// FLAT's tokens for one text: its characters, then its words.
    pub fn lattice(&self, text: &Example, characters: &[Row]) -> Vec<Row> {
        let words =
            text.words.iter().map(|found| self.row("tokens.words.table", found.word as usize));
        let words = words.map(|word| self.dense("tokens.word", &word));
        characters.iter().map(|x| self.dense("tokens.character", x)).chain(words).collect()
    }

    /// A layer of FLAT or MECT for one text. `bias` takes a query, a key and a head.
    pub fn relative_layer(
        &self,
        layer: &str,
        text: &Example,
        [asking, keys, x]: [&[Row]; 3],
        bias: impl Fn(usize, usize, usize) -> f32,
    ) -> Vec<Row> {
        let at = |name: &str| format!("{layer}.{name}");
        let words = text.words.iter().map(|found| (found.start as i32, found.end as i32 - 1));
        let spans: Vec<_> = (0..text.len() as i32).map(|i| (i, i)).chain(words).collect();
        let relation = |(head, tail): (i32, i32), (start, end): (i32, i32)| {
            let distances = [head - start, head - end, tail - start, tail - end];
            let terms = distances.into_iter().enumerate().map(|(block, distance)| {
                self.dense("relations.fuse", &wave(distance))[block * SIZE..][..SIZE].to_vec()
            });
            self.dense(&at("relation"), &relu(&sum(terms)))
        };
        let token = |i: usize| {
            let q = self.dense(&at("query"), &asking[i]);
            let [qu, qv] = ["u", "v"].map(|name| add(&q, &self.row(&at(name), 0)));
            let terms =
                |j: usize| add(&mul(&qu, &keys[j]), &mul(&qv, &relation(spans[i], spans[j])));
            let head = |head: usize| {
                let own = |row: Row| row[2 * head..][..2].to_vec();
                let score = |j| own(terms(j)).iter().sum::<f32>() + bias(i, j, head);
                let weights = softmax(&(0..x.len()).map(score).collect::<Row>());
                sum(x.iter().zip(weights).map(|(x, a)| scale(&own(self.dense(&at("value"), x)), a)))
            };
            let y = self.norm(&at("attention_norm"), &add(&[head(0), head(1)].concat(), &x[i]));
            let fed = self.dense(&at("down"), &relu(&self.dense(&at("up"), &y)));
            self.norm(&at("output_norm"), &add(&fed, &y))
        };
        (0..x.len()).map(token).collect()
    }
}

pub fn zip(a: &[f32], b: &[f32], join: impl Fn(f32, f32) -> f32) -> Row {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(&a, &b)| join(a, b)).collect()
}

pub fn add(a: &[f32], b: &[f32]) -> Row {
    zip(a, b, |a, b| a + b)
}

pub fn mul(a: &[f32], b: &[f32]) -> Row {
    zip(a, b, |a, b| a * b)
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    mul(a, b).iter().sum()
}

pub fn scale(x: &[f32], factor: f32) -> Row {
    x.iter().map(|x| x * factor).collect()
}

pub fn sum(rows: impl Iterator<Item = Row>) -> Row {
    rows.reduce(|a, b| add(&a, &b)).unwrap()
}

pub fn tanh(x: &[f32]) -> Row {
    x.iter().map(|x| x.tanh()).collect()
}

pub fn logistic(x: &[f32]) -> Row {
    x.iter().map(|x| 1.0 / (1.0 + (-x).exp())).collect()
}

fn relu(x: &[f32]) -> Row {
    x.iter().map(|x| x.max(0.0)).collect()
}

pub fn softmax(x: &[f32]) -> Row {
    x.iter().map(|own| own.exp() / x.iter().map(|x| x.exp()).sum::<f32>()).collect()
}

/// The sinusoid of a position, at a width of four.
pub fn wave(position: i32) -> Row {
    let p = position as f32;
    vec![p.sin(), p.cos(), (p / 100.0).sin(), (p / 100.0).cos()]
}

/// One direction's part of one gate.
pub fn half(gates: &[f32], gate: usize, direction: usize) -> Row {
    gates[(2 * gate + direction) * SIZE..][..SIZE].to_vec()
}

pub fn visiting(rows: Range<usize>, direction: usize) -> Vec<usize> {
    if direction == 0 { rows.collect() } else { rows.rev().collect() }
}

pub fn noise(rows: usize, width: usize) -> Vec<Row> {
    let device = &Device::flex();
    let wanted = Wanted { path: "input", shape: &[rows, width], init: Init::Normal(1.0), device };
    wanted.draw(2).chunks(width).map(Vec::from).collect()
}

pub fn tensor(rows: &[Row]) -> Tensor<2> {
    Tensor::from_data(TensorData::new(rows.concat(), [rows.len(), rows[0].len()]), &Device::flex())
}

pub fn rows_of(tensor: Tensor<2>) -> Vec<Row> {
    let width = tensor.dims()[1];
    tensor.try_into_vec_as::<f32>().unwrap().chunks(width).map(Vec::from).collect()
}

#[track_caller]
pub fn assert_rows(found: Tensor<2>, expected: &[Row]) {
    assert_eq!(found.dims(), [expected.len(), expected[0].len()]);
    for (index, (found, expected)) in rows_of(found).iter().zip(expected).enumerate() {
        let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-4);
        assert!(close, "row {index} is {found:?}, not {expected:?}");
    }
}
