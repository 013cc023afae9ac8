//! Lists that are streamed from the server's cache. The other suites have an old etcd, and so get pages.

use crate::*;
use windlass_e2e::stage::NOTHING;

/// How each list of Deployments was asked for, in a restart that catches up with a change.
fn lists_of_a_restart(ns: &Namespace) -> Vec<&'static str> {
    let mut host = ns.host().plugin("myapp").start();
    serve(ns, "kept");
    serve(ns, "changed");
    host.wait_until_at_rest();
    host.kill();
    ns.patch("MyApp", "changed", &json!({"spec": {"replicas": 7}}));
    host.take_requests();

    host.respawn();
    ns.wait_for("Deployment", "changed-deployment", |deployment| deployment["spec"]["replicas"] == 7);
    serve(ns, "new");
    host.wait_until_at_rest();
    let requests = host.take_requests();
    assert!(requests.iter().all(|request| !request.is_write() || !request.name.starts_with("kept")), "{requests:#?}");
    assert_eq!(host.writes_of_a_restart(), NOTHING);
    let way = |request: &AuditedRequest| match &*request.verb {
        "list" if request.uri.contains("limit=500") => Some("pages"),
        "watch" if request.uri.contains("sendInitialEvents=true") => Some("stream"),
        _ => None,
    };
    requests.iter().filter(|request| request.resource == "deployments").filter_map(way).collect()
}

#[test]
fn a_restart_streams_its_lists_where_etcd_is_current() {
    let cluster = Cluster::builder().with_current_etcd().start();
    assert_eq!(lists_of_a_restart(&cluster.namespace("streamed")), ["stream"]);
}
