//! A test guest on the bare WIT that does what its script says.
//!
//! # Manifest
//!
//! `describe` returns `config.manifest`, with `name` and `version` filled in, and runs `config.describe` as `do` steps.
//! `config.kinds` is a short way to add CRDs with a free-form spec and status:
//!
//! ```yaml
//! kinds: [{apiVersion: t1.example.com/v1, kind: Show, scope: Namespaced}]   # plural: lower case + "s"
//! manifest:
//!   controllers:
//!     - {name: main, parent: {apiVersion: t1.example.com/v1, kind: Show}, children: [{apiVersion: v1, kind: ConfigMap}]}
//! ```
//!
//! # Script
//!
//! The first of: the JSON in the parent's annotation `puppet.example.com/CONTROLLER` or `puppet.example.com/script`;
//! `config.scripts.CONTROLLER`; `config.script`; the parent's `spec`. Every key is optional.
//!
//! | Key | Meaning |
//! |---|---|
//! | `deleting`, `detached`, `uninstalling` | The script for that phase, or `"same"` for this one. Without it: done, with no children when detached or deleting with a finalizer, and otherwise children left alone |
//! | `reads` | `{NAME: query}` for `cluster.read`, `{NAME: {children: {apiVersion, kind}}}`, or `{NAME: "rejected"}`. A failure ends the pass with `retry` |
//! | `ignoreErrors` | `true`: a failed read is an empty list, and its problem is in `/errors/NAME` |
//! | `do` | Steps, run in order after the reads; see `steps.rs`. Results are in `/results/STEP` |
//! | `children` | A list of objects, or of `{object, update, wave, retain, yielded, options}`. Absent: left alone |
//! | `status`, `options` | JSON |
//! | `writes` | `[{target?, verb, subresource?, body}]` |
//! | `events` | `[{warning?, reason, message}]` |
//! | `outcome` | `{waiting\|retry\|stalled: {reason, message}}`. Absent: done |
//! | `requeueAfterMs` | A number |
//!
//! # Expressions
//!
//! All but the phases and `ignoreErrors` may hold expressions. Pointers lead into
//! `{parent, config, controller, phase, nowMs, reads, errors, results, item, index}`.
//!
//! | Expression | Value |
//! |---|---|
//! | `"a-${/parent/metadata/name}"` | Text, with non-strings as JSON |
//! | `{$get: POINTER}` | The value there, or null |
//! | `{$count: POINTER}` | The length of the list there |
//! | `{$each: POINTER, as: X}` | One X for each `/item` of a list, spliced into an enclosing list. Without `as`, the items as they came |
//! | `{$times: N, minus: M, as: X}` | Likewise N - M times, with `/index`; `minus` is optional |
//! | `{$if: POINTER, then: X, else: Y}` | X unless the value is null, false, 0 or empty. A missing branch is left out of a list |
//! | `{$null: true}` | Null, which the API server would drop from a script |
//! | `{$text: N}` | A string of N bytes |
//! | `{$raw: TEXT}` | As a whole document (a child's `object`, `status`, `body`, `target`, `options`, a query, the manifest): TEXT, JSON or not |
//! | `{$deep: N}` | As a whole document: a ConfigMap with lists nested N deep |

#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]

mod expand;
mod steps;

use bindings::exports::windlass::plugin::reconciler::Guest;
use bindings::windlass::plugin::{cluster, model::*};
use expand::{document, expand};
use serde_json::{Value, json};

#[allow(unsafe_code, reason = "generated")]
mod bindings {
    wit_bindgen::generate!({path: "../../../wit/1.0.0", world: "plugin"});

    #[cfg(target_arch = "wasm32")]
    use super::Puppet;
    #[cfg(target_arch = "wasm32")]
    export!(Puppet with_types_in self);
}

struct Puppet;

impl Guest for Puppet {
    fn describe(config: String) -> Result<String, Problem> {
        let config = parse(&config);
        steps::run(&config["describe"]);
        let mut manifest = config["manifest"].clone();
        if !manifest.is_object() {
            return Err(Problem { reason: "NoManifest".into(), message: "config.manifest is missing".into() });
        }
        for (key, default) in [("name", "puppet"), ("version", "0.1.0")] {
            if manifest[key].is_null() {
                manifest[key] = default.into();
            }
        }
        if config["kinds"].is_array() {
            manifest["crds"] = list(&manifest["crds"]).cloned().chain(list(&config["kinds"]).map(crd)).collect();
        }
        Ok(document(&manifest))
    }

