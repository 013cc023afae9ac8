//! The clocks and randomness that a guest is given. Each notes its use, since that call's answer cannot stand for another's.

use super::journal::Journal;
use rand::{Rng, TryRng};
use rand_chacha::ChaCha20Rng;
use std::{
    convert::Infallible,
    time::{Duration, Instant},
};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, p2::bindings::random::insecure_seed};

pub struct Noted<T>(pub T, pub Journal);

impl<T> Noted<T> {
    fn draw<R>(&mut self, draw: impl FnOnce(&mut T) -> R) -> Result<R, Infallible> {
        self.1.note_unrepeatable();
        Ok(draw(&mut self.0))
    }
}

/// It stands still at this time since 1970.
impl HostWallClock for Noted<Duration> {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.1.note_unrepeatable();
        self.0
    }
}

/// It stays real: Go's runtime hangs on one that stands still.
impl HostMonotonicClock for Noted<Instant> {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.1.note_unrepeatable();
        self.0.elapsed().as_nanos() as u64
    }
}

/// The seed of hash maps, by which a guest's answer may be ordered.
impl insecure_seed::Host for Noted<u128> {
    fn insecure_seed(&mut self) -> wasmtime::Result<(u64, u64)> {
        Ok(self.draw(|seed| (*seed as u64, (*seed >> 64) as u64))?)
    }
}

impl TryRng for Noted<ChaCha20Rng> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.draw(Rng::next_u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.draw(Rng::next_u64)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.draw(|random| random.fill_bytes(bytes))
    }
}
