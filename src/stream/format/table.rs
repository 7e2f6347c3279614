//! Results for a terminal: the text with its entities in colour, and a row for each.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{FIGURE, Outcome, UNCLAIMED, equation, role, source, with_quantities};
use crate::{
    page::label_number,
    stream::Offsets,
    tagger::Source,
    terminal::{columns, padded, printable},
};

/// A longer cell overhangs, rather than widening every row.
const WIDEST_COLUMN: usize = 40;

const COLOURS: [AnsiColor; 12] = {
    use AnsiColor::*;
    [
        Cyan,
        Yellow,
        Green,
        Magenta,
        Red,
        Blue,
        BrightCyan,
        BrightYellow,
        BrightGreen,
        BrightMagenta,
        BrightRed,
        BrightBlue,
    ]
};

/// `palette` holds the model's labels when colour is wanted.
pub fn write(
    out: &mut Vec<u8>,
    line: usize,
    outcome: Outcome,
    offsets: Offsets,
    palette: Option<&[String]>,
) -> io::Result<()> {
    if line > 1 {
        writeln!(out)?;
    }
    let tagged = match outcome {
        Ok(tagged) => tagged,
        Err(error) => return writeln!(out, "error on line {line}: {}", printable(error.message())),
    };
    let colour = |label: &str| {
        palette.map_or(Style::new(), |labels| {
            COLOURS[label_number(label, labels) % COLOURS.len()].on_default()
        })
    };
    for (piece, entity) in tagged.pieces() {
        let style = match entity {
            Some(entity) if palette.is_some() => colour(&entity.label).underline(),
            _ => Style::new(),
        };
        write!(out, "{style}{}{style:#}", printable(piece))?;
    }
    writeln!(out)?;

    let tagged = tagged.counted_in(offsets);
    let rows: Vec<_> = with_quantities(&tagged)
        .map(|(entity, quantity)| {
            let score = match entity.source {
                Source::Model => format!("{:.2}", entity.score),
                Source::Dictionary => source(entity).to_owned(),
            };
            let place = format!("{}..{}", entity.start, entity.end);
            let [role, equation] =
                [role, equation].map(|cell| quantity.map(cell).unwrap_or_default());
            [place, entity.label.clone(), entity.text.clone(), score, role, equation]
        })
        .collect();
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter().map(|row| columns(&row[column])).max().unwrap_or(0).min(WIDEST_COLUMN)
    });
    for row in &rows {
        let [place, label, rest @ ..]: [String; 6] =
            std::array::from_fn(|i| padded(&row[i], widths[i]));
        let style = colour(&row[1]);
        writeln!(out, "  {place}  {style}{label}{style:#}  {}", rest.join("  ").trim_end())?;
    }
    if rows.is_empty() {
        writeln!(out, "  (no entities)")?;
    }
    if let Some(analysis) = &tagged.analysis {
        let unclaimed: Vec<_> = analysis.unclaimed.iter().map(|it| printable(&it.text)).collect();
        if !unclaimed.is_empty() {
            writeln!(out, "  {UNCLAIMED}: {}", unclaimed.join(", "))?;
        }
        if analysis.refers_to_figure {
            writeln!(out, "  {FIGURE}")?;
        }
    }
    Ok(())
}
