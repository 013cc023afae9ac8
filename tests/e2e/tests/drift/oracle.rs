//! What a child should be, asked of the API server and of no part of the host.

use crate::path::{self, Field};
use crate::shape::Flaw;
use std::collections::BTreeSet;
use windlass_e2e::*;

/// What the test knows about a child.
#[derive(Default)]
pub struct Expectation {
    pub desired: Value,
    pub flaw: Option<Flaw>,
    pub additions: Vec<Field>,
    /// What admission has ever added. Like any other writer's fields, these may outlast the writer.
    pub injections: Vec<Field>,
    /// `None` while it may be made anew.
    pub uid: Option<String>,
    pub edited_since_change: bool,
}

pub enum Verdict {
    Right,
    /// It is not as desired, for a cause that the test knows of, and its parent says so.
    Reported,
}

impl Expectation {
    /// `scratch` is an empty namespace with the same admission as the child's.
    pub fn judge(&self, scratch: &Api, parent: &Value, live: Option<&Value>) -> Result<Verdict, String> {
        let live = live.ok_or("the child does not exist")?;
        if self.uid.as_ref().is_some_and(|uid| uid != uid_of(live)) {
            return Err("the child was deleted and made again".into());
        }
        if parent["status"]["observedGeneration"] != parent["metadata"]["generation"] {
            return Err("the parent's status is behind".into());
        }
        let ready = condition(parent, "Ready");
        // No controller runs, so workloads wait for ever. That excuses nothing.
        let content = ready["status"] == "True" || ready["reason"] == "WaitingForChildren";
        let mut differences = Vec::new();
        let fresh = self.fresh(scratch, live);
        let invalid = self.flaw.as_ref().is_some_and(|flaw| !flaw.immutable);
        match fresh {
            Ok(_) if invalid => return Err("the test's invalid object is valid".into()),
            Err(error) if !invalid => return Err(format!("the test's valid object is refused: {}", error.message)),
            Ok(fresh) => compare("", &comparable(fresh), &comparable(live.clone()), &mut differences),
            Err(error) => differences.push(format!("a fresh create is refused: {}", error.message)),
        }
        if content {
            return if differences.is_empty() { Ok(Verdict::Right) } else { Err(differences.join("\n")) };
        }

        let fight = ready["reason"] == "WriteFight" && self.edited_since_change;
        let names_it = ready["message"].as_str().is_some_and(|message| message.contains(name_of(live)));
        if self.flaw.is_none() && !fight {
            Err(format!("nothing justifies Ready's reason\n{}", differences.join("\n")))
        } else if ready["status"] != "False" || !names_it {
            Err("Ready is not False with the child's name".into())
        } else if let Some(lost) = self.standing_additions().find(|field| !holds(live, field)) {
            Err(format!("another writer's {} is lost", lost.path))
        } else {
            Ok(Verdict::Reported)
        }
    }

    /// Those that the plugin has not asked for since.
    pub fn standing_additions(&self) -> impl Iterator<Item = &Field> {
        self.additions.iter().filter(|field| path::get(&self.desired, &field.path).is_none())
    }

    fn fresh(&self, scratch: &Api, live: &Value) -> Result<Value, ApiError> {
        let mut object = self.desired.clone();
        let injections = self.injections.iter().filter(|field| holds(live, field));
        self.standing_additions().chain(injections).for_each(|field| field.write(&mut object));
        // A Job with no label at all would be given its template's.
        object["metadata"]["labels"]["windlass.dev/stand-in"] = "mark".into();
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let url = format!("{}?dryRun=All&fieldValidation=Strict", scratch.path(&format!("{version}/{kind}")));
        scratch.request("POST", &url, Some(("application/json", &object)))
    }
}

/// Without identity, status, the host's marks and what the server allocates.
fn comparable(mut object: Value) -> Value {
    let uid = uid_of(&object).to_owned();
    let mut metadata = object["metadata"].take();
    object["metadata"] = json!({"finalizers": metadata["finalizers"], "deleted": metadata["deletionTimestamp"]});
    for key in ["labels", "annotations"] {
        let mut map = metadata[key].as_object_mut().map(std::mem::take).unwrap_or_default();
        map.retain(|key, _| !key.contains("windlass.dev/") && key != "deprecated.daemonset.template.generation");
        object["metadata"][key] = map.into();
    }
    path::set(&mut object, "status", Value::Null);
    if object["kind"] == "Service" {
        drop_allocations(&mut object["spec"]);
    }
    tidy(&mut object, &uid);
    object
}

fn drop_allocations(spec: &mut Value) {
    path::set(spec, "healthCheckNodePort", Value::Null);
    if spec["clusterIP"] != "None" {
        path::set(spec, "clusterIP", Value::Null);
        path::set(spec, "clusterIPs", Value::Null);
    }
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        path::set(port, "nodePort", Value::Null);
    }
}

/// Where the others' list items stand among the plugin's is not defined. The order of the plugin's own is.
fn tidy(node: &mut Value, uid: &str) {
    match node {
        Value::String(text) if text == uid => *text = "(its UID)".into(),
        Value::String(text) if text.starts_with("kube-api-access-") => *text = "(its token)".into(),
        Value::Array(items) => {
            items.sort_by_key(|item| {
                ["theirs", "injected"].iter().position(|name| item == name || item["name"] == *name)
            });
            items.iter_mut().for_each(|item| tidy(item, uid));
        }
        Value::Object(members) => members.values_mut().for_each(|member| tidy(member, uid)),
        _ => {}
    }
}

/// The server may have added defaults to it.
fn holds(live: &Value, field: &Field) -> bool {
    path::get(live, &field.path).is_some_and(|found| match field.value.as_object() {
        Some(members) => members.iter().all(|(key, value)| found[key] == *value),
        None => *found == field.value,
    })
}

fn compare(at: &str, fresh: &Value, live: &Value, differences: &mut Vec<String>) {
    match (fresh, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                match (ours.get(key), theirs.get(key)) {
                    (Some(Value::Null), None) | (None, Some(Value::Null)) => {
                        differences.push(format!("{at}/{key} is null in one and absent from the other"));
                    }
                    _ => compare(&format!("{at}/{key}"), &fresh[key], &live[key], differences),
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (fresh, live)) in ours.iter().zip(theirs).enumerate() {
                compare(&format!("{at}/{index}"), fresh, live, differences);
            }
        }
        _ if fresh != live => differences.push(format!("{at} should be {fresh}, and is {live}")),
        _ => {}
    }
}
