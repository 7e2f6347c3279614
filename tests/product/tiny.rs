//! A tiny BERT, made-up sentences, and the model trained from them that tests share.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use serde_json::json;

use crate::binary::Folder;

const PEOPLE: [&str; 3] = ["张三", "李四", "王小明"];
const PLACES: [&str; 3] = ["北京", "上海", "南京"];
const BODIES: [&str; 3] = ["北京大学", "上海银行", "南京大学"];

/// `P`, `L` and `O` stand for a person, a place and an organisation.
const PATTERNS: [&str; 12] = [
    "P在L",
    "P  在L",
    "😀P",
    "。。。。。。。L",
    "P在O工作",
    "O在L。",
    "L",
    "我在L。。。。。",
    "P去了O，P没去",
    "O",
    "P",
    "今天没有人工作。",
];

const SETTINGS: &str = r#"
extends = "mmiee-paper"

[model]
window = 64
backbone = { checkpoint = "bert", start = "random", dropout = 0.05 }
features = { word_list = "words.txt", word_size = 4, reduced_size = 4, radical_size = 4 }
encoder = { layers = 1, size = 8, dropout = 0.05 }

[training]
epochs = 12
patience = 0
group_by_length = false
warmup = 0.1
min_rate = 0.0
weight_decay = 0.01
clip = 1.0
rates = { bert = 0.005, adapter = 0.01, encoder = 0.03, crf = 0.03 }
"#;

/// The arguments that train a tiny model in a [`workshop`].
pub const TRAIN: [&str; 9] = [
    "train",
    "--config",
    "tiny.toml",
    "--train",
    "train.jsonl",
    "--dev",
    "dev.jsonl",
    "--threads",
    "1",
];

/// Every pattern filled in each of these ways, as JSON Lines.
fn sentences(ways: &[[usize; 2]]) -> String {
    let fill = |pattern: &str, [person, place]: [usize; 2]| {
        let (mut text, mut spans) = (String::new(), Vec::new());
        for c in pattern.chars() {
            let (name, label) = match c {
                'P' => (PEOPLE[person], "PER"),
                'L' => (PLACES[place], "LOC"),
                'O' => (BODIES[place], "ORG"),
                _ => {
                    text.push(c);
                    continue;
                }
            };
            let start = text.chars().count();
            spans.push(json!([start, start + name.chars().count(), label]));
            text += name;
        }
        format!("{}\n", json!({ "text": text, "label": spans }))
    };
    ways.iter().flat_map(|&way| PATTERNS.map(|pattern| fill(pattern, way))).collect()
}

/// A folder with the data, the settings and the BERT that [`TRAIN`] names.
pub fn workshop() -> Folder {
    let folder = Folder::new();
    let characters = PATTERNS.iter().chain(&PEOPLE).chain(&BODIES).flat_map(|text| text.chars());
    let characters: BTreeSet<char> =
        characters.filter(|&c| !c.is_ascii() && c != '😀').chain('a'..='z').collect();
    let mut vocabulary = String::from("[PAD]\n[unused1]\n[UNK]\n[CLS]\n[SEP]\n");
    vocabulary.extend(characters.into_iter().flat_map(|c| [c, '\n']));
    let shape = json!({
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "max_position_embeddings": 66,
    });
    fs::create_dir(folder.path("bert")).unwrap();
    folder
        .write("bert/config.json", shape.to_string())
        .write("bert/vocab.txt", vocabulary)
        .write("words.txt", "北京\n上海\n大学\n工作\n")
        .write("tiny.toml", SETTINGS)
        .write("train.jsonl", sentences(&[[0, 0], [1, 1], [2, 2]]))
        .write("dev.jsonl", sentences(&[[1, 0]]));
    folder
}

/// A model folder whose labels are PER, LOC and ORG. It finds 张三, 北京 and 北京大学.
pub fn model() -> &'static Path {
    static MODEL: LazyLock<PathBuf> = LazyLock::new(|| {
        // Statics are never dropped, so this goes where `cargo clean` finds it.
        let out = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
        workshop().run(&[&TRAIN[..], &["--out", out.to_str().unwrap()]].concat()).ok();
        out
    });
    &MODEL
}
