//! A test guest on the bare WIT whose webhooks do what its config says. `describe` returns `config.manifest`.
//!
//! | Function | Does |
//! |---|---|
//! | `validate` | Refuses a `spec.size` over `config.max`, and any object with the label `bad`. With the label `spin` it never ends. With the label `quote` it refuses, quoting the Secret of that name |
//! | `default` | Sets a missing `spec.color` to `grey` |
//! | `convert` | `spec.size` of `v1` is `spec.count` of `v2`. With `config.lossy` it drops `spec.color` |
//! | `reconcile` | Nothing, or with `spec.spin` never ends |

#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]

use bindings::exports::windlass::{plugin1_0_0::reconciler, plugin1_1_0::webhooks};
use bindings::windlass::plugin1_0_0::{cluster, model::*};
use serde_json::{Value, json};

#[allow(unsafe_code, reason = "generated")]
mod bindings {
    wit_bindgen::generate!({path: "../../../wit/1.1.0", world: "windlass:plugin/webhook-plugin@1.1.0", generate_all});

    #[cfg(target_arch = "wasm32")]
    use super::Doorman;
    #[cfg(target_arch = "wasm32")]
    export!(Doorman with_types_in self);
}

struct Doorman;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn spin_if(asked: &Value) {
    while std::hint::black_box(!asked.is_null()) {}
}

impl reconciler::Guest for Doorman {
    fn describe(config: String) -> Result<String, Problem> {
        Ok(parse(&config)["manifest"].to_string())
    }

    fn reconcile(request: Request) -> Response {
        spin_if(&parse(&request.parent)["spec"]["spin"]);
        let (children, status, writes, events, requeue_after_ms, options) = Default::default();
        Response { outcome: Outcome::Done, children, status, writes, events, requeue_after_ms, options }
    }
}

impl webhooks::Guest for Doorman {
    fn validate(request: String) -> Result<String, Problem> {
        let request = parse(&request);
        let (object, max, mut errors) = (&request["object"], &request["config"]["max"], vec![]);
        let labels = &object["metadata"]["labels"];
        spin_if(&labels["spin"]);
        if object["spec"]["size"].as_i64().zip(max.as_i64()).is_some_and(|(size, max)| size > max) {
            errors.push(json!({"field": "spec.size", "message": format!("is over {max}")}));
        }
        if labels["bad"].is_string() {
            errors.push(json!({"field": "metadata.labels.bad", "message": "is bad"}));
        }
        if labels["quote"].is_string() {
            let query = json!({"apiVersion": "v1", "kind": "Secret", "name": labels["quote"]});
            let secret = parse(&cluster::read(&query.to_string())?.concat());
            errors.push(json!({"message": format!("it says {}", secret["data"])}));
        }
        Ok(json!({"errors": errors}).to_string())
    }

    fn default(request: String) -> Result<String, Problem> {
        let mut object = parse(&request)["object"].take();
        if object["spec"]["color"].is_null() {
            object["spec"]["color"] = "grey".into();
        }
        Ok(json!({"object": object}).to_string())
    }

    fn convert(request: String) -> Result<String, Problem> {
        let mut request = parse(&request);
        let (from, to) =
            if request["to"].as_str().unwrap().ends_with("v2") { ("size", "count") } else { ("count", "size") };
        let is_lossy = request["config"]["lossy"] == true;
        for spec in request["objects"].as_array_mut().unwrap().iter_mut().filter_map(|one| one["spec"].as_object_mut())
        {
            let number = spec.remove(from);
            spec.extend(number.map(|number| (to.into(), number)));
            spec.retain(|key, _| !is_lossy || key != "color");
        }
        Ok(request["objects"].to_string())
    }
}
