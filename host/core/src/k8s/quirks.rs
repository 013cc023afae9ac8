//! What Kubernetes does to particular kinds and fields. Everything else in a plan treats all kinds alike.

use super::{field_ownership::Owners, json, kind::KindName};
use Quirk::*;
use serde_json::Value;

/// The fields of built-in kinds that map resource names to quantities, which the server respells.
pub const RESOURCE_LISTS: [&str; 8] =
    ["requests", "limits", "hard", "used", "capacity", "allocatable", "overhead", "podFixed"];

/// In built-in kinds the second field overrides the first. The server refuses both together, unless the first is empty.
pub const OVERRIDE: [&str; 2] = ["value", "valueFrom"];

enum Quirk {
    /// Typed clients cannot leave this field out, so they send it empty. Another party fills it in.
    Placeholder(&'static str),
    /// While the second field is set, a controller writes the first.
    Gathered(&'static str, &'static str),
    /// The spec of a Pod template, in which the server derives some fields from others and then keeps them.
    PodTemplate(&'static str),
    /// The server keeps this value when an update leaves the field out, unless the object gets the given type.
    Kept { field: &'static str, value: &'static str, unless_type: &'static str },
    /// The server defaults this field from others, and keeps it when they change. The function is given the desired
    /// spec and the field's value, and says whether a fresh create would get another.
    Derived(&'static str, fn(&Value, &Value) -> bool),
    /// Only one object in the cluster can hold each value.
    Exclusive(&'static str, Pool),
    /// It is deleted some time after it has finished, which does not mean that it should run again.
    Expires,
}

const WEBHOOKS: &[&str] = &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// By API group and kinds. Each row has a test in `tests/quirks.rs`.
const QUIRKS: &[(&str, &[&str], Quirk)] = &[
    // Injected by cert-manager or a Job.
    ("admissionregistration.k8s.io", WEBHOOKS, Placeholder("/webhooks/*/clientConfig/caBundle")),
    ("apiregistration.k8s.io", &["APIService"], Placeholder("/spec/caBundle")),
    // Chosen by the scheduler, the volume binder and the allocator.
    ("", &["Pod"], Placeholder("/spec/nodeName")),
    ("", &["PersistentVolumeClaim"], Placeholder("/spec/volumeName")),
    ("", &["Service"], Placeholder("/spec/clusterIP")),
    ("rbac.authorization.k8s.io", &["ClusterRole"], Gathered("/rules", "/aggregationRule")),
    ("apps", &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"], PodTemplate("/spec/template/spec")),
    ("batch", &["CronJob"], PodTemplate("/spec/jobTemplate/spec/template/spec")),
    ("", &["ReplicationController"], PodTemplate("/spec/template/spec")),
    ("", &["PodTemplate"], PodTemplate("/template/spec")),
    // A Deployment refuses the same, which gets it removed.
    (
        "apps",
        &["DaemonSet"],
        Derived("/spec/updateStrategy/rollingUpdate", |spec, _| spec["updateStrategy"]["type"] == "OnDelete"),
    ),
    // It is defaulted only along with the type.
    (
        "apps",
        &["StatefulSet"],
        Derived("/spec/updateStrategy/rollingUpdate", |spec, _| !json::is_zero(&spec["updateStrategy"]["type"])),
    ),
    // Left as it was, egress rules would be ignored, or their absence would deny everything.
    (
        "networking.k8s.io",
        &["NetworkPolicy"],
        Derived("/spec/policyTypes", |spec, types| {
            json::is_empty(&spec["egress"]) == json::items(types).iter().any(|name| name == "Egress")
        }),
    ),
    // It takes `None` for an address that it allocated.
    ("", &["Service"], Kept { field: "/spec/clusterIP", value: "None", unless_type: "ExternalName" }),
    ("", &["Service"], Exclusive("/spec/ports/*/nodePort", Pool::NodePorts)),
    ("", &["Service"], Exclusive("/spec/healthCheckNodePort", Pool::NodePorts)),
    ("", &["Service"], Exclusive("/spec/clusterIP", Pool::Addresses)),
    ("", &["Service"], Exclusive("/spec/clusterIPs", Pool::Addresses)),
    ("batch", &["Job"], Expires),
];

fn of(kind: &KindName) -> impl Iterator<Item = &'static Quirk> {
    let rows = QUIRKS.iter().filter(|(group, kinds, _)| kinds.contains(&&*kind.kind) && *group == kind.group());
    rows.map(|(.., quirk)| quirk)
}

pub fn runs_to_completion(kind: &KindName) -> bool {
    matches!((kind.group(), &*kind.kind), ("batch", "Job") | ("", "Pod"))
}

pub fn expires(kind: &KindName) -> bool {
    of(kind).any(|quirk| matches!(quirk, Expires))
}

/// Removes from a desired object the fields that are another party's to fill in.
pub fn drop_placeholders(kind: &KindName, desired: &mut Value) {
    for quirk in of(kind) {
        let (field, whatever_it_holds) = match quirk {
            Placeholder(field) => (field, false),
            Gathered(field, switch) if desired.pointer(switch).is_some() => (field, true),
            _ => continue,
        };
        for pointer in json::expand(desired, field) {
            if whatever_it_holds || desired.pointer(&pointer).is_some_and(json::is_zero) {
                json::remove(desired, &pointer);
            }
        }
    }
}

/// Why an update would be accepted and yet not do what it says.
pub fn ignored_change(kind: &KindName, desired: &Value, live: &Value, owners: &Owners) -> Option<String> {
    of(kind).find_map(|quirk| {
        let Kept { field, value, unless_type } = quirk else { return None };
        let is_kept = live.pointer(field)? == value && desired.pointer(field).is_none();
        (is_kept && desired["spec"]["type"] != *unless_type && at(owners, field).is_ours()).then(|| {
            format!(
                "{}: {value} cannot be taken back in place; use the update mode recreate",
                json::tokens(field).join(".")
            )
        })
    })
}

/// The defaults that an apply of `desired` would leave behind.
pub fn stale_defaults(
    kind: &KindName,
    desired: &Value,
    live: &Value,
    owners: &Owners,
) -> impl Iterator<Item = &'static str> {
    of(kind).filter_map(|quirk| {
        let Derived(field, is_stale) = *quirk else { return None };
        let (is_stale, owners) = (is_stale(&desired["spec"], live.pointer(field)?), at(owners, field));
        // Ours within an atom is a default under a struct that was applied empty.
        let is_default = (!owners.is_ours() || owners.is_within_atom) && owners.rival().is_none();
        (is_stale && desired.pointer(field).is_none() && is_default).then_some(field)
    })
}

/// The volumes, by list and name, that got `emptyDir` for want of a source and now have one. Older servers, such as 1.29,
/// accept a StatefulSet with both, whose Pods they then refuse.
pub fn stale_empty_dirs(kind: &KindName, desired: &Value, live: &Value, owners: &Owners) -> Vec<(String, Value)> {
    let mut stale = vec![];
    for quirk in of(kind) {
        let PodTemplate(spec) = quirk else { continue };
        let list = format!("{spec}/volumes");
        let [asked, volumes] = [desired, live].map(|object| object.pointer(&list).map_or(&[][..], json::items));
        for (volume, owners) in volumes.iter().zip(at(owners, &list).items(volumes).1) {
            let has_other_source = |asked: &Value| {
                asked["name"] == volume["name"] && asked["emptyDir"].is_null() && json::members(asked).count() > 1
            };
            let owners = owners.member("emptyDir");
            let is_default = volume["emptyDir"].is_object() && !owners.is_ours() && owners.rival().is_none();
            if is_default && asked.iter().any(has_other_source) {
                stale.push((list.clone(), volume["name"].clone()));
            }
        }
    }
    stale
}

fn at<'a>(owners: &Owners<'a>, pointer: &str) -> Owners<'a> {
    json::tokens(pointer).iter().fold(owners.clone(), |owners, key| owners.member(key))
}

/// Blanks the fields that the server derived from ones that this apply changes, so that it derives them again.
pub fn reset_derived(kind: &KindName, body: &mut Value, live: &Value, owners: &Owners) {
    for quirk in of(kind) {
        if let PodTemplate(pointer) = quirk
            && let (Some(spec @ Value::Object(_)), Some(live)) = (body.pointer_mut(pointer), live.pointer(pointer))
        {
            let owners = at(owners, pointer);
            reset_account(spec, live, &owners);
            for list in ["containers", "initContainers"] {
                let containers = spec.get_mut(list).and_then(Value::as_array_mut);
                containers.into_iter().for_each(|asked| reset_pull_policies(asked, &live[list], &owners.member(list)));
            }
        }
    }
}

/// `serviceAccount` is a deprecated alias, and the server fills in either name from the other.
fn reset_account(spec: &mut Value, live: &Value, owners: &Owners) {
    let names = ["serviceAccountName", "serviceAccount"];
    let [name, alias] = names.map(|field| owners.member(field));
    let asked = names.iter().map(|field| json::text(&spec[field])).find(|account| !account.is_empty());
    let was_ours = (name.is_ours() || alias.is_ours()) && name.rival().is_none();
    let is_settled =
        !json::text(&spec[names[0]]).is_empty() || asked.unwrap_or_default() == json::text(&live[names[0]]);
    if !is_settled && (asked.is_some() || was_ours) {
        for (field, owners) in names.into_iter().zip([name, alias]) {
            if spec.get(field).is_none() && (!owners.is_ours() || owners.rival().is_some()) {
                spec[field] = "".into();
            }
        }
    }
}

/// The default pull policy follows from whether the image's tag is `latest`.
fn reset_pull_policies(containers: &mut [Value], live: &Value, owners: &Owners) {
    let floats = |container: &Value| {
        let name = json::text(&container["image"]).rsplit('/').next().unwrap_or_default();
        let (tagged, digest) = name.split_once('@').unwrap_or((name, ""));
        tagged.ends_with(":latest") || (!tagged.contains(':') && digest.is_empty())
    };
    let (list_type, items) = owners.items(json::items(live));
    let pairs = list_type.pair(containers, json::items(live));
    for (container, at) in containers.iter_mut().zip(pairs).filter_map(|(container, at)| Some((container, at?))) {
        let policy = items[at].member("imagePullPolicy");
        let default = if floats(container) { "Always" } else { "IfNotPresent" };
        let is_stale = live[at].get("imagePullPolicy").is_some_and(|policy| policy != default);
        if is_stale && container["imagePullPolicy"].is_null() && !policy.is_ours() && policy.rival().is_none() {
            json::put(container, "/imagePullPolicy", "".into());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// A dry run checks that one is free, and not that it is in range.
    NodePorts,
    /// A dry run checks that one is in range, and not that it is free.
    Addresses,
}

/// A value that only one object in the cluster can hold.
#[derive(Debug)]
pub struct Claim {
    pub pointer: String,
    pub value: Value,
    pub pool: Pool,
}

pub fn claims(kind: &KindName, object: &Value) -> Vec<Claim> {
    let mut claims = vec![];
    for quirk in of(kind) {
        let Exclusive(field, pool) = *quirk else { continue };
        for pointer in json::expand(object, field) {
            let held = object.pointer(&pointer).unwrap_or(&Value::Null);
            let values = if held.is_array() { json::items(held) } else { std::slice::from_ref(held) };
            let values = values.iter().filter(|value| !json::is_zero(value) && *value != "None");
            claims.extend(values.map(|value| Claim { pointer: pointer.clone(), value: value.clone(), pool }));
        }
    }
    claims
}
