//! `hanspan train`: what is learnt, and from what.

use std::{collections::BTreeMap, fs, path::Path};

use hanspan::{Tagger, device::Hardware};
use safetensors::SafeTensors;

use crate::{
    binary::{Folder, Outcome},
    tiny,
};

/// Trains the tiny model with more arguments, which are split at spaces.
pub fn train(folder: &Folder, more: &str) -> Outcome {
    folder.run(&tiny::TRAIN.into_iter().chain(more.split(' ')).collect::<Vec<_>>())
}

pub fn weights(model: &Path) -> BTreeMap<String, Vec<f32>> {
    let bytes = fs::read(model.join("weights.safetensors")).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    let floats =
        |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect();
    tensors.map(|(name, tensor)| (name, floats(tensor.data()))).collect()
}

pub fn open(model: &Path) -> Tagger {
    let hardware = Hardware { device: "cpu".parse().unwrap(), ..Hardware::default() };
    Tagger::open_with(model, &hardware).unwrap()
}

fn found(tagger: &Tagger, text: &str) -> String {
    let entities = tagger.tag(text).unwrap().into_iter();
    entities.map(|e| format!("{}:{}@{}", e.text, e.label, e.start)).collect::<Vec<_>>().join(" ")
}

/// The furthest that one step moves any weight of each tensor. With Adam, that is its rate.
fn first_step(settings: &str) -> BTreeMap<String, f32> {
    let folder = tiny::workshop();
    let step = "--set training={max_steps=1,warmup=0,weight_decay=0,clip=0} --set";
    train(
        &folder,
        &format!("--out before {step} training.rates={{bert=0,adapter=0,encoder=0,crf=0}}"),
    )
    .ok();
    train(&folder, &format!("--out after {step} {settings}")).ok();
    let moved = |((name, before), after): ((String, Vec<f32>), Vec<f32>)| {
        (name, before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max))
    };
    let after = weights(&folder.path("after")).into_values();
    weights(&folder.path("before")).into_iter().zip(after).map(moved).collect()
}

#[test]
fn a_tiny_model_learns_its_entities() {
    let tagger = open(tiny::model());
    assert_eq!(found(&tagger, "张三  在北京"), "张三:PER@0 北京:LOC@5");
    assert_eq!(found(&tagger, "😀张三"), "张三:PER@1");
    assert_eq!(found(&tagger, "张三在北京大学工作"), "张三:PER@0 北京大学:ORG@3");
    assert_eq!(found(&tagger, &("。".repeat(600) + "北京")), "北京:LOC@600");
}

#[test]
fn the_card_records_the_run() {
    let tagger = open(tiny::model());
    let card = tagger.card();
    assert_eq!((card.seed, card.history.len(), card.scores["dev"].micro.f1), (1, 12, 1.0));
    assert!(card.history[11].loss < card.history[0].loss / 10.0, "{:?}", card.history);
    assert_eq!((card.data["train"].documents, card.data["dev"].sha256.len()), (36, 64));
    assert_eq!((card.training["epochs"].as_integer(), card.int8_f1_loss), (Some(12), Some(0.0)));
    assert!(!tagger.config().quantities && !tiny::model().join("checkpoint.safetensors").exists());
}

#[test]
fn each_group_moves_at_its_own_rate() {
    let rates = "training.rates={bert=0.001,adapter=0.003,encoder=0.01,crf=0.03}";
    for (name, moved) in first_step(&format!("{rates} --set training.layer_decay=0.5")) {
        let rate = match name.split('.').collect::<Vec<_>>()[..] {
            ["bert", "layers", "1", ..] => 0.001,
            ["bert", "layers", "0", ..] => 0.0005,
            ["bert" | "characters", ..] => 0.00025,
            ["adapter", ..] => 0.003,
            ["encoder", ..] => 0.01,
            _ => 0.03,
        };
        assert!((moved / rate - 1.0).abs() < 0.01, "{name} moved {moved}, at a rate of {rate}");
    }
}

#[test]
fn a_frozen_backbone_stays_as_it_was() {
    for (name, moved) in first_step("model.backbone.frozen=true") {
        assert_eq!(moved == 0.0, name.starts_with("bert.") || name == "characters", "{name}");
    }
}

