//! `hanspan experiment`, on models that train in a moment.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use hanspan::experiment::Experiment;
use serde_json::Value;

use crate::{
    binary::{Folder, Outcome},
    tiny,
};

const GRID: &str = r#"
seeds = [1, 2]
one_at_a_time = 2

[settings]
model.window = 64
model.backbone = { checkpoint = "bert", kind = "static", start = "random", size = 8 }
model.features = { lexicon = false, radical = false }
model.encoder = { layers = 1, size = 6, dropout = 0 }
training = { epochs = 3, batch_size = 8, rates = { adapter = 0.1, encoder = 0.1, crf = 0.1 } }

[[systems]]
name = "=lstm|1"
published.toy = { micro = [91.5, 92.5, 92.0], labels = { PER = 77.7 } }

[[systems]]
name = "plain"
settings.model.encoder.kind = "none"

[[datasets]]
name = "toy"
train = ["train.jsonl"]
dev = "dev.jsonl"
test = "test.jsonl"
sets = [{ name = "typos", split = "test", substitute = { table = "errors.tsv" } }]
"#;

fn workshop(grid: &str) -> Folder {
    let folder = tiny::workshop();
    folder.write("grid.toml", grid).write("errors.tsv", "张\t章\n京\t晶\n北\t贝\n");
    folder.write("test.jsonl", folder.read("dev.jsonl").replace('李', "王").replace('四', "三"));
    folder
}

const COMMAND: [&str; 6] = ["experiment", "grid.toml", "--out", "out", "--threads", "1"];

