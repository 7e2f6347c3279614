//! A trained model's folder, through `info` and the library.

use hanspan::Tagger;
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
