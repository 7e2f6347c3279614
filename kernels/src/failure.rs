//! Burn reports a device's failures by panicking. This turns them into values.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
    sync::{
        Mutex, Once, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

/// How many calls of [`catch_failure`] are under way.
static CATCHING: AtomicUsize = AtomicUsize::new(0);
/// The first panic during them. A device's own thread knows the cause; its caller only sees it die.
static CAUSE: Mutex<Option<String>> = Mutex::new(None);

fn message(payload: &dyn Any) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown failure").trim().to_owned()
}

/// Runs `work`, and returns a panic in it or in the device's thread as a message, unprinted.
pub fn catch_failure<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    let cause = || CAUSE.lock().unwrap_or_else(PoisonError::into_inner);
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if CATCHING.load(Ordering::SeqCst) > 0 && is_device_work() {
                cause().get_or_insert_with(|| message(panic.payload()));
            } else {
                previous(panic);
            }
        }));
    });
    CATCHING.fetch_add(1, Ordering::SeqCst);
    let outer = INSIDE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(outer);
    CATCHING.fetch_sub(1, Ordering::SeqCst);
    let first = cause().take();
    result.map_err(|payload| first.unwrap_or_else(|| message(&*payload)))
}

thread_local! {
    static INSIDE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Panics in the program's other threads are none of this module's business.
fn is_device_work() -> bool {
    INSIDE.get() || std::thread::current().name().is_some_and(|name| name.starts_with("DS"))
}
