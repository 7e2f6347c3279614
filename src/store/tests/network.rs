//! What must hold whatever the settings.

use super::{reference::gradients, *};
use crate::{
    Span,
    model::{BackboneKind, Group, Start},
    store::Float,
};

const SETTINGS: [&str; 8] = [
    "",
    "features = { glyph = true, phonetic = true, class = true, word_positions = true, word_start = 'bert' }",
    "features = { lexicon = false, radical = false }\nencoder.kind = 'none'",
    "backbone = { start = 'random', layers = 2 }\nfusion.after_layer = 2\nscheme = 'bioes'",
    "fusion.after_layer = 0\nfeatures.lexicon = false\nencoder.layers = 1",
    "fusion.kind = 'concatenation'\nfeatures = { glyph = true, phonetic = true, class = true }",
    "backbone = { kind = 'static', start = 'random' }\nfeatures.class = true",
    "backbone.kind = 'static'\nfusion.kind = 'concatenation'\nfeatures = { lexicon = false, phonetic = true }",
];

fn trainable(settings: &str) -> Model {
    Model::create(&config(settings), &documents(), 1, &Device::flex().autodiff()).unwrap()
}

#[test]
fn a_text_alone_scores_as_it_does_in_a_batch() {
    for settings in SETTINGS {
        let model = model(settings);
        let alone: Vec<f32> =
            documents().chunks(1).flat_map(|one| emissions(&model, one)).collect();
        assert_close(settings, &alone, &emissions(&model, &documents()), 1e-5);
    }
}

#[test]
fn every_setting_reloads_exactly() {
    for settings in SETTINGS {
        let (model, folder) = (model(settings), tempfile::tempdir().unwrap());
        model.save(folder.path(), Float::F32).unwrap();
        let opened = Model::open(folder.path(), &Device::flex()).unwrap();
        assert_eq!(opened.config, model.config);
        assert_eq!(emissions(&opened, &documents()), emissions(&model, &documents()), "{settings}");
    }
}

#[test]
fn every_parameter_has_a_gradient_even_when_no_word_matches() {
    for settings in SETTINGS {
        let model = trainable(settings);
        let loss = model
            .network
            .loss(&batch(&model, &documents()[1..2]), Pass::training(Precision::F32, 1));
        for (parameter, gradient) in model.network.parameters().iter().zip(gradients(&model, loss))
        {
            assert!(
                gradient.expect(&parameter.path).iter().all(|value| value.is_finite()),
                "{}",
                parameter.path
            );
        }
    }
}

#[test]
fn a_frozen_backbone_alone_has_no_gradients() {
    let model = trainable("backbone.frozen = true");
    let loss = model.network.loss(&batch(&model, &documents()), Pass::training(Precision::F32, 1));
    for (parameter, gradient) in model.network.parameters().iter().zip(gradients(&model, loss)) {
        assert_eq!(gradient.is_none(), parameter.group == Group::Bert, "{}", parameter.path);
    }
}

#[test]
fn dropout_follows_the_seed() {
    let model = model("");
    let batch = batch(&model, &documents());
    let loss = |pass| host_values(model.network.loss(&batch, pass)).unwrap();
    let seeded = |seed| loss(Pass::training(Precision::F32, seed));
    assert_eq!(seeded(1), seeded(1));
    assert_ne!(seeded(1), seeded(2));
    assert_ne!(seeded(1), loss(Pass::inference(Precision::F32)));
}

#[test]
fn parameters_know_their_group_and_depth() {
    let parameters = model("").network.parameters();
    for (path, group, depth) in [
        ("characters", Group::Bert, Some(0)),
        ("bert.norm.gamma", Group::Bert, Some(0)),
        ("bert.layers.2.up.bias", Group::Bert, Some(3)),
        ("adapter.words.table", Group::Adapter, None),
        ("encoder.1.recurrent", Group::Encoder, None),
        ("output.weight", Group::Crf, None),
        ("crf.transitions", Group::Crf, None),
    ] {
        let parameter = parameters.iter().find(|parameter| parameter.path == path).unwrap();
        assert_eq!((parameter.group, parameter.depth), (group, depth), "{path}");
    }
}

