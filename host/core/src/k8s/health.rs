//! Whether a child has reached its desired state, by the rules of kstatus. `docs/children.md` lists the exceptions.

use super::{json, kind::KindName, object::Object};
use serde_json::Value;
use std::{cell::LazyCell, time::Duration};

/// How long a Pod may be unschedulable before that is a failure.
const SCHEDULE_WINDOW_MS: u64 = 15_000;
const UNSEEN: &str = "its controller has not seen the latest spec";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Healthy,
    Progressing(String),
    Failed(String),
}

/// What the rules read of a spec. The rest, such as a Pod template, is not worth parsing.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Value,
    progress_deadline_seconds: Value,
    update_strategy: Value,
    r#type: Value,
    #[serde(rename = "clusterIP")]
    cluster_ip: Value,
}

/// The error is the first thing that keeps an object from being healthy.
type Check = Result<(), Health>;

pub fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    json::items(&status["conditions"]).iter().find(|condition| condition["type"] == name)
}

fn when_true<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    condition(status, name).filter(|condition| condition["status"] == "True")
}

fn explain(condition: &Value) -> String {
    let why =
        ["message", "reason", "type"].iter().map(|field| json::text(&condition[field])).find(|text| !text.is_empty());
    json::clip(why.unwrap_or_default(), 256)
}

impl Health {
    /// With no clock, so what only time turns into a failure is still in progress.
    pub fn of(kind: &KindName, object: &Object) -> Self {
        Self::at(kind, object, 0)
    }

    pub fn at(kind: &KindName, object: &Object, now_ms: u64) -> Self {
        check(kind, object, now_ms).err().unwrap_or(Self::Healthy)
    }

    /// How soon the object fails if nothing changes. No event will announce that.
    pub fn fails_in(kind: &KindName, object: &Object, now_ms: u64) -> Option<Duration> {
        (kind.api_version == "v1" && kind.kind == "Pod").then_some(())?;
        unschedulable(&object.tree_at("status"))?;
        schedule_deadline_ms(object).checked_sub(now_ms).filter(|left| *left > 0).map(Duration::from_millis)
    }
}

fn check(kind: &KindName, object: &Object, now_ms: u64) -> Check {
    if object.terminating {
        let held = format!("being deleted, and held by {}", json::clip(&object.finalizers.join(", "), 256));
        return Err(Health::Progressing(if object.finalizers.is_empty() { "being deleted".into() } else { held }));
    }
    // These have no status, and can be large.
    if kind.api_version == "v1" && matches!(&*kind.kind, "ConfigMap" | "Secret") {
        return Ok(());
    }
    let (spec, status) = (LazyCell::new(|| object.get::<Spec>("spec")), &object.tree_at("status"));
    // A status that was restored from a backup can be ahead.
    let generations = status["observedGeneration"].as_i64().zip(object.generation);
    require(generations.is_none_or(|(seen, current)| seen == current), UNSEEN)?;
    for condition in json::items(&status["conditions"]).iter().filter(|condition| condition["status"] == "True") {
        match json::text(&condition["type"]) {
            "Reconciling" => return Err(Health::Progressing(explain(condition))),
            "Stalled" => return Err(Health::Failed(explain(condition))),
            _ => {}
        }
    }
    let wanted = || spec.replicas.as_i64().unwrap_or(1);
    match (kind.group(), &*kind.kind) {
        ("apps" | "extensions", "Deployment") => deployment(&spec, status, wanted()),
        ("apps" | "extensions", "ReplicaSet") => replica_set(status, wanted()),
        ("apps" | "extensions", "DaemonSet") => daemon_set(status),
        ("apps", "StatefulSet") => stateful_set(&spec, status, wanted()),
        ("batch", "Job") => job(status),
        ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => Ok(()),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(status),
        ("", "Pod") => pod(object, status, now_ms),
        // A claim may stay Pending until a Pod of a later wave uses it.
        ("", "PersistentVolumeClaim") if status["phase"] == "Lost" => Err(Health::Failed("its volume is lost".into())),
        ("", "PersistentVolumeClaim") => Ok(()),
        ("", "Service") => {
            require(spec.r#type != "LoadBalancer" || !json::text(&spec.cluster_ip).is_empty(), "has no address")
        }
        _ => match condition(status, "Ready") {
            Some(ready) if matches!(json::text(&ready["status"]), "False" | "Unknown") => {
                Err(Health::Progressing(explain(ready)))
            }
            _ => Ok(()),
        },
    }
}

fn require(holds: bool, why: &str) -> Check {
    if holds { Ok(()) } else { Err(Health::Progressing(why.into())) }
}

fn count(status: &Value, field: &str) -> i64 {
    status[field].as_i64().unwrap_or(0)
}

fn reach(status: &Value, wanted: i64, fields: &[&str]) -> Check {
    match fields.iter().find(|field| count(status, field) < wanted) {
        Some(field) => Err(Health::Progressing(format!("{field} is {} of {wanted}", count(status, field)))),
        None => Ok(()),
    }
}

/// Exactly the wanted number of Pods, all through these stages.
fn replicas(status: &Value, wanted: i64, stages: &[&str]) -> Check {
    require(wanted == 0 || !json::is_zero(status), UNSEEN)?;
    reach(status, wanted, stages)?;
    reach(status, wanted, &["replicas"])?;
    require(count(status, "replicas") == wanted, "old Pods remain")
}

fn deployment(spec: &Spec, status: &Value, wanted: i64) -> Check {
    if let Some(late) = condition(status, "Progressing").filter(|one| one["reason"] == "ProgressDeadlineExceeded") {
        return Err(Health::Failed(explain(late)));
    }
    replicas(status, wanted, &["updatedReplicas", "readyReplicas", "availableReplicas"])?;
    // The real controller always sets conditions. A status that a test case wrote may have counts alone.
    if status["conditions"].is_null() {
        return require(!status["observedGeneration"].is_null(), UNSEEN);
    }
    // With no deadline the controller does not report progress.
    let has_deadline = spec.progress_deadline_seconds.as_i64().is_some_and(|seconds| seconds != i64::from(i32::MAX));
    let is_rolled_out = when_true(status, "Progressing").is_some_and(|one| one["reason"] == "NewReplicaSetAvailable");
    require(is_rolled_out || !has_deadline, "its new ReplicaSet is not available")?;
    require(when_true(status, "Available").is_some(), "not available")
}

fn replica_set(status: &Value, wanted: i64) -> Check {
    if let Some(failure) = when_true(status, "ReplicaFailure") {
        return Err(Health::Progressing(explain(failure)));
    }
    replicas(status, wanted, &["readyReplicas", "availableReplicas", "fullyLabeledReplicas"])
}

fn daemon_set(status: &Value) -> Check {
    require(status["observedGeneration"].is_i64() && status["desiredNumberScheduled"].is_i64(), UNSEEN)?;
    let stages = ["updatedNumberScheduled", "numberAvailable", "numberReady", "currentNumberScheduled"];
    reach(status, count(status, "desiredNumberScheduled"), &stages)
}

fn stateful_set(Spec { update_strategy: strategy, .. }: &Spec, status: &Value, wanted: i64) -> Check {
    // Someone else decides when its Pods change.
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    replicas(status, wanted, &["readyReplicas"])?;
    let is_updated = match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(held_back) => count(status, "updatedReplicas") >= wanted.saturating_sub(held_back),
        None => count(status, "currentReplicas") >= wanted && status["currentRevision"] == status["updateRevision"],
    };
    require(is_updated, "Pods are being updated")
}

