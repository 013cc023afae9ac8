//! What every SDK must do. `guest-sdk/conformance/README.md` describes the guests.

use crate::{LANGUAGES, additions::*, echo_server, guest_in};
use std::sync::LazyLock;
use std::time::SystemTime;
use windlass_e2e::*;

for_every_language!(
    text_and_64_bit_integers_survive,
    a_large_parent_survives,
    two_thousand_objects_of_3_kb_go_in_and_out,
    two_thousand_children_of_3_kb_are_observed_and_kept,
    reads_follow_the_cluster,
    every_child_option_reaches_the_host,
    waves_wait_and_rejected_writes_come_back,
    every_verb_writes,
    a_returned_outcome_carries_children_status_and_events,
    a_failure_leaves_children_and_status,
    finalize_holds_a_deleted_or_detached_parent,
    unhandled_phases_get_the_defaults,
    prints_and_logs_reach_the_host,
    the_clock_is_the_hosts_and_random_values_never_repeat,
    granted_http_works,
    a_bad_config_is_refused,
    the_options_of_1_1_reach_the_host,
    a_cel_rule_is_enforced,
    discovery_follows_the_cluster,
    packed_files_are_read,
    generated_secrets_are_made_once,
    only_the_parents_own_children_can_be_called,
    the_languages_own_libraries_work,
);

/// It ends in characters that JSON may hold as they are, and YAML may not.
pub const TEXT: &str = "naïve 日本語 🙂 \"<&>\\ \u{2028} \u{85} \u{7f}\u{9f}\u{fffe}";

/// One host with all four guests, each of which keeps its kinds in a group of its own.
pub static HOST: LazyLock<Host> = LazyLock::new(|| {
    let origin = echo_server::start();
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "patch", "delete"]});
    let add = |host: HostBuilder, language: &str| {
        let spec = json!({
            "config": {"group": format!("{language}.example.com"), "origin": origin, "writes": true, "additions": true},
            "grants": {"rules": [rule], "http": [{"origin": origin}], "childHttp": true},
            // Time is not under test, and the machine may be busy.
            "limits": {"timeout": "100s"},
        });
        host.document(language, &spec).file(&format!("{language}.wasm"), packed(&guest_in(language, "conformance")))
    };
    LANGUAGES.into_iter().fold(Cluster::shared().host(), add).start()
});

fn packed(wasm: &std::path::Path) -> Vec<u8> {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(root.path().join("files/deep")).unwrap();
    for (path, text) in [("files/deep/ü.txt", TEXT), ("files/empty", ""), ("files/.env", "left out")] {
        std::fs::write(root.path().join(path), text).unwrap();
    }
    windlass().arg("pack").arg(wasm).args(["files", "-o", "out.wasm"]).current_dir(&root).run().success();
    std::fs::read(root.path().join("out.wasm")).unwrap()
}

/// A parent, named after its language.
pub struct Parent {
    pub ns: Namespace,
    pub name: &'static str,
    pub kind: String,
}

impl Parent {
    pub fn new(language: &'static str) -> Self {
        Self::of_kind(language, "Probe", Cluster::shared().namespace(language))
    }

    pub fn of_kind(language: &'static str, kind: &str, ns: Namespace) -> Self {
        let plugin = HOST.plugin(language);
        assert_eq!(plugin["state"], "running", "{plugin}");
        Self { ns, name: language, kind: format!("{language}.example.com/v1/{kind}") }
    }

    /// Sets the spec, and returns the parent once its status answers it.
    #[track_caller]
    pub fn set(&self, spec: Value) -> Value {
        let (api_version, kind) = self.kind.rsplit_once('/').unwrap();
        // Not an apply, whose body the server reads as YAML.
        if self.ns.find(&self.kind, self.name).is_some() {
            self.ns.patch(&self.kind, self.name, &json!([{"op": "replace", "path": "/spec", "value": spec}]));
        } else {
            let metadata = json!({"name": self.name});
            self.ns.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}));
        }
        self.wait_for(|parent| parent["status"]["observedGeneration"] == parent["metadata"]["generation"])
    }

    /// Sets the spec, and returns the result of a pass that is done.
    #[track_caller]
    pub fn ask(&self, spec: Value) -> Value {
        self.set(spec);
        self.wait_for(|parent| has_condition(parent, "Ready", "True"))["status"]["result"].clone()
    }

    #[track_caller]
    pub fn wait_for(&self, wanted: impl FnMut(&Value) -> bool) -> Value {
        self.ns.wait_for(&self.kind, self.name, wanted)
    }

    #[track_caller]
    fn wait_for_result(&self, result: Value) {
        self.wait_for(|parent| parent["status"]["result"] == result);
    }

    #[track_caller]
    fn data(&self, name: &str) -> Value {
        self.ns.get("ConfigMap", name)["data"].clone()
    }

    fn detach(&self) {
        self.ns.patch(&self.kind, self.name, &json!({"metadata": {"labels": {"detached": "yes"}}}));
    }
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn labelled(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}

