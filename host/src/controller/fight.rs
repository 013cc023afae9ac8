//! Notices a parent whose writes never stick, and says how long to slow it down. Nothing is dropped.

use crate::{
    execute::Done,
    plan::{contract::Problem, json, write::Action},
};
use std::time::{Duration, Instant};

/// The same write this many times, each within `WINDOW` of the last, is a fight.
const ROUNDS: u32 = 5;
const WINDOW: Duration = Duration::from_secs(60);
/// Passes in a row that only the previous pass's writes called for.
const SELF_DRIVEN_PASSES: u32 = 50;

struct Repeat {
    fingerprint: String,
    count: u32,
    last: Instant,
}

#[derive(Default)]
pub struct Fights {
    repeats: Vec<Repeat>,
    self_driven: u32,
}

fn delay(rounds_over: u32) -> Duration {
    Duration::from_secs(1 << rounds_over.min(5)).min(WINDOW / 2)
}

impl Fights {
    pub fn is_empty(&self) -> bool {
        self.repeats.is_empty() && self.self_driven == 0
    }

    /// `vanished` tells whether a created child had been there before.
    pub fn observe(
        &mut self,
        done: &[Done],
        generation: Option<i64>,
        self_driven: bool,
        vanished: impl Fn(&Done) -> bool,
        now: Instant,
    ) -> Option<(Duration, Problem)> {
        self.repeats.retain(|repeat| now - repeat.last < WINDOW);
        let changes: Vec<_> = done.iter().filter(|done| done.changed()).collect();
        self.self_driven = if self_driven && !changes.is_empty() { self.self_driven + 1 } else { 0 };

        let mut worst: Option<(u32, &Done)> = None;
        let contested = |done: &&&Done| match done.write.action {
            Action::Create => vanished(done),
            Action::Repair | Action::Mark | Action::Adopt => true,
            _ => done.write.rival.is_some(),
        };
        for done in changes.iter().filter(contested) {
            let write = &done.write;
            let mut body = write.body.clone();
            json::remove(&mut body, "/metadata/resourceVersion");
            let fingerprint = json::short_hash(format!("{generation:?} {} {} {body}", write.kind.name, write.key));
            let index = self.repeats.iter().position(|repeat| repeat.fingerprint == fingerprint).unwrap_or_else(|| {
                self.repeats.push(Repeat { fingerprint, count: 0, last: now });
                self.repeats.len() - 1
            });
            let repeat = &mut self.repeats[index];
            (repeat.count, repeat.last) = (repeat.count + 1, now);
            if repeat.count >= worst.map_or(ROUNDS, |(count, _)| count + 1) {
                worst = Some((repeat.count, done));
            }
        }

        let name = |done: &Done| format!("{} {}", done.write.kind.name.kind, done.write.key);
        if let Some((count, done)) = worst {
            let rival = done.write.rival.as_ref().map_or("another writer".into(), |rival| format!("{rival:?}"));
            let message = format!("{} keeps being changed back by {rival}; passes are slowed down", name(done));
            return Some((delay(count - ROUNDS), Problem::new("WriteFight", message)));
        }
        let over = self.self_driven.checked_sub(SELF_DRIVEN_PASSES)?;
        let message = format!(
            "the plugin changes its answer after each of its own writes, such as to {}; passes are slowed down",
            name(changes.first()?)
        );
        Some((delay(over), Problem::new("NeverSettles", message)))
    }
}
