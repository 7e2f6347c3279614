//! Several devices, which the public API can only name as GPUs.

use super::*;
use crate::{Document, Span, device::PrecisionChoice};

#[test]
fn two_devices_train_the_same_model_as_one() {
    let mut config = Config::default();
    let settings = [
        ("model.backbone", "{ kind = 'static', start = 'random', size = 8 }"),
        ("model.features", "{ lexicon = false, radical_size = 4 }"),
        ("model.encoder", "{ layers = 1, size = 4, dropout = 0 }"),
        // Batches of 3, 3 and 1 divide unevenly, and leave a device idle.
        ("training", "{ epochs = 2, batch_size = 3, adversarial = 0.5, clip = 0 }"),
        ("training.rates", "{ adapter = 0.01, encoder = 0.01, crf = 0.01 }"),
    ];
    settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    let document = |at: usize| Document {
        text: format!("{}北京", "我们今天在".chars().cycle().take(at).collect::<String>()),
        spans: vec![Span::new(at, at + 2, "LOC")],
    };
    let data =
        Splits { train: (1..8).map(document).collect(), dev: vec![document(9)], test: Vec::new() };
    let cpu = Processor::cpu(PrecisionChoice::Fixed(hanspan_kernels::Precision::F32));
    let [one, two] = [1, 2].map(|devices| {
        let folder = tempfile::tempdir().unwrap();
        let options = TrainOptions { out: Some(folder.path().into()), ..TrainOptions::default() };
        let outcome =
            train_on(&vec![cpu.clone(); devices], &config, data.clone(), &options).unwrap();
        let parameters = Model::open(folder.path(), cpu.device()).unwrap().network.parameters();
        let weights =
            parameters.into_iter().flat_map(|each| each.values.try_into_vec_as::<f32>().unwrap());
        (outcome.history, weights.collect::<Vec<_>>())
    });
    assert!(one.0[1].loss < one.0[0].loss, "nothing was learnt");
    assert!((one.0[1].loss - two.0[1].loss).abs() < 1e-4, "{:?} against {:?}", one.0, two.0);
    let gap = one.1.iter().zip(&two.1).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!(gap < 1e-4, "the weights differ by {gap}");
}
