//! A puppet plugin for Sites, whose versions are scripts in its config.

use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

pub const NOTHING: [&str; 0] = [];

pub fn kind(name: &str) -> Value {
    let api_version = match name {
        "Site" => "upgrades.example.com/v1",
        "Deployment" => "apps/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": name})
}

pub fn merged(mut base: Value, extra: Value) -> Value {
    match (&mut base, extra) {
        (Value::Object(members), Value::Object(more)) => {
            for (key, value) in more {
                let member = members.entry(key).or_insert(Value::Null);
                *member = merged(member.take(), value);
            }
            base
        }
        (_, extra) => extra,
    }
}

/// The child `PARENT-SUFFIX`.
pub fn child(kind_name: &str, suffix: &str, content: Value) -> Value {
    let name = json!({"metadata": {"name": format!("${{/parent/metadata/name}}-{suffix}")}});
    merged(merged(kind(kind_name), name), content)
}

pub fn page(suffix: &str, text: &str) -> Value {
    child("ConfigMap", suffix, json!({"data": {"text": text, "edit": "${/parent/spec/edit}"}}))
}

pub fn deployment(image: &str) -> Value {
    let labels = json!({"app": "${/parent/metadata/name}"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image}]}});
    child("Deployment", "app", json!({"spec": {"selector": {"matchLabels": labels}, "template": pod}}))
}

/// A Plugin document's spec.
pub fn version(script: Value) -> Value {
    let children = ["ConfigMap", "Secret", "Deployment"].map(kind);
    let controller = json!({"name": "main", "parent": kind("Site"), "children": children});
    let config = json!({"kinds": [kind("Site")], "manifest": {"controllers": [controller]}, "script": script});
    json!({"config": config, "upgrade": {"pause": "0s"}})
}

/// The version with one page, which has this text.
pub fn saying(text: &str) -> Value {
    version(json!({"children": [page("a", text)]}))
}

pub fn childless() -> Value {
    version(json!({"children": []}))
}

pub fn with_controller(mut spec: Value, key: &str, value: Value) -> Value {
    spec["config"]["manifest"]["controllers"][0][key] = value;
    spec
}

pub fn with_policy(spec: Value, policy: Value) -> Value {
    merged(spec, json!({"upgrade": policy}))
}

pub fn reading_secrets(spec: Value) -> Value {
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]});
    merged(with_controller(spec, "reads", json!([kind("Secret")])), json!({"grants": {"rules": [rule]}}))
}

/// Site number `index`. One in ten has `spec.tenth`.
pub fn site(index: usize) -> Value {
    let metadata = json!({"name": format!("s{index:03}")});
    merged(kind("Site"), json!({"metadata": metadata, "spec": {"tenth": index % 10 == 9}}))
}

pub fn myapp(name: &str) -> Value {
    json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": name}, "spec": {"image": "nginx", "replicas": 1, "port": 80},
    })
}

fn write_document(path: &Path, spec: &Value) {
    let document = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "spec": spec});
    std::fs::write(path, document.to_string()).unwrap();
}

/// A cache folder with no components in it. It shares the compiled code, which takes long to make.
pub fn empty_cache() -> TempDir {
    let var = |name| std::env::var_os(name).map(PathBuf::from);
    let user = var("XDG_CACHE_HOME").unwrap_or_else(|| var("HOME").unwrap().join(".cache"));
    let compiled = var("WINDLASS_CACHE_DIR").unwrap_or_else(|| user.join("windlass")).join("compiled");
    std::fs::create_dir_all(&compiled).unwrap();
    let cache = TempDir::new().unwrap();
    std::os::unix::fs::symlink(compiled, cache.path().join("compiled")).unwrap();
    cache
}

/// The component with the first bytes of one of its strings replaced.
pub fn edited(wasm: &Path, string: &str, start: &str) -> Vec<u8> {
    let mut wasm = std::fs::read(wasm).unwrap();
    let at = wasm.windows(string.len()).position(|window| window == string.as_bytes()).expect("it has the string");
    wasm[at..at + start.len()].copy_from_slice(start.as_bytes());
    wasm
}

