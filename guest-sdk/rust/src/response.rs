//! What a reconcile function returns.

use crate::{Error, Outcome, Problem, Resource, Write, to_json};
use serde::Serialize;
use serde_json::{Value, json};
use std::fmt::Display;
use std::time::Duration;

/// The children, status, writes and events that a pass asks for. All of it is carried out whatever the outcome.
#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    pub(crate) outcome: Outcome,
    pub(crate) children: Option<Vec<Child>>,
    pub(crate) status: Option<String>,
    pub(crate) writes: Vec<Write>,
    pub(crate) events: Vec<Event>,
    pub(crate) requeue_after: Option<Duration>,
}

impl Response {
    /// The parent should have exactly the children that are added to this. Any other child is deleted.
    #[expect(clippy::new_without_default, reason = "a default that deletes every child would surprise")]
    pub fn new() -> Self {
        Self { children: Some(Vec::new()), ..Self::leave_children() }
    }

    /// The children stay as they are. Adding a child to this panics, since the list would then be the whole of them.
    pub fn leave_children() -> Self {
        Self {
            outcome: Outcome::Done,
            children: None,
            status: None,
            writes: Vec::new(),
            events: Vec::new(),
            requeue_after: None,
        }
    }

    /// Adds a [`Child`], or anything that serialises to a Kubernetes object.
    pub fn child(self, child: impl Into<Child>) -> Self {
        self.children([child])
    }

    /// Adds several children.
    pub fn children(mut self, children: impl IntoIterator<Item = impl Into<Child>>) -> Self {
        let list =
            self.children.as_mut().expect("a child was added to Response::leave_children(); use Response::new()");
        list.extend(children.into_iter().map(Into::into));
        self
    }

    /// Replaces the plugin's fields of the parent's status. Without this they stay as they are.
    pub fn status(mut self, status: impl Serialize) -> Self {
        self.status = Some(to_json(&status));
        self
    }

    /// Adds a write to something that is not a child.
    pub fn write(mut self, write: Write) -> Self {
        self.writes.push(write);
        self
    }

    /// Adds an Event on the parent. One that the previous pass also returned is not sent again.
    pub fn event(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    /// Runs again after this long, at most about 49 days. The shortest of several delays wins.
    pub fn requeue_after(mut self, delay: Duration) -> Self {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |earlier| earlier.min(delay)));
        self
    }

    /// Not ready yet; runs again on a change.
    pub fn waiting(self, reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Waiting(Problem::new(reason, message)), ..self }
    }

    /// A passing failure; runs again with back-off.
    pub fn retry(self, reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Retry(Problem::new(reason, message)), ..self }
    }

    /// Only a person can fix it; runs again on a change.
    pub fn stalled(self, reason: impl Into<String>, message: impl Display) -> Self {
        Self { outcome: Outcome::Stalled(Problem::new(reason, message)), ..self }
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Self { outcome: error.outcome, requeue_after: error.requeue_after, ..Self::leave_children() }
    }
}

/// How the host treats a child that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Server-side apply.
    Apply,
    /// Delete and create again when the desired object changes.
    Recreate,
    /// Create if absent and never change.
    CreateOnly,
    /// Merge-patch it and leave its other fields alone. Never creates.
    Merge,
    /// Leave it as it is. Never creates.
    Keep,
}

/// A desired child, with how it is to be managed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Child {
    pub(crate) object: String,
    pub(crate) update: Update,
    pub(crate) wave: i32,
    pub(crate) retain: bool,
    pub(crate) yielded: Vec<String>,
    pub(crate) options: Option<Value>,
}

impl Child {
    /// A child that is applied in wave 0. Its namespace defaults to the parent's.
    pub fn new(object: impl Serialize) -> Self {
        let object = to_json(&object);
        Self { object, update: Update::Apply, wave: 0, retain: false, yielded: Vec::new(), options: None }
    }

    /// An observed child that stays as it is.
    pub fn keep<T: Resource>(observed: &T) -> Self {
        let mut identity =
            json!({"apiVersion": T::API_VERSION, "kind": T::KIND, "metadata": {"name": observed.name()}});
        if !observed.namespace().is_empty() {
            identity["metadata"]["namespace"] = observed.namespace().into();
        }
        Self::new(identity).update(Update::Keep)
    }

    /// How it is treated once it exists.
    pub fn update(self, update: Update) -> Self {
        Self { update, ..self }
    }

    /// It is written once every child of a lower wave is healthy, and deleted before them.
    pub fn wave(self, wave: i32) -> Self {
        Self { wave, ..self }
    }

    /// It is never deleted, and a later parent of the same name takes it back.
    pub fn retain(self) -> Self {
        Self { retain: true, ..self }
    }

    /// The field at this JSON pointer is set at creation and then left to others, such as an autoscaler.
    pub fn yielded(mut self, pointer: impl Into<String>) -> Self {
        self.yielded.push(pointer.into());
        self
    }

    /// A named Job or Pod runs once for each content. Once it is cleaned up, it is observed with a status and no spec.
    pub fn run_once(self) -> Self {
        self.option("runOnce", true.into())
    }

    /// It may be created while the parent is being deleted, and nothing is pruned until it is healthy.
    pub fn during_teardown(self) -> Self {
        self.option("duringTeardown", true.into())
    }

    /// The nulls in a custom resource are stored, and not dropped.
    pub fn keep_nulls(self) -> Self {
        self.option("keepNulls", true.into())
    }

    /// For a generated Secret: these children, each `KIND/NAME` or `KIND`, are created only after it, and it is not
    /// made anew while one of them exists. The list replaces any earlier one.
    pub fn guards(mut self, children: &[&str]) -> Self {
        if !children.is_empty() {
            return self.option("guards", children.into());
        }
        if let Some(Value::Object(options)) = &mut self.options {
            options.remove("guards");
        }
        self.options.take_if(|options| *options == json!({}));
        self
    }

    /// The children of a group change this many at a time, in the order in which they are listed.
    pub fn rolling(self, group: &str, max_unavailable: u32) -> Self {
        self.option("rolling", json!({"group": group, "maxUnavailable": max_unavailable}))
    }

    fn option(mut self, key: &str, value: Value) -> Self {
        self.options.get_or_insert_default()[key] = value;
        self
    }
}

impl<T: Serialize> From<T> for Child {
    fn from(object: T) -> Self {
        Self::new(object)
    }
}

/// A Kubernetes Event on the parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// `Warning` rather than `Normal`.
    pub warning: bool,
    /// One CamelCase word for programs.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}

impl Event {
    /// An event that is dropped if a write of the pass fails.
    pub fn normal(reason: impl Into<String>, message: impl Display) -> Self {
        Self { warning: false, reason: reason.into(), message: message.to_string() }
    }

    /// An event that needs a person's attention.
    pub fn warning(reason: impl Into<String>, message: impl Display) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}
