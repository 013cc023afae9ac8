//! Runs a plugin's functions in native unit tests, with no host and no cluster.

mod shown;
mod webhooks;

pub use webhooks::Request;

use crate::additions::StandIn;
use crate::context::Host;
use crate::controller::{parse, parse_parent};
use crate::plugin::{self, Call, Setup};
use crate::query::Lookup;
use crate::{Context, Error, Event, Outcome, Phase, RejectedWrite, Response, Result, Update, Verb, to_json};
use crate::{Kind, Problem, ServedKind, ServerVersion};
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use kube_core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

/// What a call will see. Objects are k8s-openapi types or JSON, with `apiVersion` and `kind`.
///
/// Every kind is readable, and a query with no namespace covers all of them. A call that is given the plugin
/// sees only what its kinds' [`fields`](Kind::fields) and [`omit_empty`](Kind::omit_empty) let through.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fake {
    children: Vec<Value>,
    objects: Vec<Value>,
    child_kinds: Vec<Kind>,
    read_kinds: Vec<Kind>,
    rejected: Vec<RejectedWrite>,
    unreadable: Vec<String>,
    version: (u32, u32),
    kinds: Vec<ServedKind>,
    files: BTreeMap<String, Vec<u8>>,
    config: String,
    phase: Phase,
    now: Timestamp,
    seed: Cell<u64>,
}

impl Default for Fake {
    fn default() -> Self {
        Self::new()
    }
}

impl Fake {
    /// An empty cluster of version 1.34, an empty config, the active phase and the start of 1970.
    pub fn new() -> Self {
        Self {
            children: Vec::new(),
            objects: Vec::new(),
            child_kinds: Vec::new(),
            read_kinds: Vec::new(),
            rejected: Vec::new(),
            unreadable: Vec::new(),
            version: (1, 34),
            kinds: Vec::new(),
            files: BTreeMap::new(),
            config: "{}".into(),
            phase: Phase::Active,
            now: Timestamp::UNIX_EPOCH,
            seed: Cell::new(0),
        }
    }

    /// Adds an observed child of the parent.
    pub fn child(mut self, object: impl Serialize) -> Self {
        self.children.push(value(&to_json(&object)));
        self
    }

    /// Adds an object that reads can find.
    pub fn object(mut self, object: impl Serialize) -> Self {
        self.objects.push(value(&to_json(&object)));
        self
    }

    /// Adds a failed write of the previous pass.
    pub fn rejected(mut self, write: RejectedWrite) -> Self {
        self.rejected.push(write);
        self
    }

    /// Makes reads and children of this kind fail, or the discovery of this API version.
    pub fn unreadable(mut self, kind: &str) -> Self {
        self.unreadable.push(kind.into());
        self
    }

    /// Sets the API server's version.
    pub fn server_version(self, major: u32, minor: u32) -> Self {
        Self { version: (major, minor), ..self }
    }

    /// Adds a kind that discovery finds. There is none at first.
    pub fn kind(mut self, api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let [api_version, kind, plural] = [api_version, kind, plural].map(Into::into);
        self.kinds.push(ServedKind { api_version, kind, plural, namespaced });
        self
    }

