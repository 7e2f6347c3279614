//! Each format, as tools and people really save it.

use super::*;
use crate::Span;

/// One corpus in every single-file format: 张三 (PER) 在 北京 (LOC), then 好.
pub(super) const SAMPLES: &[&str] = &[
    "张 B-PER\n三 I-PER\n在 O\n北 B-LOC\n京 I-LOC\n\n好 O\n\n",
    "张\tB-PER\n三\tE-PER\n在\tO\n北\tB-LOC\n京\tE-LOC\n\n\n \n好\tO",
    "-DOCSTART- -X- O\n\n张三 nr U-PER\n在 p O\n北 ns B-LOC\n京 ns L-LOC\n\n好 a O\n",
    "# id = 1\n1\t张三\tS-PER\t_\n2\t在\tO\t_\n3\t北京\tS-LOC\t_\n\n1\t好\tO\t_\n",
    "  张三  B-PER \n  在  O \n  北京  B-LOC \n\n  好  O \n",
    "张0\tB-PER\n三1\tI-PER\n在0\tO\n北10\tB-LOC\n京11\tI-LOC\n\n好0\tO\n",
    "张 三 在 北 京\tB-PER I-PER O B-LOC I-LOC\n好\tO\n",
    "text_a\tlabel\n张三\u{2}在\u{2}北京\tB-PER\u{2}O\u{2}B-LOC\n好\tO\n",
    r#"{"id":1,"text":"张三在北京","label":[[3,5,"LOC"],[0,2,"PER"]]}

       {"text":"好","labels":[]}"#,
    r#"[{"text":"张三在北京","label":[[0.0,2.0,"PER"],["3","5","LOC"]]},{"text":"好","label":[]}]"#,
    r#"{"text":"张三在北京","relations":[],"entities":[{"id":1,"label":"PER","start_offset":0,"end_offset":2},{"id":2,"label":"LOC","start_offset":3,"end_offset":5}]}
       {"text":"好","label":["a class"],"entities":[]}"#,
    r#"{"text":"张三在北京","entities":[{"start":0,"end":2,"label":"PER","text":"张三","score":0.9},{"start":3,"end":5,"label":"LOC","text":"北京","score":1.0}]}
       {"text":"好","entities":[]}"#,
    r#"{"text":"张三在北京","label":{"PER":{"张三":[[0,1]]},"LOC":{"北京":[[3,4]]}}}
       {"text":"好","label":{}}"#,
    r#"{"originalText":"张三在北京","entities":[{"label_type":"PER","overlap":0,"start_pos":0,"end_pos":2},{"label_type":"LOC","start_pos":3,"end_pos":5}]}
       {"originalText":"好","entities":[]}"#,
    r#"{"tokens":["张三","在","北","京"],"ner_tags":["S-PER","O","B-LOC","E-LOC"]}
       {"text":"好","labels":["O"]}"#,
    r#"[{"data":{"ner":"张三在北京"},"annotations":[
          {"ground_truth":true,"result":[
            {"type":"labels","value":{"start":0,"end":2,"text":"张三","labels":["PER"]}},
            {"type":"labels","value":{"start":3,"end":5,"text":"北京","labels":["LOC"]}},
            {"type":"relation","from_id":"a","to_id":"b"}]},
          {"result":[]}]},
        {"data":{"text":"跳过"},"annotations":[{"was_cancelled":true,"result":[]}]},
        {"data":{"text":"好"},"annotations":[{"result":[]}],
         "predictions":[{"result":[{"value":{"start":0,"end":1,"labels":["X"]}}]}]}]"#,
    r#"[{"text":"张三在北京","annotation_id":1,"ner":[{"start":0,"end":2,"text":"张三","labels":["PER"]},{"start":3,"end":5,"text":"北京","labels":["LOC"]}]},
        {"text":"好","annotation_id":2}]"#,
];

fn document(text: &str, spans: &[(usize, usize, &str)]) -> Document {
    Document { text: text.into(), spans: spans.iter().map(|s| Span::new(s.0, s.1, s.2)).collect() }
}

#[track_caller]
fn documents(text: &str) -> Vec<Document> {
    parse(text, Path::new("f"), None).unwrap_or_else(|error| panic!("{error}\nin {text}"))
}

#[track_caller]
fn assert_refused(text: &str, phrases: &[&str]) {
    let message = parse(text, Path::new("f"), None).expect_err(text).to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}

#[test]
fn every_format_is_recognised_and_gives_the_same_documents() {
    let expected = [document("张三在北京", &[(0, 2, "PER"), (3, 5, "LOC")]), document("好", &[])];
    for sample in SAMPLES {
        assert_eq!(documents(sample), expected, "{sample}");
        assert_eq!(documents(&sample.replace('\n', "\r\n")), expected, "{sample}");
        let joined = format!("{sample}\n\n\u{feff}{}", sample.trim_start());
        assert_eq!(documents(&joined), [expected.clone(), expected.clone()].concat(), "{sample}");
    }
}

#[test]
fn a_space_is_a_token_and_not_a_sentence_break() {
    for line in ["  O", " \tO", "\tO", " O"] {
        let read = documents(&format!("{line}\n甲 O\n{line}\n乙 S-X\n"));
        assert_eq!(read, [document(" 甲 乙", &[(3, 4, "X")])], "{line:?}");
    }
    assert_eq!(documents("甲 n O\n  w O\n\u{3000} w O\n")[0].text, "甲 \u{3000}");
    assert_eq!(documents("1\t甲\tO\n2\t \tO\n")[0].text, "甲 ");
}

