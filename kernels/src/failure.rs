//! Burn reports a device's failures by panicking. This turns them into values.

use std::{
    any::Any,
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, MutexGuard, Once, PoisonError},
    thread,
};

struct Watch {
    /// How many calls of [`catch_failure`] are under way.
    calls: usize,
    /// The first panic in a device's thread that they have yet to report. That thread drops the
    /// task and goes on, so without this its callers would read buffers that nothing wrote.
    cause: Option<String>,
}

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

fn watch() -> MutexGuard<'static, Watch> {
    static WATCH: Mutex<Watch> = Mutex::new(Watch { calls: 0, cause: None });
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn message(payload: &dyn Any) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown failure").trim().to_owned()
}

/// Runs `work`, and returns a panic in it or in a device's thread as a message, unprinted.
///
/// Devices work behind their callers, so a failure may come back from the next call instead.
pub fn catch_failure<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // CubeCL names its device threads DSD-… and DSU-….
            let thread = thread::current();
            if thread.name().is_some_and(|name| matches!(name.get(..4), Some("DSD-" | "DSU-"))) {
                watch().cause.get_or_insert_with(|| message(panic.payload()));
            } else if !INSIDE.get() {
                previous(panic);
            }
        }));
    });
    watch().calls += 1;
    let outer = INSIDE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(outer);
    let mut watch = watch();
    watch.calls -= 1;
    // Any call that is still under way may have lost a task too.
    let cause = if watch.calls == 0 { watch.cause.take() } else { watch.cause.clone() };
    cause.map_or_else(|| result.map_err(|payload| message(&*payload)), Err)
}
