//! `hanspan train` loses no work: stopping, resuming, diverging and existing folders.

use std::cell::RefCell;

use hanspan::{
    Config, ErrorKind, TrainOptions,
    corpus::{self, Splits},
    train::{Existing, Stop},
};

use crate::{
    binary::Folder,
    tiny,
    train::{open, train, weights},
};

thread_local! {
    static TRIPWIRE: RefCell<(String, Stop)> = RefCell::default();
}

/// Stops a run when it logs a line, which it does on its caller's thread: so always at one step.
struct Tripwire;

impl log::Log for Tripwire {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        TRIPWIRE.with_borrow(|(start, stop)| {
            if record.args().to_string().starts_with(start) {
                stop.request();
            }
        });
    }

    fn flush(&self) {}
}

fn stop_after_a_step(folder: &Folder, config: &Config, existing: Existing) {
    stop_at(folder, config, existing, "training on");
}

/// Trains into `out` through the library, until one step after a log line that starts with `line`.
fn stop_at(folder: &Folder, config: &Config, existing: Existing, line: &str) {
    log::set_logger(&Tripwire).ok();
    log::set_max_level(log::LevelFilter::Info);
    let read = |name| corpus::read(&folder.path(name), &Default::default()).unwrap();
    let data = Splits { train: read("train.jsonl"), dev: read("dev.jsonl"), test: Vec::new() };
    let mut options =
        TrainOptions { out: Some(folder.path("out")), existing, ..TrainOptions::default() };
    options.hardware.device = "cpu".parse().unwrap();
    TRIPWIRE.set((line.into(), options.stop.clone()));
    let error = hanspan::train(config, data, &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted, "{error}");
}

/// Rewrites the workshop's settings with whole paths and everything that has a state or a seed.
fn eventful_config(folder: &Folder, epochs: usize) -> Config {
    let mut config = Config::read(&folder.path("tiny.toml")).unwrap();
    config.model.backbone.checkpoint = folder.path("bert").display().to_string();
    config.model.features.word_list = Some(folder.path("words.txt"));
    config.training.epochs = epochs;
    config.set("training", "{ average = 0.9, group_by_length = true }").unwrap();
    config.augmentation.layout = 0.3;
    folder.write("tiny.toml", config.to_toml().unwrap());
    config
}

#[track_caller]
fn assert_same_weights_and_history(folder: &Folder) {
    assert!(weights(&folder.path("out")) == weights(&folder.path("whole")));
    let [resumed, whole] =
        ["out", "whole"].map(|name| open(&folder.path(name)).card().history.clone());
    assert_eq!(resumed.len(), whole.len());
    for (resumed, whole) in resumed.iter().zip(&whole) {
        assert!(resumed.f1 == whole.f1 && (resumed.loss - whole.loss).abs() < 1e-4);
    }
    assert!(!folder.path("out/checkpoint.safetensors").exists());
}

#[test]
fn a_run_stopped_at_each_step_of_an_epoch_ends_as_an_uninterrupted_one() {
    let folder = tiny::workshop();
    let config = eventful_config(&folder, 2);
    stop_after_a_step(&folder, &config, Existing::Refuse);
    (0..9).for_each(|_| stop_after_a_step(&folder, &config, Existing::Resume));
    train(&folder, "--out out --resume").says(0, &["after step 9"]);
    train(&folder, "--out whole").ok();
    assert_same_weights_and_history(&folder);
}

#[test]
fn a_run_stopped_in_a_later_epoch_keeps_its_history_and_its_patience() {
    let folder = tiny::workshop();
    let mut config = eventful_config(&folder, 20);
    config.training.patience = 3;
    folder.write("tiny.toml", config.to_toml().unwrap());
    let whole = &train(&folder, "--out whole --json").json_lines()[0];
    let last = whole["history"].as_array().unwrap().len();
    assert!(last < 20, "it never stopped early");

    stop_at(&folder, &config, Existing::Refuse, &format!("epoch {}/20: ", last - 1));
    train(&folder, "--out out --resume").says(0, &["stopping early"]);
    assert_same_weights_and_history(&folder);
}

