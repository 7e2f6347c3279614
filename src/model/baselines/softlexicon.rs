//! SoftLexicon's word sets (Ma et al., 2020).

use std::sync::Arc;

use burn::{module::Param, prelude::*};
use hanspan_kernels::{Lookup, lookup};

use super::words::WordVectors;
use crate::{
    Result,
    model::{Batch, Builder, Featurizer, Init, ModelConfig},
    text::WordMatch,
};

/// The words that a character begins, is inside, ends, and is.
const SETS: usize = 4;

#[derive(Module, Debug)]
pub(crate) struct SoftLexicon {
    words: WordVectors,
    /// Each character as a word. It starts at zero, so one not met in training adds no noise.
    singles: Param<Tensor<2>>,
    /// The word that fills an empty set.
    none: Param<Tensor<2>>,
    #[module(skip)]
    counts: Arc<[u32]>,
}

impl SoftLexicon {
    pub fn new(builder: &Builder, config: &ModelConfig, inputs: &Featurizer) -> Result<Self> {
        let (size, zero) = (config.features.word_size, Init::Constant(0.0));
        Ok(Self {
            words: WordVectors::new(builder, config, inputs)?,
            singles: builder.param("singles", [inputs.vocabulary.len(), size], zero)?,
            none: builder.param("none", [1, size], zero)?,
            counts: inputs.lexicon.counts().into(),
        })
    }

    /// `4 / Z * sum z(w) e(w)` for each set, side by side, where `z` is a word's count and `Z` is
    /// the sum of `z` over all four sets.
    pub fn forward(&self, batch: &Batch) -> Tensor<2> {
        let (rows, matches) = (batch.characters.rows(), batch.matches().collect::<Vec<_>>());
        let singles = lookup(lookup(self.singles.val(), &batch.ids), &batch.unframe);
        let tables = [Some(self.none.val()), Some(singles), self.words.forward(&matches)];
        let vectors = Tensor::cat(tables.into_iter().flatten().collect(), 0);

        let (mut members, mut weights, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        for sets in self.sets(rows, &matches) {
            let total: f32 = sets.iter().flatten().map(|&(_, count)| count).sum();
            for set in sets {
                members.extend(set.iter().map(|&(vector, _)| vector));
                weights.extend(set.iter().map(|&(_, count)| SETS as f32 * count / total));
                offsets.push(members.len() as u32);
            }
        }
        let (count, size) = (members.len(), vectors.dims()[1]);
        let weights = Tensor::from_data(TensorData::new(weights, [count, 1]), &vectors.device());
        let weighted = lookup(vectors, &Lookup::one_each(members)) * weights;
        let sets = Lookup::grouped((0..count as u32).collect(), offsets);
        lookup(weighted, &sets).reshape([rows, SETS * size])
    }

    /// Each character's sets. A member is a count and a row among: the filler, the batch's
    /// characters, then its matches.
    fn sets(&self, rows: usize, matches: &[WordMatch]) -> Vec<[Vec<(u32, f32)>; SETS]> {
        let mut sets: Vec<_> =
            (1..=rows as u32).map(|own| [vec![], vec![], vec![], vec![(own, 1.0)]]).collect();
        for (found, vector) in matches.iter().zip(1 + rows as u32..) {
            for (own, row) in sets[found.start..found.end].iter_mut().zip(found.start..) {
                let set =
                    if row == found.start { 0 } else { 1 + usize::from(row + 1 == found.end) };
                own[set].push((vector, self.counts[found.word as usize] as f32));
            }
        }
        sets.iter_mut().flatten().filter(|set| set.is_empty()).for_each(|set| set.push((0, 1.0)));
        sets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::baselines::naive::*;

    #[test]
    fn sets_are_weighted_by_counts_over_all_four() {
        let (layer, w) = build(SoftLexicon::new);
        let inputs = featurizer(&config());
        let batch = batch(&inputs, &TEXTS);
        let mut expected = Vec::new();
        for text in &batch.texts {
            for (i, &c) in text.characters.iter().enumerate() {
                let count = |word: &WordMatch| inputs.lexicon.counts()[word.word as usize] as f32;
                let set = |belongs: &dyn Fn(&&WordMatch) -> bool| {
                    let words = text.words.iter().filter(belongs);
                    let set: Vec<_> = words.map(|word| (count(word), w.word(word))).collect();
                    if set.is_empty() { vec![(1.0, w.row("none", 0))] } else { set }
                };
                let sets = [
                    set(&|word| word.start == i),
                    set(&|word| word.start < i && i < word.end - 1),
                    set(&|word| word.end - 1 == i),
                    vec![(1.0, w.row("singles", inputs.vocabulary.id(c) as usize))],
                ];
                let total: f32 = sets.iter().flatten().map(|(z, _)| z).sum();
                let sums = sets.map(|set| sum(set.iter().map(|(z, e)| scale(e, 4.0 * z / total))));
                expected.push(sums.concat());
            }
        }
        assert_rows(layer.forward(&batch), &expected);
    }
}
