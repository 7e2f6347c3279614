//! Turns the entities of a mechanics problem into its conditions: values, units, symbols and roles.
//!
//! The text is stripped of markup (`plain.rs`) and every number in it is read to its full extent (`literal.rs`),
//! without regard to the entities. An entity has a value only if it coincides with one of those readings, so a
//! span that the model cut short can't give a wrong one.

mod analysis;
mod literal;
mod number;
mod plain;
mod role;
mod symbol;
#[cfg(test)]
mod tests;
mod unit;

use std::ops::Range;

pub use analysis::{Analysis, Quantity, Role, Unclaimed};
use literal::Literal;
use plain::Plain;
use role::Layout;
use unit::Kind;

use crate::tagger::Entity;

/// Reads the quantities among the `entities` of `text`, which are in order of position and carry the mechanics labels.
pub fn analyse(text: &str, entities: &[Entity]) -> Analysis {
    let chars: Vec<char> = text.chars().collect();
    let mut plain = Plain::new(&chars);
    let layout = Layout::take(&mut plain);
    let literals = literal::scan(&plain);
    let mut claimed = vec![false; literals.len()];
    let mut quantities: Vec<Quantity> = Vec::new();
    let mut previous_end = 0;

    for entity in entities {
        let Some(kind) = Kind::of(&entity.label) else { continue };
        let range = plain.range_of(entity.start..entity.end);
        let first = literals.partition_point(|literal| literal.range.start < range.start);
        let count =
            literals[first..].iter().take_while(|literal| literal.range.end <= range.end).count();
        claimed[first..first + count].fill(true);

        let mut quantity = Quantity {
            start: entity.start,
            end: entity.end,
            label: entity.label.clone(),
            text: entity.text.clone(),
            ..Quantity::default()
        };
        if let Some(literal) = literals.get(first).filter(|literal| literal.range == range) {
            fill_value(&mut quantity, literal, kind);
        }
        let own_symbol = symbol::spelled(&plain, range.clone());
        (quantity.role, quantity.option) =
            layout.role(&plain, &range, own_symbol.is_some(), count > 0);
        quantity.symbol =
            own_symbol.or_else(|| symbol::equated(&plain, range.start)).or_else(|| {
                let name = quantities
                    .last()
                    .filter(|name| name.label == entity.label && name.number.is_none())?;
                name.symbol.clone().filter(|_| symbol::is_copula(&plain, previous_end..range.start))
            });
        previous_end = range.end;
        quantities.push(quantity);
    }

    let unclaimed = (literals.iter().zip(claimed))
        .filter(|(literal, claimed)| !claimed && literal.is_measurement())
        .map(|(literal, _)| {
            let Range { start, end } = with_braces(&chars, plain.origin_of(&literal.range));
            Unclaimed { start, end, text: chars[start..end].iter().collect() }
        })
        .collect();
    Analysis { quantities, unclaimed, refers_to_figure: refers_to_figure(text) }
}

/// Widens `span` over the adjacent braces that pair with its own, so that it is whole LaTeX.
fn with_braces(chars: &[char], span: Range<usize>) -> Range<usize> {
    let (mut unopened, mut unclosed) = (0, 0);
    for char in &chars[span.clone()] {
        match char {
            '{' => unclosed += 1,
            '}' if unclosed > 0 => unclosed -= 1,
            '}' => unopened += 1,
            _ => {}
        }
    }
    let before = chars[..span.start].iter().rev().take(unopened).take_while(|&&char| char == '{');
    let after = chars[span.end..].iter().take(unclosed).take_while(|&&char| char == '}');
    span.start - before.count()..span.end + after.count()
}

fn fill_value(quantity: &mut Quantity, literal: &Literal, kind: Kind) {
    let Some((number, unit)) = literal.value_as(kind) else { return };
    quantity.number = rounded(number);
    quantity.si_value = rounded(number * unit.as_ref().map_or(1.0, |unit| unit.scale));
    quantity.si_unit = kind.si_unit.filter(|_| quantity.si_value.is_some());
    quantity.unit = unit.map(|unit| unit.name).filter(|name| !name.is_empty());
}

/// Drops the noise of binary arithmetic, so that 72 km/h is 20 m/s exactly.
fn rounded(value: f64) -> Option<f64> {
    format!("{value:.13e}").parse().ok().filter(|value: &f64| value.is_finite())
}

fn refers_to_figure(text: &str) -> bool {
    const POINTERS: [&str; 9] =
        ["如表", "下表", "见表", "表中", "右表", "表格", "<img", "![", "\\includegraphics"];
    let is_figure = |at: usize| {
        let (before, after) = (&text[..at], &text[at + '图'.len_utf8()..]);
        !before.ends_with(['试', '企', '力', '地', '蓝']) && !after.starts_with(['书', '钉', '案'])
    };
    text.match_indices('图').any(|(at, _)| is_figure(at))
        || POINTERS.iter().any(|pointer| text.contains(pointer))
}
