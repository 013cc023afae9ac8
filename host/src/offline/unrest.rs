//! Says what keeps changing when passes never come to rest.

use super::stage::{diff, name_write};
use crate::yaml;
use anyhow::anyhow;
use std::{collections::BTreeSet, sync::Arc};
use windlass_core::simulation::cluster::describe;
use windlass_core::{
    k8s::{json, key::Key, marks::HASH, object::Object},
    pass::write::{Action, Write},
    simulation::{cluster::Record, stepper::Written},
};

/// Explains rounds that did not end in rest.
pub fn unrest(rounds: &[Vec<Written>]) -> anyhow::Error {
    let changes: Vec<_> = rounds.iter().flatten().filter(|written| written.record.changed()).collect();
    // A generated child goes by its prefix.
    let family = |Written { write: Write { kind, .. }, record: Record { before, after, .. } }: &Written| {
        let object = before.as_ref().or(after.as_ref())?;
        let prefix = object.value()["metadata"]["generateName"].as_str().map(|prefix| format!("{prefix}*"));
        let key = Key::new(&object.key.namespace, prefix.as_deref().unwrap_or(&object.key.name));
        Some(describe(&(kind.name.clone(), key)))
    };
    let created: BTreeSet<_> =
        changes.iter().filter(|change| change.record.before.is_none()).filter_map(|c| family(c)).collect();
    let deleted = changes.iter().filter(|change| change.record.after.is_none());
    if let Some((child, change)) =
        deleted.filter_map(|c| Some((family(c)?, c))).find(|(child, _)| created.contains(child))
    {
        let cause = match change.write.action {
            Action::Recreate => "its desired state is different on every pass",
            _ => "a child that exists must still be returned, or it is deleted",
        };
        return anyhow!("the plugin creates and deletes {child} in a cycle: {cause}");
    }
    let Some(last) = changes.iter().rev().min_by_key(|change| change.write.action == Action::Status) else {
        return anyhow!("the plugin never settles: after {} passes its writes are still refused", rounds.len());
    };
    let show = |object: &Option<Arc<Object>>| {
        let mut value = object.as_ref()?.value();
        let hash = format!("/metadata/annotations/{}", HASH.replace('/', "~1"));
        for noise in ["/metadata/resourceVersion", "/metadata/generation", &hash] {
            json::remove(&mut value, noise);
        }
        yaml::print(&[value]).ok()
    };
    let edit = show(&last.record.before)
        .zip(show(&last.record.after))
        .map(|(before, after)| diff(["before", "after"], &before, &after));
    let write = name_write(&last.write, &last.record.id.1);
    anyhow!("the plugin never settles: pass {} still has to {write}\n{}", rounds.len(), edit.unwrap_or_default())
}
