//! Stopping a run from another thread.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

/// Asks a run to save a checkpoint and end. Clones share one request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Flags>);

#[derive(Debug, Default)]
struct Flags {
    requested: AtomicBool,
    unsaved: AtomicBool,
}

impl Stop {
    /// Asks the run to end after its current step.
    pub fn request(&self) {
        self.0.requested.store(true, SeqCst);
    }

    /// Whether work would be lost if the process ended now. It is false while a run prepares, and
    /// during its final measurements, when a signal handler may as well exit.
    pub fn has_unsaved_work(&self) -> bool {
        self.0.unsaved.load(SeqCst)
    }

    pub(super) fn is_requested(&self) -> bool {
        self.0.requested.load(SeqCst)
    }

    pub(super) fn set_unsaved_work(&self, unsaved: bool) {
        self.0.unsaved.store(unsaved, SeqCst);
    }
}