    /// Adds a [packed](crate::packed) file.
    pub fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), contents.into());
        self
    }

    /// Sets the operator's config.
    pub fn config(self, config: impl Serialize) -> Self {
        Self { config: to_json(&config), ..self }
    }

    /// Sets the phase.
    pub fn phase(self, phase: Phase) -> Self {
        Self { phase, ..self }
    }

    /// Sets the time.
    pub fn now(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Chooses other random bytes. The same seed gives the same bytes.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Cell::new(seed), ..self }
    }

    /// A context for testing a helper function. Panics if the config does not fit `C`.
    pub fn context<C: DeserializeOwned>(&self) -> Context<C> {
        let config = parse(&self.config, "InvalidConfig").unwrap_or_else(|error| panic!("{error}"));
        self.pack();
        Context { host: Box::new(self.clone()), parent: String::new(), config, phase: self.phase, now: self.now }
    }

    /// Calls one function on a parent, and turns an error into the response that the host would get.
    pub fn run<P: DeserializeOwned, C: DeserializeOwned>(
        &self,
        reconcile: impl FnOnce(&P, &Context<C>) -> Result<Response>,
        parent: impl Serialize,
    ) -> Output {
        let json = to_json(&parent);
        Output::new(
            parse_parent(&json).and_then(|parent| reconcile(&parent, &Context { parent: json, ..self.context() })),
        )
    }

    /// Calls a controller of the function given to [`export!`](crate::export), so phase defaults and hooks apply.
    pub fn run_plugin<C: DeserializeOwned, S>(
        &self,
        plugin: impl Setup<C, S>,
        controller: &str,
        parent: impl Serialize,
    ) -> Output {
        self.pack();
        Output::new(plugin.build(&self.config).and_then(|(plugin, _)| {
            let (parent, mut host) = (&to_json(&parent), Box::new(self.clone()));
            if let Some(found) = plugin.controllers.iter().find(|one| one.declared.name == controller) {
                (host.child_kinds, host.read_kinds) = (found.declared.children.clone(), found.declared.reads.clone());
            }
            let call = Call { controller, phase: self.phase, parent, config: &self.config, now: self.now, host };
            plugin::reconcile::<C, fn()>(|| plugin, call)
        }))
    }

    /// The manifest for this config, without the package's name and version.
    pub fn manifest<C: JsonSchema, S>(&self, plugin: impl Setup<C, S>) -> Result<Value> {
        self.pack();
        plugin::describe(plugin, &self.config)
    }

    fn pack(&self) {
        #[cfg(not(target_arch = "wasm32"))]
        crate::packed::native::FILES.set(self.files.clone());
    }

    fn find(&self, among: &[Value], declared: &[Kind], lookup: &Lookup) -> Result<Vec<String>> {
        if self.unreadable.contains(&lookup.kind) {
            return Err(Error::retry("NotSynced", format!("{} cannot be read", lookup.kind)));
        }
        let labels = Selector::try_from(lookup.label_selector.clone().unwrap_or_default())?;
        let fields = field_selector(lookup.field_selector.as_deref().unwrap_or_default())?;
        let mut found: Vec<_> =
            among.iter().filter(|object| matches(object, lookup, &labels) && fields(object)).collect();
        found.sort_by_key(|object| (field(object, "metadata.namespace"), field(object, "metadata.name")));
        Ok(found.iter().filter_map(|object| shown::shown(declared, object)).map(|object| to_json(&object)).collect())
    }
}

impl Host for Fake {
    fn children(&self, api_version: &str, kind: &str) -> Result<Vec<String>> {
        let lookup = Lookup { api_version: api_version.into(), kind: kind.into(), ..Lookup::default() };
        self.find(&self.children, &self.child_kinds, &lookup)
    }

    fn read(&self, lookup: &Lookup) -> Result<Vec<String>> {
        self.find(&self.objects, &self.read_kinds, lookup)
    }

    fn rejected_writes(&self) -> Vec<String> {
        self.rejected.iter().map(to_json).collect()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        for byte in bytes {
            let mut hasher = DefaultHasher::new();
            self.seed.get().hash(&mut hasher);
            self.seed.set(hasher.finish());
            *byte = self.seed.get().to_le_bytes()[0];
        }
    }

    fn stand_in(&self) -> Option<&dyn StandIn> {
        Some(self)
    }
}

impl StandIn for Fake {
    fn server_version(&self) -> Result<String, Problem> {
        let (major, minor) = self.version;
        Ok(to_json(&ServerVersion { major, minor, git_version: format!("v{major}.{minor}.0") }))
    }

    fn kinds(&self, api_version: &str) -> Result<Vec<String>, Problem> {
        if self.unreadable.iter().any(|unreadable| unreadable == api_version) {
            return Err(Problem::new("NotSynced", format!("{api_version} cannot be discovered")));
        }
        let asked = self.kinds.iter().filter(|kind| api_version.is_empty() || kind.api_version == api_version);
        Ok(asked.map(to_json).collect())
    }

    fn renew(&self, request: &str) -> Result<String, Problem> {
        let request = value(request);
        if !request["days"].as_u64().is_some_and(|days| (7..=36_500).contains(&days)) {
            return Err(Problem::new("InvalidRequest", "a certificate lasts 7 to 36500 days"));
        }
        if request["current"].as_object().is_some_and(|current| !current.is_empty()) {
            return Ok(to_json(&request["current"]));
        }
        let [certificate, key] = ["placeholder certificate", "placeholder key"].map(|text| ByteString(text.into()));
        Ok(to_json(&json!({"tls.crt": certificate, "tls.key": key, "ca.crt": certificate})))
    }
}

