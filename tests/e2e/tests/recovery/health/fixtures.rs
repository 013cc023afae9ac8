//! A plugin whose child says which version made it, and checks of what a host says of itself.

use tempfile::TempDir;
use windlass_e2e::stage::*;

/// Manages the status of its own kind `Gadget`, in a group named for the namespace.
pub fn gadgets(ns: &Namespace, version: &str) -> Value {
    let controller = json!({"name": "main", "parent": gadget_kind(ns), "children": [kind("ConfigMap")]});
    let manifest = json!({"version": version, "controllers": [controller]});
    let script = json!({"children": [config_map("${/parent/metadata/name}", version)]});
    json!({"config": {"kinds": [gadget_kind(ns)], "manifest": manifest, "script": script}})
}

pub fn group(ns: &Namespace) -> String {
    format!("{}.example.com", ns.name)
}

fn gadget_kind(ns: &Namespace) -> Value {
    json!({"apiVersion": format!("{}/v1", group(ns)), "kind": "Gadget"})
}

pub fn with_gadgets(ns: &Namespace, host: HostBuilder) -> HostBuilder {
    host.plugin("puppet").document("puppet", &gadgets(ns, "1"))
}

/// Makes a parent, and returns the child that this version makes for it.
#[track_caller]
pub fn serve(ns: &Namespace, name: &str, version: &str) -> Value {
    let parent = merged(gadget_kind(ns), json!({"metadata": {"name": name}, "spec": {}}));
    eventually("the kind", || ns.try_apply("test", &parent));
    ns.wait_for("ConfigMap", name, |child| child["data"]["key"] == version)
}

/// A cache folder that has the compiled guests, and nothing else.
pub fn empty_cache() -> TempDir {
    let dir = TempDir::with_prefix("windlass-cache-").unwrap();
    let compiled = cluster().dir().join("compiled");
    std::fs::create_dir_all(&compiled).unwrap();
    std::os::unix::fs::symlink(compiled, dir.path().join("compiled")).unwrap();
    dir
}

/// The puppet with one more custom section: the same behaviour under another digest.
pub fn other_puppet() -> Vec<u8> {
    [std::fs::read(guest("puppet")).unwrap(), b"\0\x02\x01x".to_vec()].concat()
}

/// Waits until `/plugins` and the metric show an error with this text.
#[track_caller]
pub fn wait_for_error(host: &Host, plugin: &str, text: &str) -> Value {
    let status =
        host.wait_for_plugin(plugin, |status| status["error"].as_str().is_some_and(|error| error.contains(text)));
    assert_eq!(host.metrics().sum("windlass_plugin_error", &[("plugin", plugin)]), 1.0);
    status
}

#[track_caller]
pub fn wait_until_unready(host: &Host, text: &str) {
    eventually("the host to say why it is not ready", || match host.admin_get("/readyz") {
        (503, why) if why.contains(text) => Ok(()),
        other => Err(other),
    });
    let metrics = host.metrics();
    assert!(metrics.has("windlass_ready", &[]) && metrics.sum("windlass_ready", &[]) == 0.0);
}

#[track_caller]
pub fn wait_until_healthy(host: &Host) {
    host.wait_until_ready();
    eventually("every error to clear", || {
        let plugins = host.plugins();
        if plugins.iter().all(|plugin| plugin["error"].is_null()) { Ok(()) } else { Err(plugins) }
    });
    assert_eq!(host.metrics().sum("windlass_ready", &[]), 1.0);
}
