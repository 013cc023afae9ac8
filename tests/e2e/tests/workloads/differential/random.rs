//! Scenarios drawn from a seed.

use super::Pair;
use crate::fixtures::*;
use windlass_e2e::*;

const STEPS: usize = 8;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: i64) -> i64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as i64 % limit
    }

    fn bounds(&mut self) -> Value {
        match self.below(3) {
            0 => rolling(format!("{}%", 10 + self.below(60)), format!("{}%", self.below(60))),
            1 => rolling(0, 1 + self.below(3)),
            _ => rolling(1 + self.below(3), self.below(3)),
        }
    }
}

pub fn play(pair: &Pair, seed: u64) {
    let mut dice = Dice(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let mut paused = false;
    pair.deploy(2 + dice.below(5), dice.bounds());
    for _ in 0..STEPS {
        match dice.below(12) {
            0..=2 if paused => {
                paused = false;
                pair.pause(paused)
            }
            0..=2 => pair.image(&format!("{BROKEN}-{}", dice.below(2))),
            3..=5 => pair.image(["a", "b", "c"][dice.below(3) as usize]),
            6..=8 => pair.scale(dice.below(9)),
            9 => pair.spec(dice.bounds()),
            10 => pair.spec(json!({"revisionHistoryLimit": dice.below(3)})),
            _ => {
                paused = !paused;
                pair.pause(paused)
            }
        };
    }
}
