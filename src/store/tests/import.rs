//! BERT checkpoints, good and bad.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use super::*;
use crate::store::hub::Repository;

/// Imports a copy of the tiny BERT that `change` has been at.
fn import(settings: &str, change: impl FnOnce(&Path)) -> crate::Result<Model> {
    let folder = copy_of(&fixture("bert"));
    change(folder.path());
    let mut config = config(settings);
    config.backbone.checkpoint = folder.path().display().to_string();
    create(&config)
}

fn replacing(file: &str, old: &str, new: &str) -> impl FnOnce(&Path) {
    move |folder| {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        fs::write(folder.join(file), text.replace(old, new)).unwrap();
    }
}

/// Puts the first `share` of a variant's bytes in place of the weights.
fn using(variant: &str, share: f64) -> impl FnOnce(&Path) {
    move |folder| {
        let bytes = fs::read(fixture("variants").join(variant)).unwrap();
        let name =
            if variant.ends_with(".bin") { "pytorch_model.bin" } else { "model.safetensors" };
        fs::remove_file(folder.join("model.safetensors")).unwrap();
        fs::write(folder.join(name), &bytes[..(share * bytes.len() as f64) as usize]).unwrap();
    }
}

const VARIANTS: [&str; 4] = ["f16.safetensors", "bf16.safetensors", "zip.bin", "legacy.bin"];

#[test]
fn every_format_type_and_naming_gives_the_same_model() {
    let expected = emissions(&model(""), &documents());
    for variant in VARIANTS {
        assert_eq!(
            emissions(&import("", using(variant, 1.0)).unwrap(), &documents()),
            expected,
            "{variant}"
        );
    }
}

#[test]
fn a_truncated_file_is_refused() {
    for variant in VARIANTS {
        for share in [0.0, 0.1, 0.99] {
            assert_refused(import("", using(variant, share)), "truncated");
        }
    }
}

#[test]
fn a_checkpoint_that_is_not_this_bert_is_refused_with_the_cause() {
    for (file, old, new, cause) in [
        ("config.json", "\"bert\"", "\"gpt2\"", "model_type is \"gpt2\""),
        ("config.json", "\"gelu\"", "\"relu\"", "hidden_act is \"relu\""),
        ("config.json", "hidden_size", "n_embd", "missing field `hidden_size`"),
        ("config.json", "heads\": 2", "heads\": 3", "not a multiple"),
        (
            "config.json",
            "layers\": 3",
            "layers\": 4",
            "\"bert.encoder.layer.3.attention.self.query.weight\" is missing",
        ),
        ("config.json", "12", "13", "intermediate.dense.weight\" has shape [12, 8], but [13, 8]"),
        ("vocab.txt", "the", "the\n车", "word_embeddings.weight\" has shape"),
        ("vocab.txt", "[CLS]", "<s>", "no [CLS]"),
    ] {
        assert_refused(import("", replacing(file, old, new)), cause);
    }
}

#[test]
fn weights_are_random_only_when_asked() {
    let remove = |folder: &Path| fs::remove_file(folder.join("model.safetensors")).unwrap();
    assert_refused(import("", remove), "no model.safetensors or pytorch_model.bin");
    assert!(import("backbone.start = 'random'", remove).is_ok());
}

#[test]
fn a_mistyped_folder_is_not_looked_up_on_the_hub() {
    for name in ["./no-such-bert", "no/such/bert", "a/../../b", "C:\\no-such-bert", ""] {
        assert_refused(Repository::named(name), "neither a folder nor");
    }
}

#[test]
fn the_hub_is_asked_only_for_what_no_cache_has() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (shared, own) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for (file, text) in [("refs/main", "0123"), ("snapshots/0123/config.json", "shared")] {
        let path = shared.path().join("models--a--b").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let hub = Repository::Hub {
        name: "a/b".into(),
        endpoint: format!("http://{}/", listener.local_addr().unwrap()),
        shared_cache: Some(shared.path().into()),
        own_cache: own.path().into(),
    };
    let server = thread::spawn(move || {
        ["404 Not Found", "200 OK"].map(|status| {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: 6\r\nConnection: close\r\n\r\nserved"
            )
            .unwrap();
            request[0].split(' ').nth(1).unwrap().to_owned()
        })
    });
    let get = |files: &[&str]| fs::read_to_string(hub.get(files).unwrap()).unwrap();
    let weights = ["model.safetensors", "pytorch_model.bin"];
    assert_eq!([get(&["config.json"]), get(&weights)], ["shared", "served"]);
    assert_eq!(server.join().unwrap(), weights.map(|file| format!("/a/b/resolve/main/{file}")));
    assert_eq!(get(&weights), "served", "the server is gone, so this is the cache");
}
