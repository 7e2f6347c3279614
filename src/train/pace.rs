//! How fast the steps go.

use std::time::Duration;

/// GPUs compile and tune kernels over about this many steps.
const WARM_UP_STEPS: usize = 100;

/// Steps taken together, and the time that they took.
#[derive(Clone, Copy, Default)]
pub(super) struct Stretch {
    pub steps: usize,
    pub characters: usize,
    pub time: Duration,
}

impl Stretch {
    /// Characters a second, if there were any.
    pub fn speed(&self) -> Option<f64> {
        (self.characters > 0).then(|| self.characters as f64 / self.time.as_secs_f64().max(1e-9))
    }

    fn extend(&mut self, next: Self) {
        self.steps += next.steps;
        self.characters += next.characters;
        self.time += next.time;
    }
}

/// The steps of this process. Scoring and saving are not counted.
#[derive(Default)]
pub(super) struct Pace {
    warm_up: usize,
    pub overall: Stretch,
    after_first: Stretch,
    pub steady: Stretch,
}

impl Pace {
    pub fn new(steps: usize) -> Self {
        Self { warm_up: WARM_UP_STEPS.min(steps.div_ceil(5)), ..Self::default() }
    }

    /// Whether warming up ends after `steps` more steps, so that a stretch should end there too.
    pub fn is_warm_after(&self, steps: usize) -> bool {
        self.overall.steps + steps == self.warm_up
    }

    pub fn add(&mut self, stretch: Stretch) {
        if self.overall.steps >= self.warm_up {
            self.steady.extend(stretch);
        }
        if self.overall.steps > 0 {
            self.after_first.extend(stretch);
        }
        self.overall.extend(stretch);
    }

    /// The best guess so far at the characters a second to come.
    pub fn speed(&self) -> f64 {
        let settled = [self.steady, self.after_first].into_iter().find(|past| past.steps >= 3);
        settled.unwrap_or(self.overall).speed().unwrap_or(1.0)
    }
}

/// A length of time, as finely as an estimate deserves.
pub(super) fn rough_time(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", (seconds + 30) / 60),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_speed_leaves_out_the_first_steps() {
        let mut pace = Pace::new(50);
        assert!(pace.is_warm_after(10));
        pace.add(Stretch { steps: 10, characters: 100, time: Duration::from_secs(9) });
        pace.add(Stretch { steps: 40, characters: 400, time: Duration::from_secs(1) });
        assert_eq!((pace.overall.speed(), pace.steady.speed()), (Some(50.0), Some(400.0)));
        assert_eq!(pace.speed(), 400.0);
    }
}
