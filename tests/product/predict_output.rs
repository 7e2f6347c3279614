//! `predict`: its formats, and the files it writes.

use std::{fs, io::Write, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    binary::{Folder, Outcome},
    predict::{args, with_terms},
    tiny,
};

#[test]
fn a_table_lists_entities_and_shows_control_characters() {
    let outcome = with_terms("北京\tLOC", &["--format", "table"], "北京\n\n\x1b[2J\n");
    assert!(
        outcome
            .ok()
            .starts_with("北京\n  0..2  LOC  北京  dictionary\n\n\n  (no entities)\n\n␛[2J\n")
    );
    assert!(!outcome.stdout.contains('\x1b'));
}

#[test]
fn a_table_is_coloured_where_colour_is_wanted() {
    let folder = Folder::new();
    let mut command = folder.command(&args(&["--format", "table", "张三在北京"]));
    let table =
        String::from_utf8(command.env("CLICOLOR_FORCE", "1").output().unwrap().stdout).unwrap();
    assert!(table.contains("m张三\x1b[0m在\x1b["), "{table:?}");
}

#[test]
fn jsonl_and_conll_read_back_as_the_same_corpus() {
    let expected = json!({"text": "张三  在北京", "label": [[0, 2, "PER"], [5, 7, "LOC"]]});
    for format in ["jsonl", "conll"] {
        let folder = Folder::new();
        folder.write("out", folder.run(&args(&["--format", format, "张三  在北京"])).ok());
        assert_eq!(
            folder.run(&["data", "convert", "out", "--to", "jsonl"]).json_lines()[0],
            expected
        );
    }
}

#[test]
fn tags_are_well_formed_even_on_nonsense() {
    let outcome =
        Folder::new().run(&args(&["--format", "conll", "京学三大北张明海行银四小在南学京李"]));
    let mut previous = "O";
    for tag in outcome.ok().trim_end().lines().map(|line| line.split_once('\t').unwrap().1) {
        assert!(!tag.starts_with('I') || tag[1..] == previous[1..], "{}", outcome.stdout);
        previous = tag;
    }
    assert!(outcome.stdout.contains("B-"));
}

#[test]
fn markup_stays_text_in_a_page() {
    let outcome =
        with_terms("<b>😀\t\"x\"", &["--format", "html"], "<script>alert(1)</script><b>😀");
    let page = outcome.ok();
    assert!(page.contains(r#"data-label="x">&lt;b&gt;😀</mark>"#), "{page}");
    assert!(!page.contains("<script") && page.ends_with("</html>\n"));
}

#[test]
fn formulas_and_long_numbers_stay_text_in_a_spreadsheet() {
    let input = "{\"id\":12345678901234567890123,\"text\":\"=1+1,2\"}\n\n{\n";
    let outcome = with_terms("=1+1,2\tORG", &["--format", "csv", "--on-error", "record"], input);
    let rows: Vec<_> = outcome.ok().lines().collect();
    assert_eq!(rows[0], "\u{feff}line,id,start,end,label,text,score,source,context,note");
    assert_eq!(
        rows[1],
        r#"1,'12345678901234567890123,0,6,ORG,"'=1+1,2",1.0000,dictionary,"'=1+1,2","#
    );
    assert_eq!(rows[2], "2,,,,,,,,,");
    assert!(rows[3].starts_with("3,,,,,,,,,error: not a JSON object"));
}

/// A folder whose `model` is the tiny one with one change to its config.
fn with_changed_model(from: &str, to: &str) -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("model")).unwrap();
    for file in fs::read_dir(tiny::model()).unwrap().map(Result::unwrap) {
        if file.path().is_file() {
            fs::copy(file.path(), folder.path("model").join(file.file_name())).unwrap();
        }
    }
    let config = folder.read("model/config.toml");
    assert!(config.contains(from), "{config}");
    folder.write("model/config.toml", config.replace(from, to));
    folder
}