#[cfg(unix)]
#[test]
fn sigterm_saves_a_checkpoint_and_says_how_to_resume() {
    use std::io::{BufRead, BufReader};

    let folder = tiny::workshop();
    let endless = ["--epochs", "100000", "--set", "training.warmup=0"];
    let mut child = folder.command(&[&tiny::TRAIN[..], &endless].concat()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("dev F1")));
    std::process::Command::new("sh")
        .args(["-c", &format!("kill {}", child.id())])
        .status()
        .unwrap();
    let rest: String = lines.collect();
    assert_eq!(child.wait().unwrap().code(), Some(1), "{rest}");
    assert!(
        rest.contains("saved a checkpoint") && rest.contains("--resume --out runs/001"),
        "{rest}"
    );
    assert_eq!(open(&folder.path("runs/001")).labels().len(), 3);
    train(&folder, "--resume").says(1, &["runs/001", "training.epochs was 100000"]);
}

#[test]
fn resuming_on_other_data_or_settings_says_what_changed() {
    let folder = tiny::workshop();
    stop_after_a_step(&folder, &eventful_config(&folder, 1), Existing::Refuse);
    train(&folder, "--out out --resume --epochs 3")
        .says(1, &["training.epochs was 1, and is now 3"]);
    let (words, data) = (folder.read("words.txt"), folder.read("train.jsonl"));
    folder.write("words.txt", "北京\n").write("train.jsonl", data.replacen("PER", "LOC", 1));
    train(&folder, "--out out --resume")
        .says(1, &["the train data was 36 documents", "the lexicon was"]);
    folder.write("words.txt", words).write("train.jsonl", data);
    train(&folder, "--out out").says(1, &["unfinished run", "--resume"]);
    train(&folder, "--out out --resume --set training.checkpoint_seconds=9").ok();
}

#[test]
fn a_model_is_replaced_only_when_that_is_asked_for() {
    let folder = tiny::workshop();
    train(&folder, "--out m --set training.max_steps=1").ok();
    let first = weights(&folder.path("m"));
    folder.write("m/notes.txt", "mine");
    train(&folder, "--out m").says(1, &["already holds a model", "--overwrite"]);
    train(&folder, "--out m --resume").says(1, &["no checkpoint", "--init"]);
    assert!(weights(&folder.path("m")) == first);
    train(&folder, "--out m --overwrite --set training.max_steps=2").ok();
    assert!(weights(&folder.path("m")) != first);
    assert_eq!(folder.read("m/notes.txt"), "mine");

    folder.write("lexicon.txt", "mine");
    train(&folder, "--out .").says(1, &["named like a model's"]);
}

#[test]
fn a_folder_that_another_run_is_writing_to_is_refused() {
    let folder = tiny::workshop();
    std::fs::create_dir(folder.path("m")).unwrap();
    let other_run = std::fs::File::create(folder.path("m/.lock")).unwrap();
    other_run.lock().unwrap();
    train(&folder, "--out m --set training.max_steps=1").says(1, &["another run is writing"]);
    other_run.unlock().unwrap();
    train(&folder, "--out m --set training.max_steps=1").ok();
    assert!(!folder.path("m/.lock").exists());
}

#[test]
fn divergence_stops_the_run_and_keeps_the_best_model() {
    let folder = tiny::workshop();
    // One step an epoch. Each multiplies the output layer's weights by 1e8, until they overflow.
    let settings = "training={batch_size=36,warmup=0,weight_decay=1e10,min_rate=1,rates={bert=0,adapter=0,encoder=0,crf=0.01}}";
    train(&folder, &format!("--out m --set {settings}"))
        .says(1, &["diverged", "best model so far is kept"]);
    assert!(weights(&folder.path("m")).values().flatten().all(|weight| weight.is_finite()));
    assert!(open(&folder.path("m")).card().best_epoch.is_some());
}
