//! `hanspan distill`, from the tiny model.

use std::fs;

use hanspan::store::Summary;
use serde_json::Value;

use crate::{
    binary::{Folder, Outcome},
    tiny,
};

fn distill(folder: &Folder, more: &[&str]) -> Outcome {
    let teacher = tiny::model().to_str().unwrap();
    let data = ["--train", "train.jsonl", "--dev", "dev.jsonl", "--threads", "1", "--json"];
    folder.run(&[&["distill", "--teacher", teacher][..], &data, more].concat())
}

fn dev_f1(outcome: &Outcome) -> f64 {
    outcome.json_lines()[0]["dev"]["micro"]["f1"].as_f64().unwrap()
}

const SMALL: &str = "
extends = 'student-tiny'
model = { backbone.size = 12, encoder = { layers = 1, size = 8, dropout = 0 } }
training = { epochs = 12, batch_size = 6, rates = { adapter = 0.05, encoder = 0.05, crf = 0.05 } }
augmentation = { layout = 0 }
distillation = { gold = 0, entities = 0, words = 0.02 }
";

#[test]
fn a_tiny_student_learns_from_its_teacher_and_not_from_labels() {
    let folder = tiny::workshop();
    // Wrong labels, which a student that looked at them would repeat.
    let swapped = folder.read("train.jsonl").replace("PER", "?").replace("LOC", "PER");
    folder.write("train.jsonl", swapped.replace('?', "LOC")).write("small.toml", SMALL);
    folder.write("more.txt", "张三去了上海\n\n李四在南京大学工作\n");
    let more = ["--config", "small.toml", "--unlabelled", "more.txt", "--out", "my student"];
    let f1 = dev_f1(&distill(&folder, &more));
    assert!(f1 > 0.9, "{f1}");

    let found = folder.run(&["predict", "--model", "my student", "张三在北京"]).json_lines();
    let labels = found[0]["entities"].as_array().unwrap().iter().map(|it| it["label"].clone());
    assert_eq!(labels.collect::<Value>(), Value::from(["PER", "LOC"]));

    let [student, teacher] =
        [&folder.path("my student"), tiny::model()].map(|path| Summary::read(path).unwrap());
    assert_eq!((student.bert_layers, student.characters), (0, teacher.characters));
    let bytes = fs::metadata(folder.path("my student/weights.safetensors")).unwrap().len();
    assert!(bytes < 3 * student.parameters as u64, "{bytes} bytes are not f16");
    assert_eq!(student.card.data["unlabelled"].documents, 2);
    let lineage = student.card.distilled.unwrap();
    assert_eq!(lineage.teacher_card, teacher.card);
    assert!(lineage.command.unwrap().ends_with("--unlabelled more.txt --out 'my student'"));
    assert!(folder.run(&["info", "my student"]).ok().contains("by hanspan distill --teacher"));
}

#[test]
fn a_bert_student_is_its_teacher_with_fewer_layers() {
    let folder = tiny::workshop();
    let student = |layers: &str, rate: &str, epochs: &str| {
        let layers = format!("model.backbone.layers={layers}");
        let rates =
            format!("training.rates={{bert={rate},adapter={rate},encoder={rate},crf={rate}}}");
        let settings = ["--set", &layers, "--set", &rates, "--set", "training.batch_size=6"];
        let more = ["--preset", "student-bert", "--out", "out", "--overwrite", "--epochs", epochs];
        distill(&folder, &[&more[..], &settings].concat())
    };
    let teacher = Summary::read(tiny::model()).unwrap();
    assert_eq!(dev_f1(&student("2", "0", "1")), teacher.card.scores["dev"].micro.f1);
    let f1 = dev_f1(&student("1", "0.005", "4"));
    assert!(f1 > 0.9, "{f1}");
    let shallow = Summary::read(&folder.path("out")).unwrap();
    assert_eq!((shallow.bert_layers, shallow.words), (1, teacher.words));
    student("3", "0", "1").says(2, &["the teacher has 2 BERT layers"]);
}

#[test]
fn a_teacher_that_does_not_fit_is_refused() {
    let (folder, teacher) = (tiny::workshop(), tiny::model().to_str().unwrap());
    distill(&folder, &["--out", teacher, "--overwrite"]).says(2, &["would replace its teacher"]);
    folder.write("more.jsonl", "{\"text\":\"北京\"}\n{\"body\":\"上海\"}\n");
    distill(&folder, &["--unlabelled", "more.jsonl"]).says(1, &["more.jsonl:2"]);
    folder.write("train.jsonl", folder.read("train.jsonl").replace("LOC", "GPE"));
    distill(&folder, &[]).says(1, &["doesn't know the label \"GPE\""]);
}

#[test]
fn the_built_in_model_is_a_small_student_that_reads_a_problem() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/weights")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 6_000_000, "{bytes} bytes");
    let summary = Summary::built_in().unwrap();
    assert!(summary.card.distilled.is_some());

    let outcome = Folder::new().run(&["predict", "一辆质量为1.5t的汽车以72km/h的速度匀速行驶"]);
    let found = outcome.says(0, &["built-in"]).json_lines().remove(0);
    let labels = found["entities"].as_array().unwrap().iter().map(|it| it["label"].clone());
    assert_eq!(labels.collect::<Value>(), Value::from(["MAS", "OBJ", "VEL", "STA"]));
    assert!(summary.config.quantities);
}
