//! How much of the cache one plugin's reads may take.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

pub const MAX_BYTES: usize = 256 << 20;
/// What a watch and an object cost beyond their JSON, so that many small ones are bounded too.
const WATCH_BYTES: usize = 64 << 10;
const OBJECT_BYTES: usize = 512;

/// The bytes that all watches started by one plugin's reads hold.
pub type Budget = Arc<AtomicUsize>;

/// One watch's part of a budget.
pub struct Charge {
    budget: Budget,
    bytes: usize,
    pub is_refused: bool,
}

impl Charge {
    pub fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), bytes: 0, is_refused: false }
    }

    pub fn is_to(&self, budget: &Budget) -> bool {
        Arc::ptr_eq(&self.budget, budget)
    }

    /// Returns whether the budget allows it. If not, the watch must let go of everything.
    pub fn set(&mut self, objects: usize, json_bytes: usize) -> bool {
        let bytes = WATCH_BYTES + objects * OBJECT_BYTES + json_bytes;
        let others = self.budget.fetch_sub(self.bytes, Relaxed) - self.bytes;
        self.is_refused = bytes > self.bytes && others + bytes > MAX_BYTES;
        self.bytes = if self.is_refused { 0 } else { bytes };
        self.budget.fetch_add(self.bytes, Relaxed);
        !self.is_refused
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watch_that_overdraws_is_refused_until_another_goes() {
        let budget = Budget::default();
        let [mut first, mut second] = [(); 2].map(|()| Charge::new(&budget));
        assert!(first.set(1, MAX_BYTES / 2) && second.set(1, 1));
        assert!(!second.set(1, MAX_BYTES / 2) && first.set(1, MAX_BYTES / 2 + 1));
        drop(first);
        assert!(second.set(1, MAX_BYTES / 2));
    }
}
