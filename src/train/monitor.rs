//! Telling the user how a run goes: through Burn's dashboard, or in log lines.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use burn::{
    data::dataloader::Progress,
    prelude::*,
    train::{
        EventProcessorTraining, Interrupter, LearnerEvent, SupervisedTrainingEventProcessor,
        TrainingItem,
    },
};

use super::{
    Rates,
    batches::Plan,
    pace::{Pace, Stretch, rough_time},
    step::Readings,
    validation::DevScores,
};
use crate::{model::Network, score::Scores};

const FIRST_LINE_AFTER: Duration = Duration::from_secs(5);
const LINE_EVERY: Duration = Duration::from_secs(30);

type Events = SupervisedTrainingEventProcessor<Network>;

pub(super) struct Monitor {
    pub events: Events,
    /// Set when the user leaves the dashboard.
    quit: Interrupter,
    /// While the dashboard is up, the lines to log once it is gone.
    pub held: Option<Vec<String>>,
    plan: Plan,
    epoch: usize,
    next_line: Instant,
    has_estimated: bool,
    /// The losses and the characters since the last line.
    recent: (f64, usize),
}

impl Monitor {
    pub fn new(events: Events, quit: Interrupter, has_dashboard: bool, plan: Plan) -> Self {
        Self {
            events,
            quit,
            held: has_dashboard.then(Vec::new),
            plan,
            epoch: 1,
            next_line: Instant::now() + FIRST_LINE_AFTER,
            has_estimated: false,
            recent: (0.0, 0),
        }
    }

    pub fn user_has_left(&self) -> bool {
        self.quit.should_stop()
    }

    pub fn note(&mut self, line: String) {
        match &mut self.held {
            Some(held) => held.push(line),
            None => log::info!("{line}"),
        }
    }

    pub fn start_epoch(&mut self, epoch: usize) {
        self.epoch = epoch;
        let total_items = self.plan.steps_of(epoch).len();
        self.train_event(LearnerEvent::StartSplit { epoch_number: epoch, total_items });
    }

    /// Reports a stretch that ends at `step`, and whose losses add up to `loss`.
    pub fn steps_taken(
        &mut self,
        step: usize,
        stretch: Stretch,
        loss: f64,
        rates: Rates,
        pace: &Pace,
    ) {
        let Plan { epochs, steps: all, characters_a_step, .. } = self.plan;
        // As for texts of average length, or the plot would mostly show how long the batches are.
        let typical =
            |(loss, characters): (f64, usize)| loss * characters_a_step / characters as f64;
        let mean =
            Tensor::from_floats([typical((loss, stretch.characters)) as f32], &Device::flex());
        let readings = Readings { loss: mean, rates, speed: pace.speed() };
        let range = self.plan.steps_of(self.epoch);
        self.train_event(item(readings, step - range.start, range.len()));

        self.recent = (self.recent.0 + loss, self.recent.1 + stretch.characters);
        if self.held.is_some() || pace.overall.steps < 4 || Instant::now() < self.next_line {
            return;
        }
        let left = rough_time((all - step) as f64 * characters_a_step / pace.speed());
        if !std::mem::replace(&mut self.has_estimated, true) {
            log::info!("judging by the first steps, training will take about {left}");
        }
        log::info!(
            "epoch {}/{epochs}, step {step}/{all}: loss {:.2}, {:.0} characters/s, ETA {left}",
            self.epoch,
            typical(std::mem::take(&mut self.recent)),
            pace.speed()
        );
        self.next_line = Instant::now() + LINE_EVERY;
    }

    pub fn start_scoring(&mut self) {
        // Burn thins the dev plot by the ratio of the two splits' sizes, so call them equal.
        let (epoch_number, total_items) = (self.epoch, self.plan.steps_of(self.epoch).len());
        self.train_event(LearnerEvent::EndSplit(epoch_number));
        self.dev_event(LearnerEvent::StartSplit { epoch_number, total_items });
        self.dev_event(item(DevScores(Ok(None)), 0, total_items));
    }

    pub fn end_epoch(&mut self, scores: &Scores) {
        let total = self.plan.steps_of(self.epoch).len();
        self.dev_event(item(DevScores(Ok(Some(scores.clone()))), total, total));
        self.dev_event(LearnerEvent::EndSplit(self.epoch));
        self.train_event(LearnerEvent::EndEpoch(self.epoch));
    }

    fn train_event(&mut self, event: LearnerEvent<Readings>) {
        self.send(|events| drop(events.process_train(event)));
    }

    fn dev_event(&mut self, event: LearnerEvent<DevScores>) {
        self.send(|events| drop(events.process_valid(event)));
    }

    /// The dashboard's kill key makes the next event panic. That is just another way to leave.
    fn send(&mut self, send: impl FnOnce(&mut Events)) {
        if self.user_has_left()
            || catch_unwind(AssertUnwindSafe(|| send(&mut self.events))).is_err()
        {
            self.quit.stop(None);
        }
    }
}

fn item<T>(item: T, done: usize, total: usize) -> LearnerEvent<T> {
    LearnerEvent::ProcessedItem(TrainingItem::new(
        item,
        Progress::new(done, total, None),
        None,
        None,
    ))
}
