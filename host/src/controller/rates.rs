//! Passes and errors in each of the last few intervals.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub const INTERVAL_SECONDS: u64 = 5;
const INTERVALS: usize = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub passes: u32,
    pub errors: u32,
}

/// Each sample has the number of its interval since 1970, so that those of several replicas line up.
pub struct Rates(Mutex<[(u64, Sample); INTERVALS]>);

impl Default for Rates {
    fn default() -> Self {
        Self([Default::default(); INTERVALS].into())
    }
}

fn interval(now_ms: u64) -> u64 {
    now_ms / 1000 / INTERVAL_SECONDS
}

impl Rates {
    pub fn count(&self, now_ms: u64, is_error: bool) {
        let (now, mut ring) = (interval(now_ms), self.0.lock());
        let (number, sample) = &mut ring[now as usize % INTERVALS];
        if std::mem::replace(number, now) != now {
            *sample = Sample::default();
        }
        *sample = Sample { passes: sample.passes + 1, errors: sample.errors + u32::from(is_error) };
    }

    /// Oldest first. The last is still filling.
    pub fn recent(&self, now_ms: u64) -> Vec<Sample> {
        let ring = self.0.lock();
        let sample = |wanted: u64| Some(ring[wanted as usize % INTERVALS]).filter(|(number, _)| *number == wanted);
        let wanted = (0..INTERVALS as u64).rev().map(|age| interval(now_ms).saturating_sub(age));
        wanted.map(|wanted| sample(wanted).unwrap_or_default().1).collect()
    }
}

#[test]
fn a_count_moves_back_with_time_and_is_not_met_again_a_round_later() {
    let (rates, step) = (Rates::default(), INTERVAL_SECONDS * 1000);
    let start = 1_000 * step;
    rates.count(start, false);
    rates.count(start + 1, true);
    assert_eq!(rates.recent(start + step)[INTERVALS - 2], Sample { passes: 2, errors: 1 });
    let later = start + INTERVALS as u64 * step;
    assert_eq!(rates.recent(later), [Sample::default(); INTERVALS]);
    rates.count(later, false);
    assert_eq!(rates.recent(later)[INTERVALS - 1], Sample { passes: 1, errors: 0 });
}
