//! Answers to long lists, kept for the next parent that asks the same.

use crate::access::lookup::Lookup;
use std::sync::Arc;

/// Guests choose the questions, so only the latest few are kept.
const CAPACITY: usize = 8;

#[derive(Default)]
pub struct Answers {
    /// Rises with each change to the store.
    edition: u64,
    kept: Vec<(Arc<Lookup>, Vec<Arc<str>>)>,
}

impl Answers {
    pub fn outdate(&mut self) {
        self.edition += 1;
        self.kept.clear();
    }

    /// The answer, or the edition under which to [`put`](Self::put) it.
    pub fn get(&self, lookup: &Arc<Lookup>) -> Result<Vec<Arc<str>>, u64> {
        self.kept.iter().find(|(asked, _)| asked == lookup).map(|(_, answer)| answer.clone()).ok_or(self.edition)
    }

    pub fn put(&mut self, edition: u64, lookup: &Arc<Lookup>, answer: &[Arc<str>]) {
        if edition == self.edition {
            self.kept.drain(..self.kept.len().saturating_sub(CAPACITY - 1));
            self.kept.push((lookup.clone(), answer.into()));
        }
    }
}
