//! The symbols that name quantities.

use std::ops::Range;

use super::plain::{CLOSE, OPEN, Plain, SUB, SUPER, UNKNOWN, is_letter};

const LONGEST: usize = 12;
/// Characters that are subscripts even when not lowered: `v甲`, `F浮`.
const CHINESE_SUBSCRIPTS: &str = "甲乙丙丁合总浮阻拉牵物动额有水船车人地月";
/// Second letters that are subscripts rather than factors: `mA` and `FN`, but not `mg`.
const LETTER_SUBSCRIPTS: &str = "ABCDNPQ";

/// The symbol that fills `range`, without markup, unless it is only a piece of a formula.
pub fn spelled(plain: &Plain, range: Range<usize>) -> Option<String> {
    let is_operand = |char: char, spaced: bool| {
        ((is_letter(char) || char.is_ascii_digit() || char == CLOSE) && !spaced)
            || ['×', '*', '·', '/', '√', '+', '-', SUPER, SUB, OPEN, UNKNOWN].contains(&char)
    };
    let (before, after) = (plain.before(range.start, 1), plain.at(range.end));
    if is_operand(before, plain.spaced(range.start))
        || is_operand(after, plain.spaced(range.end))
        || after == '\''
    {
        return None;
    }
    let letter = range.start + usize::from(plain.at(range.start) == 'Δ');
    if range.len() > LONGEST || letter >= range.end || !is_letter(plain.at(letter)) {
        return None;
    }
    let index: Vec<char> =
        (letter + 1..range.end).map(|at| plain.at(at)).filter(|&char| char != '\'').collect();
    let is_index = match index[..] {
        [SUB, ref inner @ .., CLOSE] => inner.iter().all(|char| char.is_alphanumeric()),
        [second, ..] if is_letter(second) => {
            let is_known = plain.skip(letter, &["Ek", "Ep", "Ff", "Wf", "FT"]).is_some();
            (is_known || LETTER_SUBSCRIPTS.contains(second))
                && index[1..].iter().all(char::is_ascii_digit)
        }
        [only] if CHINESE_SUBSCRIPTS.contains(only) => true,
        _ => index.iter().all(char::is_ascii_digit),
    };
    is_index
        .then(|| range.map(|at| plain.at(at)).filter(|char| ![SUB, CLOSE].contains(char)).collect())
}

/// The symbol that is set equal to what begins at `start`.
pub fn equated(plain: &Plain, start: usize) -> Option<String> {
    let sign = start.checked_sub(1).filter(|&at| "=≈".contains(plain.at(at)))?;
    (sign.saturating_sub(LONGEST)..sign).find_map(|at| {
        // The left side of `a1:a2=1:3`, `sin θ=0.6` and `2 m=4kg` is more than its last symbol.
        let before = plain.before(at, 1);
        let in_ratio = before == ':'
            && (2..=3)
                .any(|back| is_letter(plain.before(at, back)) || plain.before(at, back) == CLOSE);
        let in_formula =
            plain.follows(at, &["sin", "cos", "tan"]) || matches!(before, CLOSE | '0'..='9');
        spelled(plain, at..sign).filter(|_| !in_formula && !in_ratio)
    })
}

/// Whether `gap` is just a word that gives a symbol its value, as in `g取10m/s²`.
pub fn is_copula(plain: &Plain, gap: Range<usize>) -> bool {
    plain.skip(gap.start, &["取", "为", "是", "约为", "均为", "等于", "大小为", "的大小为"])
        == Some(gap.end)
}
