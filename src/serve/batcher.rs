//! Dynamic batching. The model's thread takes whatever arrived while it was busy, so a lone request never waits.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
};

use tokio::sync::oneshot;

use super::{failure::Failure, gate::Place, metrics::Metrics};
use crate::{Result, tagger::Entity};

type Answer = Result<Vec<Vec<Entity>>, Failure>;

/// Some of one request's texts.
struct Job {
    texts: Arc<[String]>,
    range: Range<usize>,
    tokens: usize,
    reply: oneshot::Sender<Answer>,
    place: Place,
}

pub struct Batcher {
    jobs: mpsc::Sender<Job>,
    budget: usize,
}

impl Batcher {
    /// Starts a thread that calls `tag` on batches of up to `budget` tokens. A longer text is a batch of its own.
    pub fn start(
        tag: impl Fn(&[&str]) -> Result<Vec<Vec<Entity>>> + Send + 'static,
        budget: usize,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::Builder::new().name("batcher".into()).spawn(move || {
            let mut left_over = None;
            while let Some(first) = left_over.take().or_else(|| queue.recv().ok()) {
                let (mut batch, mut tokens) = (Vec::new(), 0);
                // A closed reply means that the client has left or timed out.
                for job in
                    [first].into_iter().chain(queue.try_iter()).filter(|job| !job.reply.is_closed())
                {
                    if !batch.is_empty() && tokens + job.tokens > budget {
                        left_over = Some(job);
                        break;
                    }
                    tokens += job.tokens;
                    batch.push(job);
                }
                if !batch.is_empty() {
                    metrics.count_batch(batch.iter().map(|job| job.range.len()).sum(), tokens);
                    answer(batch, &tag);
                }
            }
        })?;
        Ok(Self { jobs, budget })
    }

    /// Tags `texts`. A large request queues one batch at a time, so that small ones get their turn in between.
    pub async fn tag(&self, texts: &Arc<[String]>, place: &Place) -> Answer {
        let mut entities = Vec::with_capacity(texts.len());
        while entities.len() < texts.len() {
            let (mut range, mut tokens) = (entities.len()..entities.len(), 0);
            for cost in texts[range.start..].iter().map(|text| text.chars().count().max(1)) {
                if !range.is_empty() && tokens + cost > self.budget {
                    break;
                }
                (range.end, tokens) = (range.end + 1, tokens + cost);
            }
            let (reply, answer) = oneshot::channel();
            // If the thread is gone, the job is dropped and `answer` says so.
            let _ = self.jobs.send(Job {
                texts: Arc::clone(texts),
                range,
                tokens,
                reply,
                place: Arc::clone(place),
            });
            entities.extend(
                answer.await.map_err(|_| Failure::Model("its thread has stopped".into()))??,
            );
        }
        Ok(entities)
    }
}

fn answer(batch: Vec<Job>, tag: impl Fn(&[&str]) -> Result<Vec<Vec<Entity>>>) {
    let texts: Vec<&str> =
        batch.iter().flat_map(|job| &job.texts[job.range.clone()]).map(String::as_str).collect();
    let mut outcome = match catch_unwind(AssertUnwindSafe(|| tag(&texts))) {
        Ok(Ok(entities)) => Ok(entities.into_iter()),
        Ok(Err(error)) => {
            log::error!("{error}");
            Err(Failure::Model(error.message().into()))
        }
        Err(_) => Err(Failure::Model("an internal error".into())),
    };
    for Job { range, reply, place, .. } in batch {
        // First, or the client's next request could find its place still taken.
        drop(place);
        let _ = reply.send(match &mut outcome {
            Ok(entities) => Ok(entities.take(range.len()).collect()),
            Err(failure) => Err(failure.clone()),
        });
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Waker},
    };

    use tokio::sync::Semaphore;

    use super::*;
    use crate::{Error, tagger::Source};

    /// A batcher whose model reports each batch, waits for leave to go on, and echoes each text as an entity.
    fn echo(budget: usize) -> (Batcher, mpsc::Receiver<String>, mpsc::Sender<()>) {
        let ((report, batches), (leave, wait)) = (mpsc::channel(), mpsc::channel());
        let model = move |texts: &[&str]| {
            report.send(texts.join(" ")).unwrap();
            let _ = wait.recv();
            let entity = |text: &str| Entity {
                start: 0,
                end: 1,
                label: "X".into(),
                text: text.into(),
                score: 1.0,
                source: Source::Model,
            };
            if texts.contains(&"bad") {
                return Err(Error::input("broken"));
            }
            Ok(texts.iter().map(|text| vec![entity(text)]).collect())
        };
        (Batcher::start(model, budget, Arc::default()).unwrap(), batches, leave)
    }

    async fn request(batcher: &Batcher, texts: &str) -> Result<String, Failure> {
        let place = Arc::new(Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
        let entities = batcher.tag(&texts.split(' ').map(String::from).collect(), &place).await?;
        Ok(entities
            .iter()
            .flatten()
            .map(|entity| entity.text.as_str())
            .collect::<Vec<_>>()
            .join(" "))
    }

    fn submit(request: std::pin::Pin<&mut impl Future>) {
        assert!(request.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }

    #[tokio::test]
    async fn waiting_requests_share_a_batch_within_the_budget_and_abandoned_ones_are_skipped() {
        let (batcher, batches, leave) = echo(4);
        let mut first = pin!(request(&batcher, "a"));
        submit(first.as_mut());
        assert_eq!(batches.recv().unwrap(), "a");
        submit(pin!(request(&batcher, "gone")));
        let mut waiting = ["b c", "dd", "e"].map(|texts| Box::pin(request(&batcher, texts)));
        waiting.iter_mut().for_each(|request| submit(request.as_mut()));
        drop(leave);
        assert_eq!(first.await.unwrap(), "a");
        for (request, expected) in waiting.into_iter().zip(["b c", "dd", "e"]) {
            assert_eq!(request.await.unwrap(), expected);
        }
        assert_eq!(batches.try_iter().collect::<Vec<_>>(), ["b c dd", "e"]);
    }

    #[tokio::test]
    async fn a_large_request_goes_in_several_batches_and_no_text_is_cut() {
        let (batcher, batches, _) = echo(4);
        assert_eq!(request(&batcher, "aa bb cccccc d").await.unwrap(), "aa bb cccccc d");
        assert_eq!(batches.try_iter().collect::<Vec<_>>(), ["aa bb", "cccccc", "d"]);
    }

    #[tokio::test]
    async fn a_failed_batch_does_not_stop_the_next() {
        let (batcher, _batches, _) = echo(4);
        assert!(
            matches!(request(&batcher, "bad").await, Err(Failure::Model(cause)) if cause == "broken")
        );
        assert_eq!(request(&batcher, "a").await.unwrap(), "a");
    }
}
