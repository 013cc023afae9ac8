//! MyApp behaves the same in every language.

use crate::{LANGUAGES, guest_in};
use windlass_e2e::*;

fn app(name: &str, replicas: i64, port: i64) -> Value {
    json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": name}, "spec": {"image": "nginx", "replicas": replicas, "port": port},
    })
}

/// One test, because the four share a CRD. Each takes over from the one before, under the same name.
#[test]
fn every_language_passes_one_suite_and_takes_over_without_a_write() {
    let ns = Cluster::shared().namespace("myapp");
    let state = Cluster::shared().namespace("state");
    for language in LANGUAGES {
        println!("MyApp in {language}");
        let host = ns.host().state_namespace(&state.name).plugin_file("myapp", &guest_in(language, "myapp")).start();
        assert_eq!(host.plugin("myapp")["state"], "running", "{}", host.plugin("myapp"));

        // The host hashes each desired child, so any difference from the earlier languages would be written.
        let inherited = ns.list("MyApp").len() as u64;
        eventually("a pass over each inherited parent", || host.passes() >= inherited);
        host.wait_until_at_rest();
        let writes = host.take_writes();
        let managed = ["deployments", "services", "myapps"];
        assert!(writes.iter().all(|write| !managed.contains(&&*write.resource)), "{writes:#?}");

        suite(&ns, language);
        host.wait_until_at_rest();
    }
}

fn suite(ns: &Namespace, name: &str) {
    let (deployment, service, labels) =
        (format!("{name}-deployment"), format!("{name}-service"), json!({"myapp": name}));
    for (replicas, port) in [(-1, 80), (1, 0), (1, 65536)] {
        assert_eq!(ns.try_create(&app(name, replicas, port)).unwrap_err().code, 422, "{replicas} {port}");
    }

    let parent = ns.apply(&app(name, 3, 80));
    let created = ns.wait_for("Deployment", &deployment, |child| child["spec"]["replicas"] == 3);
    assert_eq!(created["metadata"]["ownerReferences"][0]["uid"], uid_of(&parent));
    assert_eq!(created["spec"]["template"]["metadata"]["labels"], labels);
    assert_eq!(created["spec"]["template"]["spec"]["containers"][0]["image"], "nginx");
    ns.wait_for("Service", &service, |child| child["spec"]["selector"] == labels);
    ns.wait_for("MyApp", name, |app| app["status"]["readyReplicas"] == 0);

    ns.patch("Deployment", &format!("{deployment}/status"), &json!({"status": {"replicas": 3, "readyReplicas": 2}}));
    ns.wait_for("MyApp", name, |app| app["status"]["readyReplicas"] == 2);
    let table = ns.kubectl(&["get", "myapp", name]);
    assert!(table.contains("READY REPLICAS") && table.contains("nginx") && table.contains("AGE"), "{table}");

    ns.apply(&app(name, 0, 8080));
    ns.wait_for("Deployment", &deployment, |child| child["spec"]["replicas"] == 0);
    let old = ns.wait_for("Service", &service, |child| child["spec"]["ports"][0]["targetPort"] == 8080);

    ns.patch("Deployment", &deployment, &json!({"spec": {"replicas": 7}}));
    ns.wait_for("Deployment", &deployment, |child| child["spec"]["replicas"] == 0);
    ns.delete("Service", &service);
    ns.wait_for("Service", &service, |child| uid_of(child) != uid_of(&old));
}
