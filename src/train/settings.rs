//! The settings of a training run, and the learning-rate schedule that they describe.

use serde::{Deserialize, Serialize};

use crate::store::Float;

/// How a model is trained: the `[training]` table of a configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    /// Passes over the training data. 0 takes as many as make 1,000 steps, from 2 to 10.
    pub epochs: usize,
    /// Ends the run, and its schedule, after this many steps. 0 sets no limit.
    pub max_steps: usize,
    /// Ends the run after this many epochs with no better dev F1. 0 never does.
    pub patience: usize,
    /// Decides starting weights, data order, augmentation and dropout.
    pub seed: u32,
    /// Texts in a step, over all devices.
    pub batch_size: usize,
    /// Whether texts of like length share a batch.
    pub group_by_length: bool,
    /// The peak learning rates.
    pub rates: Rates,
    /// The rate that every group decays to.
    pub min_rate: f64,
    /// The share of the steps over which rates rise from zero.
    pub warmup: f64,
    /// Each BERT layer's rate as a share of the next one's.
    pub layer_decay: f64,
    /// Decoupled weight decay, for all but biases, norms and the CRF's transitions.
    pub weight_decay: f64,
    /// The limit on the norm of all gradients together. 0 sets none.
    pub clip: f64,
    /// The decay a step of averaged weights, which are then the ones scored and saved. 0 is off.
    pub average: f64,
    /// The norm of an adversarial push on each text's embeddings (FGM). 0 is off.
    pub adversarial: f64,
    /// Whether the model leaves out its least likely entities, if that raises dev F1.
    #[serde(default)]
    pub drop_unlikely: bool,
    /// The share of the training data that serves as dev data when there is none.
    pub hold_out: f64,
    /// The time between checkpoints. 0 writes one only when the run is stopped.
    pub checkpoint_seconds: u64,
    /// Saves the model's weights in f16, which halves its size.
    #[serde(default)]
    pub save_f16: bool,
}

/// A learning rate for each part of the network (MMIEE-BERT, Table 6).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    /// BERT.
    pub bert: f64,
    /// The adapter, with its word and radical vectors, and a static character table.
    pub adapter: f64,
    /// The encoder between BERT and the CRF.
    pub encoder: f64,
    /// The CRF and the output layer.
    pub crf: f64,
}

impl Training {
    /// The first setting that is out of range, and what it must be.
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let size = |key, value: f64| {
            (!(0.0..f64::INFINITY).contains(&value)).then_some((key, "a number from 0 up"))
        };
        let share = |key, value: f64| {
            (!(0.0..1.0).contains(&value)).then_some((key, "at least 0 and under 1"))
        };
        let faults = [
            (self.epochs > 100_000).then_some(("epochs", "at most 100000")),
            (!(1..=100_000).contains(&self.batch_size))
                .then_some(("batch_size", "from 1 to 100000")),
            size("rates.bert", self.rates.bert),
            size("rates.adapter", self.rates.adapter),
            size("rates.encoder", self.rates.encoder),
            size("rates.crf", self.rates.crf),
            size("min_rate", self.min_rate),
            size("weight_decay", self.weight_decay),
            size("clip", self.clip),
            size("adversarial", self.adversarial),
            share("warmup", self.warmup),
            share("average", self.average),
            (!(self.layer_decay > 0.0 && self.layer_decay <= 1.0))
                .then_some(("layer_decay", "over 0 and at most 1")),
            (!(self.hold_out > 0.0 && self.hold_out < 1.0))
                .then_some(("hold_out", "over 0 and under 1")),
        ];
        faults.into_iter().flatten().next()
    }

    /// The steps of the whole run.
    pub(super) fn steps(&self, steps_an_epoch: usize) -> usize {
        let epochs = match self.epochs {
            0 => 1000_usize.div_ceil(steps_an_epoch).clamp(2, 10),
            given => given,
        };
        let limit = if self.max_steps == 0 { usize::MAX } else { self.max_steps };
        limit.min(steps_an_epoch * epochs)
    }

    /// How the model's weights are saved.
    pub(super) fn float(&self) -> Float {
        if self.save_f16 { Float::F16 } else { Float::F32 }
    }

    /// The rates at `step`, counted from 0, of `steps`: a straight rise, then a straight fall.
    pub(super) fn rates_at(&self, step: usize, steps: usize) -> Rates {
        let rising = (self.warmup * steps as f64) as usize;
        let at = |peak: f64| match step.checked_sub(rising) {
            None => peak * (step + 1) as f64 / (rising + 1) as f64,
            Some(fallen) => {
                let drop = peak - self.min_rate.min(peak);
                peak - drop * fallen as f64 / (steps - rising) as f64
            }
        };
        let Rates { bert, adapter, encoder, crf } = self.rates;
        Rates { bert: at(bert), adapter: at(adapter), encoder: at(encoder), crf: at(crf) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn by_default_a_small_corpus_gets_more_epochs() {
        let default = Config::default().training;
        assert_eq!([25, 300, 5000].map(|steps| default.steps(steps) / steps), [10, 4, 2]);
        assert_eq!(Training { epochs: 1, ..default.clone() }.steps(25), 25);
        assert_eq!(Training { max_steps: 30, ..default }.steps(25), 30);
    }

    #[test]
    fn rates_rise_to_their_peaks_and_fall_to_the_floor() {
        let rates = Rates { bert: 1.0, adapter: 0.1, encoder: 2.0, crf: 4.0 };
        let training = Training { rates, min_rate: 0.2, warmup: 0.1, ..Config::default().training };
        let at = |step| training.rates_at(step, 1000);
        assert!(at(0).bert > 0.0 && at(0).bert < 0.011);
        assert_eq!(at(100), rates);
        assert!((at(550).bert - 0.6).abs() < 1e-9);
        assert!((at(999).crf - 0.2).abs() < 0.005);
        assert_eq!(at(999).adapter, 0.1, "the floor must not raise a rate");
    }
}
