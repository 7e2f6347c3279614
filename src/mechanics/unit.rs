//! Units and their dimensions.

use std::f64::consts::PI;

use super::{
    number,
    plain::{Plain, is_letter},
};

/// Powers of length, mass, time, angle, and anything foreign to mechanics.
pub type Dimension = [i32; 5];

pub const PURE: Dimension = [0; 5];
pub const LENGTH: Dimension = [1, 0, 0, 0, 0];
pub const TIME: Dimension = [0, 0, 1, 0, 0];
pub const SPEED: Dimension = [1, 0, -1, 0, 0];
pub const ANGLE: Dimension = [0, 0, 0, 1, 0];
const MASS: Dimension = [0, 1, 0, 0, 0];
const ACCELERATION: Dimension = [1, 0, -2, 0, 0];
const FORCE: Dimension = [1, 1, -2, 0, 0];
const ENERGY: Dimension = [2, 1, -2, 0, 0];
const POWER: Dimension = [2, 1, -3, 0, 0];
const PRESSURE: Dimension = [-1, 1, -2, 0, 0];
const VOLUME: Dimension = [3, 0, 0, 0, 0];
const FOREIGN: Dimension = [0, 0, 0, 0, 1];

/// The size of a unit that has more than one.
const VARIES: f64 = f64::NAN;

/// The usual spelling, the other spellings, the size in SI units and the dimension.
const UNITS: &[(&str, &[&str], f64, Dimension)] = &[
    ("m", &["米", "公尺"], 1.0, LENGTH),
    ("km", &["Km", "KM", "千米", "公里"], 1e3, LENGTH),
    ("dm", &["分米"], 0.1, LENGTH),
    ("cm", &["厘米", "公分"], 1e-2, LENGTH),
    ("mm", &["毫米"], 1e-3, LENGTH),
    ("μm", &["微米"], 1e-6, LENGTH),
    ("nm", &["纳米"], 1e-9, LENGTH),
    ("nmi", &["海里"], 1852.0, LENGTH),
    ("AU", &["天文单位"], 1.495978707e11, LENGTH),
    ("ly", &["光年"], 9.4607304725808e15, LENGTH),
    ("kg", &["Kg", "KG", "千克", "公斤"], 1.0, MASS),
    ("g", &["克"], 1e-3, MASS),
    ("mg", &["毫克"], 1e-6, MASS),
    ("t", &["吨"], 1e3, MASS),
    ("斤", &[], 0.5, MASS),
    ("s", &["S", "秒", "秒钟"], 1.0, TIME),
    ("ms", &["毫秒"], 1e-3, TIME),
    ("μs", &["微秒"], 1e-6, TIME),
    ("min", &["分钟", "分"], 60.0, TIME),
    ("刻钟", &[], 900.0, TIME),
    ("h", &["小时", "个小时", "时"], 3600.0, TIME),
    ("d", &["天"], 86400.0, TIME),
    ("month", &["个月"], VARIES, TIME),
    ("year", &["年"], VARIES, TIME),
    ("N", &["牛", "牛顿"], 1.0, FORCE),
    ("kN", &["KN", "千牛"], 1e3, FORCE),
    ("mN", &["毫牛"], 1e-3, FORCE),
    ("J", &["焦", "焦耳"], 1.0, ENERGY),
    ("kJ", &["KJ", "千焦"], 1e3, ENERGY),
    ("MJ", &["兆焦"], 1e6, ENERGY),
    ("kWh", &["千瓦时"], 3.6e6, ENERGY),
    ("eV", &[], 1.602176634e-19, ENERGY),
    ("W", &["w", "瓦", "瓦特"], 1.0, POWER),
    ("kW", &["kw", "KW", "Kw", "千瓦"], 1e3, POWER),
    ("MW", &["兆瓦"], 1e6, POWER),
    ("hp", &["马力"], VARIES, POWER),
    ("°", &["度"], PI / 180.0, ANGLE),
    ("rad", &["弧度"], 1.0, ANGLE),
    ("", &["倍"], 1.0, PURE),
    ("%", &[], 0.01, PURE),
    ("成", &[], 0.1, PURE),
    ("Pa", &["帕", "帕斯卡"], 1.0, PRESSURE),
    ("kPa", &["千帕"], 1e3, PRESSURE),
    ("MPa", &["兆帕"], 1e6, PRESSURE),
    ("L", &["升"], 1e-3, VOLUME),
    ("mL", &["ml", "毫升"], 1e-6, VOLUME),
    ("Hz", &["赫兹"], 1.0, [0, 0, -1, 0, 0]),
    ("r", &["转"], VARIES, FOREIGN),
    ("°C", &["摄氏度"], VARIES, FOREIGN),
    ("V", &[], VARIES, FOREIGN),
    ("Ω", &[], VARIES, FOREIGN),
];

/// What a label measures.
#[derive(Clone, Copy)]
pub struct Kind {
    pub dimension: Dimension,
    pub si_unit: Option<&'static str>,
}