#[test]
fn quantities_appear_in_every_format_when_the_model_asks() {
    let folder = with_changed_model("quantities = false", "quantities = true");
    folder.write("terms.tsv", "72km/h\tVEL\n10<sup>3</sup>kg\tMAS\n");
    let text = "😀如图，速度v0=72km/h，质量为10<sup>3</sup>kg";
    let run = |more: &[&str]| {
        folder.run(&[&["predict", "--model", "model", "--dict", "terms.tsv", text], more].concat())
    };
    let result = &run(&["--offsets", "utf16"]).json_lines()[0];
    let [speed, mass] = &result["quantities"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!(
        json!([speed["start"], speed["symbol"], speed["si_value"]]),
        json!([10, "v0", 20.0])
    );
    assert!([json!(1000.0), Value::Null].contains(&mass["si_value"]), "{mass}");
    assert_eq!(result["refers_to_figure"], true);
    let equation = "v0 = 72 km/h = 20 m/s";
    for (format, shown) in
        [("table", equation), ("html", equation), ("csv", ",v0,72.0,km/h,20.0,m/s")]
    {
        let outcome = run(&["--format", format]);
        assert!(outcome.ok().contains(shown) && outcome.stdout.contains("a figure"), "{outcome:?}");
    }
}

const GOOD: &str = "{\"text\":\"张三\"}\n{\"text\":\"北京\"}\n";

fn save(folder: &Folder, more: &[&str]) -> Outcome {
    folder.run(&args(&[&["--input", "in.jsonl", "--output", "out.csv"], more].concat()))
}

/// Leaves a job in `folder` that stopped at its third line.
fn stop(folder: &Folder) {
    folder.write("in.jsonl", format!("{GOOD}broken\n{GOOD}"));
    save(folder, &[]).says(1, &["in.jsonl:3:", "--resume"]);
    assert!(!folder.path("out.csv").exists());
}

#[test]
fn an_existing_file_is_replaced_only_when_asked() {
    let folder = Folder::new();
    folder.write("in.jsonl", GOOD).write("out.csv", "precious");
    save(&folder, &[]).says(1, &["out.csv", "--overwrite"]);
    save(&folder, &["--resume"]).says(1, &["out.csv", "--overwrite"]);
    folder
        .run(&args(&["--input", "out.csv", "--output", "./out.csv", "--overwrite"]))
        .says(2, &["both"]);
    assert_eq!(folder.read("out.csv"), "precious");
    assert_eq!(save(&folder, &["--overwrite"]).ok(), "");
    assert!(folder.read("out.csv").starts_with("\u{feff}line,"));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_mended_job_resumes_to_the_same_bytes() {
    let folder = Folder::new();
    stop(&folder);
    folder.write("in.jsonl", GOOD.repeat(3));
    save(&folder, &[]).says(1, &["unfinished", "--resume"]);
    folder.write("out.csv.partial", folder.read("out.csv.partial") + "3,,0,2,half a ro");
    save(&folder, &["--resume"]).says(0, &["resuming after line 2"]);
    assert_eq!(
        folder.read("out.csv"),
        folder.run(&args(&["--input", "in.jsonl", "--format", "csv"])).ok()
    );
}

#[test]
fn a_killed_job_resumes_to_the_same_bytes() {
    let folder = Folder::new();
    let job = args(&["--output", "out.html", "--resume"]);
    let mut child = folder.command(&job).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(GOOD.as_bytes()).unwrap();
    while !fs::read(folder.path("out.html.partial"))
        .is_ok_and(|page| page.ends_with(b"</article>\n"))
    {
        assert!(child.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    folder.pipe(&job, GOOD.repeat(2)).ok();
    assert_eq!(
        folder.read("out.html"),
        folder.pipe(&args(&["--format", "html"]), GOOD.repeat(2)).ok()
    );
}

#[test]
fn resuming_something_else_is_refused_and_loses_nothing() {
    let folder = with_changed_model("window = 64", "window = 48");
    stop(&folder);
    let done = folder.read("out.csv.partial");
    folder.write("terms.tsv", "北京\tLOC");
    save(&folder, &["--resume", "--dict", "terms.tsv"]).says(1, &["can't resume: the dictionary"]);
    save(&folder, &["--resume", "--format", "jsonl"]).says(1, &["can't resume: --format"]);
    let other_model =
        ["predict", "--model", "model", "-i", "in.jsonl", "-o", "out.csv", "--resume"];
    folder.run(&other_model).says(1, &["can't resume: the model"]);
    for input in [GOOD.replace("张三", "李四"), String::new()] {
        save(folder.write("in.jsonl", input), &["--resume"]).says(1, &["the input has changed"]);
    }
    assert_eq!(folder.read("out.csv.partial"), done);
    folder.write("in.jsonl", GOOD).write("out.csv.partial", done.replace("PER", "LOC"));
    save(&folder, &["--resume"]).says(1, &["results so far have been changed"]);
}
