//! The plugin on a real control plane, with simulated Pods and volumes.

use crate::shop;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use windlass_e2e::stage::*;

const CLAIM: &str = "PersistentVolumeClaim";
const MEMBERS: [&str; 3] = ["shop-2", "shop-1", "shop-0"];

fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::builder().scheduler().start();
        let labels = json!({"windlass.dev/simulated": "true"});
        cluster.create(&labelled(labels, object("Node", "simulated", json!({}))));
        cluster.create(&json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "simulated"},
            "provisioner": "simulated.windlass.dev", "allowVolumeExpansion": true,
        }));
        // The CRD comes before the garbage collector, which would take half a minute to find it.
        let host = cluster.host().plugin("postgres").plugin("node-sim").start();
        for plugin in host.plugins() {
            assert_eq!(plugin["state"], "running", "{plugin}");
        }
        // The Node has no heartbeat while a test holds its kubelet still.
        cluster.start_controllers("*,-nodelifecycle");
        cluster
    });
    &CLUSTER
}

/// A ready database, and its namespace's own kubelet. While that is frozen, no Pod starts, ends or goes.
fn start(prefix: &str, spec: Value) -> (Stage, Host) {
    let ns = cluster().namespace(prefix);
    let kubelet = ns.host().plugin("node-sim").start();
    let stage = Stage { host: ns.host().plugin("postgres").start(), ns };
    stage.apply(&shop(merged(json!({"storageClassName": "simulated"}), spec)));
    wait_until_ready(&stage);
    (stage, kubelet)
}

#[track_caller]
fn wait_until_ready(stage: &Stage) {
    wait_for_reason(stage, "Postgres", "shop", "Reconciled");
    stage.host.wait_until_at_rest();
}

fn change(stage: &Stage, spec: Value) {
    stage.patch("Postgres", "shop", &json!({"spec": spec}));
}

fn restart(stage: &mut Stage) {
    stage.host.restart();
    eventually("a pass", || stage.host.passes() > 0);
    stage.host.wait_until_at_rest();
}

fn is_upgraded(member: &Value) -> bool {
    member["spec"]["template"]["spec"]["containers"][0]["image"] == "postgres:17.6"
}

