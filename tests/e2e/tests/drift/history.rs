//! What happens to each child, drawn from the seed before anything runs.

use crate::admission::Mutation;
use crate::edits::{Edit, Verb};
use crate::kinds;
use crate::path::{self, Field};
use crate::random::Random;
use crate::shape::{Choice, Flaw, Shape};
use std::collections::BTreeSet;
use windlass_e2e::Value;

/// Round 0 creates the children.
pub const ROUNDS: usize = 7;
const CHILDREN: u64 = 8;
/// The host slows down for a child that it has to repair more often.
const EDITS_BETWEEN_CHANGES: usize = 3;

pub fn restarts_in(round: usize) -> bool {
    round > 0 && round.is_multiple_of(2)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    BeforeTheKill,
    WhileDown,
    WhileUp,
}

#[derive(Clone)]
pub enum Action {
    Want {
        object: Value,
        flaw: Option<Flaw>,
    },
    /// A hand edit of what the plugin asks for.
    Edit(Edit),
    /// A hand edit of one field that is in nobody's way.
    Add(Edit),
    Admit(Option<Mutation>),
}

#[derive(Clone)]
pub struct Step {
    pub round: usize,
    pub moment: Moment,
    pub action: Action,
    pub text: String,
}

pub struct History {
    pub seed: u64,
    /// Starts the names of the parent and the child, and of no others.
    pub prefix: String,
    pub name: String,
    /// As `apps/v1/Deployment`.
    pub kind: String,
    pub recreate: bool,
    pub steps: Vec<Step>,
}

pub fn of_seed(seed: u64) -> impl Iterator<Item = History> {
    (0..CHILDREN).map(move |index| {
        let number = seed * CHILDREN + index;
        let shapes = kinds::all();
        let shape = &shapes[number as usize % shapes.len()];
        let [version, kind] = ["apiVersion", "kind"].map(|key| shape.base[key].as_str().unwrap());
        let prefix = format!("s{seed}c{index}-");
        let name = format!("{prefix}{}", kind.to_lowercase());
        let steps = Author::new(shape, &name, Random(number)).write();
        History { seed, prefix, name, kind: format!("{version}/{kind}"), recreate: shape.recreate, steps }
    })
}

struct Author<'a> {
    shape: &'a Shape,
    name: &'a str,
    random: Random,
    chosen: Vec<usize>,
    flaw: Option<Flaw>,
    mutating: bool,
    edits: usize,
    added: BTreeSet<usize>,
    /// The slots changed, and those edited, since the child was last right. No slot is in both: an edit of a field
    /// that the plugin has just dropped would be in nobody's way.
    changed: BTreeSet<usize>,
    edited: BTreeSet<usize>,
}

type Draft = Option<(Action, String)>;

impl<'a> Author<'a> {
    fn new(shape: &'a Shape, name: &'a str, mut random: Random) -> Self {
        let chosen = shape.slots.iter().map(|slot| slot.first.unwrap_or_else(|| random.below(slot.choices.len())));
        let (chosen, (added, changed, edited)) = (chosen.collect(), Default::default());
        Self { shape, name, random, chosen, flaw: None, mutating: false, edits: 0, added, changed, edited }
    }

    fn write(mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut record = |round, moment, draft: Draft| {
            steps.extend(draft.map(|(action, text)| Step { round, moment, action, text }));
        };
        if self.random.percent(15) {
            record(0, Moment::WhileUp, self.switch_admission());
        }
        let object = self.shape.object(self.name, &self.chosen, None);
        let text = format!("want {object}");
        record(0, Moment::WhileUp, Some((Action::Want { object, flaw: None }, text)));

        for round in 1..ROUNDS {
            // A second step could meet a `recreate` child while it is gone.
            let count = if self.shape.recreate { 1 } else { 1 + self.random.below(3) };
            let moments = [Moment::BeforeTheKill, Moment::WhileDown, Moment::WhileDown, Moment::WhileUp];
            let mut moment = || if restarts_in(round) { self.random.pick(moments).unwrap() } else { Moment::WhileUp };
            let mut moments: Vec<_> = (0..count).map(|_| moment()).collect();
            moments.sort();
            let mut has_changed = false;
            for moment in moments {
                let roll = self.random.below(100);
                // Only a restart or a resync finds that a rewrite has ended.
                let switches = if self.mutating { moment != Moment::WhileUp && roll >= 60 } else { roll >= 92 };
                let draft = if switches {
                    self.switch_admission()
                } else if !has_changed && (roll < 45 || self.flaw.is_some() && roll < 70) {
                    has_changed = true;
                    self.change()
                } else if self.random.percent(65) {
                    self.edit().or_else(|| self.add())
                } else {
                    self.add().or_else(|| self.edit())
                };
                record(round, moment, draft);
            }
            if self.flaw.is_none() {
                self.changed.clear();
                self.edited.clear();
            }
        }
        steps
    }