    fn reconcile(request: Request) -> Response {
        let phase = match request.phase {
            Phase::Active => "active",
            Phase::Deleting => "deleting",
            Phase::Detached => "detached",
            Phase::Uninstalling => "uninstalling",
        };
        let mut scope = json!({"controller": request.controller, "phase": phase, "nowMs": request.now_ms});
        scope["parent"] = parse(&request.parent);
        scope["config"] = parse(&request.config);
        let mut script = script(&scope, &request);
        if request.phase != Phase::Active && script[phase] != "same" {
            script = script.get(phase).cloned().unwrap_or_else(|| phase_default(&scope, &request));
        }
        for (name, query) in script["reads"].as_object().into_iter().flatten() {
            scope["reads"][name] = match read(&expand(query, &mut scope)) {
                Ok(found) => found.iter().map(|object| parse(object)).collect(),
                Err(problem) if script["ignoreErrors"] == true => {
                    scope["errors"][name] = json!({"reason": problem.reason, "message": problem.message});
                    json!([])
                }
                Err(problem) => return Response { outcome: Outcome::Retry(problem), ..respond(|_| Value::Null) },
            };
        }
        scope["results"] = steps::run(&expand(&script["do"], &mut scope));
        respond(|key| expand(&script[key], &mut scope))
    }
}

fn script(scope: &Value, request: &Request) -> Value {
    let annotation =
        |key: &str| scope["parent"]["metadata"]["annotations"][format!("puppet.example.com/{key}")].as_str();
    let config = &scope["config"];
    let stored = [&config["scripts"][&request.controller], &config["script"], &scope["parent"]["spec"]];
    let annotated = annotation(&request.controller).or(annotation("script")).map(parse);
    annotated.or_else(|| stored.into_iter().find(|script| !script.is_null()).cloned()).unwrap_or_default()
}

fn phase_default(scope: &Value, request: &Request) -> Value {
    let finalizer = list(&scope["config"]["manifest"]["controllers"])
        .any(|controller| controller["name"] == request.controller && controller["finalizer"] == true);
    if request.phase == Phase::Detached || request.phase == Phase::Deleting && finalizer {
        json!({"children": []})
    } else {
        json!({})
    }
}

fn read(query: &Value) -> Result<Vec<String>, Problem> {
    match query.get("children") {
        Some(of) => cluster::children(&text(&of["apiVersion"]), &text(&of["kind"])),
        None if query == "rejected" => Ok(cluster::rejected_writes()),
        None => cluster::read(&document(query)),
    }
}

fn respond(mut part: impl FnMut(&str) -> Value) -> Response {
    let event = |event: &Value| Event {
        warning: event["warning"] == true,
        reason: text(&event["reason"]),
        message: text(&event["message"]),
    };
    Response {
        outcome: outcome(&part("outcome")),
        children: part("children").as_array().map(|children| children.iter().map(child).collect()),
        status: optional(&part("status")),
        writes: list(&part("writes")).map(write).collect(),
        events: list(&part("events")).map(event).collect(),
        requeue_after_ms: part("requeueAfterMs").as_u64().map(|ms| ms as u32),
        options: optional(&part("options")),
    }
}

fn outcome(outcome: &Value) -> Outcome {
    let Some((name, why)) = outcome.as_object().and_then(|outcome| outcome.iter().next()) else { return Outcome::Done };
    let problem = Problem { reason: text(&why["reason"]), message: text(&why["message"]) };
    match name.as_str() {
        "waiting" => Outcome::Waiting(problem),
        "retry" => Outcome::Retry(problem),
        "stalled" => Outcome::Stalled(problem),
        other => panic!("unknown outcome {other}"),
    }
}

fn child(entry: &Value) -> Child {
    Child {
        object: document(entry.get("object").unwrap_or(entry)),
        update: match entry["update"].as_str().unwrap_or("apply") {
            "apply" => Update::Apply,
            "recreate" => Update::Recreate,
            "create-only" => Update::CreateOnly,
            "merge" => Update::Merge,
            "keep" => Update::Keep,
            other => panic!("unknown update mode {other}"),
        },
        wave: entry["wave"].as_i64().unwrap_or(0) as i32,
        retain: entry["retain"] == true,
        yielded: list(&entry["yielded"]).map(text).collect(),
        options: optional(&entry["options"]),
    }
}

fn write(write: &Value) -> ObjectWrite {
    ObjectWrite {
        target: optional(&write["target"]),
        verb: match text(&write["verb"]).as_str() {
            "apply" => Verb::Apply,
            "merge" => Verb::Merge,
            "create" => Verb::Create,
            "delete" => Verb::Delete,
            other => panic!("unknown verb {other}"),
        },
        subresource: write["subresource"].as_str().map(Into::into),
        body: optional(&write["body"]).unwrap_or_else(|| "{}".into()),
    }
}

fn crd(kind: &Value) -> Value {
    let api_version = text(&kind["apiVersion"]);
    let (group, version) = api_version.split_once('/').expect("kinds need GROUP/VERSION");
    let plural = format!("{}s", text(&kind["kind"]).to_lowercase());
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": kind["scope"].as_str().unwrap_or("Namespaced"),
            "names": {"kind": kind["kind"], "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": free_form, "status": free_form}}},
            }],
        },
    })
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).expect("not JSON")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn optional(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| document(value))
}
