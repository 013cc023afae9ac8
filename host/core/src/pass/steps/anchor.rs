//! Keeps the anchor of a parent with children beyond the garbage collector's sight, and reads it when the parent goes.

use super::Pass;
use crate::spec::contract::Event;
use crate::{
    access::lookup::Lookup,
    api::{
        error::ApiError,
        failure::{Class, Failure},
    },
    cache::subscribers::Listener,
    k8s::{key::Key, selector::LabelSelector},
    pass::{
        execute::{Executor, anchor},
        result::Effect,
        subject::Subject,
        triggers::{DeletionListener, FOREGROUND_DELETION, ReadListener},
        write::{Action, Write},
    },
    spec::contract::{Phase, Problem, Verb},
};
use std::{sync::Arc, time::Duration};

/// How long a pass waits for the first list of anchors.
const SYNC_PATIENCE: Duration = Duration::from_secs(2);

fn has_remote_children(subject: &Subject) -> bool {
    subject
        .observed
        .iter()
        .flatten()
        .any(|child| child.controller.is_none() && !child.marks.retain && !child.marks.is_for_teardown)
}

impl Pass<'_> {
    /// Comes before the first such child is made or taken back, and again whenever someone removes it.
    pub(super) async fn anchor(&mut self, subject: &Subject, wanted: Vec<&Key>) -> Result<(), Problem> {
        let (cache, owner) = (&self.reconciler.cache, self.reconciler.controller.owner(&self.parent));
        let is_first = !has_remote_children(subject);
        if self.parent.terminating || (is_first && wanted.iter().all(|key| owner.can_reference(key))) {
            return Ok(());
        }
        let (kind, key) = anchor::locate(owner);
        let view = cache.view(&kind, &LabelSelector::exists(anchor::LABEL));
        // Roles from an earlier release allow no watch. Then it is looked for at each resync.
        let is_watched = self.runtime().timeout(SYNC_PATIENCE, view.synced()).await == Some(Ok(()));
        let subscription = view.subscribe(Some(Lookup::one(&kind, &key).into()), &self.anchor_listener());
        let is_known = !is_first && view.get(&key).is_some();
        let is_due = !is_known && (is_first || is_watched || self.state.is_catching_up);
        let result = if is_due { anchor::ensure(&self.api, owner).await.map(Some) } else { Ok(None) };
        self.reads.subscriptions.push(subscription);
        match result {
            Ok(anchor) => anchor.into_iter().for_each(|anchor| cache.learn(&kind.name, &anchor.into(), false)),
            Err(error) => {
                return Err(error.class().problem(&format!("cannot create the parent's anchor ConfigMap: {error}")));
            }
        }
        for old in view.naming(&self.parent.key).iter().filter(|old| anchor::is_left_over(owner, old)) {
            // It does no harm, so a refusal fails nothing, and the next pass tries again.
            let delete = Write::delete(Action::Delete, &kind, old);
            if let Effect::Deleted(old) = (Executor { account: None, ..self.executor() }).attempt(&delete).await {
                cache.learn(&kind.name, &old, true);
            }
        }
        Ok(())
    }

    fn anchor_listener(&self) -> Arc<dyn Listener> {
        Arc::new(DeletionListener(ReadListener(self.context.triggers.clone(), self.turn.key.clone())))
    }

    /// A namespace's deletion takes its RoleBindings, so the plugin's account is refused before it can be told of it.
    pub(super) async fn blame_ending_namespace(&mut self, subject: &Subject) {
        let namespace = &subject.parent.key.namespace;
        let is_suspect = |failure: &Failure| {
            (failure.class, failure.verb) == (Class::Forbidden, Verb::Create) && failure.key.namespace == *namespace
        };
        if subject.phase != Phase::Deleting || namespace.is_empty() || !self.failures.iter().any(is_suspect) {
            return;
        }
        let owner = self.reconciler.controller.owner(&self.parent);
        if anchor::is_namespace_ending(&self.api, owner).await.unwrap_or(false) {
            let suspects = self.failures.iter_mut().filter(|failure| is_suspect(failure));
            suspects.for_each(|failure| failure.class = Class::Namespace);
        }
    }

    /// With no anchor, the children stay unless something else shows that the delete was meant to reach them.
    pub(super) async fn was_orphaned(&mut self, subject: &Subject) -> Result<bool, ApiError> {
        let owner = self.reconciler.controller.owner(&self.parent);
        if let Some(was_orphaned) = anchor::was_orphaned(&self.api, owner).await? {
            return Ok(was_orphaned);
        }
        // Either kind of delete takes the anchor with it.
        let is_in_foreground = self.parent.has_finalizer(FOREGROUND_DELETION)
            || self.context.triggers.in_foreground.lock().get(&self.turn.key) == Some(&self.parent.uid);
        if !has_remote_children(subject) || is_in_foreground || anchor::is_namespace_ending(&self.api, owner).await? {
            return Ok(false);
        }
        let message = "its anchor ConfigMap is gone, so the delete may have been meant to orphan. Its children beyond \
                       the namespace are left in place";
        self.remainder.events.push(Event { warning: true, reason: "ChildrenLeft".into(), message: message.into() });
        Ok(true)
    }
}