/// The reason and message of the Ready condition.
fn problem(parent: &Value) -> (&str, &str) {
    let ready = condition(parent, "Ready");
    (ready["reason"].as_str().unwrap_or_default(), ready["message"].as_str().unwrap_or_default())
}

fn text_and_64_bit_integers_survive(language: &'static str) {
    let parent = Parent::new(language);
    let args = json!({"edges": [i64::MIN, i64::MAX, (1i64 << 53) + 1, -1, 0.5], TEXT: "12345678901234567890"});
    let result = parent.ask(json!({"case": "echo", "text": TEXT, "number": i64::MAX - 1, "args": args}));
    let (characters, group) = (TEXT.chars().count(), format!("{language}.example.com"));
    assert_eq!(result, json!({"text": TEXT, "characters": characters, "next": i64::MAX, "args": args, "group": group}));
    assert_eq!(parent.data(language), json!({"text": TEXT, "number": "9223372036854775806"}));
    parent.ask(json!({"case": "echo", "text": TEXT, "number": i64::MIN}));
    assert_eq!(parent.data(language), json!({"text": TEXT, "number": "-9223372036854775808"}));
}

fn a_large_parent_survives(language: &'static str) {
    let (parent, text) = (Parent::new(language), "é🙂x".repeat(70_000));
    let result = parent.ask(json!({"case": "echo", "text": text}));
    assert_eq!(result["characters"], 210_000);
    assert!(result["text"] == text && parent.data(language)["text"] == text);
}

/// About 3 KB of data.
fn filler(index: usize) -> Value {
    (0..30).map(|key| (format!("key-{key}"), Value::from(format!("{index:04}é").repeat(15)))).collect()
}

fn two_thousand_objects_of_3_kb_go_in_and_out(language: &'static str) {
    static FILLED: LazyLock<Namespace> = LazyLock::new(|| {
        let ns = Cluster::shared().namespace("bulk");
        for index in 0..2000 {
            ns.create(&labelled(config_map(&format!("{index:04}"), filler(index)), json!({"bulk": "yes"})));
        }
        ns
    });
    let parent = Parent::of_kind(language, "Probe", FILLED.clone());
    parent.ask(json!({"case": "bulk", "text": "1999"}));
    parent.wait_for_result(json!({"count": 2000}));
    assert_eq!(parent.data(&format!("{language}-1999")), filler(1999));
}

/// Offline, where children cost no requests.
fn two_thousand_children_of_3_kb_are_observed_and_kept(language: &'static str) {
    let (api_version, spec) = ("conformance.example.com/v1", json!({"case": "children", "args": {"keep": true}}));
    let parent =
        json!({"apiVersion": api_version, "kind": "Plain", "metadata": {"name": "a", "uid": "1"}, "spec": spec});
    let children = (0..2000).map(|index| {
        let mut child = config_map(&format!("{index:04}"), filler(index));
        child["metadata"]["ownerReferences"] =
            json!([{"apiVersion": api_version, "kind": "Plain", "name": "a", "uid": "1", "controller": true}]);
        child
    });
    let input = json!({"apiVersion": "v1", "kind": "List", "items": children.chain([parent]).collect::<Vec<_>>()});
    let mut render = windlass();
    render.arg("render").arg(guest_in(language, "conformance")).args(["-o=json", "-f=-"]);
    let rendered = render.run_with_input(&input.to_string()).json();
    let names = rendered["items"].as_array().unwrap().iter().map(name_of);
    assert!(names.eq((0..2000).map(|index| format!("{index:04}"))), "{:.500}", rendered.to_string());
}

fn reads_follow_the_cluster(language: &'static str) {
    let parent = Parent::new(language);
    assert_eq!(parent.ask(json!({"case": "get", "text": "b"})), json!({"data": {}}));
    for (name, tier, mode) in [("b", "web", "on"), ("a", "web", "on"), ("c", "web", "off"), ("d", "db", "on")] {
        parent.ns.create(&labelled(config_map(name, json!({"mode": mode})), json!({"tier": tier})));
    }
    parent.wait_for_result(json!({"data": {"mode": "on"}}));

    parent.ask(json!({"case": "read", "args": {"labels": {"tier": "web"}, "fields": "data.mode=on"}}));
    parent.wait_for_result(json!({"names": ["a", "b"]}));
    parent.ns.delete("ConfigMap", "a");
    parent.wait_for_result(json!({"names": ["b"]}));

    let refused = parent.set(json!({"case": "read", "args": {"kind": "Secret"}}));
    assert_eq!(problem(&refused).0, "NotGranted");
}

