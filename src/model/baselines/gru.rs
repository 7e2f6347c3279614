//! The BiGRU encoder of MMIEE-BERT's Table 12.

use burn::{prelude::*, tensor::activation::sigmoid};
use hanspan_kernels::{Activation, Precision, Sequences};

use super::walk::{Gates, Recurrent, Walk, going};
use crate::{
    Result,
    model::{Builder, layers::Dense},
};

/// One bidirectional layer, with PyTorch's equations. Its gates are reset, update and new.
#[derive(Module, Debug)]
pub(crate) struct BiGru {
    input: Dense,
    recurrent: Recurrent,
    size: usize,
}

impl BiGru {
    pub fn new(builder: &Builder, inputs: usize, size: usize) -> Result<Self> {
        Ok(Self {
            input: Gates::layer(&builder.at("input"), inputs, 3, size)?,
            recurrent: Recurrent::new(&builder.at("recurrent"), 3, size, true)?,
            size,
        })
    }

    /// `[characters, inputs]` to `[characters, 2 * size]`.
    pub fn forward(&self, x: Tensor<2>, texts: &Sequences, precision: Precision) -> Tensor<2> {
        let (walk, width) = (Walk::new(texts), 2 * self.size);
        let mut h = Tensor::zeros([texts.count(), width], &x.device());
        let projected = Gates::new(self.input.forward(x, Activation::None, precision), 3);
        let recur = self.recurrent.product(precision);
        let mut states = Vec::new();
        for (gates, new) in
            walk.inputs(&projected, 0..2).into_iter().zip(walk.inputs(&projected, 2..3))
        {
            h = going(h, new.dims()[0]);
            let past = recur(h.clone());
            let gates = sigmoid(gates + past.clone().narrow(1, 0, 2 * width));
            let (reset, update) =
                (gates.clone().narrow(1, 0, width), gates.narrow(1, width, width));
            let new = (new + reset * past.narrow(1, 2 * width, width)).tanh();
            h = new.clone() + update * (h - new);
            states.push(h.clone());
        }
        walk.outputs(states)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    #[test]
    fn each_direction_of_each_text_follows_the_equations() {
        let (gru, w) = build(|builder, _, _| BiGru::new(builder, 5, SIZE));
        let texts = Sequences::from_lengths([3, 19, 1, 3]);
        let x = noise(texts.rows(), 5);
        let mut expected = vec![Row::new(); texts.rows()];
        for (rows, direction) in texts.ranges().flat_map(|rows| [(rows.clone(), 0), (rows, 1)]) {
            let mut h = vec![0.0; SIZE];
            for row in visiting(rows, direction) {
                let now = |gate| half(&w.dense("input", &x[row]), gate, direction);
                let past = |gate| {
                    let bias = half(&w.row("recurrent.bias", 0), gate, direction);
                    add(&w.recur("recurrent", &h, gate, direction), &bias)
                };
                let [r, z] = [0, 1].map(|gate| logistic(&add(&now(gate), &past(gate))));
                let n = tanh(&add(&now(2), &mul(&r, &past(2))));
                h = add(&zip(&z, &n, |z, n| (1.0 - z) * n), &mul(&z, &h));
                expected[row].extend(&h);
            }
        }
        assert_rows(gru.forward(tensor(&x), &texts, Precision::F32), &expected);
    }
}
