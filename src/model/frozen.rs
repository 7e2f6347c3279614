//! A frozen BERT's outputs, kept from one epoch to the next.

use std::sync::{Arc, Mutex, PoisonError};

use burn::prelude::*;
use rustc_hash::FxHashMap;

use super::Batch;

/// The most numbers kept: 1 GiB, or some 350,000 characters of BERT-base.
const CAPACITY: usize = 1 << 28;

/// Each text's hidden states. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct FrozenOutputs(Arc<Mutex<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    texts: FxHashMap<Vec<char>, Vec<f32>>,
    numbers: usize,
}

impl FrozenOutputs {
    /// The batch's hidden states, computed only if one of its texts is new.
    pub fn recall_or(
        &self,
        batch: &Batch,
        device: &Device,
        compute: impl FnOnce() -> Tensor<2>,
    ) -> Tensor<2> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(values) = lock().recall(batch) {
            let rows = batch.characters.rows();
            let shape = [rows, values.len() / rows];
            return Tensor::from_data(TensorData::new(values, shape), device);
        }
        let hidden = compute();
        if let Ok(values) = hidden.clone().try_into_vec_as::<f32>() {
            lock().keep(batch, &values);
        }
        hidden
    }
}

impl Kept {
    fn recall(&self, batch: &Batch) -> Option<Vec<f32>> {
        let found = batch.texts.iter().map(|text| Some(&self.texts.get(&text.characters)?[..]));
        Some(found.collect::<Option<Vec<_>>>()?.concat())
    }

    fn keep(&mut self, batch: &Batch, values: &[f32]) {
        let width = values.len() / batch.characters.rows();
        for (text, rows) in batch.texts.iter().zip(batch.characters.ranges()) {
            let own = &values[rows.start * width..rows.end * width];
            if self.numbers + own.len() <= CAPACITY && !self.texts.contains_key(&text.characters) {
                self.numbers += own.len();
                self.texts.insert(text.characters.clone(), own.to_vec());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive;

    #[test]
    fn texts_met_before_are_recalled_in_any_order() {
        let (outputs, device) = (FrozenOutputs::default(), Device::flex());
        let batch = |texts: &[&str]| naive::batch(&naive::featurizer(&naive::config()), texts);
        let column = |values: [f32; 3]| Tensor::<1>::from_floats(values, &device).reshape([3, 1]);
        outputs.recall_or(&batch(&["直线", "度"]), &device, || column([1.0, 2.0, 3.0]));
        let again = outputs.recall_or(&batch(&["度", "直线"]), &device, || unreachable!());
        assert_eq!(again.try_into_vec_as::<f32>().unwrap(), [3.0, 1.0, 2.0]);
        let new =
            outputs.recall_or(&batch(&["度", "运动"]), &device, || column([3.0, 4.0, 5.0]));
        assert_eq!(new.try_into_vec_as::<f32>().unwrap(), [3.0, 4.0, 5.0]);
    }
}