    fn change(&mut self) -> Draft {
        let mut texts = Vec::new();
        let count = 1 + self.random.below(self.shape.slots.len().div_ceil(2));
        let mut free: BTreeSet<_> = (0..self.chosen.len()).filter(|index| !self.edited.contains(index)).collect();
        for _ in 0..count {
            let Some(index) = self.random.pick(free.iter().copied()) else { break };
            free.remove(&index);
            let slot = &self.shape.slots[index];
            self.chosen[index] =
                (self.chosen[index] + 1 + self.random.below(slot.choices.len() - 1)) % slot.choices.len();
            self.changed.insert(index);
            texts.push(slot.describe(self.chosen[index]));
        }
        if self.flaw.take().is_some() {
            texts.push("no flaw".into());
        } else if self.random.percent(20) {
            let flaw = self.random.pick(&self.shape.flaws).unwrap();
            let sort = if flaw.immutable { "immutable" } else { "invalid" };
            texts.push(format!("the {sort} {} = {}", flaw.field.path, flaw.field.value));
            self.flaw = Some(flaw.clone());
        }
        self.edits = 0;
        let object = self.shape.object(self.name, &self.chosen, self.flaw.as_ref());
        Some((Action::Want { object, flaw: self.flaw.clone() }, format!("want {}", texts.join("; "))))
    }

    fn is_calm(&self, slot: usize) -> bool {
        !self.changed.contains(&slot) && !self.edited.contains(&slot)
    }

    fn edit(&mut self) -> Draft {
        if self.edits == EDITS_BETWEEN_CHANGES {
            return None;
        }
        let mut edits = Vec::new();
        for (index, slot) in self.shape.slots.iter().enumerate() {
            let ours = &slot.choices[self.chosen[index]];
            if slot.edited && ours.member.is_some() && self.is_calm(index) {
                let rivals = slot.choices.iter().filter(|choice| choice.rival && choice.member != ours.member);
                edits.extend(rivals.map(|rival| (index, slot, ours, rival)));
            }
        }
        let (index, slot, ours, rival) = self.random.pick(edits)?;
        let mut verbs = vec![Verb::Update, Verb::MergePatch];
        if applying_takes_only_the_value(ours, rival) {
            verbs.push(Verb::Apply);
            verbs.extend(slot.is_replicas().then_some([Verb::Scale; 3]).into_iter().flatten());
        }
        self.edits += 1;
        self.edited.insert(index);
        let edit = Edit { verb: self.random.pick(verbs)?, fields: slot.switch_to(rival) };
        let text = format!("edit by {:?}: {}", edit.verb, path::describe(&edit.fields));
        Some((Action::Edit(edit), text))
    }

    fn add(&mut self) -> Draft {
        let unset = |index: usize| self.shape.slots[index].choices[self.chosen[index]].fields.is_empty();
        let replicas = self.shape.slots.iter().position(|slot| slot.is_replicas());
        let edit = match replicas.filter(|&index| unset(index) && self.is_calm(index)) {
            Some(index) if self.random.percent(50) => {
                self.edited.insert(index);
                Edit { verb: Verb::Scale, fields: vec![Field::new("spec/replicas", 7)] }
            }
            _ => {
                let index = self.random.pick((0..self.shape.additions.len()).filter(|n| !self.added.contains(n)))?;
                self.added.insert(index);
                let verb = self.random.pick([Verb::Update, Verb::MergePatch, Verb::Apply])?;
                Edit { verb, fields: vec![self.shape.additions[index].clone()] }
            }
        };
        let text = format!("add by {:?}: {}", edit.verb, path::describe(&edit.fields));
        Some((Action::Add(edit), text))
    }

    fn switch_admission(&mut self) -> Draft {
        self.mutating = !self.mutating;
        if !self.mutating {
            return Some((Action::Admit(None), "admission stops".into()));
        }
        let rewrite = self.random.pick(&self.shape.rewrites)?.clone();
        let injection = self.random.pick(&self.shape.injections).filter(|_| self.random.percent(40)).cloned();
        let fields: Vec<_> = [rewrite.clone()].into_iter().chain(injection.clone()).collect();
        let text = format!("admission sets {}", path::describe(&fields));
        Some((Action::Admit(Some(Mutation { rewrite, injection })), text))
    }
}

/// An apply cannot remove a field, and it shares the list items that it names, which would then outlive the plugin's
/// wish for them. The main container is always wanted.
fn applying_takes_only_the_value(ours: &Choice, rival: &Choice) -> bool {
    let ([ours], [rival]) = (&ours.fields[..], &rival.fields[..]) else { return false };
    ours.path == rival.path
        && !rival.value.is_object()
        && !ours.value.is_object()
        && !rival.path.replace("containers/name=main", "").contains('=')
}
