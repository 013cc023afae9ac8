//! Pods, and the kinds with a Pod template.

use crate::shape::{Shape, Slot};
use windlass_e2e::stage::{Value, json, merged};

/// A Pod is admitted only if its account exists.
pub const ACCOUNTS: [&str; 2] = ["runner", "walker"];

const TEMPLATE: &str = "spec/template/spec";

fn pod_slots(spec: &str) -> Vec<Slot> {
    let main = |rest: &str| Slot::at(&format!("{spec}/containers/name=main/{rest}"));
    let pod = |rest: &str| Slot::at(&format!("{spec}/{rest}"));
    let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "$(A)"}));
    vec![
        // The tag decides the default of `imagePullPolicy`.
        main("image").values(json!(["app:1", "app:2", "app:3"])).one_way(json!(["app:latest"])),
        main("args").values(json!([["a"], ["a", "b"]])).loose(json!([[]])).optional(),
        main("env").loose(json!([null, [], [a], [a, b], [b, a]])),
        main("env/name=MODE")
            .values(json!([{"value": "fast"}, {"value": "slow"}]))
            .values(json!([{"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]))
            .values(json!([{"valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode"}}}]))
            .loose(json!([{"value": ""}]))
            .optional(),
        main("readinessProbe")
            .member(json!([{"httpGet": {"port": 80}}, {"httpGet": {"port": 80, "path": "/up"}, "periodSeconds": 5}]))
            .values(json!([{"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}}]))
            .optional(),
        main("resources/requests/cpu").member(json!(["1", "1000m", 1])).member(json!(["500m", "0.5"])).optional(),
        main("resources/limits/memory").member(json!(["1Gi", "1024Mi"])).member(json!(["1536Mi", "1.5Gi"])).optional(),
        main("ports").loose(json!([
            null,
            [{"containerPort": 80}],
            [{"containerPort": 80, "name": "web"}, {"containerPort": 53, "protocol": "UDP"}],
            [{"containerPort": 81, "name": "web", "protocol": "TCP"}],
        ])),
        main("securityContext").loose(json!([null, {}, {"runAsUser": 1000}, {"privileged": false}])),
        pod("volumes/name=data")
            .member(json!([{"emptyDir": {}}, {"emptyDir": {"sizeLimit": "1024Mi"}}]))
            .values(json!([{"configMap": {"name": "settings"}}, {"secret": {"secretName": "settings"}}]))
            .loose(json!([{}]))
            .optional(),
        pod("serviceAccountName").values(json!(ACCOUNTS)).optional(),
        pod("nodeSelector").values(json!([{"disk": "ssd"}, {"zone": "a"}])).loose(json!([{}])).optional(),
    ]
}

fn with_template(mut shape: Shape, spec: &str) -> Shape {
    shape.slots.extend(pod_slots(spec));
    let metadata = format!("{}metadata", spec.strip_suffix("spec").unwrap());
    shape
        .addition(&format!("{metadata}/annotations/restarted-at"), "2026-01-01T00:00:00Z")
        .addition(&format!("{spec}/containers/name=main/env/name=theirs"), json!({"name": "theirs", "value": "1"}))
        .addition(&format!("{spec}/containers/name=theirs"), json!({"name": "theirs", "image": "sidecar:1"}))
        .addition(&format!("{spec}/tolerations"), json!([{"key": "theirs", "operator": "Exists"}]))
        .rewrite(&format!("{spec}/containers/name=main/image"), "mirror.example/app:1")
        .injection(&format!("{spec}/containers/name=injected"), json!({"image": "proxy:1"}))
        .invalid(&format!("{spec}/containers/name=main/imagePullPolicy"), "Sometimes")
        .invalid(&format!("{spec}/containers/name=main/env/name=FLAW"), both_sources())
}

fn both_sources() -> Value {
    json!({"value": "a", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
}

fn selecting(kind: &str, spec: Value) -> Shape {
    let labels = json!({"app": "a", "track": "stable"});
    let common = json!({"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": labels}}});
    with_template(Shape::new("apps/v1", kind, json!({"spec": merged(common, spec)})), TEMPLATE)
        .slot(Slot::at("spec/minReadySeconds").values(json!([5, 10])).loose(json!([0])).optional())
        .immutable("spec/selector/matchLabels", labels)
}

/// Often left out, for an autoscaler to set.
fn replicas() -> Slot {
    Slot::at("spec/replicas").values(json!([0, 2, 3])).optional().optional()
}

fn rolling(path: &str, settings: Value) -> Slot {
    let rolling = json!([{"type": "RollingUpdate", "rollingUpdate": settings}]);
    Slot::at(path).values(rolling).loose(json!([{}, {"type": "RollingUpdate"}])).optional()
}

pub fn deployment() -> Shape {
    let strategy = rolling("spec/strategy", json!({"maxSurge": 2})).member(json!([{"type": "Recreate"}]));
    selecting("Deployment", json!({})).slot(replicas()).slot(strategy)
}

pub fn stateful_set() -> Shape {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
    let claims = json!([{"metadata": {"name": "state"}, "spec": claim}]);
    selecting("StatefulSet", json!({"serviceName": "a", "volumeClaimTemplates": claims}))
        .slot(replicas())
        .slot(rolling("spec/updateStrategy", json!({"partition": 1})).member(json!([{"type": "OnDelete"}])))
        .immutable("spec/serviceName", "b")
}

pub fn daemon_set() -> Shape {
    // A hand edit's `rollingUpdate` would not be in the way of this kind's OnDelete.
    let strategy = rolling("spec/updateStrategy", json!({"maxUnavailable": 2})).loose(json!([{"type": "OnDelete"}]));
    selecting("DaemonSet", json!({})).slot(strategy)
}

pub fn cron_job() -> Shape {
    let job = json!({"spec": {"template": {"spec": {"restartPolicy": "Never"}}}});
    let shape = Shape::new("batch/v1", "CronJob", json!({"spec": {"jobTemplate": job}}));
    with_template(shape, "spec/jobTemplate/spec/template/spec")
        .slot(Slot::at("spec/schedule").values(json!(["0 * * * *", "@daily"])))
        .slot(Slot::at("spec/suspend").values(json!([true, false])).optional())
        .slot(Slot::at("spec/concurrencyPolicy").values(json!(["Forbid", "Replace"])).optional())
        .invalid("spec/schedule", "now and then")
}

pub fn job() -> Shape {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]});
    Shape::new("batch/v1", "Job", json!({"spec": {"completions": 4, "template": {"spec": pod}}}))
        .slot(Slot::at("spec/parallelism").values(json!([0, 2, 3])).optional())
        .slot(Slot::at("spec/suspend").values(json!([true, false])).optional())
        .slot(Slot::at("spec/activeDeadlineSeconds").values(json!([600, 900])).optional())
        .addition("spec/ttlSecondsAfterFinished", 3600)
        .invalid("spec/parallelism", -1)
        .immutable("spec/template/spec/containers/name=main/image", "app:2")
}

pub fn pod() -> Shape {
    let mut shape = Shape { recreate: true, ..Shape::new("v1", "Pod", json!({})) };
    // Of these, only the image can be edited.
    shape.slots.extend(pod_slots("spec").into_iter().enumerate().map(|(index, mut slot)| {
        slot.edited = index == 0;
        slot
    }));
    shape
        .addition("spec/activeDeadlineSeconds", 3600)
        .rewrite("spec/containers/name=main/image", "mirror.example/app:1")
        .invalid("spec/containers/name=main/env/name=FLAW", both_sources())
}
