//! The requests of one pass that are waiting for an answer.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Traffic {
    /// When each began, and what it is. `None` is a free slot.
    in_flight: Mutex<Vec<Option<(Instant, String)>>>,
}

pub struct InFlight<'a>(&'a Traffic, usize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.lock()[self.1] = None;
    }
}

impl Traffic {
    pub(super) fn begin(&self, method: &http::Method, path: &str) -> InFlight<'_> {
        let mut slots = self.in_flight.lock();
        let free = slots.iter().position(Option::is_none).unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        slots[free] = Some((Instant::now(), format!("{method} {}", path.split('?').next().unwrap_or(path))));
        InFlight(self, free)
    }

    /// Resolves once some request has had no answer for this long, and says which.
    pub async fn unanswered_for(&self, patience: Duration) -> String {
        let mut wake = Instant::now() + patience;
        loop {
            tokio::time::sleep_until(wake.into()).await;
            let (now, oldest) = (Instant::now(), self.in_flight.lock().iter().flatten().min().cloned());
            match oldest {
                Some((began, request)) if now - began >= patience => return request,
                oldest => wake = oldest.map_or(now, |(began, _)| began) + patience,
            }
        }
    }
}
