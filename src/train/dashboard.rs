//! What Burn's dashboard shows, and how it is opened.

use std::sync::Arc;

use burn::{
    tensor::TensorReadError,
    train::{
        Interrupter, SupervisedTraining,
        logger::{EvaluationProgressLogger, TrainingProgressLogger},
        metric::{
            Adaptor, Metric, MetricAttributes, MetricDefinition, MetricMetadata, MetricName,
            Numeric, NumericAttributes, NumericEntry, SerializedEntry,
        },
        renderer::{
            EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation,
            MetricsRendererTraining, tui::TuiMetricsRendererWrapper,
        },
    },
};

use super::{step::Readings, validation::DevScores};
use crate::model::Network;

/// Registers loss, F1, speed and each group's rate.
pub(super) fn with_metrics(training: SupervisedTraining<Network>) -> SupervisedTraining<Network> {
    let plain: fn(f64) -> String = |value| format!("{value:.2}");
    let whole: fn(f64) -> String = |value| format!("{value:.0}");
    let rate = |name, read| Gauge::new(name, read, |value| format!("{value:.2e}"));
    let loss = |now: &Readings| now.loss.clone().try_into_scalar().ok();
    let f1 = |f1: &Option<f64>| f1.map(|f1| 100.0 * f1);
    training
        .metric_train_numeric(Gauge::new("Loss", loss, plain))
        .metric_valid_numeric(Gauge::new("Dev F1", f1, plain))
        .metric_train_numeric(Gauge::new("Characters/s", |now: &Readings| Some(now.speed), whole))
        .metric_train_numeric(rate("BERT rate", |now: &Readings| Some(now.rates.bert)))
        .metric_train_numeric(rate("Adapter rate", |now| Some(now.rates.adapter)))
        .metric_train_numeric(rate("Encoder rate", |now| Some(now.rates.encoder)))
        .metric_train_numeric(rate("CRF rate", |now| Some(now.rates.crf)))
}

/// Takes over the terminal until the renderer is dropped. The stop key sets `quit`.
pub(super) fn open(quit: &Interrupter, epochs_done: usize) -> Box<dyn MetricsRenderer> {
    let before = stty(&["-g"]);
    let renderer = TuiMetricsRendererWrapper::new(quit.clone(), Some(epochs_done));
    // Burn's thread puts the terminal in raw mode, where Ctrl-C is a key that it ignores. Once it
    // has, turn that one signal back on. It restores the original mode when it closes.
    if before.is_some() && (0..1000).any(|_| stty(&["-g"]) != before) {
        stty(&["isig", "susp", "undef", "quit", "undef"]);
    }
    Box::new(renderer)
}

/// Runs `stty` on the controlling terminal, on systems that have both.
fn stty(arguments: &[&str]) -> Option<Vec<u8>> {
    let terminal = std::fs::File::open("/dev/tty").ok()?;
    let output =
        std::process::Command::new("stty").args(arguments).stdin(terminal).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// A metric that shows the latest value of one reading.
#[derive(Clone)]
struct Gauge<T> {
    name: MetricName,
    read: fn(&T) -> Option<f64>,
    format: fn(f64) -> String,
    value: Option<f64>,
}

impl<T> Gauge<T> {
    fn new(name: &str, read: fn(&T) -> Option<f64>, format: fn(f64) -> String) -> Self {
        Self { name: Arc::new(name.into()), read, format, value: None }
    }
}

impl<T: Clone> Metric for Gauge<T> {
    type Input = T;

    fn name(&self) -> MetricName {
        self.name.clone()
    }

    fn attributes(&self) -> MetricAttributes {
        NumericAttributes::default().into()
    }

    fn update(&mut self, item: &T, _: &MetricMetadata) -> Result<SerializedEntry, TensorReadError> {
        self.value = (self.read)(item);
        self.compute()
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        // Nothing is serialised, since the model's card keeps the history.
        Ok(SerializedEntry::new(self.value.map_or("...".into(), self.format), String::new()))
    }

    fn clear(&mut self) {}
}

impl<T> Numeric for Gauge<T> {
    fn value(&self) -> Option<NumericEntry> {
        self.value.map(NumericEntry::Value)
    }

    fn running_value(&self) -> Option<NumericEntry> {
        self.value()
    }

    fn final_value(&self) -> NumericEntry {
        NumericEntry::Final(self.value.unwrap_or_default())
    }
}

impl Adaptor<Readings> for Readings {
    fn adapt(&self) -> Self {
        self.clone()
    }
}

impl Adaptor<Option<f64>> for DevScores {
    fn adapt(&self) -> Option<f64> {
        Some(self.0.as_ref().ok()?.as_ref()?.micro.f1)
    }
}

/// The renderer for a run with no dashboard. Burn's own prints to standard output.
pub(super) struct Silent;

impl MetricsRenderer for Silent {
    fn manual_close(&mut self) {}
    fn register_metric(&mut self, _: MetricDefinition) {}
}

impl MetricsRendererTraining for Silent {
    fn update_train(&mut self, _: MetricState) {}
    fn update_valid(&mut self, _: MetricState) {}
}

impl MetricsRendererEvaluation for Silent {
    fn update_test(&mut self, _: EvaluationName, _: MetricState) {}
}

impl TrainingProgressLogger for Silent {
    fn start(&mut self, _: usize, _: usize, _: Option<usize>, _: Option<&str>) {}
    fn update_epoch(&mut self, _: usize) {}
    fn start_split(&mut self, _: &str, _: usize) {}
    fn update_split(&mut self, _: usize) {}
    fn end_split(&mut self) {}
    fn end(&mut self) {}
    fn log_event_training(&mut self, _: String) {}
}

impl EvaluationProgressLogger for Silent {
    fn start_global_progress(&mut self, _: usize) {}
    fn start_test(&mut self, _: &str, _: usize) {}
    fn update_test_progress(&mut self, _: usize) {}
    fn end_test(&mut self) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _: String) {}
}
