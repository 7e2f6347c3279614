//! A network's parameters as a flat list, for saving and for the optimiser.

use burn::{
    module::{ModuleVisitor, Param},
    prelude::*,
};

use super::Network;

/// The parts that learn at their own rates (MMIEE-BERT, Table 6).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Group {
    Bert,
    /// The features, their fusion, and a static character table.
    Adapter,
    Encoder,
    /// The CRF and the output layer.
    Crf,
}

/// One weight tensor.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    /// Its stable name, such as `bert.layers.0.qkv.weight`.
    pub path: String,
    pub shape: Vec<usize>,
    pub group: Group,
    /// Within BERT, 0 for the embeddings and `n` for the nth layer.
    pub depth: Option<usize>,
    /// Flat and without autodiff. It shares the network's memory, so drop it before an in-place
    /// update.
    pub values: Tensor<1>,
}

impl Network {
    /// Every parameter, frozen ones too, in the order in which `visit` and `map` meet them.
    pub fn parameters(&self) -> Vec<Parameter> {
        let mut collector =
            Collector { path: Vec::new(), has_bert: self.has_bert(), found: Vec::new() };
        self.visit(&mut collector);
        collector.found
    }
}

struct Collector {
    path: Vec<String>,
    has_bert: bool,
    found: Vec<Parameter>,
}

impl ModuleVisitor for Collector {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let names: Vec<&str> = self.path.iter().map(String::as_str).collect();
        let (group, depth) = match names[..] {
            ["bert", "layers", index, ..] => {
                (Group::Bert, index.parse().ok().map(|index: usize| index + 1))
            }
            ["bert" | "characters", ..] if self.has_bert => (Group::Bert, Some(0)),
            [.., "words", "table"] => (Group::Adapter, None),
            ["encoder" | "gru" | "transformer" | "flat" | "mect" | "lattice", ..] => {
                (Group::Encoder, None)
            }
            ["output" | "crf", ..] => (Group::Crf, None),
            _ => (Group::Adapter, None),
        };
        let tensor = param.val().without_autodiff();
        let shape = tensor.dims().to_vec();
        let values = tensor.reshape([shape.iter().product::<usize>()]);
        self.found.push(Parameter { path: names.join("."), shape, group, depth, values });
    }
}
