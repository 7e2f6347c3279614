//! Finds every number in a text, with its sign and unit, and judges whether it can be trusted.

use std::ops::Range;

use super::{
    number,
    plain::{CLOSE, OPEN, Plain, SUB, SUPER, UNKNOWN, is_letter},
    unit::{ANGLE, Kind, LENGTH, PURE, SPEED, TIME, Unit},
};

const FUNCTIONS: [&str; 3] = ["sin", "cos", "tan"];
const SPEED_PER_HOUR: [&str; 7] =
    ["时速", "时速为", "时速是", "时速达", "时速约", "时速达到", "时速可达"];

/// A number as far as it reaches.
#[derive(Debug)]
pub struct Literal {
    pub range: Range<usize>,
    /// NaN when in doubt.
    number: f64,
    unit: Option<Unit>,
    /// The unit at the other end of a range: the `s` of `2~4s`.
    shared_unit: Option<Unit>,
    /// Whether it is only a piece of a symbol or formula.
    embedded: bool,
    in_chinese: bool,
    has_pi: bool,
    /// Whether it follows 时速, which makes a length a speed.
    hourly: bool,
}

impl Literal {
    /// The number and unit, if they are beyond doubt and measure `kind`. Zero needs no unit.
    pub fn value_as(&self, kind: Kind) -> Option<(f64, Option<Unit>)> {
        if self.embedded || !self.number.is_finite() {
            return None;
        }
        let shared_unit = self.shared_unit.clone().filter(|unit| unit.dimension == kind.dimension);
        let unit = match self.unit.clone().or(shared_unit) {
            Some(unit) if self.hourly && unit.dimension == LENGTH && kind.dimension == SPEED => {
                unit.per(&Unit::named("h")?)
            }
            Some(unit) => unit,
            None if self.has_pi && kind.dimension == ANGLE => Unit::named("rad")?,
            None => {
                return (self.number == 0.0 || kind.dimension == PURE)
                    .then_some((self.number, None));
            }
        };
        (unit.dimension == kind.dimension).then_some((self.number, Some(unit)))
    }

    /// Whether it has a unit, and is neither a date nor a turn of phrase such as 一度.
    pub fn is_measurement(&self) -> bool {
        self.unit.as_ref().is_some_and(|unit| match unit.name.as_str() {
            _ if self.embedded => false,
            "year" => !self.in_chinese && self.number < 1000.0,
            "°" | "d" | "L" | "成" => !self.in_chinese,
            _ => true,
        })
    }
}

/// The literals of a text, in order.
pub fn scan(plain: &Plain) -> Vec<Literal> {
    let mut literals: Vec<Literal> = Vec::new();
    let mut at = 0;
    while at < plain.len() {
        let follows_number = literals.last().is_some_and(|last| last.range.end == at);
        let Some(mut literal) = read(plain, at, follows_number) else {
            at += 1;
            continue;
        };
        literal.embedded = is_embedded(plain, &literal, literals.last());
        if let Some(previous) = literals.last_mut() {
            relate(plain, previous, &mut literal);
        }
        at = literal.range.end;
        literals.push(literal);
    }
    if has_flattened_exponents(plain) {
        // Where exponents were lost, 104N may well be 10⁴ N. 108 km/h is simply a common speed.
        let suspect = |literal: &&mut Literal| {
            plain.has(literal.range.start, "10")
                && (102..=109).any(|number| literal.number == f64::from(number))
                && literal.unit.as_ref().is_none_or(|unit| unit.name != "km/h")
        };
        literals.iter_mut().filter(suspect).for_each(|literal| literal.number = f64::NAN);
    }
    literals
}

fn has_flattened_exponents(plain: &Plain) -> bool {
    (0..plain.len()).any(|at| {
        plain.skip(at, &["×10", "*10", "m/s"]).is_some_and(|end| plain.at(end).is_ascii_digit())
    })
}

fn read(plain: &Plain, start: usize, follows_number: bool) -> Option<Literal> {
    // 每秒5米 names its divisor first.
    let divisor = plain.skip(start, &["每"]).and_then(|at| Unit::power(plain, at, false));
    let mut at = divisor.as_ref().map_or(start, |&(_, end)| end);
    let is_operator = (follows_number || is_letter(plain.before(at, 1)))
        && (!plain.spaced(at) || plain.spaced(at + 1));
    let sign = plain.at(at);
    at += usize::from(sign == '负' || ("+-".contains(sign) && !is_operator));
    let (mut number, number_end) = number::read(plain, at)?;
    let in_chinese = plain.at(at) > '\u{3000}';

    let (mut unit, mut end) = match unit_after(plain, number, number_end, in_chinese) {
        Some((unit, end)) => (Some(unit), end),
        None => (None, number_end),
    };
    // 3分20秒 and 1h30min are counted in their last unit.
    let first_end = end;
    while let Some((part, smaller, further)) =
        unit.as_ref().and_then(|unit| smaller_time(plain, unit, end))
    {
        number = number * unit.map_or(f64::NAN, |unit| unit.scale) / smaller.scale + part;
        (unit, end) = (Some(smaller), further);
    }
    if first_end == number_end + 1 && "时分".contains(plain.at(number_end)) {
        if end == first_end {
            // Alone, these mean "when" and "marks".
            (unit, end) = (None, number_end);
        } else if plain.at(number_end) == '时' {
            // A time of day.
            number = f64::NAN;
        }
    }
    if let Some((divisor, _)) = divisor {
        unit = Some(unit?.per(&divisor));
    }
    Some(Literal {
        range: start..end,
        number: if "-负".contains(sign) { -number } else { number },
        unit,
        shared_unit: None,
        embedded: false,
        in_chinese,
        has_pi: (at..number_end).any(|at| plain.at(at) == 'π'),
        hourly: plain.follows(start, &SPEED_PER_HOUR),
    })
}

