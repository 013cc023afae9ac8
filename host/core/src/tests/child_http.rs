use super::*;
use crate::access::child_http::Callable;

fn service(name: &str, spec: Value) -> Arc<Object> {
    let usual = json!({"clusterIP": "10.0.0.1", "selector": {"a": "b"}, "ports": [{"port": 80, "targetPort": 8080}]});
    object(json!({"metadata": {"name": name}, "spec": with(usual, spec)}))
}

fn pod(name: &str, address: &str, changes: Value) -> Arc<Object> {
    let spec = json!({"containers": [{"ports": [{"containerPort": 80}]}]});
    object(with(
        json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Running", "podIP": address}}),
        changes,
    ))
}

#[test]
fn a_url_leads_only_to_a_declared_port_of_a_child() {
    let services = &[
        service("api", json!({})),
        service("peers", json!({"clusterIP": "None"})),
        service("alias", json!({"type": "ExternalName"})),
        service("manual", json!({"selector": null})),
    ];
    let pods = &[
        pod("p", "10.1.0.1", json!({})),
        pod("six", "fd00::1", json!({})),
        pod("ended", "10.1.0.2", json!({"status": {"phase": "Succeeded"}})),
        pod("node", "10.1.0.3", json!({"spec": {"hostNetwork": true}})),
    ];
    for (host, port, expected) in [
        ("api", 80, "10.0.0.1 8080"),
        ("api.home", 80, "10.0.0.1 8080"),
        ("api.home.svc.cluster.local.", 80, "10.0.0.1 8080"),
        ("10.0.0.1", 80, "10.0.0.1 8080"),
        ("peers", 8080, "peers.home.svc 8080"),
        ("db-0.peers", 80, "db-0.peers.home.svc 80"),
        ("db-0.peers.home.svc", 80, "db-0.peers.home.svc 80"),
        ("p", 80, "10.1.0.1 80"),
        ("[fd00::1]", 80, "fd00::1 80"),
        ("api", 8080, "has no port"),
        ("10.1.0.1", 81, "has no port"),
        ("api.away", 80, "is neither"),
        ("api.home.example.com", 80, "is neither"),
        ("db-0.peers.svc", 80, "is neither"),
        ("10.1.0.9", 80, "is neither"),
        ("db-0.api", 80, "gives no Pod"),
        ("alias", 80, "selects no Pods"),
        ("manual", 80, "selects no Pods"),
        ("10.1.0.2", 80, "has no address"),
        ("10.1.0.3", 80, "its Node's address"),
    ] {
        let found = Callable { namespace: "home", services, pods }.locate(host, port);
        let found = found.map_or_else(|problem| problem.message, |at| format!("{} {}", at.host, at.container_port));
        assert!(found.contains(expected), "{host}:{port} gives {found}");
    }
}