#[test]
fn weight_decay_spares_biases_and_norms() {
    let folder = tiny::workshop();
    let [plain, decayed] = ["0", "1"].map(|decay| {
        train(
            &folder,
            &format!("--out {decay} --set training={{max_steps=1,weight_decay={decay}}}"),
        )
        .ok();
        weights(&folder.path(decay))
    });
    for name in ["characters", "bert.layers.0.up.weight", "output.weight"] {
        assert_ne!(plain[name], decayed[name], "{name}");
    }
    for name in ["bert.norm.gamma", "output.bias", "crf.transitions"] {
        assert_eq!(plain[name], decayed[name], "{name}");
    }
}

#[test]
fn averaging_fgm_augmentation_and_the_seed_each_change_the_model() {
    let folder = tiny::workshop();
    let model = |setting: &str| {
        train(&folder, &format!("--out m --overwrite --epochs 1 --set {setting}")).ok();
        weights(&folder.path("m"))
    };
    let plain = model("training.seed=1");
    for setting in [
        "training.average=0.9",
        "training.adversarial=1",
        "augmentation.layout=1",
        "training.seed=2",
    ] {
        assert!(model(setting) != plain, "{setting}");
    }
}

#[test]
fn learning_only_o_is_called_that() {
    let folder = tiny::workshop();
    let plain = "{\"text\":\"今天没有人工作。\",\"label\":[]}\n".repeat(60);
    folder.write("train.jsonl", plain + "{\"text\":\"张三\",\"label\":[[0,2,\"PER\"]]}");
    train(&folder, "--epochs 1").says(0, &["warning: the model has learnt only the tag O"]);
}

