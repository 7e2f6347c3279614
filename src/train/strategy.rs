//! The training loop, as a custom strategy of Burn's learner.
//!
//! The stock loop saves nothing when it is interrupted, keeps the last model and not the best, and
//! holds a second handle to the weights, which would make Adam copy them.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use burn::{
    optim::SgdConfig,
    prelude::*,
    train::{
        InferenceStep, Interrupter, Learner, SupervisedLearningStrategy, SupervisedTraining,
        SupervisedTrainingEventProcessor, TrainLoader, TrainingComponents, TrainingStrategy,
        ValidLoader, logger::InMemoryMetricLogger,
    },
};

use super::{
    Stop, Training,
    batches::Plan,
    checkpoint::{self, Progress},
    dashboard,
    monitor::Monitor,
    optimizer::Optimizer,
    pace::{Pace, Stretch},
    step::{Devices, Step},
};
use crate::{
    Error, ErrorKind, Result,
    device::{self, Processor},
    model::Network,
    store::{Epoch, Model},
};

/// Reading a loss makes the host wait for the device, so it is not done at every step.
const READ_EVERY: Duration = Duration::from_millis(400);

/// A run that is ready to start.
#[derive(Clone)]
pub(super) struct Run {
    /// Its network is a skeleton.
    pub model: Model,
    pub settings: Training,
    pub plan: Plan,
    pub progress: Progress,
    pub folder: PathBuf,
    pub processors: Vec<Processor>,
    pub stop: Stop,
    pub has_dashboard: bool,
    /// Saves the best model only along with a checkpoint, and no checkpoint at the end.
    pub is_lean: bool,
}

/// A run whose steps are over.
pub(super) struct Fitted {
    pub progress: Progress,
    pub pace: Pace,
    /// Without one, the best model is in the folder.
    pub unsaved_best: Option<Model>,
}

impl Run {
    /// Trains `network`, and finds the epoch that is best on dev.
    pub fn launch(
        self,
        network: Network,
        steps: TrainLoader<Network>,
        exam: ValidLoader<Network>,
        label: &str,
    ) -> Result<Fitted> {
        let (quit, epochs_done) = (Interrupter::new(), self.progress.history.len());
        let renderer = match self.has_dashboard {
            true => dashboard::open(&quit, epochs_done),
            false => Box::new(dashboard::Silent),
        };
        let training = dashboard::with_metrics(SupervisedTraining::new(&self.folder, steps, exam))
            .num_epochs(self.plan.epochs)
            .checkpoint(epochs_done)
            .label(label)
            .renderer(renderer)
            .with_application_logger(None)
            .with_metric_logger(InMemoryMetricLogger::new());
        let (report, reported) = mpsc::channel();
        let strategy = TrainingStrategy::Custom(Arc::new(Strategy { run: self, quit, report }));
        // The strategy brings its own optimiser and schedule, so the learner's are never stepped.
        let learner = Learner::new(network, SgdConfig::new().init(), 0.0);
        let launch = || drop(training.with_training_strategy(strategy).launch(learner));
        // Closing a killed dashboard panics, and closing any other makes Burn forget a failure.
        match (catch_unwind(AssertUnwindSafe(launch)), reported.try_recv()) {
            (_, Ok((held, result))) => {
                held.iter().for_each(|line| log::info!("{line}"));
                result
            }
            (Err(panic), _) => resume_unwind(panic),
            (Ok(()), _) => unreachable!("the strategy always reports"),
        }
    }
}

/// The lines that the dashboard hid, and how the run ended.
type Report = (Vec<String>, Result<Fitted>);

struct Strategy {
    run: Run,
    quit: Interrupter,
    report: mpsc::Sender<Report>,
}

