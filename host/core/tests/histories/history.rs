//! What happens in one history. Any step makes sense in any state, so a history can be shrunk by dropping steps.

use crate::plugin::{Build, PARENTS, Spec};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::fmt;
use windlass_core::simulation::fault::RequestFault;

pub type Random = Xoshiro256PlusPlus;

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Request(RequestFault),
    /// No answer comes, and the write lands at a later `Land`.
    Late,
}

impl Mishap {
    /// Whether the request takes effect at once.
    pub fn lands(self) -> bool {
        matches!(self, Self::Request(RequestFault::ServerErrorAfterCommit | RequestFault::LostReply))
    }
}

/// A number picks one of whatever there is by then.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Tasks run and watches deliver, in an order that the seed chooses. Watches in the mask deliver nothing.
    Run {
        ticks: u8,
        seed: u8,
        stale: u8,
    },
    Wait {
        millis: u16,
    },
    /// Befalls the request after this many others.
    Arm(Mishap, u8),
    Land,
    /// A watch loses its events, and lists again.
    Gap(u8),
    Crash,
    ChangeLeader,
    /// As Velero does: every object gets a new UID, and loses its owner references and its status.
    Restore,

    /// Creates the parent, or edits it.
    Apply(&'static str, Spec),
    DeleteParent {
        name: &'static str,
        orphan: bool,
    },
    Pause(&'static str),
    OptOut(&'static str),

    DeleteChild(u8),
    /// Deletes a child, and makes an object of the same name that is nobody's.
    ReplaceChild(u8),
    /// Deletes a child and makes it again, marks and all, as `kubectl replace --force` does.
    RemakeChild(u8),
    EditChild(u8),
    StripLabel(u8),
    /// Another writer sets fields of its own on a child and on every parent.
    Annotate(u8),
    /// The kubelet and the garbage collector catch up.
    Tend,

    Offer(Build),
    Approve,
    RollBack,
    Uninstall,
    /// Someone deletes the plugin's record. With `crashes`, the leader ends before it can notice.
    LoseRecord {
        crashes: bool,
    },

    /// Every write to a child is refused for 16 s.
    Outage(RequestFault),
    /// Another writer undoes each repair of a child for 150 s.
    Fight(u8),
    /// Another plugin shares the watches, and its guest never returns.
    HungNeighbour,
}

#[derive(Clone)]
pub struct History {
    /// The plugin has children in another namespace, and so a finalizer.
    pub is_remote: bool,
    pub has_standby: bool,
    pub steps: Vec<Step>,
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

fn any_spec(random: &mut Random) -> Spec {
    Spec {
        value: random.random_range(0..3),
        maps: random.random_range(0..4),
        workers: pick(random, &[0, 0, 1, 2]),
        has_pod: random.random_ratio(1, 3),
        has_secret: random.random_ratio(1, 3),
        retains_secret: random.random_ratio(1, 3),
        has_remote_map: random.random_ratio(1, 2),
    }
}

fn any_run(random: &mut Random) -> Step {
    let stale = if random.random_ratio(1, 3) { random.random() } else { 0 };
    Step::Run { ticks: pick(random, &[1, 2, 3, 5, 8, 13, 30, 100]), seed: random.random(), stale }
}

fn any_step(random: &mut Random) -> Step {
    let (index, name) = (random.random_range(0..12), PARENTS[usize::from(random.random_ratio(1, 5))]);
    let fault = pick(random, &RequestFault::ALL);
    match random.random_range(0..206) {
        0..36 => Step::Apply(name, any_spec(random)),
        36..62 => Step::Arm(Mishap::Request(fault), random.random_range(0..5)),
        62..67 => Step::Arm(Mishap::Late, random.random_range(0..5)),
        67..71 => Step::Land,
        71..78 => Step::Gap(index),
        78..88 => Step::Crash,
        88..98 => Step::ChangeLeader,
        98..108 => Step::DeleteParent { name, orphan: random.random_ratio(1, 3) },
        108..111 => Step::Pause(name),
        111..114 => Step::OptOut(name),
        114..122 => Step::DeleteChild(index),
        122..129 => Step::ReplaceChild(index),
        129..133 => Step::RemakeChild(index),
        133..140 => Step::EditChild(index),
        140..143 => Step::StripLabel(index),
        143..149 => Step::Annotate(index),
        149..161 => Step::Tend,
        161..173 => Step::Offer(pick(random, &Build::ALL)),
        173..177 => Step::Approve,
        177..181 => Step::RollBack,
        181..182 => Step::Uninstall,
        182..184 => Step::Outage(pick(random, &RequestFault::ALL[..3])),
        184..185 => Step::Fight(index),
        185..187 => Step::HungNeighbour,
        187..193 => Step::LoseRecord { crashes: random.random_ratio(2, 3) },
        193..197 => Step::Restore,
        _ => Step::Wait { millis: pick(random, &[100, 2_500, 16_000]) },
    }
}

impl History {
    pub fn of(seed: u64) -> Self {
        let random = &mut Random::seed_from_u64(seed);
        let mut steps = vec![Step::Apply(PARENTS[0], any_spec(random))];
        if random.random_ratio(3, 4) {
            steps.push(Step::Run { ticks: pick(random, &[15, 25, 100, 100]), seed: random.random(), stale: 0 });
        }
        for _ in 0..random.random_range(2..12) {
            steps.push(any_step(random));
            steps.extend(random.random_ratio(2, 3).then(|| any_run(random)));
        }
        let has_standby = steps.iter().any(|step| matches!(step, Step::ChangeLeader));
        Self { is_remote: random.random_ratio(1, 3), has_standby, steps }
    }

    /// Drops steps for as long as it still fails.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        let without = |history: &Self, index| {
            let mut shorter = history.clone();
            shorter.steps.remove(index);
            shorter
        };
        while let Some(shorter) = (0..self.steps.len()).rev().map(|index| without(&self, index)).find(&fails) {
            self = shorter;
        }
        self
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "these steps (remote children: {}, standby: {})", self.is_remote, self.has_standby)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  {step:?}"))
    }
}