#[test]
fn a_label_unseen_in_training_is_scored_as_missed() {
    let folder = tiny::workshop();
    folder.write("dev.jsonl", r#"{"text":"中国","label":[[0,2,"GPE"]]}"#);
    let run = train(&folder, "--set training.max_steps=2 --test dev.jsonl --json");
    let outcome = &run.says(0, &["warning: label GPE is not in train"]).json_lines()[0];
    for split in ["dev", "test"] {
        let scores = &outcome[split]["labels"]["GPE"];
        assert_eq!((scores["support"].as_u64(), scores["recall"].as_f64()), (Some(1), Some(0.0)));
    }
}

#[test]
fn dev_data_is_held_out_when_there_is_none_and_each_run_gets_a_folder() {
    let folder = tiny::workshop();
    let arguments = [&tiny::TRAIN[..5], &["--set", "training.max_steps=1"]].concat();
    for number in ["001", "002"] {
        folder.run(&arguments).says(0, &["holding out", "training on cpu"]);
        let data = open(&folder.path("runs").join(number)).card().data.clone();
        assert_eq!(data["train"].documents + data["dev"].documents, 36);
    }
}

#[test]
fn the_model_outlives_the_users_lexicon_and_vectors() {
    let folder = tiny::workshop();
    folder.write("own.txt", "张三\n银行\n").write("own.vec", "2 3\n张三 1 2 3\n无关 4 5 6\n");
    train(
        &folder,
        "--out m --lexicon own.txt --vectors own.vec --set training={max_steps=1,rates.adapter=0}",
    )
    .ok();
    assert_eq!(weights(&folder.path("m"))["adapter.words.table"][..3], [1.0, 2.0, 3.0]);
    let before = open(&folder.path("m")).tag("张三在上海银行").unwrap();
    ["own.txt", "own.vec"].iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    fs::rename(folder.path("m"), folder.path("moved")).unwrap();
    assert_eq!(open(&folder.path("moved")).tag("张三在上海银行").unwrap(), before);
}

#[test]
fn words_and_vectors_that_a_model_would_ignore_are_refused() {
    for flag in ["--lexicon", "--vectors"] {
        let arguments = ["train", "--preset", "mfe-static", flag, "own.txt", "--print-config"];
        Folder::new().run(&arguments).says(2, &["reads none", "model.backbone.start=FILE"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_word_list_with_a_gbk_name_does_not_stop_the_model_from_being_saved() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let (folder, name) = (tiny::workshop(), OsStr::from_bytes(b"\xb4\xca.txt"));
    fs::rename(folder.path("words.txt"), folder.path(name)).unwrap();
    let mut command = folder.command(&tiny::TRAIN);
    command.args(["--out", "m", "--set", "training.max_steps=1", "--lexicon"]).arg(name);
    Outcome::from(command.output().unwrap()).ok();
    assert_eq!(open(&folder.path("m")).card().best_epoch, Some(1));
}

#[test]
fn a_trained_model_learns_a_new_label_and_keeps_the_old() {
    let folder = tiny::workshop();
    for name in ["train.jsonl", "dev.jsonl"] {
        let dated = "{\"text\":\"今天没有人工作。\",\"label\":[[0,2,\"DATE\"]]}";
        let lines = folder.read(name);
        let lines = lines.lines().map(|line| if line.contains("今天") { dated } else { line });
        folder.write(name, lines.collect::<Vec<_>>().join("\n"));
    }
    let init = ["--init", tiny::model().to_str().unwrap(), "--out", "m", "--epochs", "6"];
    let run = folder.run(&[&tiny::TRAIN[..], &init, &["--set", "model.encoder.size=9"]].concat());
    run.says(0, &["model.encoder.size stays 8"]);
    let tagger = open(&folder.path("m"));
    assert_eq!(tagger.labels(), ["LOC", "ORG", "PER", "DATE"]);
    assert_eq!(found(&tagger, "今天没有人工作。"), "今天:DATE@0");
    assert_eq!(found(&tagger, "张三在北京"), "张三:PER@0 北京:LOC@3");
}

#[test]
fn the_card_has_the_dev_scores_that_are_left_without_unlikely_entities() {
    let folder = tiny::workshop();
    // Training leaves this text's label in doubt, and on dev any label is wrong.
    let doubtful = ["A", "B", "C", "D", "E", "F"]
        .map(|label| format!("{{\"text\":\"了\",\"label\":[[0,1,\"{label}\"]]}}\n"));
    let unlabelled = "{\"text\":\"了\",\"label\":[]}\n";
    folder.write("train.jsonl", folder.read("train.jsonl") + &doubtful.concat());
    folder.write("dev.jsonl", folder.read("dev.jsonl").repeat(3) + &unlabelled.repeat(10));
    train(&folder, "--out m --set training.drop_unlikely=true").ok();

    let tagger = open(&folder.path("m"));
    let card = tagger.card();
    let epoch_f1 = card.history[card.best_epoch.unwrap() - 1].f1;
    assert_eq!(card.min_score, epoch_f1 / 2.0);
    assert_eq!(found(&tagger, "了"), "");
    assert!(card.scores["dev"].micro.f1 > epoch_f1, "{card:?}");
}

#[test]
fn a_least_score_is_not_inherited() {
    let folder = tiny::workshop();
    train(&folder, "--out first").ok();
    let card = folder.read("first/card.toml").replace("min_score = 0.0", "min_score = 1.0");
    folder.write("first/card.toml", card);
    assert_eq!(found(&open(&folder.path("first")), "张三在北京"), "");
    train(&folder, "--init first --out second --epochs 1").ok();
    assert_eq!(found(&open(&folder.path("second")), "张三在北京"), "张三:PER@0 北京:LOC@3");
}

#[test]
fn wrong_settings_and_unusable_data_are_refused_before_anything_is_written() {
    let folder = tiny::workshop();
    train(&folder, "--set batch_size=2").says(2, &["did you mean training.batch_size?"]);
    train(&folder, "--epochs 0").says(2, &["--epochs", "zero"]);
    folder.write("bert/config.json", r#"{"model_type":"gpt2"}"#);
    train(&folder, "--epochs 1").says(1, &["config.json", "gpt2"]);
    folder.write("train.jsonl", r#"{"text":"北京","label":[]}"#);
    train(&folder, "--epochs 1").says(1, &["has no entities"]);
    folder.write("tiny.toml", "\u{feff}[training]\r\nepoch = 3\r\n");
    train(&folder, "--seed 1").says(2, &["tiny.toml:2:", "training.epoch"]);
    assert!(!folder.path("runs").exists());
}

#[test]
fn quantities_are_on_for_the_mechanics_corpus_alone() {
    let folder = Folder::new();
    for (dataset, expected) in
        [("mechanics", "quantities = true"), ("resume", "quantities = false")]
    {
        assert!(
            folder.run(&["train", "--print-config", "--dataset", dataset]).ok().contains(expected)
        );
    }
}
