//! Services, Ingresses and NetworkPolicies.

use crate::path::Field;
use crate::shape::{Shape, Slot};
use windlass_e2e::json;

fn any_service() -> Shape {
    Shape::new("v1", "Service", json!({}))
        .slot(Slot::at("spec/ports/name=main/port").values(json!([80, 81])))
        .slot(Slot::at("spec/ports/name=main/targetPort").values(json!([8080, "web"])).optional())
        .slot(Slot::at("spec/ports/name=extra").loose(json!([null, {"port": 53}, {"port": 53, "protocol": "UDP"}])))
        .slot(Slot::at("spec/selector").values(json!([{"app": "a"}, {"track": "b"}])).loose(json!([{}])).optional())
        .slot(Slot::at("spec/sessionAffinity").values(json!(["ClientIP", "None"])).optional())
        .slot(Slot::at("spec/publishNotReadyAddresses").values(json!([true])).loose(json!([false])).optional())
        .addition("spec/externalIPs", json!(["192.0.2.1"]))
        .addition("spec/ports/name=theirs", json!({"name": "theirs", "port": 9000}))
        .invalid("spec/ports", json!([{"name": "main", "port": 80}, {"name": "main", "port": 82}]))
        .invalid("spec/ports/name=main/port", 70000)
}

/// It starts with this type, and may change to any other.
///
/// None asks for a node port by number: the API server leaks the port when the update meets another writer's.
pub fn service(first_type: &str) -> Shape {
    let mut types = Slot::under("spec/")
        .values(json!([{"type": "ClusterIP"}]))
        .member(json!([{"type": "NodePort"}, {"type": "NodePort", "externalTrafficPolicy": "Local"}]))
        .member(json!([
            {"type": "LoadBalancer"},
            {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["192.0.2.0/24"]},
        ]))
        // A hand edit's `externalName` would be in the way of no other type.
        .one_way(json!([{"type": "ExternalName", "externalName": "db.example.com"}]))
        .optional();
    let is_first = |field: &Field| field.value == first_type;
    types.first = types.choices.iter().position(|choice| choice.fields.iter().any(is_first));
    any_service().slot(types)
}

pub fn headless_service() -> Shape {
    let mut shape = any_service().immutable("spec/clusterIP", json!(null));
    // Left unsaid, the IP families are allocated once, and by whether there is a selector.
    shape.base["spec"] = json!({"clusterIP": "None", "ipFamilyPolicy": "SingleStack"});
    shape
}

pub fn ingress() -> Shape {
    let by_number = json!({"service": {"name": "web", "port": {"number": 80}}});
    let by_name = json!({"service": {"name": "web", "port": {"name": "main"}}});
    let bucket = json!({"resource": {"apiGroup": "example.com", "kind": "Bucket", "name": "static"}});
    let rule =
        |host| json!({"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": by_name}]}});
    let (a, b) = (rule("a.example.com"), rule("b.example.com"));
    Shape::new("networking.k8s.io/v1", "Ingress", json!({}))
        .slot(Slot::at("spec/defaultBackend").values(json!([by_number, by_name, bucket])))
        .slot(Slot::at("spec/rules").values(json!([[a], [a, b], [b, a]])).loose(json!([[]])).optional())
        .slot(Slot::at("spec/ingressClassName").values(json!(["inner", "outer"])).optional())
        .addition("spec/tls", json!([{"secretName": "theirs"}]))
        .invalid("spec/rules", json!([rule("not a host")]))
}

pub fn network_policy() -> Shape {
    let (web, anyone) = (json!([{"ports": [{"port": 80}]}]), json!([{}]));
    let peers = json!([{"from": [{"podSelector": {}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]}]);
    Shape::new("networking.k8s.io/v1", "NetworkPolicy", json!({}))
        .slot(Slot::at("spec/podSelector").values(json!([{}, {"matchLabels": {"app": "a"}}])))
        .slot(Slot::at("spec/ingress").values(json!([web, anyone, peers])).loose(json!([[]])).optional())
        // The rules decide the default of `policyTypes`.
        .slot(Slot::at("spec/egress").loose(json!([null, [], web])))
        .slot(Slot::at("spec/policyTypes").values(json!([["Ingress"], ["Ingress", "Egress"], ["Egress"]])).optional())
        .invalid("spec/policyTypes", json!(["Sideways"]))
}
