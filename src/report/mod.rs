//! The page of `eval --report`: scores, a confusion matrix, training curves, and errors in context.

mod curves;
mod errors;

use std::{
    fmt::{self, Formatter},
    fs::{self, File},
    io::Read,
    path::Path,
};

use crate::{
    Error, Result,
    page::{self, escape},
    score::{Comparison, Confusion, Scores, Side},
    store::Card,
};

const TITLE: &str = "Evaluation";

/// An evaluation, which displays as one self-contained HTML page.
pub struct Report<'a> {
    /// What was scored on what, in a sentence.
    pub subject: &'a str,
    /// The gold and predicted spans.
    pub comparison: &'a Comparison<'a>,
    /// The model's card, for its training curves.
    pub card: Option<&'a Card>,
}

impl Report<'_> {
    /// Fails if `path` holds anything but an earlier report.
    pub fn check_path(path: &Path) -> Result<()> {
        if !fs::metadata(path).is_ok_and(|file| file.len() > 0) {
            return Ok(());
        }
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start));
        read.map_err(Error::io(path))?;
        if String::from_utf8_lossy(&start).contains(&page::title(TITLE)) {
            return Ok(());
        }
        Err(Error::input("the file exists, and is not a report")
            .in_file(path)
            .with_help("give --report another name, such as report.html"))
    }

    /// Writes the page. It replaces an earlier report, but no other file.
    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_path(path)?;
        fs::write(path, self.to_string()).map_err(Error::io(path))
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scores = self.comparison.scores();
        let labels: Vec<_> = scores.labels.keys().cloned().collect();
        let mut confusion = Confusion::default();
        let texts: Vec<_> = (self.comparison.pairs())
            .map(|(gold, predicted)| (gold.text.as_str(), confusion.add(&gold.spans, predicted)))
            .collect();

        let Scores { gold, predicted, correct, .. } = scores;
        writeln!(f, "{}<p>{}</p>", page::opening(TITLE), escape(self.subject))?;
        writeln!(
            f,
            "<p><b>Micro F1 {:.2}</b> on {} texts: {gold} gold entities, {predicted} predicted, {correct} correct.</p>",
            100.0 * scores.micro.f1,
            texts.len()
        )?;
        score_table(f, &scores)?;
        matrix(f, &confusion, &labels)?;
        self.card.iter().try_for_each(|card| curves::write(f, card))?;
        errors::write(f, &texts, &labels)?;
        f.write_str(page::ENDING)
    }
}

fn score_table(f: &mut Formatter<'_>, scores: &Scores) -> fmt::Result {
    writeln!(f, "<h2>Scores</h2><table><tr><th>Label<th>Precision<th>Recall<th>F1<th>Support")?;
    for (row, (name, [precision, recall, f1], support)) in scores.rows().enumerate() {
        let footer = if row == scores.labels.len() { "<tfoot>" } else { "" };
        let name = escape(name);
        writeln!(
            f,
            "{footer}<tr><th>{name}<td>{precision:.2}<td>{recall:.2}<td>{f1:.2}<td>{support}"
        )?;
    }
    writeln!(f, "</table>")
}

fn matrix<'a>(
    f: &mut Formatter<'_>,
    confusion: &Confusion<'a>,
    labels: &'a [String],
) -> fmt::Result {
    let labelled = labels.iter().map(|label| Side::Label(label));
    let sides: Vec<_> = labelled.chain([Side::Shifted, Side::Nothing]).collect();
    let name = |side: Side<'a>, nothing: &'a str| match side {
        Side::Label(label) => escape(label),
        Side::Shifted => "<i>boundary</i>".into(),
        Side::Nothing => nothing.into(),
    };
    write!(
        f,
        r#"<h2>Confusion matrix</h2><p class="note">Rows are gold labels and columns predicted ones, for spans with the same edges.</p><div class="wide"><table><tr><th>"#
    )?;
    sides.iter().try_for_each(|&side| write!(f, "<th>{}", name(side, "<i>missed</i>")))?;
    for &gold in &sides {
        write!(f, "\n<tr><th>{}", name(gold, "<i>spurious</i>"))?;
        let total: usize = sides.iter().map(|&predicted| confusion.count(gold, predicted)).sum();
        for &predicted in &sides {
            let count = confusion.count(gold, predicted);
            let class = if gold == predicted { "right" } else { "wrong" };
            // The root lets rare confusions show.
            let share = 0.6 * (count as f64 / total as f64).sqrt();
            match count {
                0 => write!(f, "<td>")?,
                _ => write!(f, r#"<td class="{class}" style="--share:{share:.2}">{count}"#)?,
            }
        }
    }
    writeln!(f, "</table></div>")
}