impl SupervisedLearningStrategy<Network> for Strategy {
    fn fit(
        &self,
        components: TrainingComponents<Network>,
        learner: Learner<Network>,
        steps: TrainLoader<Network>,
        exam: ValidLoader<Network>,
        starting_epoch: usize,
    ) -> (Network, SupervisedTrainingEventProcessor<Network>) {
        let (run, network) = (self.run.clone(), learner.model());
        drop(learner);
        let mut monitor = Monitor::new(
            components.event_processor,
            self.quit.clone(),
            run.has_dashboard,
            run.plan,
        );
        let optimizer = run.processors[0].run(|| Optimizer::new(network, &run.settings));
        let result = optimizer.and_then(|optimizer| {
            let mut trainer = Trainer {
                optimizer,
                devices: Devices::new(&run.processors),
                monitor: &mut monitor,
                pace: Pace::new(run.plan.steps - run.progress.step),
                counted_until: Instant::now(),
                saved_at: Instant::now(),
                unsaved_best: None,
                run,
            };
            trainer.train(&steps, &exam, starting_epoch)?;
            let Trainer { run, pace, unsaved_best, .. } = trainer;
            Ok(Fitted { progress: run.progress, pace, unsaved_best })
        });
        self.report.send((monitor.held.unwrap_or_default(), result)).ok();
        (self.run.model.network.clone(), monitor.events)
    }
}

struct Trainer<'a> {
    run: Run,
    optimizer: Optimizer,
    devices: Devices,
    monitor: &'a mut Monitor,
    pace: Pace,
    /// The epoch's time is in the progress up to here.
    counted_until: Instant,
    saved_at: Instant,
    /// It shares the weights, so the next step copies them once.
    unsaved_best: Option<Model>,
}

/// Steps whose results are still on the device.
struct Unread {
    since: Instant,
    stretch: Stretch,
    /// Of the losses, and of the gradients' squared norms.
    sums: Option<[Tensor<1>; 2]>,
}

impl Unread {
    fn new() -> Self {
        Self { since: Instant::now(), stretch: Stretch::default(), sums: None }
    }
}

