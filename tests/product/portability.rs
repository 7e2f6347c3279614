//! Training and prediction on the device that `HANSPAN_DEVICE` names, against the CPU in f32.

use std::env;

use serde_json::Value;

use crate::{binary::Folder, tiny, train::train};

const TEXTS: &str =
    "张三在北京大学工作\n😀李四\n王小明去了上海银行，王小明没去\n京\n今天没有人工作。\n";

fn subject() -> String {
    env::var("HANSPAN_DEVICE").unwrap_or("cpu".into())
}

/// Each epoch's loss, and the best F1 on dev.
fn learn(folder: &Folder, arguments: &str) -> (Vec<f64>, f64) {
    let outcome = train(folder, &format!("--json {arguments}")).json_lines().remove(0);
    let epochs = outcome["history"].as_array().unwrap();
    let losses = epochs.iter().map(|epoch| epoch["loss"].as_f64().unwrap()).collect();
    (losses, outcome["dev"]["micro"]["f1"].as_f64().unwrap())
}

/// The entities of a few texts and of one that spans windows, and apart from them their scores.
fn predict(folder: &Folder, arguments: &str) -> (Vec<Value>, Vec<f64>) {
    let arguments: Vec<_> = ["predict"].into_iter().chain(arguments.split(' ')).collect();
    let long = "张三在南京大学工作。".repeat(20);
    let mut lines = folder.pipe(&arguments, TEXTS.to_owned() + &long).json_lines();
    let entities = lines.iter_mut().flat_map(|line| line["entities"].as_array_mut().unwrap());
    let scores = entities.map(|entity| entity["score"].take().as_f64().unwrap()).collect();
    (lines, scores)
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], share: f64) {
    assert_eq!(actual.len(), expected.len());
    let close = actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= share * e.abs());
    assert!(close, "{actual:?} is not within {share} of {expected:?}");
}

#[test]
fn training_converges_and_follows_the_cpu() {
    let folder = tiny::workshop();
    let (losses, f1) = learn(&folder, &format!("--out subject --device {}", subject()));
    assert!(f1 == 1.0 && losses[11] < losses[0] / 10.0, "F1 {f1} after {losses:?}");
    // Rounding differences grow with every step, so only the first epochs can be compared.
    let (expected, _) = learn(&folder, "--out reference --precision f32");
    assert_close(&losses[..2], &expected[..2], 0.05);
}

#[test]
fn a_model_gives_the_same_entities_wherever_it_was_trained() {
    let (folder, subject) = (tiny::workshop(), subject());
    learn(&folder, &format!("--out subject --device {subject}"));
    learn(&folder, "--out reference --precision f32");
    for model in ["subject", "reference"] {
        let (entities, scores) = predict(&folder, &format!("--model {model} --precision f32"));
        assert_eq!(entities[0]["entities"][1]["text"], "北京大学");
        for (precision, share) in [("f32", 0.001), ("auto", 0.1)] {
            let hardware = format!("--device {subject} --precision {precision}");
            let moved = predict(&folder, &format!("--model {model} {hardware}"));
            assert_eq!(moved.0, entities, "{model} with {hardware}");
            assert_close(&moved.1, &scores, share);
        }
    }
}

#[test]
#[ignore = "needs a GPU in HANSPAN_DEVICE"]
fn two_devices_train_as_one_does_and_as_the_cpu_does() {
    let (folder, gpu) = (tiny::workshop(), subject());
    // Each device's share of a batch has dropout masks of its own.
    let settings = "--epochs 2 --precision f32 \
        --set model={backbone={dropout=0},encoder={dropout=0}}";
    let [cpu, one, two] = ["cpu", &gpu, &format!("{gpu},{gpu}")].map(|device| {
        learn(&folder, &format!("--out model --overwrite {settings} --device {device}")).0
    });
    assert_close(&one, &cpu, 0.001);
    assert_close(&two, &one, 0.001);
}
