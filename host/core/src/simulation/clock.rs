//! Time and chance that move only when they are told to.

use crate::runtime::{Instant, Runtime, Signal};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

#[derive(Default)]
pub struct Clock {
    now: Arc<Signal<Instant>>,
    /// The wall clock is this much ahead of the monotonic one.
    pub origin_ms: AtomicU64,
    /// Every call gets it until it is changed.
    pub seed: Mutex<[u8; 32]>,
    alarms: Mutex<BTreeSet<Instant>>,
}

impl Clock {
    pub fn advance_to(&self, then: Instant) {
        self.alarms.lock().retain(|alarm| *alarm > then);
        self.now.update(|now| *now = then.max(*now));
    }

    /// When the next sleep ends.
    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.lock().first().copied()
    }

    pub fn change_seed(&self) {
        let mut seed = self.seed.lock();
        *seed = Sha256::digest(*seed).into();
    }
}

impl Runtime for Clock {
    fn now(&self) -> Instant {
        self.now.read(|now| *now)
    }

    fn unix_ms(&self) -> u64 {
        self.origin_ms.load(Ordering::Relaxed).saturating_add(self.now().0.as_millis() as u64)
    }

    fn seed(&self) -> [u8; 32] {
        *self.seed.lock()
    }

    fn fraction(&self) -> f64 {
        f64::from(self.seed()[0]) / 256.0
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        let (now, alarm) = (self.now.clone(), self.now() + time);
        self.alarms.lock().insert(alarm);
        Box::pin(async move { now.wait_for(|now| (*now >= alarm).then_some(())).await })
    }

    fn offload<'a>(&'a self, job: &'a mut (dyn FnMut() + Send)) -> BoxFuture<'a, ()> {
        Box::pin(async move { job() })
    }
}
