//! What a parent's passes changed, and what was changed in the parent between them, with Secret values masked.

use crate::{plugin::diff::presentable, show::difference_lines};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::{
    k8s::{
        drift::Comparison, field_ownership::FieldOwnership, json, kind::KindName, marks::is_record, object::Object,
        obstacles,
    },
    pass::{
        redact::Redactor,
        trace::{Step, Trace},
        write::Action,
    },
};

const MAX_LINES: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Edit {
    /// The field managers that made it, as far as the parent tells.
    pub by: BTreeSet<String>,
    pub diff: Vec<String>,
}

/// Knows the Secrets of all the passes, since an object as it was may hold a value that only an earlier one saw.
pub struct Edits(Redactor);

impl Edits {
    pub fn new(passes: &[(u64, Arc<Trace>)], secrets: &[Arc<Object>]) -> Self {
        let mut redactor = Redactor::default().knowing(secrets);
        for call in passes.iter().filter_map(|(_, trace)| trace.call.as_ref()) {
            redactor.learn_given(&[&call.request.parent], &call.called.transcript);
            redactor.learn_returned(&call.called.result);
        }
        Self(redactor)
    }

    fn lines(&self, kind: &KindName, is_status: bool, mut sides: [Value; 2]) -> Vec<String> {
        for side in &mut sides {
            let annotations = side.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
            annotations.into_iter().for_each(|annotations| annotations.retain(|key, _| !is_record(key)));
        }
        let [before, after] = presentable(kind, is_status, sides, &self.0);
        let mut lines = difference_lines(&before, &after).unwrap_or_default();
        if lines.len() > MAX_LINES {
            let rest = lines.drain(MAX_LINES..).count();
            lines.push(format!("... and {rest} more lines"));
        }
        lines.iter().map(|line| json::clip(line, 400)).collect()
    }

    pub fn of_step(&self, step: &Step) -> Vec<String> {
        let sides = step.sides.each_ref().map(|side| side.as_deref().map(Object::value).unwrap_or_default());
        self.lines(&step.kind.name, step.action == Action::Status, sides)
    }

    /// What others did to the parent after the earlier pass.
    pub fn between(&self, earlier: &Trace, later: &Trace) -> Option<Edit> {
        let ([_, before], [after, _]) = (earlier.parents.as_ref()?, later.parents.as_ref()?);
        let (kind, sides) = (&later.controller.parent.name, [before.value(), after.value()]);
        let ownership = FieldOwnership::new(after, "", None);
        let changed = Comparison::of(kind).differences(&obstacles::content(&sides[0]), &sides[1], &ownership.owners());
        let mut by = BTreeSet::from_iter(changed.into_iter().filter_map(|difference| difference.rival));
        let is_new = |entry: &&_| !before.managed.contains(entry);
        by.extend(
            after.managed.iter().filter(is_new).filter(|one| !one.is_status()).map(|one| one.manager.to_string()),
        );
        let diff = self.lines(kind, false, sides);
        (before.uid == after.uid && !diff.is_empty()).then_some(Edit { by, diff })
    }
}