impl Kind {
    /// The kind of `label`, if it is a quantity's.
    pub fn of(label: &str) -> Option<Self> {
        let (dimension, si_unit) = match label {
            "DIS" => (LENGTH, "m"),
            "VEL" => (SPEED, "m/s"),
            "ACC" => (ACCELERATION, "m/s²"),
            "TIM" => (TIME, "s"),
            "MAS" => (MASS, "kg"),
            "FOR" => (FORCE, "N"),
            "ENE" => (ENERGY, "J"),
            "POW" => (POWER, "W"),
            "ANG" => (ANGLE, "rad"),
            "FRC" | "MUL" => return Some(Self { dimension: PURE, si_unit: None }),
            _ => return None,
        };
        Some(Self { dimension, si_unit: Some(si_unit) })
    }
}

/// A simple or compound unit.
#[derive(Clone, Debug)]
pub struct Unit {
    pub name: String,
    /// Its size in SI units; NaN if that varies.
    pub scale: f64,
    pub dimension: Dimension,
}

impl Unit {
    /// The unit whose usual spelling is `name`.
    pub fn named(name: &str) -> Option<Self> {
        let &(name, _, scale, dimension) = UNITS.iter().find(|unit| unit.0 == name)?;
        Some(Self { name: name.into(), scale, dimension })
    }

    /// Reads the longest unit at `start`, and returns where it ends.
    pub fn read(plain: &Plain, start: usize) -> Option<(Self, usize)> {
        let (mut unit, mut end) = Self::power(plain, start, false)?;
        let (mut dividing, mut bracketed) = (false, false);
        for _ in 0..4 {
            let Some(at) = plain.skip(end, &["/(", "/", "每", "·", "*"]) else { break };
            let divides = "/每".contains(plain.at(end));
            let Some((next, further)) = Self::power(plain, at, !divides) else { break };
            dividing |= divides;
            bracketed |= at == end + 2;
            unit = unit.join(if divides { '/' } else { '·' }, &next, if dividing { -1 } else { 1 });
            end = further;
        }
        Some((unit, end + usize::from(bracketed && plain.at(end) == ')')))
    }

    /// This unit divided by `other`.
    pub fn per(self, other: &Self) -> Self {
        self.join('/', other, -1)
    }

    fn join(self, sign: char, other: &Self, power: i32) -> Self {
        Self {
            name: format!("{}{sign}{}", self.name, other.name),
            scale: self.scale * other.scale.powi(power),
            dimension: std::array::from_fn(|axis| {
                self.dimension[axis] + power * other.dimension[axis]
            }),
        }
    }

    /// Reads one unit and its exponent. Copying often flattens that: `m/s2`, and in a product `m·s-1`.
    pub fn power(plain: &Plain, start: usize, in_product: bool) -> Option<(Self, usize)> {
        let squared = plain.skip(start, &["平方", "二次方"]).map(|at| (2, at));
        let (prefix, start) = squared
            .or_else(|| plain.skip(start, &["立方"]).map(|at| (3, at)))
            .unwrap_or((1, start));
        let (mut unit, end) = Self::simple(plain, start)?;
        let flattened = || {
            let negative = in_product && plain.at(end) == '-';
            let at = end + usize::from(negative);
            let digit = plain
                .at(at)
                .to_digit(10)
                .filter(|digit| (2 - u32::from(negative)..=3).contains(digit))?
                as i32;
            let alone = plain.spaced(at + 1) || !plain.at(at + 1).is_ascii_alphanumeric();
            let attached = is_letter(plain.at(end - 1)) && !plain.spaced(at);
            (alone && attached).then_some((if negative { -digit } else { digit }, at + 1))
        };
        let (power, end) = (number::exponent(plain, end).or_else(flattened))
            .or_else(|| plain.skip(end, &["的平方", "平方", "的二次方"]).map(|at| (2, at)))
            .unwrap_or((prefix, end));
        unit.name += match power {
            1 => "",
            2 => "²",
            3 => "³",
            -1 => "⁻¹",
            -2 => "⁻²",
            -3 => "⁻³",
            _ => return None,
        };
        unit.scale = unit.scale.powi(power);
        unit.dimension = unit.dimension.map(|axis| axis * power);
        Some((unit, end))
    }

    fn simple(plain: &Plain, start: usize) -> Option<(Self, usize)> {
        let whole = |end: usize| {
            let runs_on =
                is_letter(plain.at(end - 1)) && is_letter(plain.at(end)) && !plain.spaced(end);
            end > start && !runs_on && !(start + 1..end).any(|at| plain.spaced(at))
        };
        let (name, end) = (UNITS.iter())
            .flat_map(|(name, others, ..)| {
                others.iter().chain([name]).map(move |&spelling| (name, spelling))
            })
            .filter_map(|(name, spelling)| {
                Some((name, plain.skip(start, &[spelling]).filter(|&end| whole(end))?))
            })
            .max_by_key(|&(_, end)| end)?;
        Some((Self::named(name)?, end))
    }
}
