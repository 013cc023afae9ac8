//! Time, chance and threads, which the core is given and never takes for itself.

mod backoff;
mod instant;
mod signal;

pub use backoff::Backoff;
pub use instant::Instant;
pub use signal::Signal;

use futures_util::future::{BoxFuture, Either, select};
use std::{ops::Range, pin::pin, time::Duration};

/// JSON that takes about a millisecond to work through.
const LARGE_BYTES: usize = 64 << 10;

pub trait Runtime: Send + Sync {
    fn now(&self) -> Instant;
    fn unix_ms(&self) -> u64;
    /// For a guest's random numbers, which may become passwords.
    fn seed(&self) -> [u8; 32];
    /// From 0 to 1.
    fn fraction(&self) -> f64;
    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()>;
    /// Runs a job once, where it holds up no other task.
    fn offload<'a>(&'a self, job: &'a mut (dyn FnMut() + Send)) -> BoxFuture<'a, ()>;
}

impl dyn Runtime + '_ {
    pub fn jitter(&self, time: Duration, factors: Range<f64>) -> Duration {
        time.mul_f64(factors.start + self.fraction() * (factors.end - factors.start))
    }

    /// `None` if the time runs out first. Work that is ready at once sets no timer.
    pub async fn timeout<T>(&self, time: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(async { self.sleep(time).await })).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    }

    /// Does a job on this much JSON, and offloads a large one.
    pub async fn run_cpu_bound<T: Send>(&self, bytes: usize, job: impl FnOnce() -> T + Send) -> T {
        if bytes < LARGE_BYTES {
            return job();
        }
        let (mut job, mut result) = (Some(job), None);
        self.offload(&mut || result = job.take().map(|job| job())).await;
        result.expect("the runtime runs the job")
    }
}
