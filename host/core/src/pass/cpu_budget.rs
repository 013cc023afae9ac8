//! How much of a processor one plugin may waste on calls that run to their time limit.
//!
//! Only such overruns are charged, and only their retries wait. A call is never slowed or cut short, so a healthy long
//! one is unaffected, and so is the first after a change to its parent.

use crate::{runtime::Instant, spec::call::Called};
use parking_lot::Mutex;
use std::time::Duration;

/// Overruns get one part in this many of a processor.
const SHARE: u32 = 20;
/// The rest are in time limits. A debt above this throttles the plugin.
const ALLOWANCE: f64 = 1.5;
/// It counts as throttled until the debt is down to this, so that a try does not end that.
const RELEASE: f64 = 1.0;
const MAX_DEBT: f64 = 2.5;

pub struct CpuBudget {
    limit: Duration,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// When the debt will be gone.
    paid_off: Instant,
    was_spent: bool,
    /// A retry is running until then at the latest.
    retrying_until: Instant,
}

impl CpuBudget {
    pub fn new(limit: Duration) -> Self {
        Self { limit, account: Mutex::default() }
    }

    fn time_to_pay(&self, limits: f64) -> Duration {
        self.limit.mul_f64(limits) * SHARE
    }

    /// Returns whether the call was an overrun. One that timed out asleep or waiting is not.
    pub fn record(&self, called: &Called, follows_overrun: bool, now: Instant) -> bool {
        let timed_out = called.result.as_ref().is_err_and(|why| why.reason == "GuestTimeout");
        // Among many others, even a runaway gets little time.
        let is_overrun = timed_out && (called.busy > self.limit / 100 || follows_overrun);
        if is_overrun {
            let mut account = self.account.lock();
            let paid_off = account.paid_off.max(now) + called.busy * SHARE;
            account.paid_off = paid_off.min(now + self.time_to_pay(MAX_DEBT));
            account.was_spent = account.paid_off > now + self.time_to_pay(ALLOWANCE)
                || (account.was_spent && account.paid_off > now + self.time_to_pay(RELEASE));
        } else if follows_overrun {
            // The others may have been held up by the same thing, such as a busy node.
            *self.account.lock() = Account::default();
        }
        is_overrun
    }

    /// Retries go one at a time, since calls that only overran for sharing a processor succeed alone.
    pub fn admit_retry(&self, now: Instant) -> bool {
        let mut account = self.account.lock();
        let is_admitted = account.retrying_until <= now && account.paid_off <= now + self.time_to_pay(ALLOWANCE);
        if is_admitted {
            account.retrying_until = now + self.limit;
        }
        is_admitted
    }

    pub fn is_throttling(&self, now: Instant) -> bool {
        let account = self.account.lock();
        account.was_spent && account.paid_off > now + self.time_to_pay(RELEASE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::contract::{Problem, Response};

    const LIMIT: Duration = Duration::from_secs(10);

    fn timed_out(busy: Duration) -> Called {
        Called { busy, ..Called::new(Err(Problem::new("GuestTimeout", ""))) }
    }

    #[test]
    fn a_runaway_gets_a_twentieth_of_a_processor_and_stays_named() {
        let (budget, mut now, mut tries) = (CpuBudget::new(LIMIT), Instant::default(), 0);
        while now < Instant::default() + LIMIT * 2000 {
            if budget.admit_retry(now) {
                assert!(!budget.admit_retry(now), "one at a time");
                now = now + LIMIT;
                assert_eq!(budget.is_throttling(now), tries >= 2);
                assert!(budget.record(&timed_out(LIMIT), true, now));
                tries += 1;
            }
            now = now + LIMIT / 10;
        }
        assert!((100..=102).contains(&tries), "{tries}");
        assert!(!budget.is_throttling(now + LIMIT * 50));
    }

    #[test]
    fn long_calls_that_return_and_calls_that_wait_cost_nothing() {
        let (budget, now) = (CpuBudget::new(LIMIT), Instant::default());
        for _ in 0..1000 {
            assert!(!budget.record(&Called { busy: LIMIT, ..Called::new(Ok(Response::default())) }, false, now));
            assert!(!budget.record(&timed_out(Duration::from_millis(1)), false, now));
        }
        assert!(!budget.is_throttling(now) && budget.admit_retry(now));
    }

    #[test]
    fn one_parent_that_recovers_frees_the_others_and_a_healthy_one_does_not() {
        let (budget, now) = (CpuBudget::new(LIMIT), Instant::default());
        (0..100).for_each(|_| assert!(budget.record(&timed_out(LIMIT), false, now)));
        budget.record(&Called::new(Ok(Response::default())), false, now);
        assert!(budget.is_throttling(now) && !budget.admit_retry(now));
        budget.record(&Called::new(Ok(Response::default())), true, now);
        assert!(!budget.is_throttling(now) && budget.admit_retry(now));
    }
}
