//! `eval`: its scores, the predictions it accepts, and its report.

use serde_json::{Value, json};

use crate::{
    binary::{Folder, Outcome},
    predict, tiny,
};

/// The model finds both entities of the first text; the second has a label that it never saw.
const GOLD: &str = r#"{"text":"张三在北京","label":[[0,2,"PER"],[3,5,"LOC"]]}

{"text":"上海","label":[[0,2,"GPE"]]}
"#;

fn eval_model(folder: &Folder, more: &[&str]) -> Outcome {
    folder.run(&[&["eval", "--model", tiny::model().to_str().unwrap(), "gold"], more].concat())
}

fn eval_predictions(gold: &str, predictions: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("gold", gold).write("found", predictions);
    folder.run(&["eval", "--predictions", "found", "gold", "--json"])
}

#[test]
fn scores_match_seqevals() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../fixtures/seqeval.json")).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let conll = |side: &str| -> String {
            let text = |tags: &Value| {
                let lines = tags.as_str().unwrap().split(' ').map(|tag| format!("字 {tag}\n"));
                lines.collect::<String>() + "\n"
            };
            case[side].as_array().unwrap().iter().map(text).collect()
        };
        let converted =
            Folder::new().pipe(&["data", "convert", "-", "--to", "jsonl"], conll("predicted"));
        let predictions = converted.ok().replace(r#""label":"#, r#""entities":"#);
        let scores = &eval_predictions(&conll("gold"), &predictions).json_lines()[0];

        let labels = case["labels"].as_object().unwrap();
        assert_eq!(scores["labels"].as_object().unwrap().len(), labels.len());
        let by_label = labels.iter().map(|(label, theirs)| (&scores["labels"][label], theirs));
        for (ours, theirs) in
            by_label.chain(["micro", "macro"].map(|mean| (&scores[mean], &case[mean])))
        {
            let support = ours.get("support").unwrap_or(&scores["gold"]);
            for (i, value) in
                [&ours["precision"], &ours["recall"], &ours["f1"], support].iter().enumerate()
            {
                let difference = value.as_f64().unwrap() - theirs[i].as_f64().unwrap();
                assert!(difference.abs() < 1e-12, "{ours} against {theirs}");
            }
        }
    }
}

#[test]
fn a_label_the_model_never_saw_is_missed_with_a_warning() {
    let folder = Folder::new();
    let outcome = eval_model(folder.write("gold", GOLD), &["--json"]);
    let scores = &outcome.says(0, &["warning:", "GPE", "missed"]).json_lines()[0];
    assert_eq!(json!([scores["gold"], scores["predicted"], scores["correct"]]), json!([3, 3, 2]));
    assert_eq!(
        scores["labels"]["GPE"],
        json!({"precision": 0.0, "recall": 0.0, "f1": 0.0, "support": 1})
    );
    assert!(eval_model(&folder, &[]).ok().contains("micro      66.67   66.67   66.67        3\n"));
}

#[test]
fn gold_labels_that_passed_through_are_not_predictions() {
    for gold in [GOLD.to_owned(), GOLD.replace("label", "entities")] {
        let folder = Folder::new();
        let predicted = folder.write("gold", &gold).run(&predict::args(&["--input", "gold"]));
        assert!(predicted.ok().contains("GPE"));
        assert_eq!(
            eval_predictions(&gold, predicted.ok()).ok(),
            eval_model(&folder, &["--json"]).ok()
        );
    }
    eval_predictions(GOLD, GOLD).says(1, &["found:1:", "entities"]);
}

#[test]
fn predictions_for_other_texts_are_refused() {
    let lines = |texts: &[&str]| -> String {
        texts.iter().map(|text| format!("{}\n", json!({"text": text, "entities": []}))).collect()
    };
    eval_predictions(GOLD, &lines(&["张三在北京", "上 海"]))
        .says(1, &["found:", "text 2 differs", "offset 1"]);
    eval_predictions(GOLD, &lines(&["张三在北京"])).says(1, &["end before text 2"]);
    eval_predictions(GOLD, &lines(&["张三在北京", "上海", "南京"])).says(1, &["more texts"]);
    let failed = lines(&["张三在北京"]) + r#"{"error":"not a JSON object","line":2}"#;
    eval_predictions(GOLD, &failed).says(1, &["found:2:"]);
}

#[test]
fn nested_gold_spans_are_all_scored() {
    let gold = r#"{"text":"北京大学","label":[[0,4,"ORG"],[0,2,"LOC"]]}"#;
    let predicted = r#"{"text":"北京大学","entities":[{"start":0,"end":4,"label":"ORG"}]}"#;
    assert_eq!(eval_predictions(gold, predicted).json_lines()[0]["micro"]["recall"], 0.5);
}

#[test]
fn a_report_shows_errors_and_curves_and_keeps_markup_as_text() {
    let folder = Folder::new();
    folder.write("gold", format!(r#"{GOLD}{{"text":"<script>😀","label":[[0,9,"<X>"]]}}"#));
    eval_model(&folder, &["--report", "report.html"]).ok();
    let page = folder.read("report.html");
    for part in
        ["Confusion matrix", "Type: 1", "<polyline", r#""&lt;X&gt;">&lt;script&gt;😀</mark>"#]
    {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    assert!(!page.contains("<script") && !page.contains("<X>"));
}

#[test]
fn a_report_replaces_only_an_earlier_report() {
    let folder = Folder::new();
    folder.write("gold", GOLD);
    for _ in 0..2 {
        eval_model(&folder, &["--report", "report.html"]).ok();
    }
    eval_model(&folder, &["--report", "gold"]).says(1, &["not a report"]);
    assert_eq!(folder.read("gold"), GOLD);
}
