//! Results for a spreadsheet: a row for each entity, and one for a text that has none.

use std::io;

use super::{Outcome, role, source, with_quantities};
use crate::stream::{Offsets, input::Record};

const COLUMNS: [&str; 10] =
    ["line", "id", "start", "end", "label", "text", "score", "source", "context", "note"];
const QUANTITY_COLUMNS: [&str; 6] = ["role", "symbol", "number", "unit", "si_value", "si_unit"];
/// Characters shown on each side of an entity. Repeating the whole text would be quadratic.
const CONTEXT: usize = 20;

fn columns(quantities: bool) -> impl Iterator<Item = &'static str> {
    COLUMNS.into_iter().chain(QUANTITY_COLUMNS.into_iter().filter(move |_| quantities))
}

pub fn header(quantities: bool) -> String {
    // Without a byte-order mark, Excel reads UTF-8 in the system's code page.
    format!("\u{feff}{}\n", columns(quantities).collect::<Vec<_>>().join(","))
}

pub fn write(
    out: &mut Vec<u8>,
    record: &Record,
    outcome: Outcome,
    offsets: Offsets,
    quantities: bool,
) -> io::Result<()> {
    let id = record.fields.get("id").map_or(String::new(), |id| {
        text_cell(&serde_json::from_str(id.get()).unwrap_or_else(|_| id.get().to_owned()))
    });
    let mut writer = csv::Writer::from_writer(out);
    let mut row = |cells: &[(&str, String)]| {
        let shared = [("line", record.line.to_string()), ("id", id.clone())];
        writer.write_record(columns(quantities).map(|column| {
            shared.iter().chain(cells).find(|cell| cell.0 == column).map_or("", |cell| &cell.1)
        }))
    };
    let tagged = match outcome {
        Ok(tagged) => tagged,
        Err(error) => {
            row(&[("note", format!("error: {}", error.message()))])?;
            return writer.flush();
        }
    };
    let chars: Vec<char> = tagged.text.chars().collect();
    let context = |start: usize, end: usize| {
        let around = &chars[start.saturating_sub(CONTEXT)..chars.len().min(end + CONTEXT)];
        ("context", text_cell(&String::from_iter(around)))
    };
    let contexts: Vec<_> = tagged.entities.iter().map(|it| context(it.start, it.end)).collect();
    let place = |start: usize, end: usize, text: &str| {
        vec![("start", start.to_string()), ("end", end.to_string()), ("text", text_cell(text))]
    };
    if contexts.is_empty() {
        row(&[context(0, CONTEXT)])?;
    }
    let tagged = tagged.counted_in(offsets);
    for ((entity, quantity), context) in with_quantities(&tagged).zip(contexts) {
        let mut cells = place(entity.start, entity.end, &entity.text);
        cells.extend([
            ("label", text_cell(&entity.label)),
            ("score", format!("{:.4}", entity.score)),
            ("source", source(entity).to_owned()),
            context,
        ]);
        if let Some(quantity) = quantity {
            let number =
                |number: Option<f64>| number.map(|it| format!("{it:?}")).unwrap_or_default();
            let text = |text: Option<&str>| text.map(text_cell).unwrap_or_default();
            cells.extend([
                ("role", role(quantity)),
                ("symbol", text(quantity.symbol.as_deref())),
                ("number", number(quantity.number)),
                ("unit", text(quantity.unit.as_deref())),
                ("si_value", number(quantity.si_value)),
                ("si_unit", text(quantity.si_unit)),
            ]);
        }
        row(&cells)?;
    }
    if let Some(analysis) = &tagged.analysis {
        for number in &analysis.unclaimed {
            let mut cells = place(number.start, number.end, &number.text);
            cells.push(("note", "unclaimed".to_owned()));
            row(&cells)?;
        }
        if analysis.refers_to_figure {
            row(&[("note", "refers to a figure".to_owned())])?;
        }
    }
    writer.flush()
}

/// Puts an apostrophe before what a spreadsheet would run as a formula, or rewrite as a number or a date.
pub(crate) fn text_cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let looks_numeric = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || " .,:/-+%()$eE".contains(c));
    let comes_back = text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    if is_formula || (looks_numeric && !comes_back) { format!("'{text}") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::text_cell;

    #[test]
    fn only_what_a_spreadsheet_would_alter_is_guarded() {
        for text in ["=1+1", " @SUM(A1)", "-2m/s", "\tx", "007", "1/2", "3e5", "110101199003070000"]
        {
            assert_eq!(text_cell(text), format!("'{text}"));
        }
        for text in ["北京", "v0=5m/s", "2024", "e", ""] {
            assert_eq!(text_cell(text), text);
        }
    }
}
