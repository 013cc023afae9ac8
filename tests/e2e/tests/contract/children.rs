//! Update modes, waves, retention and slow start.

use windlass_e2e::stage::*;

fn with_mode(update: &str, object: Value) -> Value {
    json!({"object": object, "update": update})
}

fn in_wave(wave: i32, object: Value) -> Value {
    json!({"object": object, "wave": wave})
}

#[test]
fn each_update_mode_treats_a_change_its_own_way() {
    let stage = Stage::start("modes", &managing(&["ConfigMap"]));
    let modes = ["apply", "recreate", "create-only", "merge", "keep"];
    let child = |name, data: &Value| object("ConfigMap", name, json!({"data": data}));
    let first = json!({"changed": "1", "dropped": "1", "nulled": "1"});
    let children = modes
        .map(|mode| with_mode(if mode == "merge" || mode == "keep" { "apply" } else { mode }, child(mode, &first)));
    stage.settle("a", json!({"children": children}));
    let before = modes.map(|mode| stage.get("ConfigMap", mode));

    let second = json!({"changed": "2", "nulled": {"$null": true}});
    let mut children = modes.map(|mode| with_mode(mode, child(mode, &second))).to_vec();
    children.extend(["merge", "keep"].map(|mode| with_mode(mode, config_map(&format!("absent-{mode}"), "1"))));
    stage.show("a", json!({"children": children}));
    stage.wait_for_reason("a", "Reconciled");
    stage.wait_for("ConfigMap", "recreate", |child| child["data"]["changed"] == "2");
    stage.host.wait_until_at_rest();

    let after = modes.map(|mode| stage.get("ConfigMap", mode));
    let replaced = json!({"changed": "2"});
    let expected = [&replaced, &replaced, &first, &json!({"changed": "2", "dropped": "1"}), &first];
    assert_eq!(after.each_ref().map(|child| &child["data"]), expected);
    let same_object = std::array::from_fn(|index| uid_of(&before[index]) == uid_of(&after[index]));
    assert_eq!(same_object, [true, false, true, true, true]);
    assert_eq!(stage.list("ConfigMap").len(), modes.len(), "merge and keep never create");

    stage.take_writes();
    stage.poke("Show", "a");
    assert_eq!(stage.take_writes(), NOTHING);
}

#[test]
fn no_list_leaves_the_children_and_an_empty_one_deletes_them() {
    let stage = Stage::start("none", &managing(&["ConfigMap"]));
    stage.apply(&config_map("bystander", "1"));
    stage.settle("a", json!({"children": [config_map("c", "1")]}));
    stage.settle("a", json!({"outcome": {"retry": {"reason": "Busy", "message": "later"}}, "requeueAfterMs": 600_000}));
    assert_eq!(stage.names("ConfigMap"), ["bystander", "c"]);
    stage.settle("a", json!({"children": []}));
    assert_eq!(stage.names("ConfigMap"), ["bystander"]);
}

#[test]
fn a_wave_waits_until_the_one_before_is_healthy() {
    let stage = Stage::start("waves", &managing(&["ConfigMap", "Deployment", "Job", "PersistentVolumeClaim"]));
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let script = |version: &str| {
        json!({"children": [
            in_wave(7, config_map(&format!("last-{version}"), version)),
            in_wave(1, workload("Deployment", "d", version, 1)),
            in_wave(0, job("j", "a")),
            in_wave(-1, object("PersistentVolumeClaim", "pending", claim.clone())),
        ]})
    };
    stage.settle("a", script("v1"));
    assert!(stage.wait_for_reason("a", "WaitingForChildren").contains("Job j"));
    assert_eq!(stage.take_writes(), ["patch persistentvolumeclaims pending", "patch jobs j"]);

    finish_job(&stage, "j", true);
    stage.wait_for("Deployment", "d", |_| true);
    stage.host.wait_until_at_rest();
    assert_eq!(stage.take_writes(), ["patch deployments d"]);
    finish_rollout(&stage, "d");
    stage.wait_for_reason("a", "Reconciled");

    // The old generation's health does not open the gate, and nothing is pruned while its successor waits.
    stage.settle("a", script("v2"));
    assert_eq!(stage.names("ConfigMap"), ["last-v1"]);
    finish_rollout(&stage, "d");
    eventually("the last wave", || stage.names("ConfigMap") == ["last-v2"]);
}