#[test]
fn tokens_that_look_like_other_things_stay_tokens() {
    assert_eq!(documents("{ O\n# O\nO O\n")[0].text, "{#O");
    assert_eq!(documents("[ O\n] O\n")[0].text, "[]");
    assert_eq!(documents("10 O\n20 O\n")[0].text, "1020");
    assert_eq!(
        documents("第0 O\n10 O\n110 O\n\u{fffd}\u{fffd}0 O\n")[0].text,
        "第11\u{fffd}\u{fffd}"
    );
    assert_eq!(parse("歼10 O", Path::new("f"), Some(Format::Conll)).unwrap()[0].text, "歼10");
}

#[test]
fn a_spreadsheets_quotes_are_not_text() {
    let read = documents("\",\"\tO\n\"\"\"\"\tO\n\"\tO\n\"京\"\t\"S-LOC\"\n\t\n");
    assert_eq!(read, [document(",\"\"京", &[(3, 4, "LOC")])]);
}

#[test]
fn a_stray_continuation_opens_an_entity() {
    let read = documents("a I-A\nb I-B\nc E-B\nd M-B\ne O\nf E-A\n");
    assert_eq!(read, [document("abcdef", &[(0, 1, "A"), (1, 3, "B"), (3, 4, "B"), (5, 6, "A")])]);
}

#[test]
fn offsets_in_other_units_are_corrected_by_the_entitys_text() {
    let record = |start, end| {
        format!(
            r#"{{"text":"😀张三来了","entities":[{{"start":{start},"end":{end},"label":"PER","text":"张三"}}]}}"#
        )
    };
    for (start, end) in [(1, 3), (2, 4), (4, 10), (1, 2)] {
        assert_eq!(documents(&record(start, end))[0].spans, [Span::new(1, 3, "PER")]);
    }
    assert_refused(&record(3, 5), &["f:1:", "is \"来了\", not \"张三\""]);
    assert_refused(r#"{"text":"😀张三","label":[[2,4,"PER"]]}"#, &["f:1:", "UTF-16"]);
}

#[test]
fn labels_and_predictions_in_one_record_are_kept_apart() {
    let both = r#"{"text":"张三","label":[[0,2,"GOLD"]],"entities":[{"start":0,"end":1,"label":"GUESS"}]}"#;
    let predictions = |text| parse(text, Path::new("f"), Some(Format::Predictions));
    assert_eq!(documents(both)[0].spans, [Span::new(0, 2, "GOLD")]);
    assert_eq!(predictions(both).unwrap()[0].spans, [Span::new(0, 1, "GUESS")]);
    let gold_only = predictions(r#"{"text":"张三","label":[[0,2,"GOLD"]]}"#);
    assert!(gold_only.unwrap_err().message().contains("`entities`"));
}

#[test]
fn a_fault_is_refused_with_its_line_and_cause() {
    let after_one = |record| format!("{{\"text\":\"好\",\"label\":[]}}\n{record}\n{{}}");
    for (record, cause) in [
        (r#"{"text":"张三","label":[[0,3,"A"]]}"#, "runs past the text's 2 characters"),
        (r#"{"text":"张三","label":[[1,1,"A"]]}"#, "empty or reversed"),
        (r#"{"text":"张三","label":[[-1,1,"A"]]}"#, "is not a span"),
        (r#"{"text":"张三","label":[[0,1,7]]}"#, "is not a span"),
        (r#"{"text":"张三","label":[[0,1," "]]}"#, "can't be a label"),
        (r#"{"text":"张三","label":[[0,1,"\u001b[2J"]]}"#, "can't be a label"),
        (r#"{"text":"张三","label":{"A":{"张三":[[0,2]]}}}"#, "runs past"),
        (r#"{"text":"张三","label":{"A":{"张":[[1,1]]}}}"#, "is \"三\", not \"张\""),
        (r#"{"text":"张三"}"#, "no usable `label`"),
        (r#"{"label":[]}"#, "no usable `text`"),
        (r#"{"text":"张三","label":["#, "not valid JSON"),
        (r#"{"tokens":["张","三"],"tags":["O"]}"#, "2 tokens but 1 tags"),
        (r#"{"tokens":["张","三"],"ner_tags":[1,2]}"#, "names, not numbers"),
    ] {
        assert_refused(&after_one(record), &["f:2:", cause]);
    }
    assert_refused("好 O\n张 B_PER\n", &["f:2:", "\"B_PER\"", "hyphen"]);
    assert_refused("token\ttag\n好\tO\n", &["f:1:", "header"]);
    assert_refused("好 O\n张\n", &["f:2:", "expected 2 columns, found 1"]);
    assert_refused("好 O\nNew York B-LOC\n", &["f:2:", "found 3"]);
    assert_refused("好 O\r的 O\r", &["f:1:", "carriage return"]);
    assert_refused("[\n{\"text\":\"好\",\"label\":[]},\n{\"text\"]", &["f:3:", "not valid JSON"]);
    assert_refused(" \n\n", &["no labelled documents"]);
    let many: String = (0..=MAX_LABELS).map(|number| format!("字 B-{number}\n\n")).collect();
    assert_refused(&many, &["f:1001:", "more than 500 labels"]);
}
