//! A plugin with a name and an API group of its own, so that its record and CRDs can be lost and changed freely.

use std::collections::BTreeMap;
use std::process::Command;
use windlass_e2e::stage::*;

/// The plugin is named after the namespace of its parents.
pub struct Shop {
    pub ns: Namespace,
    pub state: Namespace,
}

impl Shop {
    pub fn new(prefix: &str) -> Self {
        Self { ns: cluster().namespace(prefix), state: cluster().namespace("state") }
    }

    pub fn name(&self) -> &str {
        &self.ns.name
    }

    /// As the harness takes it.
    pub fn path(&self, kind: &str) -> String {
        format!("{}.example.com/v1/{kind}", self.name())
    }

    pub fn kind(&self, kind: &str) -> Value {
        json!({"apiVersion": format!("{}.example.com/v1", self.name()), "kind": kind})
    }

    /// It defines Till and Cart, and gives each parent of one of them a ConfigMap and a generated password.
    pub fn version(&self, parent: &str) -> Value {
        let children = [kind("ConfigMap"), kind("Secret")];
        let controller = json!({"name": "main", "parent": self.kind(parent), "children": children, "finalizer": true});
        let crd = |kind| {
            let fields = json!({"size": {"type": "integer"}, "note": {"type": "string"}});
            let mut crd = foreign_crd(&format!("{}.example.com", self.name()), kind, fields);
            // So that it loses no field when no controller manages its status.
            let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
            crd
        };
        let secret = object("Secret", "${/parent/metadata/name}", json!({"stringData": {"password": "${/nowMs}"}}));
        let children =
            json!([config_map("${/parent/metadata/name}", "1"), {"object": secret, "update": "create-only"}]);
        let manifest = json!({"controllers": [controller], "crds": [crd("Till"), crd("Cart")]});
        json!({"config": {"manifest": manifest, "script": {"children": children}}, "upgrade": {"pause": "0s"}})
    }

    pub fn childless(&self) -> Value {
        merged(self.version("Till"), json!({"config": {"script": {"children": []}}}))
    }

    pub fn host(&self, spec: &Value) -> HostBuilder {
        let host = self.ns.host().state_namespace(&self.state.name);
        host.plugin_file(self.name(), &guest("puppet")).document(self.name(), spec)
    }

    /// A host that runs the first version, and three Tills at rest.
    pub fn open(&self) -> Host {
        let host = self.host(&self.version("Till")).start();
        self.stock(&host);
        host
    }

    pub fn stock(&self, host: &Host) {
        host.wait_for_plugin(self.name(), |plugin| plugin["state"] == "running");
        for name in ["a", "b", "c"] {
            let till = json!({"metadata": {"name": name}, "spec": {"size": 1, "note": "precious"}});
            self.ns.create(&merged(self.kind("Till"), till));
            wait_for_reason(&self.ns, &self.path("Till"), name, "Reconciled");
        }
        host.wait_until_at_rest();
    }

    /// A host for Plugin resources, and this shop's resource.
    pub fn install_resource(&self) -> HostBuilder {
        let crds = repository().join("deploy/chart/crds");
        cluster().kubectl(&["apply", "--server-side", "-f", crds.to_str().unwrap()]);
        let wasm = format!("--from-file=p.wasm={}", guest("puppet").display());
        self.state.kubectl(&["create", "configmap", "code", &wasm]);
        let spec = merged(self.version("Till"), json!({"source": {"configMap": {"name": "code", "key": "p.wasm"}}}));
        let metadata = json!({"name": self.name(), "labels": {"windlass.dev/class": self.name()}});
        let plugin =
            json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": metadata, "spec": spec});
        eventually("the kind Plugin", || cluster().try_apply("test", &plugin));
        self.ns
            .host()
            .state_namespace(&self.state.name)
            .arg("--plugin-resources")
            .arg("--plugin-class")
            .arg(self.name())
    }

    pub fn record_name(&self) -> String {
        format!("windlass.{}", self.name())
    }

    pub fn lose_record(&self) {
        self.state.delete("ConfigMap", &self.record_name());
    }

    /// The UID and the stored values of every Till and child.
    pub fn contents(&self) -> BTreeMap<String, Value> {
        let mut contents = BTreeMap::new();
        for kind in [&*self.path("Till"), "ConfigMap", "Secret"] {
            for one in self.ns.list(kind) {
                contents.insert(format!("{kind} {}", name_of(&one)), json!([uid_of(&one), one["spec"], one["data"]]));
            }
        }
        contents
    }

    /// How many objects of a kind have a finalizer.
    pub fn held(&self, kind: &str) -> usize {
        self.ns.list(&self.path(kind)).iter().filter(|parent| parent["metadata"]["finalizers"].is_array()).count()
    }

    #[track_caller]
    pub fn wait_for_hold(&self, host: &Host, reason: &str) -> String {
        let plugin = host.wait_for_plugin(self.name(), |plugin| plugin["hold"]["reason"] == reason);
        plugin["hold"]["message"].as_str().unwrap().to_owned()
    }

    /// A command line of docs/recovery.md, for this plugin.
    #[track_caller]
    pub fn documented(&self, line: &str, host: &Host) -> Command {
        let manual = std::fs::read_to_string(repository().join("docs/recovery.md")).unwrap();
        assert!(
            manual.lines().any(|written| written.split("  #").next().unwrap().trim() == line),
            "not in the manual: {line}"
        );
        let line = line.replace("STATE", host.state_namespace()).replace("NAME", self.name());
        let words: Vec<_> = line.split(' ').collect();
        let mut command = match words[..] {
            ["kubectl", ..] => tool("kubectl"),
            [_, "approve", ..] => return host.command(&words[1..]),
            _ => windlass(),
        };
        command.args(&words[1..]).env("KUBECONFIG", cluster().kubeconfig()).env("HOME", cluster().dir());
        command.current_dir(host.plugin_dir());
        command
    }
}
