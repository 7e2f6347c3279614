//! Counters, in Prometheus's text format.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::routes::PATHS;

/// The upper bounds of the latency histogram, in seconds.
const BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    requests: BTreeMap<(&'static str, u16), u64>,
    answered_within: [u64; BUCKETS.len()],
    answered: u64,
    seconds: f64,
    batches: usize,
    texts: usize,
    tokens: usize,
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_request(&self, path: &str, status: u16, took: Duration) {
        // Clients must not be able to invent series.
        let path = PATHS.into_iter().find(|&known| known == path).unwrap_or("other");
        let mut counts = self.counts();
        *counts.requests.entry((path, status)).or_default() += 1;
        if status == 200 && matches!(path, "/predict" | "/analyse") {
            counts.answered += 1;
            counts.seconds += took.as_secs_f64();
            for (count, bound) in counts.answered_within.iter_mut().zip(BUCKETS) {
                *count += u64::from(took.as_secs_f64() <= bound);
            }
        }
    }

    pub fn count_batch(&self, texts: usize, tokens: usize) {
        let mut counts = self.counts();
        counts.batches += 1;
        counts.texts += texts;
        counts.tokens += tokens;
    }

    pub fn render(&self, queued: usize) -> String {
        let counts = self.counts();
        let mut page = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            page += &format!("# HELP hanspan_{name} {help}\n# TYPE hanspan_{name} {kind}\n");
            page.extend(samples.iter().map(|sample| format!("hanspan_{name}{sample}\n")));
        };
        let requests = (counts.requests.iter()).map(|((path, status), count)| {
            format!(r#"{{path="{path}",status="{status}"}} {count}"#)
        });
        family("requests_total", "counter", "Requests answered.", requests.collect());
        let buckets = (BUCKETS.iter().map(f64::to_string).zip(counts.answered_within))
            .chain([("+Inf".into(), counts.answered)])
            .map(|(bound, count)| format!(r#"_bucket{{le="{bound}"}} {count}"#))
            .chain([format!("_sum {}", counts.seconds), format!("_count {}", counts.answered)]);
        family(
            "request_duration_seconds",
            "histogram",
            "Time to answer a successful prediction.",
            buckets.collect(),
        );
        for (name, kind, help, value) in [
            ("queue_length", "gauge", "Requests in progress.", queued),
            ("batches_total", "counter", "Batches given to the model.", counts.batches),
            ("texts_total", "counter", "Texts given to the model.", counts.texts),
            ("tokens_total", "counter", "Characters given to the model.", counts.tokens),
        ] {
            family(name, kind, help, vec![format!(" {value}")]);
        }
        page
    }
}
