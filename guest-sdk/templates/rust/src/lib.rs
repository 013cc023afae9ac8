//! Keeps a ConfigMap for each Greeting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
use windlass_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Greeting {
    /// Whom to greet.
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    message: String,
}

impl CustomResource for Greeting {
    const API_VERSION: &str = "new-plugin.example.com/v1alpha1";
    const KIND: &str = "Greeting";
    type Status = Status;

    fn crd(crd: Crd) -> Crd {
        crd.column("Message", "string", ".status.message")
            .ready_column()
    }
}

fn reconcile(greeting: &Object<Greeting>, _: &Context) -> Result<Response> {
    let message = format!("Hello, {}!", greeting.spec.name);
    let config_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": greeting.name()},
        "data": {"message": message},
    });
    Ok(Response::new().child(config_map).status(Status { message }))
}

fn plugin() -> Plugin {
    Plugin::new().controller(Controller::new("greeting", reconcile).child(Kind::of::<ConfigMap>()))
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests {
    use super::*;
    use windlass_sdk::testing::Fake;

    #[test]
    fn greets_by_name() {
        let parent = json!({"metadata": {"name": "hello"}, "spec": {"name": "world"}});
        let output = Fake::new().run(reconcile, parent);
        let config_map = &output.child("ConfigMap", "hello").object;
        assert_eq!(config_map["data"]["message"], "Hello, world!");
    }
}
