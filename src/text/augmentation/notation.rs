//! The ways in which mechanics problems write a value or a symbol.

use std::sync::LazyLock;

use rand::rngs::StdRng;
use regex::Regex;

use super::pick;
use crate::text::class::plain_form;

/// The label, symbol and Chinese name of each unit. The label tells 2 metres from twice the mass m.
#[rustfmt::skip]
const UNITS: [(&str, &str, &str); 24] = [
    ("DIS", "m", "米"), ("DIS", "cm", "厘米"), ("DIS", "mm", "毫米"), ("DIS", "km", "千米"),
    ("VEL", "m/s", "米每秒"), ("VEL", "cm/s", "厘米每秒"), ("VEL", "km/s", "千米每秒"), ("VEL", "km/h", "千米每小时"),
    ("ACC", "m/s2", "米每二次方秒"), ("ACC", "N/kg", "牛每千克"),
    ("TIM", "s", "秒"), ("TIM", "ms", "毫秒"), ("TIM", "min", "分钟"), ("TIM", "h", "小时"),
    ("MAS", "kg", "千克"), ("MAS", "g", "克"), ("MAS", "t", "吨"),
    ("FOR", "N", "牛"), ("FOR", "kN", "千牛"),
    ("ENE", "J", "焦"), ("ENE", "kJ", "千焦"),
    ("POW", "W", "瓦"), ("POW", "kW", "千瓦"),
    ("ANG", "°", "度"),
];

const GREEK: [(&str, &str); 4] =
    [("α", r"\alpha"), ("β", r"\beta"), ("θ", r"\theta"), ("μ", r"\mu")];

/// Stands for Unicode's raised or lowered digits in place of a template.
const SMALL_DIGITS: &str = "";

/// One author's habits. In the templates `@` is the base and `#` its exponent or index.
pub(super) struct Notation {
    /// What opens and closes a formula; empty outside LaTeX.
    pub delimiters: (&'static str, &'static str),
    chinese_units: bool,
    before_unit: &'static str,
    upright: &'static str,
    /// Whether `upright` goes around each letter group rather than the whole unit.
    upright_apart: bool,
    slash: &'static str,
    power: &'static str,
    index: &'static str,
    degree: &'static str,
    times: &'static str,
}

impl Notation {
    pub const PLAIN: Self = Self {
        delimiters: ("", ""),
        chinese_units: false,
        before_unit: "",
        upright: "@",
        upright_apart: false,
        slash: "/",
        power: SMALL_DIGITS,
        index: SMALL_DIGITS,
        degree: "°",
        times: "×",
    };
    pub const CHINESE: Self = Self { chinese_units: true, ..Self::PLAIN };
    pub const HTML: Self = Self { power: "@<sup>#</sup>", index: "@<sub>#</sub>", ..Self::PLAIN };
    pub const LATEX: Self = Self {
        delimiters: ("$", "$"),
        before_unit: r"\,",
        upright: r"\mathrm{@}",
        power: "@^{#}",
        index: "@_#",
        degree: r"^\circ",
        times: r"\times",
        ..Self::PLAIN
    };

    pub fn draw(rng: &mut StdRng) -> Self {
        match pick(rng, &["plain", "plain", "chinese", "html", "latex", "latex", "latex", "latex"])
        {
            "plain" => Self {
                before_unit: pick(rng, &["", " "]),
                slash: pick(rng, &["/", "/", "／"]),
                power: pick(rng, &[SMALL_DIGITS, "@#", "@#", "@^#"]),
                index: pick(rng, &[SMALL_DIGITS, "@#", "@#", "@_#"]),
                ..Self::PLAIN
            },
            "chinese" => Self { index: "@#", ..Self::CHINESE },
            "html" => Self { before_unit: pick(rng, &["", "", " ", "&nbsp;"]), ..Self::HTML },
            _ => Self {
                delimiters: pick(
                    rng,
                    &[("$", "$"), ("$$", "$$"), (" $", "$ "), ("$ ", " $"), (" $ ", " $ ")],
                ),
                before_unit: pick(rng, &["", "", " ", r"\,", r"\ ", r" \ ", "~"]),
                upright: pick(
                    rng,
                    &["@", "@", "{@}", r"\mathrm{@}", r"\mathrm{~@}", r"\text{@}", r"{\rm @}"],
                ),
                upright_apart: pick(rng, &[false, true]),
                slash: pick(rng, &["/", "/", " / "]),
                power: pick(rng, &["@^#", "@^{#}", "@ ^{#}", "{{@}^{#}}"]),
                index: pick(rng, &["@_#", "@_{#}", "{{@}_{#}}"]),
                degree: pick(rng, &[r"^\circ", r"^{\circ}", r" ^{\circ}", r"{}^\circ"]),
                times: pick(rng, &[r"\times", r" \times "]),
                ..Self::LATEX
            },
        }
    }

