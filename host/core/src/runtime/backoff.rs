//! The one rule for waiting longer after each failure.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn from_millis(first: u64, longest: u64) -> Self {
        Self { first: Duration::from_millis(first), longest: Duration::from_millis(longest) }
    }

    /// Doubles with each earlier failure.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_the_longest_delay() {
        let delays = [0, 1, 2, 3, u32::MAX].map(|failures| Backoff::from_millis(100, 500).delay(failures).as_millis());
        assert_eq!(delays, [100, 200, 400, 500, 500]);
    }
}
