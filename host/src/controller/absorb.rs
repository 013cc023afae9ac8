//! What a pass learns from the answers to its writes, and what it must look up again.

use super::{
    doubts::{Doubt, probe},
    pass::Pass,
};
use crate::{
    api::Selection,
    execute::{Done, Effect},
    plan::{
        object::Object,
        ownership::PLUGIN_LABEL,
        selector::LabelSelector,
        write::{Action, Class, Failure, Write},
    },
};

impl Pass<'_> {
    /// Feeds results to the cache, and reads live wherever a result leaves the object's state open.
    pub async fn absorb(&mut self, results: Vec<Done>) {
        let (api, cache) = (&self.controller.api, &self.binding.cache);
        for Done { write, mut effect } in results {
            let reread = || probe(api, cache, &write.kind, &write.key, write.before.as_ref());
            match &effect {
                Effect::Stored(object) => cache.learn(&write.kind.name, object, false),
                Effect::Deleted(object) => cache.learn(&write.kind.name, object, true),
                Effect::Accepted | Effect::Exists if write.action == Action::Write => {
                    if reread().await.is_err() {
                        self.doubt(&write, true);
                    }
                }
                Effect::Accepted => {}
                Effect::Exists => {
                    let charter = &self.binding.charter;
                    let is_ours = |holder: &Object| {
                        charter
                            .children
                            .iter()
                            .any(|kind| kind.kind == write.kind && charter.owns(&self.parent, kind, holder))
                    };
                    effect = Effect::Failed(match reread().await {
                        Ok(Some(holder)) if !is_ours(&holder) => Failure::conflict(&write.kind.name, &holder),
                        _ => write.failure(Class::Stale, "AlreadyExists", "already exists"),
                    });
                    self.doubt(&write, false);
                }
                Effect::Failed(failure) => match failure.class {
                    Class::Unknown => self.doubt(&write, true),
                    // The first time, the watch is about to deliver the newer object anyway.
                    Class::Stale if self.memory.failures > 0 => self.doubt(&write, false),
                    _ => {}
                },
            }
            let done = Done { write, effect };
            self.controller.metrics.count_write(&done);
            self.failures.extend(done.failure().cloned());
            self.done.push(done);
        }
    }

    /// With `shared`, at concurrency 1, the doubt binds the controller's other parents too.
    pub(super) fn doubt(&self, write: &Write, shared: bool) {
        let doubt = match write.action {
            Action::Generate => Doubt::Collection(Selection::new(
                &write.kind,
                &write.key.namespace,
                LabelSelector::exists(PLUGIN_LABEL),
            )),
            _ => Doubt::Object { kind: write.kind.clone(), key: write.key.clone(), last: write.before.clone() },
        };
        let doubts = &self.controller.inbox.doubts;
        if shared && self.binding.charter.spec.concurrency == 1 {
            doubts.add(None, doubt.clone());
        }
        doubts.add(Some(&self.turn.key), doubt);
    }

    /// Looks again at a name's holder that no watch shows, rather than trying the create again.
    pub(super) fn doubt_unwatched(&self, conflict: &Failure) {
        if let Some(kind) = self.binding.charter.kinds.get(&conflict.kind)
            && self.probed.contains_key(&(conflict.kind.clone(), conflict.key.clone()))
        {
            self.controller
                .inbox
                .doubts
                .add(Some(&self.turn.key), Doubt::Object { kind: kind.clone(), key: conflict.key.clone(), last: None });
        }
    }
}
