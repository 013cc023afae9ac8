//! The default StorageClass of `windlass dev`.

use std::fs;
use windlass_e2e::*;

const SCRIPT: &str = r#"
kubectl apply -f "$0"
kubectl wait postgres/shop --for=condition=Ready --timeout=200s
kubectl wait pvc --all --for=jsonpath={.status.capacity.storage}=10Gi --timeout=100s
kubectl patch postgres/shop --type=merge -p '{"spec": {"storage": "20Gi"}}'
kubectl wait pvc --all --for=jsonpath={.status.capacity.storage}=20Gi --timeout=100s
kubectl get pv -o json >grown.json
kubectl delete postgres/shop --timeout=100s
until [ "$(kubectl get pv -o name | wc -l)" -le 1 ]; do sleep 1; done
kubectl get pv -o json >left.json
"#;

#[test]
fn the_examples_claims_bind_grow_and_take_their_volumes_with_them() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("plugins")).unwrap();
    fs::copy(guest("postgres"), dir.path().join("plugins/postgres.wasm")).unwrap();
    fs::copy(guest("node-sim"), dir.path().join("node-sim.wasm")).unwrap();
    fs::copy(repository().join("plugins/node-sim/plugin.yaml"), dir.path().join("node-sim.yaml")).unwrap();
    let mut command = windlass();
    command.args(["dev", "--admin-addr=127.0.0.1:0", "--plugins=plugins", "--node-sim=node-sim.wasm"]);
    command.args(["--", "sh", "-ec", SCRIPT]).arg(repository().join("plugins/postgres/example.yaml"));

    let session = Process::spawn(command.current_dir(dir.path()));

    assert!(eventually_within(DEADLINE * 3, "the script to end", || session.exit_status()).success());
    let volumes = |file: &str| -> Vec<Value> {
        let mut list: Value = serde_json::from_slice(&fs::read(dir.path().join(file)).unwrap()).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    };
    let sizes: Vec<_> = volumes("grown.json").iter().map(|pv| pv["spec"]["capacity"]["storage"].clone()).collect();
    assert_eq!(sizes, ["20Gi"; 3]);
    let left = volumes("left.json").pop().expect("the backup's volume stays");
    assert!(left["spec"]["claimRef"]["name"].as_str().unwrap().starts_with("shop-backup-"), "{left}");
    assert_eq!(left["status"]["phase"], "Bound");
}
