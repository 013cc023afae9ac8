//! Files that come, change and go while the host runs.

use crate::fixtures::*;
use std::fs;
use std::os::unix::fs::symlink;
use windlass_e2e::*;

fn first_version() -> Vec<u8> {
    fs::read(guest("myapp")).unwrap()
}

/// MyApp with another container name, made by editing the string in the binary.
fn second_version() -> Vec<u8> {
    let (mut wasm, old) = (first_version(), b"app-container");
    let at = wasm.windows(old.len()).position(|window| window == old).expect("the name is in the data section");
    wasm[at..at + 3].copy_from_slice(b"new");
    wasm
}

#[track_caller]
fn wait_for_container(ns: &Namespace, name: &str) -> Value {
    ns.wait_for("Deployment", "web-deployment", |child| container(child)["name"] == name)
}

#[test]
fn a_file_is_added_replaced_and_removed_live() {
    let ns = Cluster::shared().namespace("hot");
    // A folder with no file at all is taken for a failed mount.
    let host = ns.host().file("notes.txt", "").start();
    assert!(host.plugins().is_empty());

    host.add_plugin("myapp");
    let first = host.wait_for_plugin("myapp", |plugin| plugin["state"] == "running");
    create_myapp(&ns, "web");
    let deployment = wait_for_container(&ns, "app-container");
    settled_writes(&host);

    host.put_file("myapp.wasm", second_version());
    assert_eq!(uid_of(&wait_for_container(&ns, "new-container")), uid_of(&deployment));
    assert_ne!(host.plugin("myapp")["digest"], first["digest"]);
    assert!(!settled_writes(&host).iter().any(|write| write.contains("services") || write.contains("delete")));

    host.remove_file("myapp.wasm");
    host.wait_for_plugin("myapp", Value::is_null);
    ns.patch("MyApp", "web", &json!({"spec": {"replicas": 5}}));
    assert_eq!(settled_writes(&host), NOTHING);
    assert_eq!(ns.get("Deployment", "web-deployment")["spec"]["replicas"], 3);

    host.add_plugin("myapp");
    let back = wait_for_container(&ns, "app-container");
    assert_eq!((uid_of(&back), &back["spec"]["replicas"]), (uid_of(&deployment), &json!(5)));
}

#[test]
fn a_config_map_volumes_symlink_swap_is_a_replacement() {
    let (ns, volume) = (Cluster::shared().namespace("volume"), tempfile::tempdir().unwrap());
    let at = |name: &str| volume.path().join(name);
    // The kubelet's way. Both files get one length and one time, so that only the link tells them apart.
    let publish = |revision: &str, wasm: Vec<u8>| {
        fs::create_dir(at(revision)).unwrap();
        let file = at(revision).join("myapp.wasm");
        fs::write(&file, wasm).unwrap();
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        symlink(revision, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish("..2026_01_01", first_version());
    symlink("..data/myapp.wasm", at("myapp.wasm")).unwrap();
    let host = ns.host().plugin_dir(volume.path()).start();
    create_myapp(&ns, "web");

    publish("..2026_01_02", second_version());
    fs::remove_dir_all(at("..2026_01_01")).unwrap();

    wait_for_container(&ns, "new-container");
    assert_eq!(host.plugins().len(), 1);
}

#[test]
fn a_bad_file_is_refused_and_the_last_good_version_serves_on() {
    let (ns, host) = myapp_host("bad");
    create_myapp(&ns, "web");
    let (good, digest) = (first_version(), host.plugin("myapp")["digest"].take());
    let mut corrupt = good.clone();
    corrupt[8..4096].fill(0xff);
    let cases: [(&str, &[u8], &str); 7] = [
        ("myapp.wasm", &good[..good.len() / 2], "truncated"),
        ("myapp.wasm", &corrupt, "invalid"),
        ("myapp.wasm", b"", "empty"),
        ("myapp.wasm", b"\0asm\x01\0\0\0", "component"),
        ("myapp.wasm", b"\0asm\x0d\0\x01\0", "windlass:plugin"),
        ("myapp.yaml", b"spec: [", "myapp.yaml"),
        (
            "myapp.yaml",
            b"{apiVersion: windlass.dev/v1alpha1, kind: Plugin, metadata: {name: myapp}, spec: {grant: {}}}",
            "grant",
        ),
    ];

    for (replicas, (file, contents, cause)) in cases.into_iter().enumerate() {
        host.put_file(file, contents);
        let plugin = host.wait_for_plugin("myapp", |plugin| plugin["error"].is_string());
        assert!(plugin["error"].as_str().unwrap().contains(cause), "{plugin} lacks {cause:?}");
        assert_eq!((&plugin["state"], &plugin["digest"]), (&json!("running"), &digest));
        assert_eq!(host.admin_get("/readyz").0, 200);
        ns.patch("MyApp", "web", &json!({"spec": {"replicas": replicas}}));
        ns.wait_for("Deployment", "web-deployment", |child| child["spec"]["replicas"] == replicas);

        host.put_file("myapp.wasm", &good);
        host.put_document("myapp", &json!({}));
        host.wait_for_plugin("myapp", |plugin| plugin["error"].is_null());
    }
}

#[test]
fn a_file_written_slowly_in_place_loads_once_it_is_whole() {
    use std::io::Write;
    let (ns, host) = myapp_host("slow");
    create_myapp(&ns, "web");
    let wasm = second_version();
    let (head, tail) = wasm.split_at(wasm.len() / 2);

    let mut file = fs::File::create(host.plugin_dir().join("myapp.wasm")).unwrap();
    file.write_all(head).unwrap();
    host.wait_for_plugin("myapp", |plugin| plugin["error"].is_string());
    file.write_all(tail).unwrap();

    wait_for_container(&ns, "new-container");
}

#[test]
fn plugins_that_cannot_start_say_why_and_hold_nothing_up() {
    let ns = Cluster::shared().namespace("refused");
    let greedy = Shows::new().with("reads", json!([{"apiVersion": "v1", "kind": "Secret"}]));
    let host = greedy.on(ns.host()).plugin("myapp").file("junk.wasm", "junk").file("notes.txt", "not a plugin").start();
    fs::create_dir(host.plugin_dir().join("nested")).unwrap();
    fs::write(host.plugin_dir().join("nested/deep.wasm"), first_version()).unwrap();

    create_myapp(&ns, "web");
    assert_eq!(host.plugin("junk")["state"], "failed");
    let refused = host.plugin("puppet");
    assert_eq!(refused["state"], "failed");
    assert!(["grants:", "secrets"].iter().all(|part| refused["error"].as_str().unwrap().contains(part)), "{refused}");

    let mut granted = greedy.spec;
    granted["grants"] = json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}]});
    host.put_document("puppet", &granted);
    host.wait_for_plugin("puppet", |plugin| plugin["state"] == "running");
    assert_eq!(host.plugins().len(), 3);
}
