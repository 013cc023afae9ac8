//! One child and its parent, living through a history.

use crate::admission::Admission;
use crate::history::{Action, History, Moment};
use crate::oracle::{Expectation, Verdict};
use windlass_e2e::stage::*;

pub struct Child {
    pub history: History,
    /// How many of its steps have been taken.
    taken: usize,
    expected: Expectation,
    last_uid: String,
    /// It is not as desired, with cause, and its parent says so.
    pub reported: bool,
}

impl Child {
    pub fn new(history: History) -> Self {
        Self { history, taken: 0, expected: Expectation::default(), last_uid: String::new(), reported: false }
    }

    /// Each child has its own, so that a stalled one hides no other.
    pub fn parent(&self) -> String {
        format!("{}parent", self.history.prefix)
    }

    pub fn act(&mut self, ns: &Api, admission: &Admission, round: usize, moment: Moment) -> Result<(), String> {
        let parent = self.parent();
        let History { kind, name, recreate, steps, .. } = &self.history;
        let expected = &mut self.expected;
        let refused = |error: ApiError| format!("the last step was refused: {}", error.message);
        while let Some(step) = steps.get(self.taken).filter(|step| (step.round, step.moment) == (round, moment)) {
            self.taken += 1;
            match &step.action {
                Action::Want { object: desired, flaw } => {
                    let child = json!({"object": desired, "update": if *recreate { "recreate" } else { "apply" }});
                    ns.apply(&object("Show", &parent, json!({"spec": {"children": [child]}})));
                    (expected.desired, expected.flaw) = (desired.clone(), flaw.clone());
                    expected.edited_since_change = false;
                }
                Action::Edit(edit) => {
                    edit.make(ns, kind, name, self.taken).map_err(refused)?;
                    expected.edited_since_change = true;
                }
                Action::Add(edit) => {
                    edit.make(ns, kind, name, self.taken).map_err(refused)?;
                    expected.additions.extend(edit.fields.clone());
                }
                Action::Admit(mutation) => {
                    admission.set(name, mutation.clone());
                    expected.injections.extend(mutation.iter().filter_map(|mutation| mutation.injection.clone()));
                    // A new webhook changes nothing until somebody writes.
                    if mutation.is_some() && round > 0 {
                        ns.try_patch(kind, name, &json!({})).map_err(refused)?;
                    }
                }
            }
            if *recreate && expected.flaw.is_none() && !matches!(step.action, Action::Add(_)) {
                expected.uid = None;
            }
        }
        Ok(())
    }

    pub fn judge(&mut self, ns: &Api, scratch: &Api) -> Result<(), String> {
        let (parent, live) = (ns.get("Show", &self.parent()), ns.find(&self.history.kind, &self.history.name));
        let uid = live.as_ref().map_or("", uid_of);
        if uid != self.last_uid {
            self.expected.additions.clear();
        }
        self.reported = matches!(self.expected.judge(scratch, &parent, live.as_ref())?, Verdict::Reported);
        self.last_uid = uid.into();
        self.expected.uid = Some(uid.into());
        if !self.reported {
            self.expected.additions = self.expected.standing_additions().cloned().collect();
        }
        Ok(())
    }

    pub fn report(&self, ns: &Api, fault: &str) -> String {
        let History { seed, kind, name, steps, .. } = &self.history;
        let mut lines = vec![format!("seed {seed}, {kind} {name}: {}", fault.trim_end().replace('\n', "\n    "))];
        let ready =
            ns.find("Show", &self.parent()).map(|parent| condition(&parent, "Ready").clone()).unwrap_or_default();
        lines.push(format!("Ready is {} for {}: {}", ready["status"], ready["reason"], ready["message"]));
        let taken = steps[..self.taken].iter();
        lines.extend(taken.map(|step| format!("round {}, {:?}: {}", step.round, step.moment, step.text)));
        lines.push(format!("desired: {}", self.expected.desired));
        lines.push(format!("live: {}", ns.find(kind, name).unwrap_or_default()));
        lines.join("\n  ")
    }
}
