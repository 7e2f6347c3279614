//! The baselines' layers inside whole models.

use super::{reference::gradients, *};
use crate::model::Wanted;

const SETTINGS: [&str; 7] = [
    "fusion.kind = 'lebert'\nfeatures.radical = false\nencoder.kind = 'none'",
    "fusion.kind = 'softlexicon'\nfeatures = { radical = false, word_start = 'bert' }",
    "encoder.kind = 'bigru'",
    "encoder = { kind = 'transformer', heads = 3 }",
    "encoder = { kind = 'flat', heads = 2 }\nfeatures.word_start = 'bert'",
    "encoder = { kind = 'mect', heads = 2, layers = 1 }",
    "encoder.kind = 'lattice'\nbackbone.kind = 'static'\nfeatures.radical = false",
];

/// The loss after the named parameters move by `step` times their slopes.
fn loss_after(model: &Model, step: f32, slopes: &[(String, Vec<f32>)]) -> f32 {
    let moved = |wanted: &Wanted| {
        let mut values = weights(model, wanted.path);
        for (_, slope) in slopes.iter().filter(|(path, _)| path == wanted.path) {
            values.iter_mut().zip(slope).for_each(|(value, slope)| *value += step * slope);
        }
        Ok(wanted.answer(values))
    };
    let moved = model.design().build(&moved, &Device::flex(), None).unwrap();
    let loss = moved.network.loss(&batch(model, &documents()), Pass::training(Precision::F32, 1));
    host_values(loss).unwrap()[0]
}

#[test]
fn gradients_predict_the_change_in_the_loss() {
    for settings in SETTINGS {
        let device = Device::flex().autodiff();
        let model = Model::create(&config(settings), &documents(), 1, &device).unwrap();
        let pass = Pass::training(Precision::F32, 1);
        let found = gradients(&model, model.network.loss(&batch(&model, &documents()), pass));
        let paths = model.network.parameters().into_iter().map(|parameter| parameter.path);
        let slopes: Vec<_> = (paths.zip(found))
            .filter(|(path, _)| !["bert.", "crf.", "output."].iter().any(|p| path.starts_with(p)))
            .map(|(path, slope)| (path.clone(), slope.expect(&path)))
            .collect();
        let norm = slopes.iter().flat_map(|(_, slope)| slope).map(|x| x * x).sum::<f32>().sqrt();
        let [up, down] = [2e-3, -2e-3].map(|step| loss_after(&model, step / norm, &slopes));
        assert_close(settings, &[(up - down) / 4e-3 / norm], &[1.0], 0.02);
    }
}

#[test]
fn packed_weights_give_each_text_alone_its_scores_in_a_batch() {
    for settings in SETTINGS {
        let model = model(settings);
        let packed = model.rebuilt(&Device::flex(), Some(Precision::F32)).unwrap();
        let alone: Vec<f32> =
            documents().chunks(1).flat_map(|one| emissions(&packed, one)).collect();
        assert_close(settings, &alone, &emissions(&model, &documents()), 1e-4);
    }
}

#[test]
fn a_frozen_bert_gives_the_same_loss_from_kept_outputs() {
    let model = model("backbone.frozen = true\nfusion.kind = 'concatenation'");
    let (batch, network) = (batch(&model, &documents()), &model.network);
    network.loss(&batch, Pass::training(Precision::F32, 1));
    let pass = Pass::training(Precision::F32, 2);
    let fresh = network.loss_from(network.embed(&batch), &batch, pass);
    assert_eq!(host_values(network.loss(&batch, pass)).unwrap(), host_values(fresh).unwrap());
}

#[test]
fn pairwise_encoders_take_fewer_long_texts_at_once() {
    let load = |settings, length| model(settings).featurizer.load_of(length);
    assert_eq!([load("", 200), load("encoder.kind = 'flat'", 200)], [202, 2500]);
    assert_eq!(load("encoder.kind = 'mect'", 10), 12);
}

#[test]
fn features_that_a_baseline_would_ignore_are_refused() {
    assert_refused(create(&config("fusion.kind = 'lebert'")), "and no other");
    let settings = "encoder.kind = 'mect'\nfeatures.radical = false";
    assert_refused(create(&config(settings)), "MECT needs features.radical");
}
