//! The binary against a stand-in for NVIDIA's driver: `kernels/tests/nvrtc/with-mock-driver`.

use std::{env, ffi::OsStr, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{
    binary::{Folder, Outcome},
    tiny,
};

/// Trains the tiny model on a device, with the stand-in's record in `folder`.
fn command(folder: &Folder, device: &str) -> Command {
    let mut command = folder.command(&tiny::TRAIN);
    command.args(["--device", device]).env("MOCK_CUDA_RECORD", folder.path("."));
    command
}

/// Trains with an empty kernel cache, and one variable changed.
fn train_with(device: &str, name: &str, value: impl AsRef<OsStr>) -> Outcome {
    let folder = tiny::workshop();
    let mut command = command(&folder, device);
    command.env("XDG_CACHE_HOME", folder.path("cache")).env(name, value);
    let outcome = Outcome::from(command.args(["--epochs", "1"]).output().unwrap());
    assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
    outcome
}

/// The launches and reads of a run that takes one step on texts of this length.
fn calls(length: usize) -> Vec<String> {
    let folder = tiny::workshop();
    let mut bert: Value = serde_json::from_str(&folder.read("bert/config.json")).unwrap();
    bert["max_position_embeddings"] = 512.into();
    let text = "北京".to_owned() + &"。".repeat(length - 2);
    let texts = format!("{}\n", json!({ "text": text, "label": [[0, 2, "LOC"]] })).repeat(4);
    folder.write("bert/config.json", bert.to_string()).write("train.jsonl", texts);
    let settings = ["--set", "model.window=510", "--set", "training.max_steps=1"];
    Outcome::from(command(&folder, "cuda").args(settings).output().unwrap()).ok();
    folder.read("calls").lines().map(String::from).collect()
}

#[test]
#[ignore = "needs with-mock-driver"]
fn a_training_step_launches_no_more_kernels_for_longer_texts() {
    let [short, long] = [16, 500].map(calls);
    assert!(short.iter().any(|call| call.starts_with("launch")), "{short:?}");
    assert_eq!(short.len(), long.len(), "{short:#?} against {long:#?}");
}

#[test]
#[ignore = "needs with-mock-driver"]
fn without_a_driver_cuda_says_so_and_auto_takes_the_cpu() {
    train_with("cuda", "LD_LIBRARY_PATH", "").says(1, &["no cuda device", "driver"]);
    train_with("auto", "LD_LIBRARY_PATH", "").says(0, &["using the CPU"]);
}

#[test]
#[ignore = "needs with-mock-driver"]
fn missing_nvrtc_is_named_and_auto_takes_the_cpu() {
    let libraries: Vec<PathBuf> =
        env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap()).collect();
    let driver = libraries.iter().find(|folder| folder.join("libcuda.so").exists()).unwrap();
    train_with("cuda", "LD_LIBRARY_PATH", driver).says(1, &["NVRTC", "library path"]);
    train_with("auto", "LD_LIBRARY_PATH", driver).says(0, &["NVRTC", "using the CPU"]);
}

#[test]
#[ignore = "needs with-mock-driver"]
fn missing_headers_are_named_and_auto_takes_the_cpu() {
    train_with("cuda", "CUDA_PATH", "nowhere").says(1, &["headers", "CUDA_PATH"]);
    train_with("auto", "CUDA_PATH", "nowhere").says(0, &["headers", "using the CPU"]);
}

#[test]
#[ignore = "needs with-mock-driver"]
fn a_full_gpu_is_named() {
    train_with("cuda", "MOCK_CUDA_MEMORY", "0").says(1, &["ran out of memory"]);
}
