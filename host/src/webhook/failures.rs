//! The latest calls that failed or refused an object, for `explain`.

use super::caller::Made;
use parking_lot::Mutex;
use std::{collections::VecDeque, sync::Arc};
use windlass_core::k8s::{key::Key, kind::Kind};

const MAX_CALLS: usize = 100;
const MAX_BYTES: usize = 16 << 20;

pub struct Failure {
    pub plugin: String,
    pub digest: String,
    pub at_ms: u64,
    pub kind: Kind,
    /// Of the objects in the call.
    pub keys: Vec<Key>,
    /// As the API server was told.
    pub message: String,
    pub made: Made,
}

impl Failure {
    fn bytes(&self) -> usize {
        let Made { call, transcript, result } = &self.made;
        let read = transcript.asks.iter().filter_map(|(_, answer)| answer.as_ref().ok()).flatten();
        call.request.len() + result.as_ref().map_or(0, String::len) + read.map(|object| object.len()).sum::<usize>()
    }
}

/// Oldest first, each with its number.
#[derive(Default)]
pub struct Failures(Mutex<VecDeque<(u64, Arc<Failure>)>>);

impl Failures {
    pub(super) fn add(&self, failure: Failure) {
        let mut kept = self.0.lock();
        let number = kept.back().map_or(1, |(last, _)| last + 1);
        kept.push_back((number, failure.into()));
        let mut bytes: usize = kept.iter().map(|(_, failure)| failure.bytes()).sum();
        while kept.len() > MAX_CALLS || (bytes > MAX_BYTES && kept.len() > 1) {
            bytes -= kept.pop_front().map_or(0, |(_, oldest)| oldest.bytes());
        }
    }

    pub fn all(&self) -> Vec<(u64, Arc<Failure>)> {
        self.0.lock().iter().cloned().collect()
    }
}
