//! Configuration, claims, RBAC and policies.

use crate::shape::{Shape, Slot};
use windlass_e2e::stage::{json, rule};

const RBAC: &str = "rbac.authorization.k8s.io";

pub fn config_map() -> Shape {
    Shape::new("v1", "ConfigMap", json!({}))
        .slot(Slot::at("binaryData").loose(json!([null, {}, {"blob": "AAE="}])))
        .slot(Slot::at("data/mode").values(json!(["fast", "slow", ""])))
        // A key may be in only one of the two maps.
        .slot(Slot::under("").values(json!([{"data/moving": "a"}, {"binaryData/moving": "Yg=="}])).optional())
        .slot(Slot::at("data/extra").values(json!(["1", "1000m"])).optional())
        .addition("data/theirs", "1")
        .rewrite("data/mode", "rewritten")
        .injection("data/injected", "1")
        .invalid("data/not a key", "1")
}

pub fn secret() -> Shape {
    let password = Slot::under("")
        .member(json!([{"data/password": "b3Blbi1zZXNhbWU="}, {"stringData/password": "open-sesame"}]))
        .member(json!([{"data/password": "c3dvcmRmaXNo"}, {"stringData/password": "swordfish"}]));
    Shape::new("v1", "Secret", json!({}))
        .slot(password)
        .slot(Slot::at("data/token").values(json!(["dG9rZW4tb25l", "dG9rZW4tdHdv", ""])).optional())
        .slot(Slot::at("stringData/user").loose(json!([null, "alice-the-user", "bob-the-user"])))
        .slot(Slot::at("type").loose(json!([null, "Opaque"])))
        .addition("data/theirs", "dGhlaXJz")
        .rewrite("data/password", "cmV3cml0dGVu")
        .invalid("data/not a key", "Zmxhd2Vk")
        .immutable("type", "example.com/other")
}

pub fn claim() -> Shape {
    Shape::new("v1", "PersistentVolumeClaim", json!({"spec": {"accessModes": ["ReadWriteOnce"]}}))
        .slot(Slot::at("spec/resources/requests/storage").loose(json!(["1Gi", "1024Mi"])))
        .slot(Slot::at("spec/volumeMode").loose(json!([null, "Filesystem"])))
        .addition("spec/volumeName", "theirs")
        .addition("spec/storageClassName", "theirs")
        .invalid("spec/accessModes", json!([]))
        .immutable("spec/accessModes", json!(["ReadWriteMany"]))
        .immutable("spec/resources/requests/storage", "500Mi")
}

pub fn service_account() -> Shape {
    let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
    Shape::new("v1", "ServiceAccount", json!({}))
        .slot(Slot::at("automountServiceAccountToken").values(json!([true, false])).optional())
        .slot(Slot::at("imagePullSecrets").values(json!([[a], [a, b]])).loose(json!([[]])).optional())
        .slot(Slot::at("secrets").loose(json!([null, [], [a], [b, a]])))
        .addition("secrets/name=theirs", json!({"name": "theirs"}))
}

pub fn role() -> Shape {
    let (pods, jobs) = (rule("", "pods", &["get", "list"]), rule("batch", "jobs", &["*"]));
    Shape::new(&format!("{RBAC}/v1"), "Role", json!({}))
        .slot(Slot::at("rules").values(json!([[pods], [pods, jobs], [jobs]])).loose(json!([[]])).optional())
        .invalid("rules", json!([rule("", "pods", &[])]))
}

pub fn role_binding() -> Shape {
    let user = json!({"kind": "User", "name": "alice"});
    let account = json!({"kind": "ServiceAccount", "name": "runner", "namespace": "elsewhere"});
    Shape::new(&format!("{RBAC}/v1"), "RoleBinding", json!({"roleRef": {"kind": "Role", "name": "reader"}}))
        .slot(Slot::at("subjects").values(json!([[user], [account], [account, user]])).loose(json!([[]])).optional())
        .slot(Slot::at("roleRef/apiGroup").loose(json!([null, RBAC])))
        .invalid("subjects", json!([{"kind": "Robot", "name": "a"}]))
        .immutable("roleRef/name", "writer")
}

pub fn disruption_budget() -> Shape {
    let budget = json!([{"minAvailable": 1}, {"minAvailable": "50%"}, {"maxUnavailable": 0}, {"maxUnavailable": 2}]);
    Shape::new("policy/v1", "PodDisruptionBudget", json!({}))
        .slot(Slot::under("spec/").values(budget))
        .slot(Slot::at("spec/selector").values(json!([{}, {"matchLabels": {"app": "a"}}])).optional())
        .addition("spec/unhealthyPodEvictionPolicy", "AlwaysAllow")
        .invalid("spec/minAvailable", "150%")
}

pub fn autoscaler() -> Shape {
    let metric = |name, target| json!([{"type": "Resource", "resource": {"name": name, "target": target}}]);
    let memory = |amount| metric("memory", json!({"type": "AverageValue", "averageValue": amount}));
    let metrics = Slot::at("spec/metrics")
        .values(json!([metric("cpu", json!({"type": "Utilization", "averageUtilization": 50}))]))
        .member(json!([memory("1Gi"), memory("1024Mi")]))
        .loose(json!([[]]))
        .optional();
    let behavior =
        json!([null, {}, {"scaleDown": {"stabilizationWindowSeconds": 60}}, {"scaleUp": {"selectPolicy": "Min"}}]);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    Shape::new("autoscaling/v2", "HorizontalPodAutoscaler", json!({"spec": {"scaleTargetRef": target}}))
        .slot(Slot::at("spec/scaleTargetRef/name").values(json!(["a", "b"])))
        .slot(Slot::at("spec/minReplicas").values(json!([2, 3])).optional())
        .slot(Slot::at("spec/maxReplicas").values(json!([5, 9])))
        .slot(metrics)
        .slot(Slot::at("spec/behavior").loose(behavior))
        .rewrite("spec/maxReplicas", 4)
        .invalid("spec/minReplicas", 20)
}
