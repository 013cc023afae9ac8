//! A compile that runs out of memory. The limit is a folder that stands in for the container's control group.

use crate::{fixtures::*, registry::*};
use std::fs;
use windlass_e2e::*;

#[test]
fn a_compile_that_lacks_memory_fails_only_its_plugin_and_says_why() {
    let (site, registry, cache) = (Site::new("memory"), Registry::open(), empty_cache());
    let cgroup = tempfile::tempdir().unwrap();
    let put = |name: &str, text: &str| fs::write(cgroup.path().join(name), text).unwrap();
    let use_mib = |mib: u64| put("memory.current", &(mib << 20).to_string());
    put("memory.max", &(512 << 20).to_string());
    put("memory.stat", "active_file 0\ninactive_file 0\n");
    use_mib(100);
    let mut bwrap = debian_tool("bwrap");
    bwrap.args(["--die-with-parent", "--dev-bind", "/", "/", "--bind"]).arg(cgroup.path()).arg("/sys/fs/cgroup");
    bwrap.args(["--clearenv", "--setenv", "WINDLASS_CACHE_DIR"]).arg(cache.path()).arg(windlass_bin());
    bwrap.args(["run", "--plugin-resources", "--admin-addr=127.0.0.1:0", "--log-format=json"]);
    bwrap.args(["--plugin-class", "--namespaces", "--state-namespace"].map(|flag| format!("{flag}={}", site.name())));
    let host = WrappedHost::spawn(bwrap.arg("--kubeconfig").arg(cluster().kubeconfig()));
    site.apply(&json!({"oci": registry.push(&guest("puppet"), "bystander")}), "1");
    site.wait_until_ready();
    let the_rest_works = |parent: &str| {
        site.create_parent(parent);
        site.wait_for_child(parent, "1");
        host.admin_get("/readyz").unwrap();
    };

    // A custom section gives it a digest that no other test has compiled.
    let wasm = registry.dir.path().join("large.wasm");
    fs::write(&wasm, [fs::read(guest("puppet")).unwrap(), b"\0\x06\x05large".to_vec()].concat()).unwrap();
    let name = format!("{}-large", site.name());
    let mut large = site.plugin(&json!({"oci": registry.push(&wasm, "large")}), "1");
    large["metadata"]["name"] = name.as_str().into();
    large["spec"]["config"]["manifest"]["controllers"][0]["parent"]["labelSelector"]["matchLabels"]["role"] =
        "none".into();
    use_mib(500);
    cluster().apply(&large);
    wait_for_problem(&name, "LoadFailed", "stopped just short of the host's memory limit of 512 MiB");
    the_rest_works("first");

    // The kernel picks by this score where it kills one process, as it does when the whole machine is short.
    use_mib(100);
    let is_first_choice =
        |id: &u32| fs::read_to_string(format!("/proc/{id}/oom_score_adj")).is_ok_and(|s| s == "1000\n");
    eventually("the plugin to say that its compiler was killed", || {
        children_of(host.id).into_iter().filter(is_first_choice).for_each(|compiler| signal(compiler, Signal::KILL));
        let message = condition(&cluster().get("Plugin", &name), "Ready")["message"].to_string();
        message.contains("the compiler was killed, most likely for lack of memory").then_some(()).ok_or(message)
    });
    the_rest_works("second");

    cluster().wait_for("Plugin", &name, |plugin| has_condition(plugin, "Ready", "True"));
}
