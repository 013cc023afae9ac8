//! The permissions that the API server found missing in each parent's last pass, for the plugin's status.

use super::{
    Controller,
    pass::{Ending, Pass},
};
use crate::plan::{object::Key, status::Verdict};
use parking_lot::Mutex;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Denials(Mutex<BTreeMap<Key, String>>);

/// A quota or a webhook answers 403 too, so only the wording tells that a permission is missing.
pub fn is_denial(message: &str) -> bool {
    let by_rbac = message.contains("User \"") && message.contains("\" cannot ");
    let by_admission = ["on a resource you can't delete", "you can't set finalizers on", "not currently held"];
    by_rbac || by_admission.iter().any(|phrase| message.contains(phrase))
}

impl Denials {
    pub fn forget(&self, parent: &Key) {
        self.0.lock().remove(parent);
    }
}

impl Pass<'_> {
    pub(super) fn note_denial(&self, ending: &Ending) {
        let verdict = match &ending.verdict {
            Verdict::Reconciling(problem) | Verdict::Stalled(problem) if ending.troubled => Some(&problem.message),
            _ => None,
        };
        let mut messages = self.failures.iter().map(|failure| &failure.message).chain(verdict);
        let denials = &self.controller.denials;
        match messages.find(|message| is_denial(message)) {
            Some(message) => drop(denials.0.lock().insert(self.turn.key.clone(), message.clone())),
            None => denials.forget(&self.turn.key),
        }
    }
}

impl Controller {
    pub fn denial(&self) -> Option<String> {
        let kind = self.binding().charter.parent.name.kind.clone();
        self.denials.0.lock().first_key_value().map(|(parent, message)| format!("for {kind} {parent}: {message}"))
    }
}
