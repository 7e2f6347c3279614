//! An experiment's figures as CSV, one observation a row.

use super::{
    measure::BOUNDS,
    summary::{SIZES, SPEEDS, Sample, Scope, Section, number},
};
use crate::stream::text_cell;

/// Each file's name after the experiment's, and its contents.
pub(super) fn files(sections: &[Section]) -> [(&'static str, Vec<u8>); 3] {
    [
        ("scores", write("set,average,label,seed,precision,recall,f1", sections, scores)),
        ("costs", write("measure,seed,value", sections, costs)),
        ("reliability", write("set,from,to,entities,mean_score,right", sections, reliability)),
    ]
}

type Lines = Vec<Vec<String>>;

/// `lines` gives the cells that follow the dataset and the system, for a section's nth row.
fn write(heading: &str, sections: &[Section], lines: fn(&Section, usize) -> Lines) -> Vec<u8> {
    // Without a byte-order mark, Excel reads UTF-8 in the system's code page.
    let start = format!("\u{feff}dataset,system,{heading}\n");
    let mut writer = csv::Writer::from_writer(start.into_bytes());
    for section in sections {
        for (index, row) in section.rows.iter().enumerate() {
            let names = [section.dataset, row.system].map(text_cell);
            for line in lines(section, index) {
                writer.write_record(names.iter().chain(&line)).expect("the lines are equally long");
            }
        }
    }
    writer.into_inner().expect("writing to memory succeeds")
}

fn scores(section: &Section, index: usize) -> Lines {
    let (row, mut lines) = (&section.rows[index], Lines::new());
    for set in &section.sets {
        let labels = section.labels(set).into_iter().map(|label| ("", label, Scope::Label(label)));
        let averages = [("micro", "", Scope::Micro), ("macro", "", Scope::Macro)];
        for (average, label, scope) in averages.into_iter().chain(labels) {
            let samples = row.samples(set, scope);
            let runs = row.records.iter().zip(row.scored(set));
            let runs = runs.map(|(run, it)| (run.seed.to_string(), scope.of(&it.scores).map(Some)));
            let summaries = [
                ("mean".into(), samples.each_ref().map(Sample::mean)),
                ("deviation".into(), samples.each_ref().map(Sample::deviation)),
                ("published".into(), row.published(set, scope)),
            ];
            for (seed, figures) in runs.chain(summaries).filter(|(_, [.., f1])| f1.is_some()) {
                let names = [text_cell(set), average.into(), text_cell(label), seed];
                lines.push(names.into_iter().chain(figures.map(|it| number(it, 4))).collect());
            }
        }
    }
    lines
}

fn costs(section: &Section, index: usize) -> Lines {
    let (row, mut lines) = (&section.rows[index], Lines::new());
    let mut add = |measure: &str, seed: &str, value: Option<f64>| {
        lines.extend(value.map(|_| vec![measure.into(), seed.into(), number(value, 3)]));
    };
    for cost @ (name, _, read) in SIZES.into_iter().chain(SPEEDS) {
        row.records.iter().for_each(|record| add(name, &record.seed.to_string(), read(record)));
        add(name, "mean", row.cost(cost).mean());
        add(name, "deviation", row.cost(cost).deviation());
    }
    for cost in SPEEDS {
        add(&format!("relative {}", cost.0), "mean", section.relative(row, cost));
    }
    add("relative speed", "published", row.published.and_then(|published| published.speed));
    lines
}

fn reliability(section: &Section, index: usize) -> Lines {
    let mut lines = Lines::new();
    for set in &section.sets {
        for (bounds, (entities, shares)) in
            BOUNDS.windows(2).zip(section.rows[index].reliability(set))
        {
            let [from, to] = [bounds[0], bounds[1]].map(|bound| bound.to_string());
            let [score, right] = [0, 1].map(|at| number(shares.map(|shares| shares[at]), 2));
            lines.push(vec![text_cell(set), from, to, entities.to_string(), score, right]);
        }
    }
    lines
}
