//! `hanspan data`, on files as users save them.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use crate::binary::Folder;

const CONLL: &str = "张 B-PER\n三 I-PER\n  O\n来 O\n\n京 B-LOC\n\n";
const JSONL: &str = concat!(
    r#"{"text":"张三 来","label":[[0,2,"PER"]]}"#,
    "\n",
    r#"{"text":"京","label":[[0,1,"LOC"]]}"#,
    "\n"
);

#[test]
fn convert_goes_both_ways_between_tags_and_spans() {
    let folder = Folder::new();
    assert_eq!(folder.pipe(&["data", "convert", "-", "--to", "jsonl"], CONLL).ok(), JSONL);
    assert_eq!(
        folder.pipe(&["data", "convert", "-", "--to", "bmes"], JSONL).ok(),
        "张\tB-PER\n三\tE-PER\n \tO\n来\tO\n\n京\tS-LOC\n\n"
    );
}

#[test]
fn a_file_saved_on_windows_gives_the_same_documents() {
    let text = format!("\u{feff}{}", CONLL.trim_end().replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(Folder::new().write("a", bytes).run(&["data", "convert", "a"]).ok(), JSONL);
    }
}

#[test]
fn a_gbk_file_is_read_only_with_its_encoding() {
    let folder = Folder::new();
    folder.write("a.txt", encoding_rs::GBK.encode(&format!("\n{CONLL}")).0);
    folder.run(&["data", "convert", "a.txt"]).says(1, &["a.txt:2:", "--encoding gb18030"]);
    assert_eq!(folder.run(&["data", "convert", "a.txt", "--encoding", "gb18030"]).ok(), JSONL);
    folder.run(&["data", "convert", "a.txt", "--encoding", "chinglish"]).says(2, &["gb18030"]);
}

#[test]
fn overlaps_are_counted_and_never_dropped_unasked() {
    let folder = Folder::new();
    let crossing = r#"{"text":"北京大学","label":[[0,2,"LOC"],[1,4,"ORG"]]}"#;
    folder.write("a", format!("{JSONL}{crossing}\n"));
    let kept = folder.run(&["data", "convert", "a"]);
    assert!(kept.says(0, &["a:3: spans overlap", "(1 in all)"]).stdout.contains(crossing));
    let refused = folder.run(&["data", "convert", "a", "--to", "bio"]);
    assert_eq!(refused.says(1, &["document 3", "--drop-overlaps"]).stdout, "");
    let flat = folder.run(&["data", "convert", "a", "--to", "bio", "--drop-overlaps"]);
    assert!(flat.ok().ends_with("北\tO\n京\tB-ORG\n大\tI-ORG\n学\tI-ORG\n\n"));
}

#[test]
fn brat_is_read_from_either_file_or_their_folder() {
    let folder = Folder::new();
    folder.write("a.txt", "张三\r\n在北京").write("b.txt", "好").write("b.ann", "");
    let expected = r#"{"text":"张三\r\n在北京","label":[[0,2,"PER"],[5,7,"LOC"]]}"#;
    folder.write("a.ann", "T1\tPER 0 2\t张三\r\nT2\tLOC 5 7\t北京\r\n#1\tAnnotatorNotes T1\t?\r\n");
    for (path, count) in [("a.txt", 1), ("a.ann", 1), (".", 2)] {
        let outcome = folder.run(&["data", "convert", path]);
        assert_eq!(outcome.ok().lines().next(), Some(expected));
        assert_eq!(outcome.ok().lines().count(), count);
    }
    folder.write("a.ann", "T1\tPER 0 2\t张三\nT2\tLOC 5 7\t上海\n");
    folder.run(&["data", "convert", "."]).says(1, &["a.ann:2:", "上海"]);
}

#[test]
fn check_counts_and_names_each_fault() {
    let folder = Folder::new();
    let train = "张 S-PER\n\n张 O\n\n李 E-PER\n四 O\n\n  B-per\n王 E-per\n\n赵 B-PER\n钱 O\n";
    folder.write("train", train).write("dev", "李 S-PER\n四 O\n\n京 S-GPE\n");
    let outcome = folder.run(&["data", "check", "train", "--dev", "dev"]);
    outcome.says(
        0,
        &[
            "train:5: ill-formed tags: an entity has no B- tag",
            "train:11: ill-formed tags: an entity has no end tag",
            "label GPE is not in train",
            "PER (3), per (1)",
            "PER and per are spelt almost alike",
            "train has spans that start or end with white space (1, first in document 4",
            "train has repeated texts with other labels (1, first in document 2",
            "dev has texts that an earlier split also has (1, first in document 1",
        ],
    );
    let rows: Vec<_> = outcome
        .stdout
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in
        ["documents 5 2", "entities 4 2", "longest 2 2", "characters not in train 0 1", "GPE 0 1"]
    {
        assert!(rows.iter().any(|found| found == row), "no {row:?} in {rows:?}");
    }
}

#[test]
fn split_is_seeded_loses_nothing_and_overwrites_nothing() {
    let folder = Folder::new();
    let all: Vec<_> = (10..60).map(|n| format!(r#"{{"text":"{n}","label":[]}}"#)).collect();
    folder.write("all", all.join("\n"));
    let split = |out: &str, seed| {
        folder.run(&["data", "split", "all", "--out", out, "--dev", "0.2", "--seed", seed]).ok();
        ["train", "dev", "test"].map(|name| folder.read(&format!("{out}/{name}.jsonl")))
    };
    let parts = split("a", "1");
    assert_eq!(parts.each_ref().map(|part| part.lines().count()), [35, 10, 5]);
    let mut lines: Vec<_> = parts.iter().flat_map(|part| part.lines()).collect();
    lines.sort_unstable();
    assert_eq!(lines, all);
    assert_eq!(split("b", "1"), parts);
    assert_ne!(split("c", "2"), parts);

    fs::remove_file(folder.path("a/train.jsonl")).unwrap();
    folder.run(&["data", "split", "all", "--out", "a", "--seed", "3"]).says(1, &["exists already"]);
    assert_eq!(folder.read("a/dev.jsonl"), parts[1]);
    assert!(!folder.path("a/train.jsonl").exists());
    folder
        .run(&["data", "split", "all", "--out", "d", "--dev", "0.9"])
        .says(2, &["nothing to train"]);
}

#[test]
fn substitute_swaps_characters_of_entities_and_keeps_the_spans() {
    let folder = Folder::new();
    folder.write("a", CONLL).write("errors", "张\t章\t2\n来\t莱\t5\n");
    let swapped = folder.run(&["data", "substitute", "a", "--table", "errors"]);
    assert_eq!(swapped.says(0, &["swapped: 1"]).stdout, JSONL.replace('张', "章"));
    assert_eq!(
        folder.run(&["data", "substitute", "a", "--table", "errors", "--rate", "0"]).ok(),
        JSONL
    );
}

#[test]
fn fetch_shows_the_terms_and_refuses_a_mirrors_wrong_file() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mirror = format!("http://{}", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\na O\n").unwrap();
        request
    });
    let folder = Folder::new();
    let mut command = folder.command(&["data", "fetch", "weibo", "--mirror", &mirror]);
    command.env("HANSPAN_CACHE", folder.path("cache"));
    for name in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr.contains("CC BY-SA 3.0") && stderr.contains("has SHA-256"), "{stderr}");
    assert!(server.join().unwrap()[0].starts_with("GET /hltcoe/golden-horse/7a73c08e"));
    assert_eq!(fs::read_dir(folder.path("cache/datasets/weibo")).unwrap().count(), 0);
}