impl Trainer<'_> {
    fn train(
        &mut self,
        steps: &TrainLoader<Network>,
        exam: &ValidLoader<Network>,
        first_epoch: usize,
    ) -> Result<()> {
        if self.run.progress.step > 0 {
            let (folder, optimizer) = (&self.run.folder, &mut self.optimizer);
            self.run.processors[0].run(|| checkpoint::restore(folder, optimizer))??;
        }
        let (epochs, patience) = (self.run.plan.epochs, self.run.settings.patience);
        for epoch in first_epoch..=epochs {
            self.monitor.start_epoch(epoch);
            self.take_steps(steps, self.run.plan.steps_of(epoch).end)?;
            self.end_epoch(epoch, exam)?;
            if patience > 0 && epoch < epochs && self.run.progress.epochs_without_gain() >= patience
            {
                self.monitor.note(format!(
                    "stopping early: dev F1 last rose in epoch {}",
                    epoch - patience
                ));
                break;
            }
        }
        self.run.progress.trained = true;
        if self.run.is_lean { Ok(()) } else { self.save_checkpoint() }
    }

    fn take_steps(&mut self, steps: &TrainLoader<Network>, end: usize) -> Result<()> {
        if self.run.progress.step == end {
            return Ok(());
        }
        let mut unread = Unread::new();
        for step in steps.slice(self.run.progress.step, end).iter() {
            self.take_step(step.map_err(Error::input)?, &mut unread)?;
            let is_leaving = self.run.stop.is_requested() || self.monitor.user_has_left();
            let is_milestone =
                self.run.progress.step == end || self.pace.is_warm_after(unread.stretch.steps);
            if is_leaving || is_milestone || unread.since.elapsed() >= READ_EVERY {
                self.read(unread)?;
                if is_leaving {
                    return self.interrupt();
                }
                let interval = self.run.settings.checkpoint_seconds;
                if interval > 0 && self.saved_at.elapsed().as_secs() >= interval {
                    self.save_checkpoint()?;
                }
                unread = Unread::new();
            }
        }
        assert_eq!(self.run.progress.step, end, "the thread that makes batches has died");
        Ok(())
    }

    fn take_step(&mut self, step: Step, unread: &mut Unread) -> Result<()> {
        let Self {
            run: Run { settings, plan, progress, processors, .. }, optimizer, devices, ..
        } = self;
        let rates = settings.rates_at(progress.step, plan.steps);
        progress.step += 1;
        unread.stretch.steps += 1;
        unread.stretch.characters +=
            step.shards.iter().map(|shard| shard.batch.characters.rows()).sum::<usize>();
        let (loss, gradients) = devices.gradients(optimizer.network(), step)?;
        processors[0].run(|| {
            let norm = optimizer.update(gradients, rates, progress.step);
            unread.sums = Some(match unread.sums.take() {
                Some([losses, norms]) => [losses + loss, norms + norm],
                None => [loss, norm],
            });
        })
    }

    fn read(&mut self, Unread { since, stretch, sums }: Unread) -> Result<()> {
        let Run { settings, plan, progress, processors, .. } = &mut self.run;
        let read = |sum: Tensor<1>| sum.try_into_scalar::<f64>();
        let sums: Result<Vec<f64>, _> =
            processors[0].run(|| sums.into_iter().flatten().map(read).collect())?;
        let sums =
            sums.map_err(|error| device::failure(processors[0].name(), &error.to_string()))?;
        if !sums.iter().all(|sum| sum.is_finite()) {
            let cause = format!(
                "by step {} the loss or its gradient was no longer a number",
                progress.step
            );
            return Err(Error::new(ErrorKind::Diverged, cause));
        }
        progress.loss += sums[0];
        self.pace.add(Stretch { time: since.elapsed(), ..stretch });
        let rates = settings.rates_at(progress.step - 1, plan.steps);
        self.monitor.steps_taken(progress.step, stretch, sums[0], rates, &self.pace);
        Ok(())
    }

    fn end_epoch(&mut self, epoch: usize, exam: &ValidLoader<Network>) -> Result<()> {
        self.monitor.start_scoring();
        let exam = exam.iter().next().expect("there is dev data").map_err(Error::input)?;
        let network = self.optimizer.result();
        let Some(scores) = InferenceStep::step(&network, exam).0? else { return self.interrupt() };
        self.monitor.end_epoch(&scores);
        self.count_time();

        let Run { model, plan, progress, is_lean, .. } = &mut self.run;
        let (loss, seconds) =
            (std::mem::take(&mut progress.loss), std::mem::take(&mut progress.seconds));
        let (loss, micro) = (loss / plan.steps_of(epoch).len() as f64, scores.micro);
        let (precision, recall, f1) = (micro.precision, micro.recall, micro.f1);
        progress.history.push(Epoch { epoch, loss, precision, recall, f1, seconds });
        if progress.is_at_best() {
            let mut best = Model { network, ..model.clone() };
            best.card.best_epoch = Some(epoch);
            best.card.history.clone_from(&progress.history);
            best.card.scores.insert("dev".into(), scores);
            self.unsaved_best = Some(best);
        }
        let [precision, recall, f1] = [precision, recall, f1].map(|score| 100.0 * score);
        let line = format!(
            "epoch {epoch}/{}: loss {loss:.2}, dev F1 {f1:.2} (precision {precision:.2}, recall {recall:.2}), {seconds:.0} s{}",
            plan.epochs,
            if progress.is_at_best() && !*is_lean { ", saved" } else { "" }
        );
        if !*is_lean {
            self.save_best()?;
        }
        self.monitor.note(line);
        Ok(())
    }

    fn save_best(&mut self) -> Result<()> {
        let Some(best) = self.unsaved_best.take() else { return Ok(()) };
        let Run { settings, folder, processors, .. } = &self.run;
        processors[0].run(|| best.save(folder, settings.float()))?
    }

    fn count_time(&mut self) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        self.run.progress.seconds += since.elapsed().as_secs_f64();
    }

    fn save_checkpoint(&mut self) -> Result<()> {
        self.count_time();
        self.save_best()?;
        let Self { run: Run { progress, folder, processors, .. }, optimizer, .. } = self;
        processors[0].run(|| progress.save(folder, optimizer))??;
        self.saved_at = Instant::now();
        Ok(())
    }

    fn interrupt(&mut self) -> Result<()> {
        self.save_checkpoint()?;
        let Run { progress, plan, folder, .. } = &self.run;
        let (step, steps, folder) = (progress.step, plan.steps, folder.display());
        let message =
            format!("stopped after step {step} of {steps}, and saved a checkpoint in {folder}");
        Err(Error::new(ErrorKind::Interrupted, message))
    }
}
