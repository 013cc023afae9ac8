//! One plugin's parents, searched and filtered.

use super::fleet::Named;
use crate::plugin::Plugins;
use serde::{Deserialize, Serialize};
use windlass_core::{
    k8s::selector::LabelSelector,
    pass::standing::{Condition, Standing},
    spec::contract::Problem,
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub plugin: String,
    pub controller: Option<String>,
    pub state: Option<Condition>,
    /// Part of a name, a namespace, a reason or a message, in any case.
    pub text: String,
    pub labels: LabelSelector,
    pub limit: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Parents {
    /// How many match, whatever the limit.
    pub total: usize,
    /// Worst first.
    pub parents: Vec<Parent>,
    /// The replicas whose parents are missing.
    pub silent: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Parent {
    #[serde(flatten)]
    pub named: Named,
    pub uid: String,
    pub controller: String,
    pub state: Condition,
    pub problem: Option<Problem>,
}

impl Search {
    /// This replica's part.
    pub fn run(&self, plugins: &Plugins) -> Parents {
        let (mut found, text) = (Parents::default(), self.text.trim().to_lowercase());
        for controller in plugins.controllers() {
            let resolved = controller.reconciler().controller.clone();
            let name = &resolved.identity.controller;
            if resolved.identity.plugin != self.plugin || self.controller.as_ref().is_some_and(|only| only != name) {
                continue;
            }
            let mut standings = controller.standings();
            standings.retain(|(parent, Standing { condition, problem })| {
                let words =
                    || format!("{} {}", parent.key, problem.as_ref().map(ToString::to_string).unwrap_or_default());
                self.state.is_none_or(|state| state == *condition)
                    && self.labels.selects(parent)
                    && (text.is_empty() || words().to_lowercase().contains(&text))
            });
            standings.sort_by_key(|(_, standing)| standing.condition);
            let first = standings.iter().take(self.limit.unwrap_or(usize::MAX));
            let parents = first.map(|(parent, Standing { condition, problem })| Parent {
                named: Named { kind: resolved.parent.name.clone(), key: parent.key.clone() },
                uid: parent.uid.to_string(),
                controller: name.clone(),
                state: *condition,
                problem: problem.as_deref().cloned(),
            });
            found = self.add(found, Parents { total: standings.len(), parents: parents.collect(), silent: vec![] });
        }
        found
    }

    pub fn add(&self, mut found: Parents, part: Parents) -> Parents {
        found.total += part.total;
        found.parents.extend(part.parents);
        found.parents.sort_by(|a, b| (a.state, &a.named.key).cmp(&(b.state, &b.named.key)));
        found.parents.truncate(self.limit.unwrap_or(usize::MAX));
        found
    }
}
