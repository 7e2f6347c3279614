//! `predict`: what it reads, and where it says entities are.

use std::{
    io::{BufRead, BufReader, Write},
    thread,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    binary::{Folder, Outcome},
    tiny,
};

/// `predict` with the tiny model, and then `more`.
pub fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["predict", "--model", tiny::model().to_str().unwrap()], more].concat()
}

/// Pipes `input` to `predict`, with `terms` as its dictionary.
pub fn with_terms(terms: &str, more: &[&str], input: &str) -> Outcome {
    let more = [&["--dict", "terms.tsv"], more].concat();
    Folder::new().write("terms.tsv", terms).pipe(&args(&more), input)
}

fn piped(more: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    Folder::new().pipe(&args(more), input)
}

/// Each entity as `start..end LABEL text source`.
fn entities(result: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let [label, text, source] =
            ["label", "text", "source"].map(|key| it[key].as_str().unwrap());
        format!("{}..{} {label} {text} {source}", it["start"], it["end"])
    };
    result["entities"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_finds(result: &Value, entity: &str) {
    assert!(entities(result).iter().any(|found| found == entity), "no {entity:?} in {result}");
}

#[test]
fn spaces_and_astral_characters_count_once() {
    let results = piped(&["张三  在北京", "😀张三"], "").json_lines();
    assert_eq!(entities(&results[0]), ["0..2 PER 张三 model", "5..7 LOC 北京 model"]);
    assert_eq!(entities(&results[1]), ["1..3 PER 张三 model"]);
    assert!((0.0..=1.0).contains(&results[1]["entities"][0]["score"].as_f64().unwrap()));
}

#[test]
fn offsets_can_count_utf16_units_or_bytes() {
    for (unit, entity) in [("utf16", "2..4 PER 张三 model"), ("bytes", "4..10 PER 张三 model")]
    {
        assert_eq!(entities(&piped(&["--offsets", unit], "😀张三").json_lines()[0]), [entity]);
    }
}

#[test]
fn the_users_own_characters_come_back() {
    let terms = "IBM\tORG\n３Ｍ公司\tORG\n张𠮷三\tPER\n";
    let results = with_terms(terms, &[], "在IBM工作\n３Ｍ公司\n张𠮷三在北京\n").json_lines();
    assert_finds(&results[0], "1..4 ORG IBM dictionary");
    assert_eq!(results[1]["text"], "３Ｍ公司");
    assert_finds(&results[1], "0..4 ORG ３Ｍ公司 dictionary");
    assert_finds(&results[2], "0..3 PER 张𠮷三 dictionary");
}

#[test]
fn entities_are_found_past_the_window_and_across_its_edge() {
    let starts: Vec<usize> = (44..68).chain([600]).collect();
    let line = |&start: &usize| {
        let after = if start == 600 { 0 } else { 40 };
        format!("{}北京{}\n", "。".repeat(start), "。".repeat(after))
    };
    let results = piped(&[], starts.iter().map(line).collect::<String>()).json_lines();
    assert_eq!(results.len(), starts.len());
    for (start, result) in starts.iter().zip(&results) {
        assert_eq!(entities(result), [format!("{start}..{} LOC 北京 model", start + 2)]);
    }
}

#[test]
fn a_blank_line_gets_a_line_with_no_entities() {
    for line in ["张三", r#"{"text":"张三"}"#] {
        let results = piped(&[], format!("\n{line}\n \u{3000}\n{line}")).json_lines();
        assert_eq!(results.len(), 4);
        assert_eq!(results[0], json!({"text": "", "entities": []}));
        assert_eq!(results[2], json!({"text": " \u{3000}", "entities": []}));
        assert_finds(&results[3], "0..2 PER 张三 model");
    }
}

#[test]
fn a_text_gives_the_same_bytes_alone_again_and_beside_a_long_one() {
    let alone = piped(&[], "张三在北京\n");
    let together =
        piped(&[], format!("张三在北京\n{}\n张三在北京\n", "李四在上海银行工作".repeat(9)));
    let lines: Vec<_> = together.ok().split_inclusive('\n').collect();
    assert_eq!([lines[0], lines[2]], [alone.ok(); 2]);
}

#[test]
fn a_dictionary_wins_except_inside_a_longer_entity() {
    let terms = "Bank of China\tORG\n北京\tLOC\n张三\tORG\n";
    let input = "李四在Bank of China工作\n北京大学在北京。\n张三在上海\n";
    let results = with_terms(terms, &[], input).json_lines();
    assert_finds(&results[0], "3..16 ORG Bank of China dictionary");
    assert_eq!(entities(&results[1]), ["0..4 ORG 北京大学 model", "5..7 LOC 北京 dictionary"]);
    assert_eq!(entities(&results[2]), ["0..2 ORG 张三 dictionary", "3..5 LOC 上海 model"]);
}

#[test]
fn a_dictionarys_faults_are_named() {
    with_terms("北京\tLOC\n上海 LOC\n", &[], "北京").says(1, &["terms.tsv:2:", "a tab", "help:"]);
    with_terms("LOC\t北京\n", &[], "北京").says(0, &["warning:", "doesn't have: 北京"]);
}

#[test]
fn offsets_point_into_markup_as_it_was_given() {
    let text = "甲\n&nbsp;10<sup>3</sup>kg在北京";
    let results = with_terms("在北京\tLOC", &[], &json!({ "text": text }).to_string()).json_lines();
    assert_eq!(results[0]["text"], text);
    assert_finds(&results[0], "24..27 LOC 在北京 dictionary");
}

#[test]
fn other_fields_pass_through_byte_for_byte() {
    let fields = r#""id":12345678901234567890123,"x":[1.10, 1e400,"\u5317"]"#;
    let outcome = piped(&[], format!(r#"{{{fields},"text":"北京"}}"#));
    assert!(outcome.ok().starts_with(&format!(r#"{{{fields},"text":"北京","entities":[{{"#)));
}

#[test]
fn a_field_with_one_of_our_names_moves_aside() {
    let record = r#"{"body":"北京","text":1,"entities":2,"input_entities":3}"#;
    let result = &piped(&["--text-field", "body"], record).json_lines()[0];
    let kept = ["body", "text", "input_text", "input_input_entities", "input_entities"];
    assert_eq!(json!(kept.map(|key| &result[key])), json!(["北京", "北京", 1, 2, 3]));
    assert_finds(result, "0..2 LOC 北京 model");
}

#[test]
fn a_bad_record_is_an_error_in_its_place_and_never_a_text() {
    let good = "{\"text\":\"北京\"}\n";
    let faults = [
        (r#"{"text":"北京"#.as_bytes(), "not a JSON object"),
        ("北京".as_bytes(), "not a JSON object"),
        (br#"{"id":7}"#, r#"no "text" field"#),
        (br#"{"text":null}"#, "not a string"),
        (br#"{"text":"\ud83d"}"#, "can't be used"),
        (b"{\"text\":\"\xb1\xb1\"}", "not valid UTF-8"),
    ];
    for (bad, cause) in faults {
        let folder = Folder::new();
        folder.write("in", [good.repeat(4).as_bytes(), bad, b"\n", good.as_bytes()].concat());
        let stopped = folder.run(&args(&["--input", "in"]));
        assert_eq!(stopped.says(1, &["error: in:5:", cause, "help:"]).stdout.lines().count(), 4);

        let recorded = folder.run(&args(&["--input", "in", "--on-error", "record"]));
        let results = recorded.says(0, &["1 of 6 lines"]).json_lines();
        assert!(results[4]["error"].as_str().unwrap().contains(cause));
        assert_eq!((&results[4]["line"], results[4].get("entities")), (&json!(5), None));
        assert_eq!(results[5], results[0]);
    }
}

#[test]
fn the_format_is_decided_once_unless_it_is_stated() {
    let mixed = "北京\n{\"text\":\"北京\"}\n";
    piped(&[], mixed).says(1, &["<stdin>:2:", "--from"]);
    assert_eq!(piped(&["--from", "text"], mixed).json_lines()[1]["text"], r#"{"text":"北京"}"#);
    for broken in ["{'text': '北京'}", "[{\"text\":\"北京\"}]"] {
        assert_eq!(piped(&[], broken).says(1, &["<stdin>:1:"]).stdout, "");
    }
    Folder::new()
        .write("a.jsonl", mixed)
        .run(&args(&["--input", "a.jsonl"]))
        .says(1, &["a.jsonl:1:"]);
}

#[test]
fn a_file_from_windows_gives_the_same_results() {
    let clean = piped(&[], "北京\n北京\n");
    assert_eq!(piped(&[], "\u{feff}北京\r\n北京").ok(), clean.ok());
    let gbk = b"\xb1\xb1\xbe\xa9\r\n".repeat(2);
    assert_eq!(piped(&["--encoding", "gb18030"], &gbk).ok(), clean.ok());
    piped(&[], &gbk).says(1, &["<stdin>:1:", "--encoding gb18030"]);
}

#[test]
fn lines_that_end_in_bare_carriage_returns_are_refused() {
    for input in ["北京\r上海\r", "{\"text\":\"北京\"}\r{\"text\":\"上海\"}"] {
        assert_eq!(piped(&[], input).says(1, &["<stdin>:1:", "carriage return"]).stdout, "");
    }
}

#[test]
fn each_line_is_answered_while_the_pipe_stays_open() {
    let folder = Folder::new();
    let mut child = folder.command(&args(&["--input", "-"])).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for text in ["北京", "张三"] {
        writeln!(child.stdin.as_mut().unwrap(), "{text}").unwrap();
        assert!(answers.next().unwrap().unwrap().contains(text));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_an_endless_job_quietly() {
    let folder = Folder::new();
    let mut child = folder.command(&args(&[])).spawn().unwrap();
    drop(child.stdout.take());
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || while stdin.write_all(b"\n").is_ok() {});
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn every_entity_is_exactly_its_slice_of_arbitrary_unicode() {
    const PIECES: [&str; 16] = [
        "张三",
        "北京",
        "北京大学",
        "在",
        " ",
        "\n",
        "\r",
        "\t",
        "\0",
        "😀",
        "e\u{301}",
        "İ",
        "ﬁ",
        "\u{feff}",
        "\u{200d}",
        "３Ｍ",
    ];
    let mut rng = StdRng::seed_from_u64(5);
    let mut text = || -> String {
        (0..rng.random_range(0..50))
            .map(|_| match PIECES.get(rng.random_range(0..22)) {
                Some(piece) => piece.to_string(),
                None => rng.random::<char>().to_string(),
            })
            .collect()
    };
    let texts: Vec<_> = (0..40).map(|_| text()).collect();
    let input: String = texts.iter().map(|text| format!("{}\n", json!({ "text": text }))).collect();
    for unit in ["chars", "utf16", "bytes"] {
        let results = with_terms("😀在\tLOC\n３Ｍ\tORG", &["--offsets", unit], &input).json_lines();
        assert_eq!(results.len(), texts.len());
        let mut from_model = 0;
        for (text, result) in texts.iter().zip(&results) {
            assert_eq!(result["text"], *text);
            let mut reached = 0;
            for entity in result["entities"].as_array().unwrap() {
                let [start, end] =
                    ["start", "end"].map(|key| entity[key].as_u64().unwrap() as usize);
                assert!(reached <= start && start < end, "{result}");
                let slice = match unit {
                    "chars" => String::from_iter(&Vec::from_iter(text.chars())[start..end]),
                    "utf16" => String::from_utf16(&Vec::from_iter(text.encode_utf16())[start..end])
                        .unwrap(),
                    _ => text[start..end].to_owned(),
                };
                assert_eq!(entity["text"], slice);
                reached = end;
                from_model += usize::from(entity["source"] == "model");
            }
        }
        assert!(from_model > texts.len(), "too few entities to show anything");
    }
}
