//! Every preset and every ablation setting, on the device that `HANSPAN_DEVICE` names.

use std::env;

use hanspan::Config;
use serde_json::Value;

use crate::{binary::Folder, tiny};

/// Shrinks a preset, but keeps its parts.
const SMALL: &[&str] = &[
    "model.window=64",
    "model.backbone={ checkpoint = 'bert', start = 'random', size = 8 }",
    "model.features={ word_list = 'words.txt', word_start = 'random', word_size = 4 }",
    "model.features={ reduced_size = 4, radical_size = 4 }",
    "model.encoder={ size = 8, heads = 2, dropout = 0.05 }",
    "training={ epochs = 4, batch_size = 12, warmup = 0.0, min_rate = 0.02 }",
    "training.rates={ bert = 0.005, adapter = 0.02, encoder = 0.02, crf = 0.05 }",
];

/// With and without words, and of unlike lengths.
const TEXTS: [&str; 4] = ["李四在北京大学工作", "张三", "王小明去了上海银行，王小明没去", "南京"];

/// MMIEE-BERT's Tables 11 and 12 and MFE-NER's Table 3, as settings over `mmiee-paper`.
const ABLATIONS: &[&str] = &[
    "{ features.lexicon = false }",
    "{ features.radical = false, fusion.after_layer = 2 }",
    "{ backbone.kind = 'static', fusion.after_layer = 0 }",
    "{ fusion.kind = 'concatenation', encoder.layers = 1 }",
    "{ fusion.kind = 'concatenation', features.lexicon = false, encoder.kind = 'bigru' }",
    "{ fusion.kind = 'concatenation', features.radical = false, encoder.kind = 'transformer' }",
    "{ features.glyph = true, encoder = { kind = 'bigru', layers = 1 } }",
    "{ features.phonetic = true, encoder = { kind = 'transformer', layers = 1 } }",
];

/// Runs `hanspan ARGS` on the device under test.
fn run(folder: &Folder, args: &[&str]) -> String {
    let device = env::var("HANSPAN_DEVICE").unwrap_or("cpu".into());
    let output = folder.command(args).env("HANSPAN_DEVICE", device).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each text's entities, from one run of the saved model.
fn predict(folder: &Folder, texts: &[&str]) -> Vec<Vec<Value>> {
    folder.write("texts.txt", texts.join("\n"));
    let args = ["predict", "--model", "out", "--input", "texts.txt", "--format", "jsonl"];
    let output = run(folder, &[&args[..], &["--precision", "f32"]].concat());
    let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| line["entities"].as_array().unwrap().clone()).collect()
}

fn learns_and_predicts_alike_in_any_batch(preset: &str, ablation: &str) {
    let (folder, ablation) = (tiny::workshop(), format!("model={ablation}"));
    let name = format!("{preset} with {ablation}");
    let mut args = vec!["train", "--preset", preset, "--out", "out", "--threads", "1"];
    args.extend(["--train", "train.jsonl", "--dev", "dev.jsonl"]);
    args.extend(SMALL.iter().chain([&ablation.as_str()]).flat_map(|setting| ["--set", setting]));
    run(&folder, &args);

    let info: Value = serde_json::from_str(&run(&folder, &["info", "out", "--json"])).unwrap();
    let history = info["card"]["history"].as_array().unwrap();
    let [first, last] =
        [0, history.len() - 1].map(|epoch| history[epoch]["loss"].as_f64().unwrap());
    assert!(last < 0.8 * first, "{name}: the loss went from {first} to {last}");

    let together = predict(&folder, &TEXTS);
    assert!(!together.concat().is_empty(), "{name} finds nothing");
    for (text, together) in TEXTS.iter().zip(together).take(2) {
        let alone = predict(&folder, &[text]).concat();
        assert_eq!(alone.len(), together.len(), "{name}: {text}");
        for (alone, together) in alone.iter().zip(&together) {
            let same = ["start", "end", "label"].iter().all(|key| alone[key] == together[key]);
            let gap = alone["score"].as_f64().unwrap() - together["score"].as_f64().unwrap();
            assert!(same && gap.abs() < 1e-3, "{name}: {alone} alone, {together} in a batch");
        }
    }
}

#[test]
fn every_preset_trains_saves_reloads_and_predicts() {
    Config::presets().for_each(|preset| learns_and_predicts_alike_in_any_batch(preset, "{}"));
}

#[test]
fn every_ablation_trains_saves_reloads_and_predicts() {
    for ablation in ABLATIONS {
        learns_and_predicts_alike_in_any_batch("mmiee-paper", ablation);
    }
}