fn matches(object: &Value, lookup: &Lookup, labels: &Selector) -> bool {
    let has = |path: &str, wanted: &Option<String>| wanted.as_ref().is_none_or(|wanted| field(object, path) == *wanted);
    object["apiVersion"] == lookup.api_version
        && object["kind"] == lookup.kind
        && has("metadata.namespace", &lookup.namespace)
        && has("metadata.name", &lookup.name)
        && labels.matches(&serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default())
}

fn field_selector(text: &str) -> Result<impl Fn(&Value) -> bool> {
    let terms: Option<Vec<_>> =
        text.split(',').filter(|term| !term.trim().is_empty()).map(|term| term.split_once('=')).collect();
    let terms = terms
        .ok_or_else(|| Error::retry("InvalidQuery", "each term of a fieldSelector is PATH=VALUE or PATH!=VALUE"))?;
    Ok(move |object: &Value| {
        terms.iter().all(|(path, wanted)| match path.strip_suffix('!') {
            Some(path) => field(object, path.trim()) != *wanted,
            None => field(object, path.trim()) == wanted.strip_prefix('=').unwrap_or(wanted),
        })
    })
}

/// The value at a dotted path, as a field selector sees it.
fn field(object: &Value, path: &str) -> String {
    match path.split('.').fold(object, |value, key| &value[key]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn value(json: &str) -> Value {
    serde_json::from_str(json).expect("the SDK wrote this JSON")
}

/// A [`Response`] laid open.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// How the pass ended.
    pub outcome: Outcome,
    /// `None` leaves the children as they are.
    pub children: Option<Vec<OutputChild>>,
    /// `Null` leaves the status as it is.
    pub status: Value,
    /// Writes to things that are not children.
    pub writes: Vec<OutputWrite>,
    /// Events on the parent.
    pub events: Vec<Event>,
    /// When it asked to run again.
    pub requeue_after: Option<Duration>,
}

/// A [`Child`](crate::Child) laid open.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "described on Child")]
pub struct OutputChild {
    pub object: Value,
    pub update: Update,
    pub wave: i32,
    pub retain: bool,
    pub yielded: Vec<String>,
    /// As the host gets them, such as `{"runOnce": true}`; `Null` if there are none.
    pub options: Value,
}

/// A [`Write`](crate::Write) laid open. A `Null` target is the parent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "described on Write")]
pub struct OutputWrite {
    pub target: Value,
    pub verb: Verb,
    pub subresource: Option<String>,
    pub body: Value,
}

impl Output {
    fn new(result: Result<Response>) -> Self {
        let Response { outcome, children, status, writes, events, requeue_after } = result.unwrap_or_else(Into::into);
        let child = |crate::Child { object, update, wave, retain, yielded, options }| OutputChild {
            object: value(&object),
            update,
            wave,
            retain,
            yielded,
            options: options.unwrap_or_default(),
        };
        let write = |crate::Write { target, verb, subresource, body }| OutputWrite {
            target: target.as_deref().map_or(Value::Null, value),
            verb,
            subresource,
            body: value(&body),
        };
        Self {
            outcome,
            children: children.map(|children| children.into_iter().map(child).collect()),
            status: status.as_deref().map_or(Value::Null, value),
            writes: writes.into_iter().map(write).collect(),
            events,
            requeue_after,
        }
    }

    /// The first desired child of this kind and name. Panics if there is none.
    #[track_caller]
    pub fn child(&self, kind: &str, name: &str) -> &OutputChild {
        let wanted = |child: &&OutputChild| child.object["kind"] == kind && child.object["metadata"]["name"] == name;
        match self.children.iter().flatten().find(wanted) {
            Some(child) => child,
            None => panic!("no {kind} {name} among {:?}; the outcome is {:?}", self.child_names(), self.outcome),
        }
    }

    /// The desired children in order, as `Kind/name`, or `Kind/namespace/name` for those that give a namespace.
    pub fn child_names(&self) -> Vec<String> {
        let name = |child: &OutputChild| {
            let parts = ["kind", "metadata.namespace", "metadata.name", "metadata.generateName"];
            let parts = parts.map(|path| field(&child.object, path));
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
        };
        self.children.iter().flatten().map(name).collect()
    }

    /// The outcome's reason; empty when it is done.
    pub fn reason(&self) -> &str {
        self.outcome.problem().map_or("", |problem| &problem.reason)
    }
}