#[test]
fn starting_weights_follow_the_seed_and_ignore_other_modules() {
    let other_seed = Model::create(&config(""), &documents(), 2, &Device::flex()).unwrap();
    let start = |model: &Model| weights(model, "encoder.0.recurrent");
    assert_eq!(start(&model("")), start(&model("features.lexicon = false")));
    assert_ne!(start(&model("")), start(&other_seed));
    let radicals = weights(&other_seed, "adapter.radicals.table");
    let variance = radicals.iter().map(|value| value * value).sum::<f32>() / radicals.len() as f32;
    assert!((variance - 1.0).abs() < 0.06, "{variance}");
}

#[test]
fn a_file_of_vectors_starts_characters_and_words() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "3 2\n运动 1 2\n箱 3 4\n北京 5 6\n").unwrap();
    let mut config = config("backbone.kind = 'static'");
    config.backbone.start = Start::Vectors(file.path().into());
    config.features.word_start = config.backbone.start.clone();
    let model = create(&config).unwrap();
    let word = model.featurizer.lexicon.words().iter().position(|word| word == "运动").unwrap();
    assert_eq!(weights(&model, "adapter.words.table")[2 * word..][..2], [1.0, 2.0]);
    let character = model.featurizer.vocabulary.id('箱') as usize;
    assert_eq!(weights(&model, "characters")[2 * character..][..2], [3.0, 4.0]);
}

#[test]
fn new_labels_leave_the_old_tags_as_they_were() {
    let old = model("");
    let new = old.with_labels(&["ACC".into(), "OBJ".into()], 2).unwrap();
    assert_eq!(new.featurizer.tags.labels(), ["MAS", "OBJ", "STA", "ACC"]);
    let kept: Vec<f32> =
        emissions(&new, &documents()).chunks(9).flat_map(|row| row[..7].to_vec()).collect();
    assert_close("emissions", &kept, &emissions(&old, &documents()), 1e-6);
    let (places, transitions) = ([0, 1, 2, 3, 4, 5, 6, 9], weights(&new, "crf.transitions"));
    let kept = places.map(|from| places.map(|to| transitions[10 * from + to]));
    assert_eq!(kept.as_flattened(), weights(&old, "crf.transitions"));
}

#[test]
fn settings_that_make_no_network_are_named() {
    for (settings, cause) in [
        ("backbone.layers = 4", "backbone.layers is 4, but must be from 1 to 3"),
        ("backbone.layers = 1\nfusion.after_layer = 2", "fusion.after_layer is 2"),
        ("encoder.dropout = nan", "encoder.dropout is NaN"),
        ("encoder.layers = 0", "encoder.layers is 0"),
        ("backbone.start = 'vectors.txt'", "BERT can't start from a file"),
    ] {
        assert_refused(create(&config(settings)), cause);
    }
    assert_refused(create(&ModelConfig { window: 17, ..config("") }), "window is 17");
}

#[test]
fn a_table_not_from_bert_gives_unseen_characters_no_noise() {
    let folder = tempfile::tempdir().unwrap();
    let vectors = folder.path().join("vectors.txt");
    fs::write(&vectors, "1 2\n力 0.5 -1\n").unwrap();
    for (start, text, zeros) in [
        (Start::Random, "的力", [true, true, false]),
        (Start::Random, "的 力", [true, false, false]),
        (Start::Vectors(vectors), "的力", [true, true, false]),
        (Start::Bert, "的力", [false; 3]),
    ] {
        let mut config = config("features.lexicon = false");
        (config.backbone.kind, config.backbone.start) = (BackboneKind::Static, start);
        let spans = vec![Span::new(0, 1, "A")];
        let train = [Document { text: text.into(), spans }];
        let model = Model::create(&config, &train, 1, &Device::flex()).unwrap();
        let table = weights(&model, "characters");
        let rows: Vec<_> = table.chunks(model.config.backbone.size).collect();
        let row = |c| rows[model.featurizer.vocabulary.id(c) as usize];
        let found = ['😀', ' ', '的'].map(|c| row(c).iter().all(|&value| value == 0.0));
        assert_eq!(found, zeros, "{:?} on {text}", config.backbone.start);
    }
}