fn is_back(member: &Value) -> bool {
    let status = &member["status"];
    is_upgraded(member)
        && status["observedGeneration"] == member["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 1)
}

#[test]
fn an_upgrade_reaches_the_primary_last_though_the_host_is_killed() {
    let (mut stage, kubelet) = start("upgrade", json!({"migration": "CREATE TABLE orders ()"}));
    assert!(has_condition(&stage.get("Job", "shop-migration"), "Complete", "True"));
    stage.delete("Job", "shop-migration");
    stage.wait_until_gone("Job", "shop-migration");
    let (members, jobs) = (stage.watch("StatefulSet"), stage.watch("Job"));

    kubelet.freeze();
    change(&stage, json!({"version": "17.6"}));
    stage.wait_for("StatefulSet", "shop-2", is_upgraded);
    restart(&mut stage);
    assert_eq!(MEMBERS.map(|name| is_upgraded(&stage.get("StatefulSet", name))), [true, false, false]);
    assert_eq!(condition(&stage.get("Postgres", "shop"), "Ready")["status"], "False");
    kubelet.thaw();
    stage.wait_for("StatefulSet", "shop-1", is_upgraded);
    stage.host.restart();
    wait_until_ready(&stage);

    let mut back = BTreeMap::new();
    for event in members.until(|event| name_of(&event["object"]) == "shop-0" && is_back(&event["object"])) {
        let (member, name) = (&event["object"], name_of(&event["object"]).to_owned());
        let mut earlier = MEMBERS.iter().take_while(|other| **other != name);
        assert!(!is_upgraded(member) || earlier.all(|other| back.get(*other) == Some(&true)), "{name} after {back:?}");
        back.insert(name, is_back(member));
    }
    assert_eq!(jobs.drain(), Vec::<Value>::new(), "the migration ran again");
    stage.assert_no_writes_after_restart();

    change(&stage, json!({"migration": "DROP TABLE orders"}));
    stage.wait_for("Job", "shop-migration", |job| has_condition(job, "Complete", "True"));
}

#[test]
fn nothing_goes_before_the_last_backup_though_the_host_is_killed() {
    let (mut stage, kubelet) = start("teardown", json!({"replicas": 1, "backupOnDelete": true}));
    let jobs = stage.watch("Job");
    kubelet.freeze();
    stage.delete("Postgres", "shop");
    let backup = eventually("the backup", || stage.names("Job").pop());
    restart(&mut stage);
    for (kind, count) in [("StatefulSet", 2), ("Service", 2), ("Secret", 3), (CLAIM, 3)] {
        let whole = stage.list(kind).into_iter().filter(|child| child["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(whole.count(), count, "{kind}");
    }

    stage.host.kill();
    kubelet.thaw();
    stage.wait_for("Job", &backup, |job| has_condition(job, "Complete", "True"));
    stage.host.restart();
    stage.wait_until_gone("StatefulSet", "shop-0");
    stage.host.restart();
    stage.wait_until_gone("Postgres", "shop");
    for kind in ["Job", "StatefulSet", "Service", "Secret"] {
        eventually(&format!("every {kind} to go"), || stage.list(kind).is_empty());
    }
    assert_eq!(stage.names(CLAIM), [backup.as_str()]);
    let claim = stage.get(CLAIM, &backup);
    assert!(claim["status"]["phase"] == "Bound" && claim["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(jobs.drain().iter().filter(|event| event["type"] == "ADDED").count(), 1);
}

#[test]
fn a_delete_that_waits_for_its_backup_ends_when_none_is_asked_for() {
    let (stage, kubelet) = start("stuck", json!({"replicas": 0, "backupOnDelete": true}));
    kubelet.freeze();
    stage.delete("Postgres", "shop");
    let backup = eventually("the backup", || stage.names("Job").pop());
    stage.wait_for("Job", &backup, |job| job["status"]["active"] == 1);
    finish_job(&stage, &backup, false);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.names("StatefulSet"), ["shop-0"]);

    change(&stage, json!({"backupOnDelete": null}));
    stage.wait_until_gone("StatefulSet", "shop-0");
    kubelet.thaw();
    stage.wait_until_gone("Postgres", "shop");
}

#[test]
fn a_lost_password_is_not_made_anew_and_can_be_put_back() {
    let (mut stage, _kubelet) = start("password", json!({"replicas": 0}));
    let secret = stage.get("Secret", "shop-password");
    stage.delete("Secret", "shop-password");
    assert!(wait_for_reason(&stage, "Postgres", "shop", "SecretLost").contains("shop-password"));
    restart(&mut stage);
    assert_eq!(stage.find("Secret", "shop-password"), None);
    assert_eq!([stage.names("StatefulSet"), stage.names(CLAIM)], [["shop-0"]; 2]);

    stage.create(&merged(secret.clone(), json!({"metadata": {"uid": null, "resourceVersion": null}})));
    wait_until_ready(&stage);
    assert_eq!(stage.get("Secret", "shop-password")["data"], secret["data"]);
}

#[test]
fn volumes_grow_and_scaling_down_spares_the_primary() {
    let (stage, _kubelet) = start("volumes", json!({"replicas": 1}));
    let primary = || [stage.get(CLAIM, "shop-0"), stage.get("Pod", "shop-0-0")].map(|found| uid_of(&found).to_owned());
    let before = primary();
    change(&stage, json!({"storage": "2048Mi"}));
    for name in ["shop-0", "shop-1"] {
        stage.wait_for(CLAIM, name, |claim| claim["status"]["capacity"]["storage"] == "2Gi");
    }
    change(&stage, json!({"replicas": 0}));
    stage.wait_until_gone(CLAIM, "shop-1");
    wait_until_ready(&stage);
    assert_eq!(primary(), before);

    for (spec, why) in [
        (json!({"storage": "1Gi"}), "cannot shrink"),
        (json!({"version": "18.0"}), "major version"),
        (json!({"storageClassName": null}), "storage class"),
        (json!({"replicas": -1}), "spec.replicas"),
    ] {
        let error = stage.try_patch("Postgres", "shop", &json!({"spec": spec})).unwrap_err();
        assert!(error.code == 422 && error.message.contains(why), "{error:?}");
    }
    let error = stage.try_create(&merged(shop(json!({})), json!({"metadata": {"name": "a.b"}}))).unwrap_err();
    assert!(error.message.contains("DNS label"), "{error:?}");
}
