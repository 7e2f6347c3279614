//! Numbers, in figures or in Chinese. Each reader takes a position and returns the value and where it ends.

use std::f64::consts::PI;

use super::plain::{CLOSE, OPEN, Plain, SUPER};

/// Keeps the work at each position constant, whatever the text.
const LONGEST: usize = 64;

/// Reads the unsigned number at `start`. Its value is NaN where the notation is ambiguous.
pub fn read(plain: &Plain, start: usize) -> Option<(f64, usize)> {
    let reader = Reader { plain, limit: start + LONGEST };
    let (value, end) = reader.simple(start)?;
    if let Some((numerator, end)) = plain.skip(end, &["分之"]).and_then(|at| reader.simple(at)) {
        return Some((numerator / value, end));
    }
    let term = |at| plain.skip(at, &[":", "比"]).and_then(|at| reader.simple(at));
    let Some((second, mut end)) = term(end) else { return Some((value, end)) };
    let mut ratio = value / second;
    while let Some((_, further)) = term(end) {
        (ratio, end) = (f64::NAN, further);
    }
    Some((ratio, end))
}

/// Reads a raised whole number.
pub fn exponent(plain: &Plain, start: usize) -> Option<(i32, usize)> {
    let sign = plain.skip(start, &["\u{1}-", "\u{1}+", "\u{1}"])?;
    let end = (sign..sign + 3).find(|&at| !plain.at(at).is_ascii_digit())?;
    let value = (start + 1..end).map(|at| plain.at(at)).collect::<String>().parse().ok()?;
    (plain.at(end) == CLOSE).then_some((value, end + 1))
}

fn chinese_digit(char: char) -> Option<f64> {
    match char {
        '两' => Some(2.0),
        '〇' => Some(0.0),
        _ => {
            "零一二三四五六七八九".chars().position(|digit| digit == char).map(|digit| digit as f64)
        }
    }
}

struct Reader<'a> {
    plain: &'a Plain,
    limit: usize,
}