    /// Respells a number, alone or with a unit that suits `label`.
    pub fn value(&self, text: &str, label: &str) -> Option<String> {
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(-?[0-9]+(?:\.[0-9]+)?)(?:×10\^?(-?[1-9][0-9]?))?(\D.*)?$").unwrap()
        });
        let text = bare(text);
        let parts = VALUE.captures(&text)?;
        let mut value = parts[1].to_owned();
        if let Some(exponent) = parts.get(2) {
            value = value + self.times + &self.raise("10", exponent.as_str());
        }
        let Some(written) =
            parts.get(3).map(|unit| unit.as_str().replace('^', "").replace("/秒", "每秒"))
        else {
            return Some(value);
        };
        let (_, unit, name) = UNITS
            .into_iter()
            .find(|row| row.0 == label && (row.1 == written || row.2 == written))?;
        Some(match unit {
            _ if self.chinese_units => value + name,
            "°" => value + self.degree,
            _ => value + self.before_unit + &self.unit(unit),
        })
    }

    /// Respells a letter with its coefficient and index, if it has them.
    pub fn symbol(&self, text: &str) -> Option<String> {
        static SYMBOL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([0-9]*)([A-Za-zαβθμ])(?:_?([0-9])|_([A-Za-z]))?$").unwrap()
        });
        let text = bare(text);
        let parts = SYMBOL.captures(&text)?;
        let command =
            GREEK.iter().find(|greek| greek.0 == &parts[2] && !self.delimiters.0.is_empty());
        let letter = command.map_or(&parts[2], |greek| greek.1);
        Some(match parts.get(3).or(parts.get(4)) {
            Some(index) => {
                parts[1].to_owned() + &attach(self.index, letter, index.as_str(), "₀₁₂₃₄₅₆₇₈₉₋")
            }
            None => parts[1].to_owned() + letter,
        })
    }

    fn unit(&self, unit: &str) -> String {
        let [around_each, around_all] =
            if self.upright_apart { [self.upright, "@"] } else { ["@", self.upright] };
        let factors = unit.split('/').map(|factor| match factor.strip_suffix('2') {
            Some(base) => self.raise(&around_each.replace('@', base), "2"),
            None => around_each.replace('@', factor),
        });
        around_all.replace('@', &factors.collect::<Vec<_>>().join(self.slash))
    }

    fn raise(&self, base: &str, exponent: &str) -> String {
        // Without braces, LaTeX raises only one character.
        let template = if self.power == "@^#" && exponent.len() > 1 { "@^{#}" } else { self.power };
        attach(template, base, exponent, "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
    }
}

fn attach(template: &str, base: &str, script: &str, small_digits: &str) -> String {
    if template != SMALL_DIGITS {
        return template.replace('@', base).replace('#', script);
    }
    let small =
        |c| "0123456789-".find(c).and_then(|index| small_digits.chars().nth(index)).unwrap_or(c);
    base.chars().chain(script.chars().map(small)).collect()
}

/// The text without its typesetting: `{10\,\mathrm{m/s^{2}}}` gives `10m/s^2`.
fn bare(text: &str) -> String {
    static TYPESETTING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:mathrm|text|rm|[,; ])|[{}~\s]").unwrap());
    // A caret keeps `10³` and `v²` from being read as 103 and as v with an index.
    static RAISED: LazyLock<Regex> = LazyLock::new(|| Regex::new("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+").unwrap());
    let plain: String = RAISED.replace_all(text, "^$0").chars().map(plain_form).collect();
    let commands = GREEK.into_iter().chain([("×", r"\times"), ("°", r"^\circ"), ("-", "−")]);
    commands.fold(TYPESETTING.replace_all(&plain, "").into_owned(), |text, (sign, command)| {
        text.replace(command, sign)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_value_gives_every_other() {
        let notations = [Notation::PLAIN, Notation::LATEX, Notation::CHINESE, Notation::HTML];
        let expected = ["4m/s²", r"4\,\mathrm{m/s^{2}}", "4米每二次方秒", "4m/s<sup>2</sup>"];
        for text in [
            "4m/s²",
            "4 m/s2",
            "４ｍ／ｓ２",
            r"4\,\mathrm{m/s^2}",
            "4{m/}{{{s}}^{2}}",
            "4米每二次方秒",
        ] {
            assert_eq!(
                notations.each_ref().map(|notation| notation.value(text, "ACC").unwrap()),
                expected
            );
        }
    }

    #[test]
    fn powers_of_ten_keep_their_value() {
        assert_eq!(
            Notation::LATEX.value("1.5×10⁻³kg", "MAS").unwrap(),
            r"1.5\times10^{-3}\,\mathrm{kg}"
        );
        assert_eq!(
            Notation::PLAIN.value(r"-2 \times 10^{4} \mathrm{~N}", "FOR").unwrap(),
            "-2×10⁴N"
        );
        assert_eq!(Notation::PLAIN.value("10³kg", "MAS"), None);
    }

    #[test]
    fn symbols_are_not_taken_for_units_nor_powers_for_indices() {
        assert_eq!(Notation::CHINESE.value("2m", "MAS"), None);
        assert_eq!(Notation::HTML.symbol("2{{m}_{0}}").unwrap(), "2m<sub>0</sub>");
        assert_eq!(Notation::LATEX.symbol("μ₁").unwrap(), r"\mu_1");
        assert_eq!(Notation::PLAIN.symbol("v²"), None);
    }
}