fn every_child_option_reaches_the_host(language: &'static str) {
    let parent = Parent::new(language);
    let with = |name: &str, value: &str, mut options: Value| {
        options["object"] = config_map(name, json!({"a": value, "b": value}));
        options
    };
    let children = |value: &str, later: &str| {
        json!({"case": "children", "args": {"children": [
            with("apply", value, json!({"yielded": ["/data/b"]})),
            with("recreate", value, json!({"update": "recreate"})),
            with("create-only", value, json!({"update": "create-only", "retain": true})),
            with("keep", value, json!({"update": if later.is_empty() { "apply" } else { "keep" }})),
            with(&format!("merge{later}"), value, json!({"update": "merge"})),
        ]}})
    };
    parent.ask(children("old", ""));
    let before = parent.ns.get("ConfigMap", "recreate");
    parent.ask(children("new", ""));
    let after = parent.ns.wait_for("ConfigMap", "recreate", |child| child["data"]["a"] == "new");
    assert_ne!(uid_of(&before), uid_of(&after));
    assert_eq!(parent.data("apply"), json!({"a": "new", "b": "old"}));
    assert_eq!(parent.data("create-only")["a"], "old");
    assert_eq!(parent.ns.find("ConfigMap", "merge"), None);

    parent.ask(children("newer", "-too"));
    assert_eq!(parent.data("keep")["a"], "new");
    parent.ask(json!({"case": "children", "args": {"keep": true}}));
    parent.wait_for_result(json!({"observed": ["apply", "create-only", "keep", "recreate"], "rejected": []}));
    parent.set(json!({"case": "children"}));
    parent.wait_for_result(json!({"observed": ["create-only"], "rejected": []}));
}

fn waves_wait_and_rejected_writes_come_back(language: &'static str) {
    let parent = Parent::new(language);
    parent.ns.create(&config_map("taken", json!({})));
    let children =
        json!([{"object": config_map("later", json!({}))}, {"object": config_map("taken", json!({})), "wave": -1}]);
    parent.set(json!({"case": "children", "args": {"children": children}}));
    parent.wait_for_result(json!({"observed": [], "rejected": ["taken:AlreadyExists"]}));
    assert_eq!(parent.ns.find("ConfigMap", "later"), None);
}

fn every_verb_writes(language: &'static str) {
    let parent = Parent::new(language);
    let write = |verb: &str, target: &str, body: Value| {
        parent.ask(json!({"case": "write", "text": target, "args": {"verb": verb, "body": body}}));
    };
    write("create", "other", config_map("other", json!({"a": "1", "b": "2"})));
    write("merge", "other", json!({"data": {"b": TEXT}}));
    parent.ns.wait_for("ConfigMap", "other", |other| other["data"] == json!({"a": "1", "b": TEXT}));
    write("delete", "other", json!({}));
    parent.ns.wait_until_gone("ConfigMap", "other");
    write("apply", "", json!({"metadata": {"annotations": {"note": TEXT}}}));
    parent.wait_for(|parent| parent["metadata"]["annotations"]["note"] == TEXT);
}

fn a_returned_outcome_carries_children_status_and_events(language: &'static str) {
    let parent = Parent::new(language);
    for (outcome, shown_by) in [("waiting", "Reconciling"), ("retry", "Reconciling"), ("stalled", "Stalled")] {
        let text = format!("{outcome} é");
        let answered = parent.set(json!({"case": "outcome", "text": text, "args": {"outcome": outcome}}));
        assert_eq!(problem(&answered), ("Asked", &*text));
        assert!(has_condition(&answered, shown_by, "True"), "{answered}");
        assert_eq!(parent.data(language), json!({"text": text}));
        if outcome == "retry" {
            let passes = std::cell::RefCell::new(std::collections::BTreeSet::new());
            parent.wait_for(|parent| {
                passes.borrow_mut().insert(parent["status"]["result"]["at"].as_u64());
                passes.borrow().len() > 3
            });
        }
    }
    assert_eq!(parent.ns.wait_for_event(language, "Noted")["type"], "Normal");
    assert_eq!(parent.ns.wait_for_event(language, "Warned")["type"], "Warning");

    let at = |parent: &Value| parent["status"]["result"]["at"].as_u64().unwrap();
    let first = at(&parent.set(json!({"case": "outcome", "number": 200, "args": {"outcome": "stalled"}})));
    parent.wait_for(|parent| at(parent) > first + 600);
    parent.ask(json!({"case": "echo"}));
}