/// The JSON of a command that found a difference.
#[track_caller]
pub fn difference(command: &mut Command) -> Value {
    let finished = command.args(["-o", "json"]).run();
    assert_eq!(finished.code, Some(1), "{finished:?}");
    serde_json::from_str(&finished.stdout).unwrap()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Sites {
    pub ns: Namespace,
    pub host: Host,
    pub dir: TempDir,
}

impl Sites {
    #[track_caller]
    pub fn start(prefix: &str, count: usize, spec: &Value) -> Self {
        Self::custom(prefix, count, spec, |host| host)
    }

    #[track_caller]
    pub fn custom(prefix: &str, count: usize, spec: &Value, adjust: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let ns = Cluster::shared().namespace(prefix);
        let host = adjust(ns.host()).plugin("puppet").document("puppet", spec).start();
        host.wait_for_plugin("puppet", |plugin| plugin["state"] == "running");
        let api_version = &spec["config"]["manifest"]["controllers"][0]["parent"]["apiVersion"];
        (0..count).for_each(|index| drop(ns.create(&merged(site(index), json!({"apiVersion": api_version})))));
        let kind = format!("{}/Site", api_version.as_str().unwrap());
        eventually("the Sites to be seen", || {
            ns.list(&kind).iter().all(|site| site["status"]["observedGeneration"] == 1)
        });
        let sites = Self { ns, host, dir: TempDir::new().unwrap() };
        sites.writes();
        sites
    }

    pub fn offer(&self, spec: &Value) {
        self.host.put_document("puppet", spec);
    }

    /// The message of the hold, once there is one for this reason.
    #[track_caller]
    pub fn held_for(&self, reason: &str) -> String {
        let plugin = self.host.wait_for_plugin("puppet", |plugin| plugin["hold"]["reason"] == reason);
        plugin["hold"]["message"].as_str().unwrap().into()
    }

    /// Offers a version, and waits until it is the last good one.
    #[track_caller]
    pub fn roll_out(&self, spec: &Value) {
        self.offer(spec);
        self.wait_until_good(spec);
    }

    #[track_caller]
    pub fn wait_until_good(&self, spec: &Value) {
        self.host.wait_for_plugin("puppet", |plugin| {
            plugin["upgrade"].is_null() && self.record()["releases"]["lastGood"]["config"] == spec["config"]
        });
        self.host.wait_until_at_rest();
    }

    pub fn state(&self) -> Api {
        self.ns.in_namespace(self.host.state_namespace())
    }

    pub fn record(&self) -> Value {
        let map = self.state().get("ConfigMap", "windlass.puppet");
        serde_json::from_str(map["data"]["record.json"].as_str().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn rule(&self, verb: &str) -> String {
        self.host.command(&[verb, "puppet"]).run().success()
    }

    /// The host's writes in the namespace since the last call, without Events, once it is at rest.
    #[track_caller]
    pub fn writes(&self) -> Vec<String> {
        self.host.wait_until_at_rest();
        let writes = self.host.take_writes().into_iter();
        let writes = writes.filter(|write| write.namespace == self.ns.name && write.resource != "events");
        let mut writes: Vec<_> = writes.map(|write| write.summary()).collect();
        writes.sort();
        writes
    }

    /// The text of each page, by name.
    pub fn texts(&self) -> Vec<String> {
        let pages = self.ns.list_labelled("ConfigMap", "windlass.dev/plugin");
        pages.iter().map(|page| page["data"]["text"].as_str().unwrap().into()).collect()
    }

    pub fn edit(&self, name: &str, spec: Value) {
        self.ns.patch("upgrades.example.com/v1/Site", name, &json!({"spec": spec}));
    }

    /// Edits a Site, and returns the text of the page that answers the edit.
    #[track_caller]
    pub fn text_served_to(&self, name: &str) -> Value {
        let edit = format!("{:?}", std::time::Instant::now());
        self.edit(name, json!({"edit": edit}));
        self.ns.wait_for("ConfigMap", &format!("{name}-a"), |page| page["data"]["edit"] == edit)["data"]["text"].take()
    }

    /// `windlass diff` for this version, as the user of `kubeconfig`.
    pub fn diff_as(&self, kubeconfig: &Path, spec: &Value) -> Command {
        let document = self.dir.path().join("candidate.yaml");
        write_document(&document, spec);
        let mut command = windlass();
        command.arg("diff").arg(guest("puppet")).arg("--document").arg(document).arg("--kubeconfig").arg(kubeconfig);
        command.args(["--namespaces", &self.ns.name, "--state-namespace", self.host.state_namespace()]);
        command
    }

    /// Its requests count as the host's.
    pub fn diff(&self, spec: &Value) -> Command {
        self.diff_as(self.host.kubeconfig(), spec)
    }
}
