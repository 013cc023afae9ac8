//! A guest's child, checked and stripped of everything that is not the guest's to set.

use crate::{
    access::{
        controller::{ChildKind, ResolvedController},
        grants::{is_privileged, not_granted},
        ownership,
    },
    k8s::{
        json,
        key::{Key, is_dns_label, is_object_name},
        kind::{Kind, KindName},
        object::Object,
        quirks,
    },
    spec::{
        child_options::ChildOptions,
        contract::{Child, Problem, Update},
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

pub fn invalid(message: String) -> Problem {
    Problem::new("InvalidResponse", json::clip(&message, 1024))
}

pub fn check_response_options(options: Option<&str>) -> Result<(), Problem> {
    let Some(options) = options else { return Ok(()) };
    let options = json::parse_object(options).map_err(|why| invalid(format!("the response's options {why}")))?;
    json::members(&options)
        .next()
        .map_or(Ok(()), |(key, _)| Err(invalid(format!("the response's options have the unknown key {key:?}"))))
}

#[derive(Clone)]
pub struct Desired<'a> {
    pub kind: &'a ChildKind,
    /// For a generated child, the name is the prefix.
    pub key: Key,
    pub generated: bool,
    /// The object without its identity: no apiVersion, kind, name or namespace.
    pub content: Value,
    pub update: Update,
    pub wave: i32,
    pub retain: bool,
    pub yielded: Vec<String>,
    pub options: ChildOptions,
    /// It waits its turn in a rolling update, so this is not what the guest returned.
    pub is_held: bool,
}

pub enum Listed<'a> {
    Child(Desired<'a>),
    /// Declared, but the cluster lacks the kind.
    NotServed {
        kind: KindName,
        key: Key,
        optional: bool,
    },
}

/// Where an object with this metadata lives.
pub fn place(kind: &Kind, namespace: &Value, name: &str, parent: &Object) -> Result<Key, String> {
    if !is_object_name(name) {
        return Err(format!("has the name {name:?}, which no object can have"));
    }
    match json::text(namespace) {
        _ if !kind.namespaced => Ok(Key::new("", name)),
        "" if parent.key.namespace.is_empty() => Err("needs a namespace, since its parent has none".into()),
        "" => Ok(Key { namespace: parent.key.namespace.clone(), name: name.into() }),
        namespace if is_dns_label(namespace) => Ok(Key::new(namespace, name)),
        namespace => Err(format!("has the namespace {namespace:?}, which cannot exist")),
    }
}

/// Leaves only the content of an object. A merge patch keeps its nulls, which remove fields.
pub fn normalise(kind: &KindName, object: &mut Value, keep_nulls: bool) {
    if !keep_nulls {
        json::drop_nulls(object);
    }
    for key in ["apiVersion", "kind", "status"] {
        json::take(object, key);
    }
    if let Some(mut metadata) = json::take(object, "metadata") {
        ownership::strip_marks(&mut metadata);
        // On a custom resource, an empty collection here would change the object at every apply.
        if let Some(members) = metadata.as_object_mut() {
            members.retain(|key, value| {
                ["labels", "annotations", "finalizers"].contains(&&**key) && !json::is_empty(value)
            });
        }
        if !json::is_empty(&metadata) {
            object["metadata"] = metadata;
        }
    }
    fold_string_data(kind, object);
}

/// The server folds a Secret's `stringData` in too, but would never drop a key that left it.
pub fn fold_string_data(kind: &KindName, object: &mut Value) {
    if kind.is_secret() && object["stringData"].is_object() {
        let mut data = json::take(object, "stringData").unwrap_or_default();
        for value in data.as_object_mut().into_iter().flat_map(|data| data.values_mut()) {
            if let Some(text) = value.as_str() {
                *value = STANDARD.encode(text).into();
            }
        }
        json::overlay(&mut object["data"], data);
    }
}

/// Where a field is once `fold_string_data` has run.
fn folded_pointer(kind: &KindName, pointer: &str) -> String {
    let rest = pointer.strip_prefix("/stringData").filter(|_| kind.is_secret());
    rest.map_or_else(|| pointer.into(), |rest| format!("/data{rest}"))
}

/// Refuses metadata whose shape the host's own marks could not be added to.
pub fn check_metadata(metadata: &Value) -> Result<(), String> {
    let is_map = |value: &Value| value.is_null() || value.is_object();
    match [("metadata", metadata), ("labels", &metadata["labels"]), ("annotations", &metadata["annotations"])]
        .iter()
        .find(|(_, value)| !is_map(value))
    {
        Some((what, _)) => Err(format!("has {what} that are not a JSON object")),
        None => Ok(()),
    }
}

impl ResolvedController {
    pub fn parse_child<'a>(&'a self, parent: &Object, index: usize, child: &Child) -> Result<Listed<'a>, Problem> {
        let bad = |why: String| invalid(format!("child {index} {why}"));
        let options = ChildOptions::parse(child.options.as_deref());
        let mut options = options.map_err(|why| invalid(format!("a child's options {why}")))?;
        let mut object = json::parse_object(&child.object).map_err(bad)?;
        let name = KindName::of(&object).ok_or_else(|| bad("needs an apiVersion and a kind".into()))?;
        let metadata = &object["metadata"];
        check_metadata(metadata).map_err(bad)?;
        let (given, generated) = match (json::text(&metadata["name"]), json::text(&metadata["generateName"])) {
            ("", "") => return Err(bad("needs metadata.name or metadata.generateName".into())),
            ("", prefix) => (prefix, true),
            (given, _) => (given, false),
        };

        let Some(kind) = self.children.iter().find(|kind| !kind.retired && kind.kind.name == name) else {
            let declared = self.spec.children.iter().find(|spec| spec.kind_name() == name);
            let declared = declared
                .ok_or_else(|| not_granted(json::clip(&format!("{name} is not in the manifest's children"), 512)))?;
            let key = Key::new(&parent.key.namespace, &json::clip(given, 253));
            return Ok(Listed::NotServed { kind: name, key, optional: declared.optional });
        };
        let key = place(&kind.kind, &metadata["namespace"], given, parent).map_err(bad)?;
        self.scope(parent, &kind.kind, kind.spec.any_namespace)
            .require(&key.namespace, format_args!("{} {given}", name.kind))?;
        self.check_child(&kind.spec, &kind.kind, &object)?;

        if generated && matches!(child.update, Update::Merge | Update::Keep) {
            return Err(bad("needs a name, since merge and keep never create".into()));
        }
        // A guest keeps such a child by returning the name that it is shown.
        if generated && kind.spec.omit_empty {
            return Err(bad("needs a name, since its kind has omitEmpty".into()));
        }
        if generated && !self.owner(parent).wants_reference(&key, child.retain) {
            return Err(bad("needs a name, since it is retained or outside the parent's namespace".into()));
        }
        if let Some(pointer) = child.yielded.iter().find(|pointer| !pointer.starts_with('/')) {
            return Err(bad(format!("yields {pointer:?}, which is not a JSON pointer")));
        }
        self.check_options_fit(&options, &kind.kind, child.update, generated).map_err(bad)?;
        // A built-in kind has nowhere to store one, and nor has any object's metadata.
        options.keep_nulls &= !name.is_built_in() && child.update != Update::Merge;
        if options.keep_nulls {
            json::drop_nulls(&mut object["metadata"]);
        }
        normalise(&name, &mut object, options.keep_nulls || child.update == Update::Merge);
        let Child { update, wave, retain, .. } = *child;
        Ok(Listed::Child(Desired {
            kind,
            key,
            generated,
            content: object,
            update,
            wave,
            retain,
            yielded: child.yielded.iter().map(|pointer| folded_pointer(&name, pointer)).collect(),
            options,
            is_held: false,
        }))
    }

    fn check_options_fit(
        &self,
        options: &ChildOptions,
        kind: &Kind,
        update: Update,
        generated: bool,
    ) -> Result<(), String> {
        let ChildOptions { run_once, during_teardown, guards, rolling, .. } = options;
        let is_undeclared = |name: &&str| self.spec.children.iter().all(|child| child.kind != *name);
        let (is_rolling, is_changed) = (rolling.is_some(), matches!(update, Update::Apply | Update::Recreate));
        Err(match guards.iter().map(|guarded| guarded.kind()).find(is_undeclared) {
            Some(kind) => return Err(format!("guards {kind:?}, which is not among the manifest's children")),
            _ if generated && (*run_once || *during_teardown || is_rolling || !guards.is_empty()) => {
                "needs a name, for runOnce, duringTeardown, guards and rolling"
            }
            _ if *run_once && !quirks::runs_to_completion(&kind.name) => "has runOnce, which is for Jobs and Pods",
            _ if *during_teardown && !self.wants_finalizer() => {
                "has duringTeardown, which needs a finalizer in the manifest"
            }
            _ if is_rolling && (*run_once || !is_changed) => {
                "has rolling, which needs apply or recreate, and no runOnce"
            }
            // Its content would be kept on the parent, for others to read and to bring back.
            _ if is_rolling && (kind.name.is_secret() || is_privileged(kind)) => {
                "has rolling, which is not for Secrets or kinds that need a grant"
            }
            _ => return Ok(()),
        }
        .into())
    }
}

