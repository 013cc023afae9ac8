//! The guest `doorman`, with a kind `Crate` in a group of the test's own.

use windlass_e2e::stage::merged;
pub use windlass_e2e::*;

pub const NAME: &str = "doorman";

pub struct Shop {
    pub ns: Namespace,
    pub group: String,
    pub plugin: &'static str,
}

impl Shop {
    pub fn new(prefix: &str) -> Self {
        let ns = Cluster::shared().namespace(prefix);
        Self { group: format!("{}.example.com", ns.name), ns, plugin: NAME }
    }

    /// Under a plugin name of its own, since an uninstall concerns every CRD of its plugin in the cluster.
    pub fn alone(name: &'static str) -> Self {
        let mut shop = Self::new(name);
        shop.plugin = name;
        shop
    }

    pub fn kind(&self, version: &str) -> String {
        format!("{}/{version}/Crate", self.group)
    }

    pub fn crd_name(&self) -> String {
        format!("crates.{}", self.group)
    }

    pub fn crd(&self) -> Value {
        self.ns.get("CustomResourceDefinition", &self.crd_name())
    }

    /// The Plugin's spec. The first version is that of the controller and the webhooks, and the hub.
    pub fn spec(&self, versions: &[&str], storage: &str, config: Value) -> Value {
        let version = |name: &&str| {
            let number = if *name == "v1" { "size" } else { "count" };
            let fields = json!({number: {"type": "integer"}, "color": {"type": "string"}, "spin": {"type": "boolean"}});
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
            json!({"name": name, "served": true, "storage": *name == storage, "schema": {"openAPIV3Schema": schema}})
        };
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": self.crd_name()},
            "spec": {
                "group": self.group, "scope": "Namespaced", "names": {"kind": "Crate", "plural": "crates"},
                "versions": versions.iter().map(version).collect::<Value>(),
            },
        });
        let hub = json!({"apiVersion": format!("{}/{}", self.group, versions[0]), "kind": "Crate"});
        let manifest = json!({
            "name": NAME, "version": "1", "crds": [crd],
            "controllers": [{"name": "main", "parent": hub, "status": "none", "finalizer": config["finalizer"] == true}],
            "webhooks": [merged(hub.clone(), json!({"validate": true, "default": true, "onDelete": true}))],
            "conversions": if versions.len() > 1 { json!([hub]) } else { json!([]) },
        });
        json!({"config": merged(json!({"manifest": manifest, "max": 10}), config)})
    }

    pub fn both_versions(&self, config: Value) -> Value {
        self.spec(&["v1", "v2"], "v1", config)
    }

    pub fn host(&self, spec: &Value) -> HostBuilder {
        self.ns.cluster.host().plugin_file(self.plugin, &guest(NAME)).document(self.plugin, spec)
    }

    #[track_caller]
    pub fn start(&self, spec: &Value) -> Host {
        let host = self.host(spec).webhooks().start();
        self.wait_until_hooked(&host);
        host
    }

    /// The API server follows its webhook configurations by a watch.
    #[track_caller]
    pub fn wait_until_hooked(&self, host: &Host) {
        host.wait_for_plugin(self.plugin, |plugin| plugin["state"] == "running" && plugin["error"].is_null());
        let probe = |labels: Value| {
            self.dry_run(&merged(self.object("v1", "probe", 1), json!({"metadata": {"labels": labels}})))
        };
        eventually("both webhooks to be called", || match (probe(json!({})), probe(json!({"bad": ""}))) {
            (Ok(made), Err(refusal)) if made["spec"]["color"] == "grey" && refusal.code == 422 => Ok(()),
            other => Err(other),
        });
    }

    pub fn dry_run(&self, object: &Value) -> Result<Value, ApiError> {
        let path = self.ns.path(&format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"])));
        self.ns.request("POST", &format!("{path}?dryRun=All"), Some(("application/json", object)))
    }

    pub fn object(&self, version: &str, name: &str, number: i64) -> Value {
        let spec = json!({if version == "v1" { "size" } else { "count" }: number});
        json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Crate", "metadata": {"name": name}, "spec": spec})
    }

    pub fn configuration(&self, host: &Host) -> Option<Value> {
        self.ns
            .find("ValidatingWebhookConfiguration", &format!("{}.{}.windlass.dev", self.plugin, host.state_namespace()))
    }
}

/// A CRD whose converter is gone would slow every later test's discovery and garbage collection.
impl Drop for Shop {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            let _ = self.ns.try_patch("CustomResourceDefinition", &self.crd_name(), &patch);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn labelled(object: Value, label: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"labels": {label: value}}}))
}

#[track_caller]
pub fn wait_for_hold(host: &Host, reason: &str) -> String {
    text(&host.wait_for_plugin(NAME, |plugin| plugin["hold"]["reason"] == reason)["hold"]["message"]).into()
}
