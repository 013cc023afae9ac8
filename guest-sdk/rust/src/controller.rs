//! A controller: its functions, and what it declares in the manifest.

use crate::{Context, Empty, Error, Kind, Phase, Resource, Response, Result, Verb};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

/// Who writes the parent's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StatusOwner {
    /// The host adds `observedGeneration` and conditions to what the controller returns.
    Managed,
    /// It is written exactly as the controller returns it.
    Guest,
    /// Someone else; returning a status is an error.
    None,
}

/// Reconciles parents of type `P`, in a plugin whose config is `C`.
#[must_use]
pub struct Controller<P, C = Empty> {
    pub(crate) untyped: Untyped<C>,
    parent: PhantomData<fn(P)>,
}

type Handler<C> = Box<dyn Fn(&str, &Context<C>) -> Result<Response>>;

pub(crate) struct Untyped<C> {
    pub declared: Declared,
    pub crd: Option<fn() -> Value>,
    handlers: Vec<(Phase, Handler<C>)>,
}

/// A controller's entry in the manifest.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Declared {
    pub name: Cow<'static, str>,
    pub parent: Parent,
    pub children: Vec<Kind>,
    pub reads: Vec<Kind>,
    writes: Vec<Kind>,
    finalizer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<StatusOwner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resync_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<u32>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parent {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotation_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field_selector: Option<String>,
}

impl<P: Resource, C> Controller<P, C> {
    /// A controller of `P`'s kind. For an [`Object`](crate::Object), the plugin also installs the CRD.
    ///
    /// The name is a DNS label. It is stored on children, so keep it across versions.
    pub fn new(
        name: impl Into<Cow<'static, str>>,
        reconcile: impl Fn(&P, &Context<C>) -> Result<Response> + 'static,
    ) -> Self {
        let mut controller = Self::of_kind(name, P::API_VERSION, P::KIND, reconcile);
        controller.untyped.crd = P::CRD;
        controller
    }
}

impl<P: DeserializeOwned, C> Controller<P, C> {
    /// A controller of a kind by name, with `P` a `serde_json::Value` or any type that fits. It installs no CRD.
    pub fn of_kind(
        name: impl Into<Cow<'static, str>>,
        api_version: impl Into<Cow<'static, str>>,
        kind: impl Into<Cow<'static, str>>,
        reconcile: impl Fn(&P, &Context<C>) -> Result<Response> + 'static,
    ) -> Self {
        let parent = Parent { api_version: api_version.into(), kind: kind.into(), ..Parent::default() };
        let declared = Declared { name: name.into(), parent, ..Declared::default() };
        let untyped = Untyped { declared, crd: None, handlers: Vec::new() };
        Self { untyped, parent: PhantomData }.on(Phase::Active, reconcile)
    }

    /// Holds a finalizer, and calls `finalize` for a parent that is deleted or detached until it answers done.
    ///
    /// It is not called on uninstall, when the parent stays in use.
    pub fn finalize(self, finalize: impl Fn(&P, &Context<C>) -> Result<Response> + Clone + 'static) -> Self {
        self.finalizer().on(Phase::Deleting, finalize.clone()).on(Phase::Detached, finalize)
    }

    /// Holds a finalizer, so that children go in reverse wave order before the parent does.
    pub fn finalizer(mut self) -> Self {
        self.untyped.declared.finalizer = true;
        self
    }

    /// Calls `handler` in one phase, in place of the default or of an earlier handler.
    pub fn on(mut self, phase: Phase, handler: impl Fn(&P, &Context<C>) -> Result<Response> + 'static) -> Self {
        self.untyped.handlers.push((phase, Box::new(move |parent, context| handler(&parse_parent(parent)?, context))));
        self
    }

    /// It may return and observe children of this kind.
    pub fn child(mut self, kind: Kind) -> Self {
        self.untyped.declared.children.push(kind);
        self
    }

    /// It may look up objects of this kind.
    pub fn read(mut self, kind: Kind) -> Self {
        self.untyped.declared.reads.push(kind);
        self
    }

    /// It may return these writes to this kind.
    pub fn write(mut self, mut kind: Kind, verbs: &[Verb]) -> Self {
        kind.verbs = Some(verbs.iter().map(|verb| verb.name()).collect());
        self.untyped.declared.writes.push(kind);
        self
    }

    /// Only parents whose labels match.
    pub fn label_selector(mut self, selector: LabelSelector) -> Self {
        self.untyped.declared.parent.label_selector = Some(selector);
        self
    }

    /// Only parents whose annotations match.
    pub fn annotation_selector(mut self, selector: LabelSelector) -> Self {
        self.untyped.declared.parent.annotation_selector = Some(selector);
        self
    }

    /// Only parents whose fields match, such as `spec.nodeName=,status.phase!=Failed`.
    pub fn field_selector(mut self, selector: impl Into<String>) -> Self {
        self.untyped.declared.parent.field_selector = Some(selector.into());
        self
    }

    /// Who writes the status. The default is `Managed` for a kind that the plugin defines, and otherwise `None`.
    pub fn status(mut self, owner: StatusOwner) -> Self {
        self.untyped.declared.status = Some(owner);
        self
    }

    /// Every parent runs at least this often. The default is ten hours.
    pub fn resync(mut self, period: Duration) -> Self {
        self.untyped.declared.resync_seconds = Some(period.as_secs().max(1));
        self
    }

    /// Parents in progress at once, 1 to 64. At 1, each pass sees the writes of all earlier ones.
    pub fn concurrency(mut self, parents: u32) -> Self {
        self.untyped.declared.concurrency = Some(parents);
        self
    }
}

impl<C> Untyped<C> {
    pub fn handler(&self, phase: Phase) -> Option<&Handler<C>> {
        self.handlers.iter().rfind(|(handled, _)| *handled == phase).map(|(_, handler)| handler)
    }

    /// The answer in a phase that has no handler.
    pub fn default_response(&self, phase: Phase) -> Response {
        match phase {
            Phase::Detached => Response::new(),
            Phase::Deleting if self.declared.finalizer => Response::new(),
            Phase::Active | Phase::Deleting | Phase::Uninstalling => Response::leave_children(),
        }
    }
}

pub(crate) fn parse_parent<P: DeserializeOwned>(json: &str) -> Result<P> {
    parse(json, "InvalidParent")
}

/// Parses a document that only a person can correct, naming the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(json: &str, reason: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        // The position is in the host's JSON, which nobody sees, and it moves as the status is written.
        let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
        let message = error.to_string();
        Error::stalled(reason, message.strip_suffix(&position).unwrap_or(&message))
    })
}