impl Reader<'_> {
    fn at(&self, index: usize) -> char {
        if index < self.limit { self.plain.at(index) } else { ' ' }
    }

    fn simple(&self, start: usize) -> Option<(f64, usize)> {
        let (value, end) = match self.at(start) {
            '一' if self.at(start + 1) == '半' => return Some((0.5, start + 2)),
            '半' if !"径圆球".contains(self.at(start + 1)) => return Some((0.5, start + 1)),
            '百' if "分米".contains(self.at(start + 1)) => return Some((100.0, start + 1)),
            '千' if self.plain.has(start + 1, "分之") => return Some((1000.0, start + 1)),
            _ => self.product(start).or_else(|| self.chinese(start))?,
        };
        Some(match self.at(end) {
            '万' if self.at(end + 1) == '亿' => (value * 1e12, end + 2),
            '万' => (value * 1e4, end + 1),
            '亿' => (value * 1e8, end + 1),
            '个' if self.at(end + 1) == '半' && !"径圆球".contains(self.at(end + 2)) => {
                (value + 0.5, end + 2)
            }
            _ => (value, end),
        })
    }

    fn sum(&self, start: usize) -> Option<(f64, usize)> {
        let (mut total, mut end) =
            if self.at(start) == '-' { (0.0, start) } else { self.product(start)? };
        while let sign @ ('+' | '-') = self.at(end) {
            let (value, further) = self.product(end + 1)?;
            (total, end) = (if sign == '-' { total - value } else { total + value }, further);
        }
        Some((total, end))
    }

    fn product(&self, start: usize) -> Option<(f64, usize)> {
        let (mut total, mut end) = self.factor(start)?;
        let mut divided = false;
        loop {
            let next = match self.at(end) {
                // 1/2π can be read in two ways.
                '√' | 'π' => self
                    .factor(end)
                    .map(|(value, end)| (if divided { f64::NAN } else { value }, end)),
                '×' | '*' | 'x' | 'X' | '·' if self.plain.has(end + 1, "10") => {
                    self.power_of_ten(end + 1)
                }
                '/' => {
                    divided = true;
                    self.factor(end + 1).map(|(value, end)| (1.0 / value, end))
                }
                _ => None,
            };
            let Some((value, further)) = next else { return Some((total, end)) };
            (total, end) = (total * value, further);
        }
    }

    /// In `2.5×103` and `2×10-3` the exponent was probably flattened by copying, but the text doesn't say so.
    fn power_of_ten(&self, start: usize) -> Option<(f64, usize)> {
        if self.at(start + 2) == SUPER {
            return self.factor(start);
        }
        let digits = start + 2 + usize::from(self.at(start + 2) == '-');
        (start < self.limit).then(|| (f64::NAN, self.digits(digits)))
    }

    fn factor(&self, start: usize) -> Option<(f64, usize)> {
        let (value, end) = match self.at(start) {
            'π' => (PI, start + 1),
            '√' if self.at(start + 1) == '(' => {
                self.group(start + 1, ')').map(|(value, end)| (value.sqrt(), end))?
            }
            '√' => self.factor(start + 1).map(|(value, end)| (value.sqrt(), end))?,
            OPEN => self.group(start, CLOSE)?,
            // Other brackets hold item numbers and asides.
            '(' => self
                .group(start, ')')
                .filter(|&(_, end)| (start..end).any(|at| "√π".contains(self.at(at))))?,
            _ => self.decimal(start)?,
        };
        Some(
            exponent(self.plain, end).map_or((value, end), |(power, end)| (value.powi(power), end)),
        )
    }

    fn group(&self, start: usize, close: char) -> Option<(f64, usize)> {
        self.sum(start + 1)
            .filter(|&(_, end)| self.at(end) == close)
            .map(|(value, end)| (value, end + 1))
    }

    /// The end of the unbroken run of digits at `start`.
    fn digits(&self, start: usize) -> usize {
        let continues =
            |at| self.at(at).is_ascii_digit() && (at == start || !self.plain.spaced(at));
        (start..self.limit).find(|&at| !continues(at)).unwrap_or(self.limit.max(start))
    }

    fn decimal(&self, start: usize) -> Option<(f64, usize)> {
        let mut end = Some(self.digits(start)).filter(|&end| end > start)?;
        let padded = self.at(start) == '0' && end > start + 1;
        // The end of the digits that follow `mark` without a space.
        let after = |at: usize, mark: &str| {
            let first = self.plain.skip(at, &[mark])?;
            Some(self.digits(first))
                .filter(|&end| end > first && !(at..=first).any(|at| self.plain.spaced(at)))
        };
        if end - start <= 3 && self.at(start) != '0' {
            // Thousands are set off by commas or by spaces.
            while after(end, ",") == Some(end + 4) {
                end += 4;
            }
            while self.plain.spaced(end) && self.digits(end) == end + 3 {
                end += 3;
            }
        }
        end = after(end, ".").unwrap_or(end);
        end = ["e", "e-", "e+"].iter().find_map(|mark| after(end, mark)).unwrap_or(end);
        let value = (start..end)
            .map(|at| self.at(at))
            .filter(|&char| char != ',')
            .collect::<String>()
            .parse()
            .ok()?;
        Some((if padded { f64::NAN } else { value }, end))
    }

    fn chinese(&self, start: usize) -> Option<(f64, usize)> {
        let (mut total, mut section, mut digit) = (0.0, 0.0, None);
        // The last place named; the next must be lower.
        let mut place = f64::INFINITY;
        let mut end = start;
        loop {
            let char = self.at(end);
            let named = [('十', 1e1), ('百', 1e2), ('千', 1e3), ('万', 1e4)]
                .iter()
                .find(|(name, _)| *name == char);
            match (chinese_digit(char), named.map(|&(_, size)| size)) {
                (Some(value), _) if digit.is_none() || (digit == Some(0.0) && end > start + 1) => {
                    digit = Some(value)
                }
                (_, Some(1e4)) if end > start && total == 0.0 => {
                    (total, section, place) =
                        ((section + digit.take().unwrap_or(0.0)) * 1e4, 0.0, 1e4);
                }
                // 两千米 is two kilometres, but 两万五千米 has its 千 in the number.
                (_, Some(1e3)) if total == 0.0 && "米克瓦焦牛帕".contains(self.at(end + 1)) =>
                {
                    break;
                }
                (_, Some(size)) if size < place.min(1e4) && (digit.is_some() || size == 10.0) => {
                    (section, place) = (section + digit.take().unwrap_or(1.0) * size, size);
                }
                _ => break,
            }
            end += 1;
        }
        if end == start {
            return None;
        }
        // 一百五 is 150 in speech, and 几十 is no number at all.
        let colloquial =
            digit.is_some() && place.is_finite() && place > 10.0 && self.at(end - 2) != '零';
        let vague = self.at(start) == '十' && "几数".contains(self.plain.before(start, 1));
        let mut value =
            if colloquial || vague { f64::NAN } else { total + section + digit.unwrap_or(0.0) };
        if self.at(end) == '点' && chinese_digit(self.at(end + 1)).is_some() {
            let mut size = 1.0;
            end += 1;
            while let Some(digit) = chinese_digit(self.at(end)) {
                size /= 10.0;
                (value, end) = (value + digit * size, end + 1);
            }
        }
        Some((value, end))
    }
}
