//! The forms that results are written in. Each text's bytes depend on no other text.

pub(super) mod csv;
mod html;
mod jsonl;
mod table;

use super::{Job, Tagged, input::Record};
use crate::{
    Error, Result, Span,
    corpus::{self, Scheme},
    mechanics::{Quantity, Role},
    page,
    tagger::{Entity, Source},
};

/// The form of `predict`'s results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OutputFormat {
    /// Each text and its entities, for reading in a terminal
    Table,
    /// One JSON object for each line of input
    Jsonl,
    /// A character and its BIO tag on each line
    Conll,
    /// One self-contained page of highlighted texts
    Html,
    /// One row for each entity, for a spreadsheet
    Csv,
}

/// A text's entities, or why its line has none.
type Outcome<'a> = std::result::Result<Tagged<'a>, &'a Error>;

const UNCLAIMED: &str = "Other numbers with units";
const FIGURE: &str = "The text refers to a figure, which may give more conditions.";

pub(super) struct Writer<'a>(&'a Job<'a>);

impl<'a> Writer<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self(job)
    }

    pub fn opening(&self) -> Vec<u8> {
        match self.0.format {
            OutputFormat::Html => page::opening("Entities").into(),
            OutputFormat::Csv => csv::header(self.0.tagger.config().quantities).into(),
            _ => Vec::new(),
        }
    }

    pub fn ending(&self) -> &'static [u8] {
        if self.0.format == OutputFormat::Html { page::ENDING.as_bytes() } else { b"" }
    }

    pub fn render(&self, record: &Record, outcome: Outcome) -> Result<Vec<u8>> {
        let Job { tagger, format, colour, offsets, .. } = *self.0;
        let mut out = Vec::new();
        match format {
            OutputFormat::Jsonl => jsonl::write(&mut out, record, outcome, offsets)?,
            OutputFormat::Table => {
                table::write(
                    &mut out,
                    record.line,
                    outcome,
                    offsets,
                    colour.then(|| tagger.labels()),
                )?;
            }
            OutputFormat::Html => html::write(&mut out, record.line, outcome, tagger.labels())?,
            OutputFormat::Csv => {
                csv::write(&mut out, record, outcome, offsets, tagger.config().quantities)?
            }
            OutputFormat::Conll => {
                let (text, entities) =
                    outcome.map_or(("", Vec::new()), |it| (it.text, it.entities));
                let spans: Vec<_> = entities.iter().map(Span::from).collect();
                corpus::write_conll(&mut out, text, &spans, Scheme::Bio)?;
            }
        }
        Ok(out)
    }
}

/// Each entity, with the quantity read from it if there is one.
fn with_quantities<'a>(
    tagged: &'a Tagged,
) -> impl Iterator<Item = (&'a Entity, Option<&'a Quantity>)> {
    let quantities = tagged.analysis.as_ref().map_or(&[][..], |analysis| &analysis.quantities);
    tagged.entities.iter().map(move |entity| {
        let found = quantities.binary_search_by_key(&entity.start, |quantity| quantity.start);
        (entity, found.ok().map(|index| &quantities[index]))
    })
}

fn source(entity: &Entity) -> &'static str {
    match entity.source {
        Source::Model => "model",
        Source::Dictionary => "dictionary",
    }
}

fn role(quantity: &Quantity) -> String {
    match (quantity.role, quantity.option) {
        (_, Some(letter)) => format!("option {letter}"),
        (Some(Role::Option), _) => "option".into(),
        (Some(Role::Given), _) => "given".into(),
        (Some(Role::Asked), _) => "asked".into(),
        (None, _) => String::new(),
    }
}

/// A quantity as a person would write it: `v0 = 72 km/h = 20 m/s`.
fn equation(quantity: &Quantity) -> String {
    let amount = |number: Option<f64>, unit: Option<&str>| {
        number
            .map(|number| format!("{} {}", short(number), unit.unwrap_or("")).trim_end().to_owned())
    };
    let stated = amount(quantity.number, quantity.unit.as_deref());
    let si = amount(quantity.si_value, quantity.si_unit).filter(|si| Some(si) != stated.as_ref());
    [quantity.symbol.clone(), stated, si].into_iter().flatten().collect::<Vec<_>>().join(" = ")
}

/// A number to ten significant digits, with an exponent only where it is very large or small.
fn short(number: f64) -> String {
    let rounded = format!("{number:.9e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_equation_gives_the_si_value_only_where_it_differs() {
        let speed = |number, unit: &str, si_value| Quantity {
            number: Some(number),
            unit: Some(unit.into()),
            si_value: Some(si_value),
            si_unit: Some("m/s"),
            ..Quantity::default()
        };
        let named =
            Quantity { symbol: Some("v0".into()), ..speed(72.0, "km/h", 20.000000000000004) };
        assert_eq!(equation(&named), "v0 = 72 km/h = 20 m/s");
        assert_eq!(equation(&speed(3e10, "m/s", 3e10)), "3e10 m/s");
    }
}