fn run(folder: &Folder, more: &[&str]) -> Outcome {
    folder.run(&[&COMMAND[..], more].concat())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn results(folder: &Folder) -> Vec<(PathBuf, Value)> {
    let paths = files(&folder.path("out/results")).into_iter();
    let read = |path| serde_json::from_slice(&fs::read(&path).ok()?).ok().map(|json| (path, json));
    paths.filter_map(|path: PathBuf| read(path)).collect()
}

fn runs_made(outcome: &Outcome) -> usize {
    outcome.stderr.matches("finished ").count()
}

#[test]
fn a_grid_becomes_tables_and_is_made_only_once() {
    let folder = workshop(GRID);
    assert_eq!(runs_made(run(&folder, &["--only", "*/toy/2"]).says(0, &[])), 2);
    let rest = run(&folder, &[]);
    assert!(rest.ok().contains("| system | runs | dev | test | published | typos |"), "{rest:?}");
    assert_eq!(runs_made(&rest), 2);
    assert!(files(&folder.path("out/models")).is_empty());

    let results = results(&folder);
    let lstm = results.iter().filter(|(_, result)| result["system"] == "=lstm|1");
    let f1 = |result: &Value| result["sets"]["test"]["scores"]["micro"]["f1"].as_f64().unwrap();
    let mean = lstm.map(|(_, result)| 50.0 * f1(result)).sum::<f64>();
    assert!(mean > 30.0, "too little was learnt: {mean}");
    let (page, scores) = (folder.read("out/grid.md"), folder.read("out/grid.scores.csv"));
    assert!(
        page.contains(&format!("{mean:.2} ± ")) && page.contains("(published 77.70)"),
        "{page}"
    );
    assert!(page.contains(r"| =lstm\|1 |") && page.contains("one-text speed"), "{page}");
    let line = scores.lines().find(|line| line.starts_with("toy,'=lstm|1,test,micro,,mean,"));
    assert!(line.unwrap().ends_with(&format!(",{mean:.4}")), "{scores}");
    for (_, result) in &results {
        let typos = &result["sets"]["typos"];
        let bins = typos["reliability"].as_array().unwrap().iter();
        let right: u64 = bins.map(|bin| bin["right"].as_u64().unwrap()).sum();
        assert_eq!(typos["scores"]["correct"], right);
        let data = &result["recipe"]["data"];
        assert_ne!(data["typos set"], data["test set"]);
    }

    assert_eq!(runs_made(run(&folder, &[]).says(0, &[])), 0);
    let one = ["--only", "plain/*/1"];
    assert_eq!(runs_made(&run(&folder, &[&one[..], &["--set", "training.epochs=1"]].concat())), 1);
    folder.write("errors.tsv", "三\t山\n");
    assert_eq!(runs_made(&run(&folder, &one)), 1, "the data has changed");
}

#[test]
fn tuning_reads_no_test_file_and_a_kept_model_has_the_best_epochs_score() {
    let folder = workshop(GRID);
    fs::remove_file(folder.path("test.jsonl")).unwrap();
    run(&folder, &["--only", "=*/*/1", "--set", "test=false", "--set", "keep_models=true"]).ok();
    let (_, result) = results(&folder).remove(0);
    assert_eq!(Vec::from_iter(result["sets"].as_object().unwrap().keys()), ["dev"]);
    let history = result["history"].as_array().unwrap().iter();
    let best = history.map(|epoch| epoch["f1"].as_f64().unwrap()).fold(0.0, f64::max);
    assert_eq!(result["sets"]["dev"]["scores"]["micro"]["f1"], best);
    let model = result["model"].as_str().unwrap();
    let scores =
        folder.run(&["eval", "--model", model, "dev.jsonl", "--json", "--precision", "f32"]);
    assert_eq!(scores.json_lines()[0]["micro"]["f1"], best);
}

#[test]
fn a_failed_run_is_named_and_the_others_go_on() {
    let broken = "[[systems]]\nname = 'broken'\nsettings.model.backbone.start = 'absent.txt'\n\n";
    let folder = workshop(&GRID.replacen("[[systems]]", &format!("{broken}[[systems]]"), 1));
    let outcome = run(&folder, &["--set", "seeds=[1]"]);
    outcome.says(1, &["absent.txt", "these runs failed: broken/toy/1"]);
    assert_eq!(results(&folder).len(), 2);
}

#[test]
fn a_run_that_another_process_holds_is_left_to_it() {
    let (folder, only) = (workshop(GRID), ["--only", "plain/toy/1"]);
    run(&folder, &only).ok();
    let (path, _) = results(&folder).remove(0);
    fs::remove_file(&path).unwrap();
    let claim = File::create(path.with_extension("lock")).unwrap();
    claim.lock().unwrap();
    run(&folder, &only).says(0, &["left to other processes: plain/toy/1"]);
    claim.unlock().unwrap();
    assert_eq!(runs_made(&run(&folder, &only)), 1);
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_ends_as_an_unbroken_one_does() {
    let more = ["--only", "=*/*/1", "--set", "training={epochs=25,patience=0}"];
    let (whole, broken) = (workshop(GRID), workshop(GRID));
    run(&whole, &more).ok();
    let mut child = broken.command(&[&COMMAND[..], &more].concat()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().starts_with("epoch 1/"));
    std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap();
    assert!(lines.any(|line| line.unwrap().contains("run the same command again")));
    child.wait().unwrap();
    run(&broken, &more).says(0, &["resuming"]);
    let [whole, broken] = [whole, broken].map(|folder| results(&folder).remove(0).1);
    assert_eq!(whole["sets"], broken["sets"]);
}

#[test]
fn faults_in_the_file_are_found_before_any_training() {
    let faults = [
        ("encoder.kind", "encoder.knid", "grid.toml:17: there is no setting"),
        ("name = \"plain\"", "name = \"=lstm|1\"", "grid.toml:17: this name is already taken"),
        ("split = \"test\", ", "", "grid.toml:21: each set needs"),
        ("one_at_a_time", "singly", "grid.toml:3: unknown field"),
    ];
    for (right, wrong, message) in faults {
        run(&workshop(&GRID.replace(right, wrong)), &[]).says(2, &[message]);
    }
    run(&workshop(GRID), &["--only", "lstm"]).says(2, &["no run matches"]);
}

#[test]
fn the_papers_experiments_are_valid() {
    let paths = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("experiments"));
    assert!(!paths.is_empty());
    for path in paths {
        Experiment::read(&path, &[]).map(drop).unwrap();
    }
}
