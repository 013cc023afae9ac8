//! Many objects. `WINDLASS_FULL_SCALE=1` runs these with 20,000 Secrets and 5,000 parents, which takes minutes.

use windlass_e2e::stage::*;

fn sized(quick: usize, full: usize) -> usize {
    if std::env::var_os("WINDLASS_FULL_SCALE").is_some() { full } else { quick }
}

fn apply_many(api: &Api, count: usize, make: impl Fn(usize) -> Value + Sync) {
    const WORKERS: usize = 4;
    std::thread::scope(|scope| {
        for worker in 0..WORKERS {
            let make = &make;
            scope.spawn(move || (worker..count).step_by(WORKERS).for_each(|index| drop(api.apply(&make(index)))));
        }
    });
}

#[test]
fn a_900_kib_child_works_and_unrelated_secrets_are_not_cached() {
    let ns = cluster().namespace("bulk");
    let unrelated =
        |index| object("Secret", &format!("unrelated-{index}"), json!({"stringData": {"key": "x".repeat(1024)}}));
    apply_many(&ns, sized(200, 20_000), unrelated);
    let reads = [kind_with("Secret", json!({"verbs": ["get"]}))];
    let spec = puppet(json!({"children": [kind("ConfigMap"), kind("Secret")], "reads": reads}));
    let mut stage = Stage::custom(ns, &granted(spec, json!({"rules": [rule("", "secrets", &["get"])]})), |host| host);

    let script = |bytes: usize| {
        let one = kind_with("Secret", json!({"name": "unrelated-7"}));
        let big = object("ConfigMap", "big", json!({"data": {"key": {"$text": bytes}}}));
        json!({
            "reads": {"one": one, "own": {"children": kind("ConfigMap")}},
            "children": [big, object("Secret", "own", json!({}))],
            "status": {"one": names_in("one")},
        })
    };
    for bytes in [900 << 10, 901 << 10] {
        let show = stage.settle("a", script(bytes));
        assert!(has_condition(&show, "Ready", "True") && show["status"]["one"] == json!(["unrelated-7"]), "{show}");
        assert_eq!(stage.get("ConfigMap", "big")["data"]["key"].as_str().unwrap().len(), bytes);
    }
    stage.assert_no_writes_after_restart();

    let requests = stage.host.requests();
    let lists = requests.iter().filter(|request| request.resource == "secrets" && !request.is_write());
    for request in lists {
        assert!(request.verb == "get" || request.uri.contains("Selector="), "{} takes in every Secret", request.uri);
    }
    // The rest are CRDs and the like, whose number depends on the other tests.
    let cached = stage.host.metrics().sum("windlass_cached_objects", &[]);
    assert!((4.0..100.0).contains(&cached), "{cached} objects are cached");
}

#[test]
fn a_change_just_after_a_restart_goes_ahead_of_the_backlog() {
    let count = sized(120, 5_000);
    let spec = |run| merged(puppet(json!({"concurrency": 1})), json!({"config": {"script": {"status": {"run": run}}}}));
    let (mut stage, proxy) = Stage::proxied("backlog", &spec(1));
    let name = |index| format!("show-{index:04}");
    apply_many(&stage, count, |index| object("Show", &name(index), json!({"spec": {}})));
    let all_have = |stage: &Stage, run| stage.list("Show").iter().all(|show| show["status"]["run"] == run);
    eventually_within(DEADLINE * 5, "the first run", || all_have(&stage, 1));

    // Every parent now needs a write, so the order of the writes shows the order of the queue.
    stage.host.kill();
    stage.host.put_document("puppet", &merged(spec(2), json!({"upgrade": {"gate": false}})));
    let statuses = || -> Vec<String> {
        proxy
            .requests()
            .into_iter()
            .filter(|request| request.subresource == "status")
            .map(|request| request.name)
            .collect()
    };
    let earlier = statuses().len();
    let gate = proxy.inject(Fault::HoldRequest, |request| request.subresource == "status");
    stage.host.restart();
    gate.wait_for_hits(1);
    // Three, so that no order of the backlog itself puts them all first.
    let first = statuses().remove(earlier);
    let changed: Vec<_> =
        [count - 1, count / 2, count / 3].map(name).into_iter().filter(|name| *name != first).collect();
    let delivered = proxy.lag_events("shows", std::time::Duration::ZERO);
    for name in &changed {
        stage.show(name, json!({"changed": true}));
    }
    delivered.wait_for_hits(changed.len());
    drop(gate);

    eventually_within(DEADLINE * 5, "the second run", || all_have(&stage, 2));
    let order = statuses().split_off(earlier);
    for name in &changed {
        let place = order.iter().position(|written| written == name).unwrap();
        assert!(place < 30, "{name} came at {place} of {count}");
    }
}
