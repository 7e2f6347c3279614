//! The settings of distillation.

use serde::{Deserialize, Serialize};

/// How a student learns: the `[distillation]` table of a configuration, which `train` ignores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Distillation {
    /// The chance that a labelled text is learnt from its labels, and not from the teacher.
    pub gold: f64,
    /// Divides both models' emissions, so that the teacher's second choices count too.
    pub temperature: f64,
    /// The mean chance that an entity gives way to another of its label and form.
    pub entities: f64,
    /// The chance that the number which starts an entity changes.
    pub numbers: f64,
    /// The chance that a text for the teacher ends with clauses of another.
    pub splices: f64,
    /// The mean chance that a word in a text for the teacher gives way to a dictionary word.
    pub words: f64,
    /// The chance that a Han character is hidden from the student.
    pub masks: f64,
}

impl Default for Distillation {
    fn default() -> Self {
        Self {
            gold: 0.25,
            temperature: 2.0,
            entities: 0.2,
            numbers: 0.5,
            splices: 0.3,
            words: 0.15,
            masks: 0.02,
        }
    }
}

impl Distillation {
    /// The first setting that is out of range, and what it must be.
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let Self { gold, temperature, entities, numbers, splices, words, masks } = *self;
        let chances = [
            ("gold", gold),
            ("entities", entities),
            ("numbers", numbers),
            ("splices", splices),
            ("words", words),
            ("masks", masks),
        ];
        let wrong = chances.into_iter().find(|(_, chance)| !(0.0..=1.0).contains(chance));
        let heat =
            (!(0.1..=20.0).contains(&temperature)).then_some(("temperature", "from 0.1 to 20"));
        wrong.map(|(key, _)| (key, "from 0 to 1")).or(heat)
    }
}
