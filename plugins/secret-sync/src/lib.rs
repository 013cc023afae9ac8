//! Copies a Secret or ConfigMap into namespaces chosen by label.
//!
//! The plugin can read every Secret, and whoever writes a SecretSync or labels a namespace may not. So the source
//! itself says where it may go, in an annotation that only its owner can set.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use windlass_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use windlass_sdk::prelude::*;

const ALLOW: &str = "sync.windlass.dev/allow-namespaces";

/// Keeps copies of a Secret or ConfigMap in other namespaces.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SecretSync {
    /// What is copied. Its annotation sync.windlass.dev/allow-namespaces lists where it may go.
    source: Source,
    /// The namespaces that get a copy; {} is all of them.
    namespace_selector: LabelSelector,
    /// The name of the copies. The default is the source's.
    #[schemars(length(min = 1, max = 253))]
    target_name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Source {
    #[serde(default)]
    kind: SourceKind,
    #[schemars(length(min = 1, max = 63))]
    namespace: String,
    #[schemars(length(min = 1, max = 253))]
    name: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum SourceKind {
    #[default]
    Secret,
    ConfigMap,
}

impl SourceKind {
    fn name(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// How many copies exist.
    copies: usize,
    /// How many selected namespaces the source does not allow.
    denied_namespaces: usize,
}

impl CustomResource for SecretSync {
    const API_VERSION: &str = "sync.windlass.dev/v1alpha1";
    const KIND: &str = "SecretSync";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        crd.cluster_scoped()
            .column("Kind", "string", ".spec.source.kind")
            .column("From", "string", ".spec.source.namespace")
            .column("Source", "string", ".spec.source.name")
            .column("Copies", "integer", ".status.copies")
            .column("Denied", "integer", ".status.deniedNamespaces")
            .ready_column()
    }
}

/// A Secret, ConfigMap or Namespace, with its values left encoded.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    kind: String,
    metadata: ObjectMeta,
    #[serde(rename = "type")]
    secret_type: Option<String>,
    data: Option<Value>,
    binary_data: Option<Value>,
}

impl Stored {
    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn is_live(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }
}

fn reconcile(sync: &Object<SecretSync>, context: &Context) -> Result<Response> {
    let Source { kind, namespace, name } = &sync.spec.source;
    let described = format!("{} {namespace}/{name}", kind.name());
    let target_name = sync.spec.target_name.as_ref().unwrap_or(name);
    let mut selected = selected_namespaces(&sync.spec.namespace_selector, context)?;
    if target_name == name {
        selected.remove(namespace);
    }
    let mut copies = context.children_of_kind::<Stored>("v1", "Secret")?;
    copies.extend(context.children_of_kind("v1", "ConfigMap")?);
    let is_any_deselected = copies.iter().any(|copy| copy.is_live() && !selected.contains(copy.namespace()));
    copies.retain(|copy| selected.contains(copy.namespace()));

    // Workloads depend on the copies, so a source that is being replaced must not take them away.
    let frozen = |copies: &[Stored]| {
        let kept = copies.iter().map(|copy| {
            let metadata = json!({"namespace": copy.namespace(), "name": copy.metadata.name});
            Child::new(json!({"apiVersion": "v1", "kind": copy.kind, "metadata": metadata})).update(Update::Keep)
        });
        Response::new().children(kept).status(Status { copies: copies.len(), denied_namespaces: 0 })
    };
    let source = context.read(Query::<Stored>::of_kind("v1", kind.name()).namespace(namespace).name(name))?.pop();
    // One answer for a missing and an unshared source, so that a SecretSync cannot probe for names.
    let Some((source, allowed)) = source.as_ref().and_then(|s| Some((s, s.metadata.annotations.as_ref()?.get(ALLOW)?)))
    else {
        return Ok(
            frozen(&copies).waiting("SourceNotShared", format!("{described} is missing or has no annotation {ALLOW}"))
        );
    };
    if source.secret_type.as_deref() == Some("kubernetes.io/service-account-token") {
        return Ok(frozen(&copies).stalled("SourceIsToken", format!("{described} is a service account's token")));
    }

    // The host prunes nothing while a wanted copy is missing, and one tenant must not keep another's copy in place.
    let is_any_revoked =
        is_any_deselected || copies.iter().any(|copy| copy.is_live() && !allows(allowed, copy.namespace()));
    if is_any_revoked && (!copies.iter().all(Stored::is_live) || !context.rejected_writes()?.is_empty()) {
        copies.retain(|copy| allows(allowed, copy.namespace()));
        return Ok(frozen(&copies).waiting("Revoking", "copies that are no longer allowed are deleted first"));
    }

    let (targets, denied): (BTreeSet<_>, BTreeSet<_>) = selected.iter().partition(|target| allows(allowed, target));
    let copy = |target: &&String| {
        // The source's labels and annotations stay behind: they can hold its values, or make other tools act on a copy.
        let object = json!({
            "apiVersion": "v1", "kind": kind.name(),
            "metadata": {"namespace": target, "name": target_name},
            "type": source.secret_type, "data": source.data, "binaryData": source.binary_data,
        });
        // A Secret's type is immutable.
        let retyped = copies.iter().any(|copy| {
            copy.namespace() == *target && copy.kind == kind.name() && copy.secret_type != source.secret_type
        });
        Child::new(object).update(if retyped { Update::Recreate } else { Update::Apply })
    };
    let existing = copies.iter().filter(|copy| allows(allowed, copy.namespace())).count();
    let status = Status { copies: existing, denied_namespaces: denied.len() };
    let response = Response::new().children(targets.iter().map(copy)).status(status);
    Ok(match denied.first() {
        None => response,
        Some(first) => {
            let message = format!("{ALLOW} on {described} leaves out {} selected, such as {first}", denied.len());
            response.event(Event::warning("NamespaceDenied", message))
        }
    })
}

/// A terminating namespace accepts no new objects.
fn selected_namespaces(selector: &LabelSelector, context: &Context) -> Result<BTreeSet<String>> {
    let namespaces = context.read(Query::<Stored>::of_kind("v1", "Namespace").labels(selector.clone()))?;
    let live = namespaces.into_iter().filter(Stored::is_live);
    Ok(live.filter_map(|namespace| namespace.metadata.name).collect())
}

/// `allowed` is a comma-separated list of names, each of which may end in `*`.
fn allows(allowed: &str, namespace: &str) -> bool {
    allowed.split(',').map(str::trim).any(|entry| match entry.strip_suffix('*') {
        Some(prefix) => namespace.starts_with(prefix),
        None => entry == namespace,
    })
}

fn plugin() -> Plugin {
    Plugin::new().controller(
        Controller::new("secret-sync", reconcile)
            .child(Kind::new("v1", "Secret").fields(&["/type"]))
            .child(Kind::new("v1", "ConfigMap").fields(&["/metadata/name"]))
            .read(Kind::new("v1", "Secret").get_only())
            .read(Kind::new("v1", "ConfigMap").get_only())
            .read(Kind::new("v1", "Namespace").fields(&["/metadata/name"])),
    )
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
