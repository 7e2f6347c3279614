//! An experiment's tables, for reading.

use std::collections::BTreeSet;

use super::{
    measure::BOUNDS,
    summary::{Row, SIZES, SPEEDS, Sample, Scope, Section, number},
};
use crate::terminal::printable;

const METRICS: [&str; 3] = ["precision", "recall", "F1"];

/// The micro F1 of every system on every set.
pub(super) fn overview(sections: &[Section]) -> String {
    let overview = |section: &Section| {
        let mut columns = vec![by_row(section, "runs", |row| row.records.len().to_string())];
        for &set in &section.sets {
            columns.push(by_row(section, set, |row| spread(&row.samples(set, Scope::Micro)[2])));
            columns.push(by_row(section, "published", |row| {
                number(row.published(set, Scope::Micro)[2], 2)
            }));
        }
        format!("\n## {}: micro F1\n\n{}", text(section.dataset), by_system(section, columns))
    };
    sections.iter().map(overview).collect()
}

/// The overview, and then every figure.
pub(super) fn document(title: &str, note: &str, sections: &[Section]) -> String {
    let mut page = format!(
        "# {}\n\nScores are in per cent: the mean ± the sample standard deviation over seeds. \
         Speeds are in characters a second.\n",
        text(title)
    );
    page.extend((!note.trim().is_empty()).then(|| format!("\n{}\n", note.trim())));
    page += &overview(sections);
    for section in sections {
        let dataset = text(section.dataset);
        page += &format!("\n## {dataset}: size and speed\n\n{}", costs(section));
        for set in &section.sets {
            page += &format!(
                "\n## {dataset}: {}\n\n{}\nF1 by label:\n\n{}\nReliability, by score: the share \
                 that is right (the mean score; the entities of all seeds).\n\n{}",
                text(set),
                averages(section, set),
                labels(section, set),
                reliability(section, set)
            );
        }
    }
    page
}

fn costs(section: &Section) -> String {
    let mean = |cost| move |row: &Row| number(row.cost(cost).mean(), cost.1);
    let mut columns = Vec::from(SIZES.map(|cost| by_row(section, cost.0, mean(cost))));
    for cost in SPEEDS {
        columns.push(by_row(section, cost.0, mean(cost)));
        columns.push(by_row(section, "relative", |row| number(section.relative(row, cost), 2)));
    }
    columns.push(by_row(section, "published relative speed", |row| {
        number(row.published.and_then(|published| published.speed), 2)
    }));
    let records = section.rows.iter().flat_map(|row| &row.records);
    let devices: BTreeSet<&str> = records.map(|record| &*record.device).collect();
    format!("{}\nOn {}.\n", by_system(section, columns), text(&Vec::from_iter(devices).join("; ")))
}

fn averages(section: &Section, set: &str) -> String {
    let mut columns = Vec::new();
    for (name, scope) in [("micro", Scope::Micro), ("macro", Scope::Macro)] {
        for (index, metric) in METRICS.iter().enumerate() {
            let cell = |row: &Row| {
                beside(&row.samples(set, scope)[index], row.published(set, scope)[index])
            };
            columns.push(by_row(section, &format!("{name} {metric}"), cell));
        }
    }
    columns.push(by_row(section, "micro F1 by seed", |row| {
        let [.., f1] = row.samples(set, Scope::Micro);
        let runs = row.records.iter().zip(f1.0);
        runs.map(|(record, f1)| format!("{}: {f1:.2}", record.seed)).collect::<Vec<_>>().join(", ")
    }));
    by_system(section, columns)
}

fn labels(section: &Section, set: &str) -> String {
    let labels = section.labels(set);
    let column = |row: &Row| {
        let cell = |scope| beside(&row.samples(set, scope)[2], row.published(set, scope)[2]);
        (text(row.system), labels.iter().map(|label| cell(Scope::Label(label))).collect())
    };
    let names = ("label".into(), labels.iter().map(|label| text(label)).collect());
    table([names].into_iter().chain(section.rows.iter().map(column)).collect())
}

fn reliability(section: &Section, set: &str) -> String {
    let column = |(index, bounds): (usize, &[f64])| {
        by_row(section, &format!("{} to {}", bounds[0], bounds[1]), |row| {
            match row.reliability(set)[index] {
                (entities, Some([score, right])) => format!("{right:.1} ({score:.1}; {entities})"),
                (_, None) => String::new(),
            }
        })
    };
    by_system(section, BOUNDS.windows(2).enumerate().map(column).collect())
}

/// A heading and its cells.
type Column = (String, Vec<String>);

fn by_row(section: &Section, heading: &str, cell: impl Fn(&Row) -> String) -> Column {
    (text(heading), section.rows.iter().map(cell).collect())
}

fn by_system(section: &Section, mut columns: Vec<Column>) -> String {
    columns.insert(0, by_row(section, "system", |row| text(row.system)));
    table(columns)
}

/// Leaves out the columns that are empty, but for the first.
fn table(mut columns: Vec<Column>) -> String {
    let names = columns.remove(0);
    columns.retain(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
    let line = |first: &str, cell: &dyn Fn(&Column) -> &str| {
        columns.iter().fold(format!("| {first} |"), |line, it| line + " " + cell(it) + " |") + "\n"
    };
    let rows = names.1.iter().enumerate().map(|(row, name)| line(name, &|it| &it.1[row]));
    [line(&names.0, &|it| &it.0), line("---", &|_| "--:")].into_iter().chain(rows).collect()
}

fn spread(sample: &Sample) -> String {
    let deviation = sample.deviation().map(|deviation| format!(" ± {deviation:.2}"));
    number(sample.mean(), 2) + &deviation.unwrap_or_default()
}

fn beside(sample: &Sample, published: Option<f64>) -> String {
    let published = published.map(|figure| format!(" (published {figure:.2})"));
    spread(sample) + &published.unwrap_or_default()
}

/// A name that can't become markup.
fn text(name: &str) -> String {
    let escape = |c: char| r"\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(name).chars().flat_map(escape).collect()
}