fn a_failure_leaves_children_and_status(language: &'static str) {
    let parent = Parent::new(language);
    let result = parent.ask(json!({"case": "echo", "text": "kept"}));
    let failed = parent.set(json!({"case": "fail", "text": "it broke: é🙂"}));
    assert_eq!(problem(&failed).0, "ReconcileFailed");
    assert!(problem(&failed).1.ends_with("it broke: é🙂") && has_condition(&failed, "Reconciling", "True"), "{failed}");

    let thrown = parent.set(json!({"case": "outcome", "text": "no", "args": {"outcome": "stalled", "thrown": true}}));
    assert_eq!(problem(&thrown), ("Asked", "no"));
    assert!(has_condition(&thrown, "Stalled", "True"), "{thrown}");
    assert_eq!((&thrown["status"]["result"], &parent.data(language)["text"]), (&result, &json!("kept")));
}

fn finalize_holds_a_deleted_or_detached_parent(language: &'static str) {
    for phase in ["deleting", "detached"] {
        let (parent, hold) = (Parent::new(language), format!("{language}-hold"));
        parent.ns.create(&config_map(&hold, json!({})));
        parent.ask(json!({"case": "get", "text": hold}));
        parent.ask(json!({"case": "children", "args": {"children": [{"object": config_map("child", json!({}))}]}}));
        if phase == "deleting" {
            parent.ns.delete(&parent.kind, language)
        } else {
            parent.detach()
        }
        parent.wait_for(|parent| problem(parent) == ("Held", phase));
        parent.ns.get("ConfigMap", "child");

        parent.ns.delete("ConfigMap", &hold);
        parent.ns.wait_until_gone("ConfigMap", "child");
        let is_held = |parent: Value| parent["metadata"]["finalizers"].is_array();
        eventually("the finalizer to go", || !parent.ns.find(&parent.kind, language).is_some_and(is_held));
    }
}

fn unhandled_phases_get_the_defaults(language: &'static str) {
    let parent = Parent::of_kind(language, "Plain", Cluster::shared().namespace(language));
    assert_eq!(parent.set(json!({"case": "echo"}))["metadata"]["finalizers"], Value::Null);
    parent.ns.get("ConfigMap", language);
    parent.detach();
    parent.ns.wait_until_gone("ConfigMap", language);
}

fn prints_and_logs_reach_the_host(language: &'static str) {
    Parent::new(language).ask(json!({"case": "log", "text": format!("é🙂 from {language}")}));
    for (word, level) in [("printed", "INFO"), ("warned", "WARN")] {
        let message = format!("{word} é🙂 from {language}");
        let line = HOST.wait_for_log(&message);
        assert_eq!((&line["message"], &line["level"]), (&json!(message), &json!(level)));
    }
}

fn the_clock_is_the_hosts_and_random_values_never_repeat(language: &'static str) {
    let parent = Parent::new(language);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let before = now();
    let [first, second] = ["1", "2"].map(|text| parent.ask(json!({"case": "entropy", "text": text})));
    assert_eq!(first["now"], first["clock"]);
    assert!((before..=now()).contains(&first["now"].as_str().unwrap().parse().unwrap()), "{first}");
    assert!(first["casual"] != second["casual"], "{first}");
    let words = |result: &Value| result["secure"].as_str().unwrap().split(' ').map(String::from).collect::<Vec<_>>();
    assert!(words(&first).iter().zip(words(&second)).all(|(one, other)| *one != other), "{first} {second}");
}

fn granted_http_works(language: &'static str) {
    let parent = Parent::new(language);
    let fetch = |method: &str, path: &str, times: usize| json!({"case": "fetch", "text": "é🙂", "number": times, "args": {"method": method, "path": path}});
    assert_eq!(
        parent.ask(fetch("POST", "/echo?q=a%20b", 50_000)),
        json!({"status": 200, "reply": "POST /echo?q=a%20b yes", "bytes": 300_000, "start": "é🙂".repeat(10)})
    );
    for method in ["GET", "PURGE"] {
        let reply = format!("{method} /missing yes");
        assert_eq!(
            parent.ask(fetch(method, "/missing", 0)),
            json!({"status": 404, "reply": reply, "bytes": 0, "start": ""})
        );
    }
    assert_eq!(problem(&parent.set(fetch("GET", "/hang-up", 0))).0, "HttpFailed");
    parent.ask(json!({"case": "echo"}));
}

fn a_bad_config_is_refused(language: &'static str) {
    let ns = Cluster::shared().namespace("config");
    let wasm = guest_in(language, "conformance");
    let host = ns.host().document("bad", &json!({"config": {"group": "dotless"}})).plugin_file("bad", &wasm).spawn();
    let says = |plugin: &Value, text: &str| plugin["error"].as_str().is_some_and(|error| error.contains(text));
    host.wait_for_plugin("bad", |plugin| says(plugin, "a group needs a dot"));
    host.put_document("bad", &json!({"config": {"group": "bad.example.com", "writes": "maybe"}}));
    assert_eq!(host.wait_for_plugin("bad", |plugin| says(plugin, "writes"))["state"], "failed");
}
