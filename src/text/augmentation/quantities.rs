//! Respelling a problem's quantities, with span edges where the mechanics labelling rules put them.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    notation::Notation,
    pieces::{Pieces, crosses_formula_edge},
};

const QUANTITIES: [&str; 10] =
    ["DIS", "VEL", "ACC", "TIM", "MAS", "FOR", "ENE", "POW", "ANG", "FRC"];

/// Rewrites each quantity that stands in plain text or has a formula to itself, and the letters that name
/// bodies and points. What it does not understand stays as it is.
pub(super) fn respell(pieces: &mut Pieces, notation: &Notation) {
    let mut in_formula = false;
    let neighbours = pieces.gaps.iter().zip(&pieces.entities);
    let starts_in_formula: Vec<bool> = neighbours
        .map(|(gap, (text, _))| {
            let at_start = in_formula ^ crosses_formula_edge(gap);
            in_formula = at_start ^ crosses_formula_edge(text);
            at_start
        })
        .collect();
    for (index, (text, label)) in pieces.entities.iter_mut().enumerate() {
        let [before, after] = &mut pieces.gaps[index..index + 2] else { continue };
        let in_formula = starts_in_formula[index];
        let respelled = match *label {
            "OBJ" | "POS" if !in_formula => name([before, text, after], notation),
            label if QUANTITIES.contains(&label) => {
                quantity([before, text, after], label, in_formula, notation)
            }
            _ => None,
        };
        if let Some(respelled) = respelled {
            [*before, *text, *after] = respelled;
        }
    }
}

/// The delimiters and a leading `v0=` are respelled too, and stay outside the span.
fn quantity(
    [before, text, after]: [&str; 3],
    label: &str,
    in_formula: bool,
    to: &Notation,
) -> Option<[String; 3]> {
    static PLAIN_HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([A-Za-zα-ωΔ][A-Za-z0-9_₀-₉α-ω]*)[=＝]$").unwrap());
    static FORMULA_HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\$?\s*(?:([^$=]+)=\s*)?$").unwrap());
    static FORMULA_TAIL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\s*\$\$?").unwrap());
    let (head, after) = if in_formula {
        (Some(FORMULA_HEAD.captures(before)?), &after[FORMULA_TAIL.find(after)?.end()..])
    } else {
        (PLAIN_HEAD.captures(before), after)
    };
    let before = &before[..before.len() - head.as_ref().map_or(0, |head| head[0].len())];
    let symbol = match head.and_then(|head| head.get(1)) {
        Some(symbol) => to.symbol(symbol.as_str())? + "=",
        None => String::new(),
    };
    let text = to.value(text, label).or_else(|| to.symbol(text))?;
    let (open, close) = to.delimiters;
    Some([format!("{before}{open}{symbol}"), text, format!("{close}{after}")])
}

/// `物块A` and `B点` get their letters in a formula. A span may cross a delimiter, but not start or end with one.
fn name([before, text, after]: [&str; 3], to: &Notation) -> Option<[String; 3]> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\p{Han}*)([A-Za-z]{1,3})(\p{Han}*)$").unwrap());
    let (_, [noun, letters, suffix]) = NAME.captures(text)?.extract();
    let (open, close) = to.delimiters;
    let [open_before, open_inside] = if noun.is_empty() { [open, ""] } else { ["", open] };
    let [close_after, close_inside] = if suffix.is_empty() { [close, ""] } else { ["", close] };
    let text = [noun, open_inside, letters, close_inside, suffix].concat();
    Some([format!("{before}{open_before}"), text, format!("{close_after}{after}")])
}

#[cfg(test)]
mod tests {
    use super::{super::pieces::marked, *};

    #[track_caller]
    fn assert_respelled(text: &str, notation: &Notation, expected: &str) {
        let document = marked(text);
        let mut pieces = Pieces::split(&document).unwrap();
        respell(&mut pieces, notation);
        assert_eq!(pieces.join(), marked(expected));
    }

    #[test]
    fn symbols_and_delimiters_stay_outside_spans_in_both_directions() {
        let plain = "以v₀=〔VEL4m/s〕冲上θ=〔ANG37°〕的坡，质量〔MAS2m〕，求〔TIMt₁〕";
        let latex = r"以$v_0=〔VEL4\,\mathrm{m/s}〕$冲上$\theta=〔ANG37^\circ〕$的坡，质量$〔MAS2m〕$，求$〔TIMt_1〕$";
        assert_respelled(plain, &Notation::LATEX, latex);
        assert_respelled(latex, &Notation::PLAIN, plain);
    }

    #[test]
    fn names_cross_a_delimiter_but_never_end_with_one() {
        let expected = "〔OBJ物块$A〕$与$〔OBJB〕$在$〔POSO$点〕";
        assert_respelled("〔OBJ物块A〕与〔OBJB〕在〔POSO点〕", &Notation::LATEX, expected);
    }

    #[test]
    fn longer_formulas_and_other_labels_are_untouched() {
        let text = r"$〔TIM0〕\sim〔TIM2s〕$，$$x_1+x_2=〔DIS3m〕$$，$〔DIS5$ m〕，\(〔DIS5m〕\)，〔ORG3M〕，〔ENE动能〕";
        assert_respelled(text, &Notation::CHINESE, text);
    }
}
