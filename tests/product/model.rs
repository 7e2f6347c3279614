//! A trained model's folder, through `info` and the library.

use std::path::Path;

use hanspan::{
    Tagger,
    device::{DeviceChoice, Hardware, Precision, PrecisionChoice},
};
use serde_json::{Value, json};

use crate::{binary::Folder, tiny};

#[test]
fn info_lists_the_cpu() {
    assert!(Folder::new().run(&["info"]).ok().contains("devices:\n  cpu"));
}

#[test]
fn info_gives_a_models_labels_and_scores() {
    let (folder, model) = (Folder::new(), tiny::model().to_str().unwrap());
    let shown = folder.run(&["info", model]);
    for fact in ["LOC ORG PER", "2-layer BERT", "lexicon (4 words)", "\ndev:\n", "micro"] {
        assert!(shown.ok().contains(fact), "no {fact:?} in: {}", shown.stdout);
    }
    let summary: Value =
        serde_json::from_str(folder.run(&["info", "--model", model, "--json"]).ok()).unwrap();
    assert_eq!(summary["labels"], json!(["LOC", "ORG", "PER"]));
    assert_eq!(summary["card"]["data"]["train"]["documents"], 36);
}

#[test]
fn info_says_when_a_folder_is_not_a_model() {
    tiny::workshop().run(&["info", "bert"]).says(1, &["config.toml", "train --bert"]);
}

#[test]
fn an_entity_is_found_once_wherever_a_windows_edge_falls() {
    let tagger = Tagger::open(tiny::model()).unwrap();
    let texts: Vec<String> =
        (0..130).map(|before| "。".repeat(before) + "我在北京" + &"。".repeat(70)).collect();
    for (before, entities) in tagger.tag_all(&texts).unwrap().iter().enumerate() {
        let found: Vec<_> =
            entities.iter().map(|entity| (entity.start, entity.text.as_str())).collect();
        assert_eq!(found, [(before + 2, "北京")]);
    }
}

/// The fixture is a [`tiny::model`] as 0.1.0 saved it. Users have such folders: never make it anew.
#[test]
fn a_model_of_format_1_still_opens_and_predicts_the_same() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let hardware =
        Hardware { device: DeviceChoice::Cpu, precision: PrecisionChoice::Fixed(Precision::F32) };
    let tagger = Tagger::open_with(folder, &hardware).unwrap();
    assert_eq!(tagger.labels(), ["LOC", "ORG", "PER"]);
    let card = tagger.card();
    assert_eq!((card.seed, card.best_epoch, card.history.len()), (1, Some(12), 12));
    assert_eq!((card.data["train"].documents, card.scores["dev"].correct), (36, 17));

    let expected = [
        (0..3, "PER", 0.999_233),
        (5..9, "ORG", 0.996_698),
        (10..12, "PER", 0.999_351),
        (13..15, "LOC", 0.995_171),
    ];
    let entities = tagger.tag("王小明去了北京大学，张三在上海😀").unwrap();
    assert_eq!(entities.len(), expected.len(), "{entities:?}");
    for (entity, (range, label, score)) in entities.iter().zip(expected) {
        assert_eq!((entity.start..entity.end, entity.label.as_str()), (range, label));
        assert!((entity.score - score).abs() < 5e-5, "{entity:?}");
    }
}
