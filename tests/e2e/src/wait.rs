//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Generous, because it is only ever reached by a test that fails.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// What a probe may return: `bool`, `Option`, or a `Result` whose last error is shown on a time-out.
pub trait Outcome {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("; last saw {error:?}"))
    }
}

/// Polls until `probe` succeeds, and panics after [`DEADLINE`].
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    eventually_within(DEADLINE, what, probe)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(deadline: Duration, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
    let started = Instant::now();
    loop {
        match probe().into_result() {
            Ok(value) => return value,
            Err(last) if started.elapsed() > deadline => panic!("timed out waiting for {what}{last}"),
            Err(_) => {
                std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(500)))
            }
        }
    }
}
