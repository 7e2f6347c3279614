//! Reading ahead on a thread, so that a fast source is tagged in bulk and a slow one without waiting.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use crate::Result;

/// A line of input, or why it can't be read.
pub(super) type Line = Result<String>;

/// A chunk starts small, so that the first results come soon, and grows while the device keeps up.
const FIRST_CHUNK_BYTES: usize = 32 << 10;
const LARGEST_CHUNK_BYTES: usize = 4 << 20;
const CHUNK_TIME: Duration = Duration::from_secs(1);
/// What a line counts for besides its text, so that empty lines fill a chunk too.
const LINE_BYTES: usize = 32;

/// Yields all the lines read so far, as soon as there is one. It reads at most one chunk ahead.
pub(super) struct Feed {
    shared: Arc<Shared>,
    last_taken: Option<Instant>,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

#[derive(Default)]
struct Waiting {
    lines: Vec<Line>,
    bytes: usize,
    doublings: u32,
    /// Set by whichever side leaves first.
    closed: bool,
}

impl Feed {
    pub fn new(source: impl Iterator<Item = Line> + Send + 'static) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let reader = Self { shared: Arc::clone(&shared), last_taken: None };
        // Never joined: it may be blocked on a terminal when the job ends.
        thread::Builder::new().name("reader".into()).spawn(move || reader.fill(source))?;
        Ok(Self { shared, last_taken: None })
    }

    fn fill(self, source: impl Iterator<Item = Line>) {
        for line in source {
            let mut waiting = self.wait_while(|waiting| waiting.is_full());
            if waiting.closed {
                return;
            }
            waiting.bytes += LINE_BYTES + line.as_ref().map_or(0, String::len);
            waiting.lines.push(line);
            if waiting.lines.len() == 1 {
                self.shared.changed.notify_all();
            }
        }
    }

    fn wait_while(&self, blocked: impl Fn(&Waiting) -> bool) -> MutexGuard<'_, Waiting> {
        let waiting = self.shared.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        (self.shared.changed.wait_while(waiting, |waiting| !waiting.closed && blocked(waiting)))
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiting {
    fn capacity(&self) -> usize {
        FIRST_CHUNK_BYTES << self.doublings
    }

    fn is_full(&self) -> bool {
        self.bytes >= self.capacity()
    }
}

impl Iterator for Feed {
    type Item = Vec<Line>;

    fn next(&mut self) -> Option<Vec<Line>> {
        let was_quick = self.last_taken.is_some_and(|taken| taken.elapsed() < CHUNK_TIME);
        let lines = {
            let mut waiting = self.wait_while(|waiting| waiting.lines.is_empty());
            if was_quick && waiting.is_full() && waiting.capacity() < LARGEST_CHUNK_BYTES {
                waiting.doublings += 1;
            }
            waiting.bytes = 0;
            mem::take(&mut waiting.lines)
        };
        self.shared.changed.notify_all();
        self.last_taken = Some(Instant::now());
        (!lines.is_empty()).then_some(lines)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.wait_while(|_| false).closed = true;
        self.shared.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_line_arrives_while_its_source_is_idle() {
        let (send, source) = mpsc::channel();
        let mut feed = Feed::new(source.into_iter()).unwrap();
        send.send(Ok("北京".to_owned())).unwrap();
        assert_eq!(feed.next().unwrap().len(), 1);
        drop(send);
        assert!(feed.next().is_none());
    }

    #[test]
    fn an_endless_source_comes_in_order_in_bounded_chunks() {
        let mut count = 0;
        for chunk in Feed::new((0..).map(|n: u64| Ok(format!("{n:992}")))).unwrap().take(20) {
            assert!(chunk.len() <= LARGEST_CHUNK_BYTES / 1024);
            for line in chunk {
                assert_eq!(line.unwrap().trim_start(), count.to_string());
                count += 1;
            }
        }
    }
}