/// Later waves wait for its end, where kstatus is content with its start.
fn job(status: &Value) -> Check {
    match (when_true(status, "Complete"), when_true(status, "Failed")) {
        (None, Some(failed)) => Err(Health::Failed(explain(failed))),
        (complete, _) => require(complete.is_some(), "not complete"),
    }
}

fn definition(status: &Value) -> Check {
    for condition in json::items(&status["conditions"]) {
        match (json::text(&condition["type"]), json::text(&condition["status"])) {
            ("Established", "True") => return Ok(()),
            ("Established", "False") if condition["reason"] == "Installing" => {}
            ("Established" | "NamesAccepted", "False") => return Err(Health::Failed(explain(condition))),
            _ => {}
        }
    }
    Err(Health::Progressing("not established".into()))
}

fn pod(object: &Object, status: &Value, now_ms: u64) -> Check {
    let is_crashing = |container: &&Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    match json::text(&status["phase"]) {
        "Succeeded" => Ok(()),
        "Failed" => Err(Health::Failed("the Pod failed".into())),
        "Running" if when_true(status, "Ready").is_some() => require(!object.marks.runs_once, "not complete"),
        "Running" if let Some(crashing) = json::items(&status["containerStatuses"]).iter().find(is_crashing) => {
            let name = json::clip(json::text(&crashing["name"]), 256);
            Err(Health::Failed(format!("container {name} is in CrashLoopBackOff")))
        }
        _ => Err(match unschedulable(status) {
            Some(why) if now_ms >= schedule_deadline_ms(object) => Health::Failed(explain(why)),
            Some(why) => Health::Progressing(explain(why)),
            None => Health::Progressing("not ready".into()),
        }),
    }
}

fn unschedulable(status: &Value) -> Option<&Value> {
    let is_refusal = |scheduled: &&Value| scheduled["status"] == "False" && scheduled["reason"] == "Unschedulable";
    condition(status, "PodScheduled").filter(is_refusal).filter(|_| status["phase"] == "Pending")
}

fn schedule_deadline_ms(pod: &Object) -> u64 {
    let created = json::text(&pod.tree_at("metadata.creationTimestamp")).parse::<jiff::Timestamp>();
    u64::try_from(created.unwrap_or_default().as_millisecond()).unwrap_or(0) + SCHEDULE_WINDOW_MS
}

/// A child that is not healthy, named as in "Deployment web".
pub type Lagging = (String, Health);
