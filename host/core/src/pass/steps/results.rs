//! What a pass learns from the answers to its writes, and what it must look up again.

use super::Pass;
use crate::{
    api::{
        failure::{Class, Failure},
        request::{Method, Selection},
    },
    k8s::{json, marks::PLUGIN_LABEL, object::Object, selector::LabelSelector},
    pass::{
        redact::Redactor,
        refreshes::{Refresh, probe},
        result::{Effect, WriteResult},
        subject::Subject,
        write::{Action, Write},
    },
};

/// Failures of one batch whose messages are kept. No more are shown anywhere, and masking them takes time.
const MAX_MESSAGES: usize = 100;

impl Pass<'_> {
    /// Feeds results to the cache, and reads live wherever a result leaves the object's state open.
    pub(super) async fn record_results(&mut self, mut results: Vec<WriteResult>) {
        let failures = results.iter_mut().filter_map(|WriteResult { write, effect }| match effect {
            Effect::Failed(failure) => Some((failure, write.before.as_deref())),
            _ => None,
        });
        let failures = failures.collect();
        self.mask_secrets(failures).await;
        let (api, cache) = (&self.api, &self.reconciler.cache);
        for WriteResult { write, mut effect } in results {
            let reread = || probe(api, cache, &write.kind, &write.key, write.before.as_ref());
            match &effect {
                Effect::Stored(object) => {
                    cache.learn(&write.kind.name, object, false);
                    let suspicions = write.suspicion.iter().chain(&write.to_remember);
                    suspicions.for_each(|suspicion| self.state.rewrites.note(suspicion, object));
                }
                Effect::Deleted(object) => cache.learn(&write.kind.name, object, true),
                Effect::Accepted | Effect::Exists if write.action == Action::Write => {
                    let was = write.before.as_ref().map(|before| before.version);
                    match reread().await {
                        // A patch that changed nothing, such as one to a custom resource's scale.
                        Ok(Some(object)) if write.method != Method::Post && was == Some(object.version) => {
                            effect = Effect::Stored(object);
                        }
                        Ok(_) => {}
                        Err(_) => self.refresh(&write, true),
                    }
                }
                Effect::Accepted | Effect::NotSent(_) => {}
                Effect::Exists => {
                    let (controller, subject) =
                        (&self.reconciler.controller, Subject::of(self.reconciler, self.parent.clone()));
                    let is_ours = |holder: &Object| {
                        let may_take_back =
                            |kind| subject.as_ref().is_some_and(|subject| subject.may_take_back(kind, holder));
                        let mut kinds = controller.children.iter().filter(|kind| kind.kind == write.kind);
                        kinds.any(|kind| controller.owns(&self.parent, kind, holder) || may_take_back(kind))
                    };
                    effect = Effect::Failed(match reread().await {
                        Ok(Some(holder)) if !is_ours(&holder) => {
                            Failure::conflict(controller.owner(&self.parent), &write.kind.name, &holder)
                        }
                        _ => write.failure(Class::Stale, "AlreadyExists", "already exists"),
                    });
                    self.refresh(&write, false);
                }
                Effect::Failed(failure) => match failure.class {
                    class if class.may_have_happened() => self.refresh(&write, true),
                    // The first time, the watch is about to deliver the newer object anyway.
                    Class::Stale if !self.state.failures.is_empty() => self.refresh(&write, false),
                    _ => {}
                },
            }
            let done = WriteResult { write, effect };
            self.context.observer.wrote(&done);
            self.failures.extend(done.failure().cloned());
            self.done.push(done);
        }
    }

    /// The server and its webhooks may quote anything that was sent or is stored. Each failure comes with the latter.
    pub(super) async fn mask_secrets(&self, mut failures: Vec<(&mut Failure, Option<&Object>)>) {
        for (failure, _) in failures.drain(MAX_MESSAGES.min(failures.len())..) {
            failure.message = failure.reason.clone();
        }
        if failures.is_empty() {
            return;
        }
        let call = self.record.call.as_deref();
        let mask = || {
            let mut redactor = call.map(|call| Redactor::of_call(&call.request, &call.called)).unwrap_or_default();
            let secrets = failures.iter().filter(|(failure, _)| failure.kind.is_secret());
            secrets.filter_map(|(_, stored)| *stored).for_each(|secret| redactor.learn(&secret.value()));
            for (failure, _) in failures {
                failure.message = json::clip(&redactor.message(&failure.message), 768);
            }
        };
        self.runtime().run_cpu_bound(call.map_or(0, |call| call.weight()), mask).await;
    }

    /// Has the target read live before the next pass. With `shared`, at concurrency 1, that binds the controller's other parents too.
    pub(super) fn refresh(&self, write: &Write, shared: bool) {
        let refresh = match write.action {
            Action::Generate => Refresh::Collection(Selection::new(
                &write.kind,
                &write.key.namespace,
                LabelSelector::exists(PLUGIN_LABEL),
            )),
            _ => Refresh::Object { kind: write.kind.clone(), key: write.key.clone(), last: write.before.clone() },
        };
        let refreshes = &self.context.triggers.refreshes;
        if shared && self.reconciler.controller.spec.concurrency == 1 {
            refreshes.add(None, refresh.clone());
        }
        refreshes.add(Some(&self.turn.key), refresh);
    }

    /// Looks again at a name whose holder no watch may show, rather than trying the create again.
    pub(super) fn refresh_unwatched(&self, conflict: &Failure) {
        if let Some(kind) = self.reconciler.controller.kinds.get(&conflict.kind)
            && (conflict.class == Class::Lost
                || self.probed.contains_key(&(conflict.kind.clone(), conflict.key.clone())))
        {
            self.context.triggers.refreshes.add(
                Some(&self.turn.key),
                Refresh::Object { kind: kind.clone(), key: conflict.key.clone(), last: None },
            );
        }
    }
}
