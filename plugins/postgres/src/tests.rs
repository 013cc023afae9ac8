use super::*;
use windlass_sdk::testing::{Fake, Output};

fn shop(changes: Value) -> Value {
    let mut spec = json!({"version": "17.2", "replicas": 2, "storage": "1Gi", "migration": "SELECT 1"});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"metadata": {"name": "shop", "namespace": "prod", "uid": "0123abcd-4567"}, "spec": spec})
}

fn run(changes: Value) -> Output {
    Fake::new().run_plugin(plugin, "postgres", shop(changes))
}

fn names(output: &Output, kind: &str) -> Vec<String> {
    output.child_names().iter().filter_map(|name| Some(name.strip_prefix(kind)?.strip_prefix('/')?.into())).collect()
}

#[test]
fn members_roll_one_at_a_time_with_the_primary_last() {
    let output = run(json!({}));
    assert_eq!(names(&output, "StatefulSet"), ["shop-2", "shop-1", "shop-0"]);
    for name in names(&output, "StatefulSet") {
        let member = output.child("StatefulSet", &name);
        assert_eq!(member.options, json!({"rolling": {"group": "members", "maxUnavailable": 1}}));
        assert!(member.wave < output.child("Job", "shop-migration").wave);
    }
}

#[test]
fn scaling_down_leaves_the_primary_and_its_claim_as_they_are() {
    let (before, after) = (run(json!({})), run(json!({"replicas": 0})));
    for kind in ["StatefulSet", "PersistentVolumeClaim"] {
        assert_eq!(names(&after, kind), ["shop-0"]);
        assert_eq!(before.child(kind, "shop-0").object, after.child(kind, "shop-0").object);
    }
}

#[test]
fn the_primarys_claim_is_not_made_anew_beside_what_used_it() {
    let guards = json!({"guards": ["PersistentVolumeClaim/shop-1", "StatefulSet/shop-0"]});
    assert_eq!(run(json!({"replicas": 1})).child("PersistentVolumeClaim", "shop-0").options, guards);
}

#[test]
fn the_password_guards_every_members_claim() {
    let guards = json!({"guards": ["PersistentVolumeClaim/shop-1", "PersistentVolumeClaim/shop-0"]});
    assert_eq!(run(json!({"replicas": 1})).child("Secret", "shop-password").options, guards);
}

#[test]
fn only_other_sql_makes_another_migration() {
    let job = |changes| run(changes).child("Job", "shop-migration").clone();
    let others = json!({"version": "17.3", "replicas": 0, "storage": "2Gi", "parameters": {"work_mem": "8MB"}});
    assert_eq!(job(json!({})), job(others));
    assert_ne!(job(json!({})), job(json!({"migration": "SELECT 2"})));
    assert_eq!(job(json!({})).options, json!({"runOnce": true}));
}

#[test]
fn a_backup_is_taken_only_if_asked_for_and_while_the_primary_is_there() {
    let delete = |asked: bool, metadata: Value| {
        let member = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata});
        let fake = Fake::new().phase(Phase::Deleting).child(member);
        fake.run_plugin(plugin, "postgres", shop(json!({"backupOnDelete": asked})))
    };
    let output = delete(true, json!({"name": "shop-0"}));
    assert!(output.child("PersistentVolumeClaim", "shop-backup-0123abcd").retain);
    assert_eq!(output.child("Job", "shop-backup-0123abcd").options, json!({"duringTeardown": true}));
    for (asked, metadata) in [
        (false, json!({"name": "shop-0"})),
        (true, json!({"name": "shop-1"})),
        (true, json!({"name": "shop-0", "deletionTimestamp": "2026-01-01T00:00:00Z"})),
    ] {
        assert_eq!(delete(asked, metadata).children, Some(vec![]));
    }
}
