//! A model without BERT that starts from what a trained model knows of characters.

use std::{collections::BTreeSet, sync::Arc};

use burn::prelude::*;
use hanspan_kernels::{Lookup, lookup};

use super::{Card, Model, model::Design, tensors::host_values};
use crate::{
    Document, Error, Result,
    model::{Featurizer, Init, ModelConfig, Start, Wanted},
    text::{Lexicon, LexiconSources, common_characters},
};

/// Rounds of subspace iteration. The axes need not be exact, only among the strongest.
const ROUNDS: usize = 12;

impl Model {
    /// A model with a static backbone, and with this one's characters and tags. Unless it starts at
    /// random, its table is this one's, projected on its principal axes.
    pub fn static_student(
        &self,
        config: &ModelConfig,
        train: &[Document],
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        if matches!(config.backbone.start, Start::Vectors(_))
            || config.features.word_start != Start::Random
        {
            return Err(Error::usage(
                "a student can't start from other vectors than its teacher's",
            )
            .with_help("leave model.backbone.start and model.features.word_start unset"));
        }
        let Featurizer { vocabulary, tags, .. } = &*self.featurizer;
        let texts = || train.iter().map(|document| document.text.as_str());
        let sources = LexiconSources { file: config.features.word_list.clone() };
        let lexicon = config.features.lexicon.then(|| Lexicon::build(texts(), &sources));
        let lexicon = lexicon.transpose()?.unwrap_or_default();

        let table = self.network.parameters().into_iter().find(|it| it.path == "characters");
        let table = table.expect("every network has a table of characters");
        let shape = [table.shape[0], table.shape[1]];
        let mut config = config.clone();
        config.backbone.size = config.backbone.size.min(shape[1]);
        config.window = config.window.min(self.config.window);
        config.scheme = self.config.scheme;
        config.quantities |= self.config.quantities;

        // Most of BERT's rows are for rare characters, which should not decide the axes.
        let familiar = texts().flat_map(str::chars).chain(common_characters());
        let familiar: BTreeSet<u32> = familiar.map(|c| vocabulary.id(c)).collect();
        let familiar = Lookup::one_each(familiar.into_iter().collect());
        let is_projected = config.backbone.start == Start::Bert;
        let source = |wanted: &Wanted| {
            if !(is_projected && wanted.path == "characters") {
                return Ok(wanted.answer(wanted.draw(seed)));
            }
            let axes = [wanted.shape[1], shape[1]];
            let guess = Wanted { shape: &axes, init: Init::Normal(1.0), ..*wanted }.draw(seed);
            let table = matrix(host_values(table.values.clone())?, shape[1]);
            Ok(wanted.answer(project(table, &familiar, guess)?))
        };
        let featurizer = Featurizer::new(&config, vocabulary.clone(), lexicon, tags.clone());
        let card = Card { seed, ..Card::default() };
        Design { config, bert: None, featurizer: Arc::new(featurizer), card }
            .build(&source, device, None)
    }
}

fn matrix(values: Vec<f32>, width: usize) -> Tensor<2> {
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

/// Each row of `table` along the principal axes of its `familiar` rows, scaled like a row that
/// starts at random. `axes` holds a guess at them, one after another.
fn project(table: Tensor<2>, familiar: &Lookup, mut axes: Vec<f32>) -> Result<Vec<f32>> {
    let width = table.dims()[1];
    let unit = |rows: Tensor<2>| rows.clone() / (rows.square().mean_dim(1) + 1e-12).sqrt();
    let table = unit(table.clone() - lookup(table, familiar).mean_dim(0));
    let sample = lookup(table.clone(), familiar);
    let covariance = sample.clone().transpose().matmul(sample);
    for _ in 0..ROUNDS {
        axes = host_values(matrix(axes, width).matmul(covariance.clone()))?;
        orthonormalise(&mut axes, width);
    }
    host_values(unit(table.matmul(matrix(axes, width).transpose())))
}

/// The modified Gram-Schmidt process, over rows.
fn orthonormalise(rows: &mut [f32], width: usize) {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    for start in (0..rows.len()).step_by(width) {
        let (earlier, rest) = rows.split_at_mut(start);
        let row = &mut rest[..width];
        for axis in earlier.chunks(width) {
            let along = dot(row, axis);
            row.iter_mut().zip(axis).for_each(|(value, axis)| *value -= along * axis);
        }
        let length = dot(row, row).sqrt().max(1e-12);
        row.iter_mut().for_each(|value| *value /= length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn projection_keeps_the_angles_in_the_plane_where_rows_differ() {
        // Eight points of a circle that is tilted and off the origin, and one that is not fitted.
        let angle = |row: usize| row as f32 * std::f32::consts::FRAC_PI_4 + (row / 8) as f32 * 0.3;
        let point = |row| {
            let (y, x) = angle(row).sin_cos();
            [5.0 + 0.6 * x, y, 0.8 * x, 3.0 + 0.001 * (row % 2) as f32]
        };
        let table = matrix((0..9).flat_map(point).collect(), 4);
        let guess = vec![1.0, 0.2, -0.5, 0.9, 0.3, 0.7, 0.1, -0.4];
        let rows = project(table, &Lookup::one_each((0..8).collect()), guess).unwrap();
        for (index, row) in rows.chunks(2).enumerate() {
            let cosine = (row[0] * rows[0] + row[1] * rows[1]) / 2.0;
            assert!((cosine - angle(index).cos()).abs() < 1e-3, "row {index}: {cosine}");
        }
    }
}
