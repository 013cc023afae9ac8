//! etcd is restored from a backup while the host runs.

use std::{path::Path, process::Command};
use windlass_e2e::stage::*;

fn replace_folder(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    Command::new("cp").arg("-a").arg(from).arg(to).run().success();
}

#[test]
fn the_host_lists_afresh_before_it_writes_with_or_without_a_revision_bump() {
    let (cluster, scratch) = (Cluster::builder().start(), tempfile::tempdir().unwrap());
    let backup = scratch.path().join("etcd");
    let stage = Stage::custom(cluster.namespace("restore"), &managing(&["ConfigMap"]), |host| host);
    stage.settle("a", json!({"children": [config_map("data", "1"), config_map("other", "1")]}));
    let data = stage.get("ConfigMap", "data");
    cluster.with_etcd_stopped(|etcd| replace_folder(etcd, &backup));

    for (new_parent, bump) in [("b", 0), ("c", 200)] {
        stage.settle("a", json!({"children": [config_map("other", "2")]}));
        stage.wait_until_gone("ConfigMap", "data");
        // A host that saw the server go would need no other sign.
        stage.host.freeze();
        cluster.with_etcd_stopped(|etcd| replace_folder(&backup, etcd));
        stage.show(new_parent, json!({"children": [config_map(new_parent, "1")]}));
        (0..bump).for_each(|round| drop(stage.apply(&config_map("busy", &round.to_string()))));
        stage.host.thaw();

        stage.wait_for_reason(new_parent, "Reconciled");
        stage.host.wait_until_at_rest();
        assert_eq!(stage.get("ConfigMap", "data"), data);
        assert_eq!(stage.get("ConfigMap", "other")["data"]["key"], "1");
    }
}