fn unit_after(plain: &Plain, number: f64, at: usize, in_chinese: bool) -> Option<(Unit, usize)> {
    // In `5~m` the tilde is TeX's space; in `0~t` it makes a range.
    let at = at + usize::from(plain.at(at) == '~' && number != 0.0);
    let (unit, end) = Unit::read(plain, at)?;
    // 转 alone is more often the verb, as in 三分之一转化为.
    let is_verb = plain.at(at) == '转' && end == at + 1;
    let is_symbol = starts_next_value(plain, at) || (in_chinese && is_letter(plain.at(at)));
    (!is_verb && !is_symbol).then_some((unit, end))
}

/// Whether the letter at `at` is like the `g` of `μ=0.2 g=10m/s²`.
fn starts_next_value(plain: &Plain, at: usize) -> bool {
    plain.spaced(at) && plain.skip(at, &["g=", "g取"]).is_some()
}

fn smaller_time(plain: &Plain, unit: &Unit, at: usize) -> Option<(f64, Unit, usize)> {
    if unit.dimension != TIME {
        return None;
    }
    let (part, end) = number::read(plain, plain.skip(at, &["零", "又"]).unwrap_or(at))?;
    let (smaller, end) = Unit::read(plain, end)?;
    (smaller.dimension == TIME && smaller.scale < unit.scale).then_some((part, smaller, end))
}

/// Whether what stands on either side belongs to the same expression.
fn is_embedded(plain: &Plain, literal: &Literal, previous: Option<&Literal>) -> bool {
    const BINDING: [char; 13] =
        ['×', '*', '·', '/', '÷', '√', 'π', '+', '±', SUPER, SUB, OPEN, UNKNOWN];
    let Range { start, end } = literal.range;
    let (before, after) = (plain.before(start, 1), plain.at(end));
    let left = match before {
        _ if literal.in_chinese => plain.follows(start, &["分之"]),
        '-' => previous.is_none_or(|previous| previous.range.end + 1 != start),
        // A decimal point, unless it ends a sentence. OCR turns 1 and 0 into l and O.
        '.' => {
            !plain.spaced(start)
                && (plain.spaced(start - 1) || "lO=".contains(plain.before(start, 2)))
        }
        CLOSE => !plain.spaced(start),
        _ if is_letter(before) => !plain.spaced(start) && !plain.follows(start, &FUNCTIONS),
        _ => BINDING.contains(&before) || plain.follows(start, &["分之"]),
    };
    let right = match after {
        '多' | '余' | '几' => literal.unit.is_none() && literal.number != 0.0,
        '每' => plain.skip(end, &["每隔", "每个", "每次"]).is_none() && literal.number != 0.0,
        _ if plain.at(end - 1) > '\u{3000}' => after == '/',
        _ if starts_next_value(plain, end) => false,
        _ if is_letter(after) => {
            (literal.unit.is_none() || !plain.spaced(end)) && plain.skip(end, &FUNCTIONS).is_none()
        }
        // The 1 of 1:(√2-1) is read with its ratio; that of 1:k is not.
        ':' => literal.unit.is_none(),
        _ => BINDING.contains(&after) || matches!(after, CLOSE | '\''),
    };
    left || right
}

/// Reads two neighbours together: they may be a range, or the pieces of one number.
fn relate(plain: &Plain, first: &mut Literal, second: &mut Literal) {
    let gap = first.range.end..second.range.start;
    let same_script = first.in_chinese == second.in_chinese;
    let broken = match (gap.len(), plain.at(gap.start)) {
        // 10 000 m, 三四米
        (0, _) if first.unit.is_none() => same_script,
        // 一米八, 9秒58, 两米半, 30°15′
        (0, _) if plain.spaced(gap.start) => false,
        (0, _) => {
            !second.in_chinese || (second.unit.is_none() && plain.before(gap.start, 1) > '\u{3000}')
        }
        // 0. 5 m, 2点5米
        (1, '.' | '点') => first.unit.is_none() && same_script,
        (1, '~' | '-' | '至' | '到') if first.unit.is_none() => {
            first.shared_unit =
                second.unit.clone().filter(|_| first.number < second.number && !second.embedded);
            // 10-3s has lost its exponent.
            plain.at(gap.start) == '-' && first.number >= second.number
        }
        _ => false,
    };
    if broken {
        (first.number, second.number) = (f64::NAN, f64::NAN);
    }
}
