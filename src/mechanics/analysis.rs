//! What a mechanics problem gives and asks.

use serde::Serialize;

/// The conditions of one problem.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Analysis {
    /// One item for each quantity entity, in order of position.
    pub quantities: Vec<Quantity>,
    /// Numbers with units that no quantity accounts for, such as a density.
    pub unclaimed: Vec<Unclaimed>,
    /// Whether the text points to a figure or table, which may hold more conditions.
    pub refers_to_figure: bool,
}

/// A quantity entity, read. A field in doubt is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Quantity {
    /// The entity's first character, in code points.
    pub start: usize,
    /// One past its last character.
    pub end: usize,
    /// The entity's type.
    pub label: String,
    /// The entity's text, as given.
    pub text: String,
    /// The symbol that names it, without markup: `v0` for `$v_{0}$`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The number, in `unit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<f64>,
    /// The unit of the text, in its usual spelling: `km/h` for `千米每小时`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The number, in `si_unit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub si_value: Option<f64>,
    /// The SI unit; a pure number has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub si_unit: Option<&'static str>,
    /// The part it plays in the problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The letter of the answer option that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub option: Option<char>,
}

/// The part a quantity plays in a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The problem states it.
    Given,
    /// The problem asks for it.
    Asked,
    /// It stands in an answer option, so it may be false.
    Option,
}

/// A number with a unit, outside the quantities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unclaimed {
    /// The first character, in code points.
    pub start: usize,
    /// One past the last character.
    pub end: usize,
    /// The text, as given.
    pub text: String,
}