impl Desired<'_> {
    pub fn creates(&self) -> bool {
        !matches!(self.update, Update::Keep | Update::Merge)
    }

    /// The value of the mark that holds its options.
    pub fn options_mark(&self) -> Option<String> {
        let ChildOptions { run_once, during_teardown, keep_nulls, .. } = self.options;
        let all = [("runOnce", run_once), ("duringTeardown", during_teardown), ("keepNulls", keep_nulls)];
        let set: Vec<_> = all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
        (!set.is_empty()).then(|| set.join(","))
    }

    /// The content that the host keeps true: all but the yielded fields.
    pub fn enforced(&self) -> Value {
        let mut content = self.without_yielded(self.content.clone());
        quirks::drop_placeholders(&self.kind.kind.name, &mut content);
        content
    }

    pub fn without_yielded(&self, mut content: Value) -> Value {
        for pattern in &self.yielded {
            for pointer in json::expand(&content, pattern) {
                json::remove(&mut content, &pointer);
            }
        }
        content
    }

    /// Whether another child with its hash is compared with a live object in just the same way.
    pub fn is_named_by_hash(&self) -> bool {
        !self.kind.kind.name.is_secret() && !self.options.keep_nulls
    }

    /// A Secret's values stay out, since anyone who can list metadata sees the hash.
    pub fn hash(&self) -> String {
        if self.yielded.is_empty() && !self.kind.kind.name.is_secret() {
            return json::hash_sorted(&self.content);
        }
        let mut content = self.without_yielded(self.content.clone());
        if self.kind.kind.name.is_secret() {
            let data = content.get_mut("data").and_then(Value::as_object_mut);
            data.into_iter().flat_map(|data| data.values_mut()).for_each(|value| *value = Value::Null);
        }
        json::hash(content)
    }
}