#[test]
fn children_of_several_waves_are_deleted_in_reverse_order() {
    let stage = Stage::start("teardown", &puppet(json!({"children": [kind("ConfigMap")], "finalizer": true})));
    let children =
        [(0, "b-first"), (1, "c-second"), (2, "a-third")].map(|(wave, name)| in_wave(wave, config_map(name, "1")));
    let drop_them = || drop(stage.show("a", json!({"children": []})));
    let delete_the_parent = || stage.delete("Show", "a");
    for tear_down in [&drop_them as &dyn Fn(), &delete_the_parent] {
        stage.show("a", json!({"children": children}));
        stage.wait_for_reason("a", "Reconciled");
        stage.patch("ConfigMap", "c-second", &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
        stage.poke("Show", "a");
        stage.take_writes();

        tear_down();
        stage.wait_for("ConfigMap", "c-second", |child| child["metadata"]["deletionTimestamp"].is_string());
        stage.host.wait_until_at_rest();
        assert_eq!(stage.take_writes(), ["delete configmaps a-third", "delete configmaps c-second"]);
        assert!(stage.find("Show", "a").is_some());

        stage.patch("ConfigMap", "c-second", &json!({"metadata": {"finalizers": null}}));
        stage.wait_until_gone("ConfigMap", "b-first");
    }
    stage.wait_until_gone("Show", "a");
}

#[test]
fn a_retained_child_outlives_its_parent_and_only_a_namesake_takes_it_back() {
    let stage = Stage::start("retain", &managing(&["ConfigMap"]));
    let retained = |value| json!({"object": config_map("data", value), "retain": true});
    // It starts as an ordinary child, with an owner reference that must go.
    stage.settle("a", json!({"children": [config_map("data", "1"), config_map("plain", "1")]}));
    stage.settle("a", json!({"children": [retained("1"), config_map("plain", "1")]}));
    stage.settle("a", json!({"children": [config_map("plain", "1")]}));
    let data = stage.get("ConfigMap", "data");
    assert!(owner_of(&data).is_null());

    stage.delete("Show", "a");
    stage.wait_until_gone("ConfigMap", "plain");
    stage.show("stranger", json!({"children": [retained("stolen")]}));
    stage.wait_for_reason("stranger", "ChildConflict");

    stage.show("a", json!({"children": [retained("2")]}));
    let taken_back = stage.wait_for("ConfigMap", "data", |child| child["data"]["key"] == "2");
    assert_eq!(uid_of(&taken_back), uid_of(&data));
}

#[test]
fn generated_children_start_slowly() {
    let (stage, proxy) = Stage::proxied("slow-start", &managing(&["ConfigMap"]));
    let creates =
        |request: &ProxiedRequest| request.method == "POST" && request.json()["metadata"]["generateName"] == "herd-";
    let refuse = proxy.inject(Fault::Status(403), creates);
    stage.show("a", herd(20));
    stage.wait_for_reason("a", "WriteFailed");
    refuse.wait_for_hits(3);
    let attempts = refuse.hits() as u64;
    assert!(attempts <= stage.host.passes() + 1, "{attempts} creates: more than one a pass");

    // Batches of 1 and 2 get through, and then one of 4 is in flight.
    let first_three = std::sync::atomic::AtomicUsize::new(0);
    let hold = proxy.inject(Fault::HoldRequest, move |request| {
        creates(request) && first_three.fetch_add(1, std::sync::atomic::Ordering::SeqCst) >= 3
    });
    drop(refuse);
    hold.wait_for_hits(4);
    assert_eq!((stage.list("ConfigMap").len(), hold.hits()), (3, 4));

    drop(hold);
    stage.wait_for("Show", "a", |show| show["status"]["own"].as_array().is_some_and(|own| own.len() >= 20));
    stage.host.wait_until_at_rest();
    assert_eq!(stage.list("ConfigMap").len(), 20);
}

#[test]
fn a_finalizer_holds_the_parent_until_the_guest_is_done_and_nothing_is_created_meanwhile() {
    let controller = json!({"children": [kind("ConfigMap")], "reads": [kind("ConfigMap")], "finalizer": true});
    let stage = Stage::start("finalize", &puppet(controller));
    let deleting = json!({
        "reads": {"drained": kind_with("ConfigMap", json!({"name": "drained"}))},
        "children": [config_map("c", "1"), config_map("too-late", "1")],
        "outcome": {"$if": "/reads/drained", "else": {"waiting": {"reason": "Draining", "message": "not yet"}}},
    });
    stage.settle("a", json!({"children": [config_map("c", "1")], "deleting": deleting}));
    assert_eq!(stage.take_writes(), ["patch shows a", "patch configmaps c"]);

    stage.delete("Show", "a");
    stage.wait_for_reason("a", "Draining");
    assert_eq!(stage.names("ConfigMap"), ["c"]);
    stage.apply(&config_map("drained", "yes"));
    stage.wait_until_gone("Show", "a");
    assert_eq!(stage.take_writes(), ["patch shows a"]);
}
