//! Objects and set-ups that the tests of this suite share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use windlass_e2e::*;

/// Has the chart installed as `windlass`, which is also where the Plugin CRD comes from.
pub fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::builder()
            .controllers("garbagecollector,clusterrole-aggregation")
            .api_server_arg("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
            .start();
        helm(&cluster, "install", "windlass").args(["-n", "windlass", "--create-namespace"]).run().success();
        cluster
    });
    &CLUSTER
}

pub fn chart() -> PathBuf {
    repository().join("deploy/chart")
}

pub fn helm(cluster: &Cluster, action: &str, release: &str) -> Command {
    let mut helm = tool("helm");
    helm.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.dir());
    helm.args([action, release]).arg(chart());
    helm.args(["--set", "image.repository=registry.example/windlass,bindAddress=127.0.0.1"]);
    helm
}

/// One test's Plugin. It, its class and the namespace of its parents and state all have one name.
pub struct Site {
    pub ns: Namespace,
}

impl Site {
    pub fn new(prefix: &str) -> Self {
        Self { ns: cluster().namespace(prefix) }
    }

    pub fn name(&self) -> &str {
        &self.ns.name
    }

    pub fn host(&self) -> HostBuilder {
        self.ns.host().state_namespace(self.name()).arg("--plugin-resources").arg("--plugin-class").arg(self.name())
    }

    pub fn plugin(&self, source: &Value, version: &str) -> Value {
        let mut spec = puppet_spec(version);
        spec["source"] = source.clone();
        json!({
            "apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin",
            "metadata": {"name": self.name(), "labels": {"windlass.dev/class": self.name()}},
            "spec": spec,
        })
    }

    pub fn apply(&self, source: &Value, version: &str) {
        cluster().apply(&self.plugin(source, version));
    }

    /// Creates or replaces the ConfigMap `code`, and returns the source that names it.
    pub fn store(&self, wasm: &Path, bundle: Option<&Path>) -> Value {
        let mut create = self.ns.kubectl_command();
        create.args(["create", "configmap", "code", "--dry-run=client", "-o=json"]);
        create.arg(format!("--from-file=p.wasm={}", wasm.display()));
        create.args(bundle.map(|bundle| format!("--from-file=p.wasm.sigstore.json={}", bundle.display())));
        self.ns.apply(&create.run().json());
        json!({"configMap": {"name": "code", "key": "p.wasm"}})
    }

    #[track_caller]
    pub fn wait_until_ready(&self) -> Value {
        cluster().wait_for("Plugin", self.name(), |plugin| has_condition(plugin, "Ready", "True"))
    }

    #[track_caller]
    pub fn wait_for_problem(&self, reason: &str, text: &str) -> Value {
        wait_for_problem(self.name(), reason, text)
    }

    pub fn create_parent(&self, name: &str) {
        let metadata = json!({"name": name, "labels": {"role": "parent"}});
        self.ns.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }

    #[track_caller]
    pub fn wait_for_child(&self, parent: &str, version: &str) -> Value {
        self.ns.wait_for("ConfigMap", &format!("{parent}-child"), |child| child["data"]["by"] == version)
    }
}

#[track_caller]
pub fn wait_for_problem(plugin: &str, reason: &str, text: &str) -> Value {
    cluster().wait_for("Plugin", plugin, |plugin| {
        let ready = condition(plugin, "Ready");
        has_condition(plugin, "Ready", "False")
            && ready["reason"] == reason
            && ready["message"].as_str().unwrap().contains(text)
    })
}

/// A puppet that holds labelled ConfigMaps with a finalizer, and gives each a child that names this version.
pub fn puppet_spec(version: &str) -> Value {
    let parent = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"role": "parent"}}});
    let children = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let child = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "${/parent/metadata/name}-child"}, "data": {"by": version},
    });
    json!({
        "config": {
            "manifest": {
                "version": version,
                "controllers": [{"name": "main", "parent": parent, "children": children, "finalizer": true}],
            },
            "script": {"children": [child], "uninstalling": {"events": [{"reason": "Farewell", "message": "bye"}]}},
        },
        "grants": {"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "patch"]}]},
    })
}

/// The puppet with one more custom section: the same behaviour under another digest.
pub fn other_puppet() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = cluster().dir().join("other.wasm");
        std::fs::write(&path, [std::fs::read(guest("puppet")).unwrap(), b"\0\x02\x01x".to_vec()].concat()).unwrap();
        path
    });
    &PATH
}

pub fn digest_of(file: &Path) -> String {
    format!("sha256:{:.64}", Command::new("sha256sum").arg(file).run().success())
}

/// The processes whose parent is `parent`.
pub fn children_of(parent: u32) -> Vec<u32> {
    let line = format!("PPid:\t{parent}\n");
    let ids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| std::fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains(&line)))
        .collect()
}

/// Does nothing if the process has ended.
pub fn signal(process: u32, signal: Signal) {
    let _ = rustix::process::kill_process(rustix::process::Pid::from_raw(process as i32).unwrap(), signal);
}

/// A `windlass run --log-format=json` under bubblewrap.
pub struct WrappedHost {
    pub bwrap: Process,
    /// The host's own process.
    pub id: u32,
    admin_addr: String,
}

impl WrappedHost {
    #[track_caller]
    pub fn spawn(bwrap: &mut Command) -> Self {
        let bwrap = Process::spawn(bwrap);
        let line: Value = serde_json::from_str(&bwrap.wait_for_line("admin server listening")).unwrap();
        Self { id: children_of(bwrap.id())[0], admin_addr: line["addr"].as_str().unwrap().to_owned(), bwrap }
    }

    /// The error is any answer but a success.
    pub fn admin_get(&self, path: &str) -> Result<String, ureq::Error> {
        let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(DEADLINE)).build().new_agent();
        agent.get(format!("http://{}{path}", self.admin_addr)).call()?.body_mut().read_to_string()
    }
}
