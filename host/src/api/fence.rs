//! Stops a replica's writes before its lease can pass to another.

use parking_lot::Mutex;
use std::time::Instant;

/// Open for good until it is first given a deadline.
#[derive(Default)]
pub struct Fence(Mutex<Option<Instant>>);

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    /// Reads the clock, so it is right even straight after the process was frozen.
    pub fn is_open(&self) -> bool {
        self.0.lock().is_none_or(|deadline| Instant::now() < deadline)
    }
}
