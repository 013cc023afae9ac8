use crate::fixtures::*;
use std::fs;
use windlass_e2e::stage::*;

/// With `is_full`, it has fields that the plugin later drops or reshapes.
fn web(is_full: bool) -> Value {
    let mut web = workload("Deployment", "web", "1", 2);
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    container["env"] = json!([{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    if is_full {
        container["env"] = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
        container["ports"] = json!([{"containerPort": 80}]);
        container["livenessProbe"] = json!({"httpGet": {"port": 80}});
        web["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
        web["metadata"]["labels"] = json!({"tier": "front"});
    }
    web
}

fn script(is_full: bool) -> Value {
    json!({"children": [{"object": web(is_full), "yielded": ["/spec/replicas"]}, config_map("settings", "1")]})
}

fn adopt(stage: &Stage, flags: &[&str]) -> Finished {
    stage.host.command(&["adopt", "show/a", "-n", &stage.name]).args(flags).run()
}

#[track_caller]
fn assert_handed_over(stage: &mut Stage) {
    let before = stage.get("Deployment", "web");
    stage.wait_for_reason("a", "WaitingForChildren");
    stage.patch("Deployment", "web/scale", &json!({"spec": {"replicas": 5}}));
    stage.assert_no_writes_after_restart();
    assert_eq!(stage.get("Deployment", "web")["spec"]["template"], before["spec"]["template"]);

    stage.settle("a", script(false));
    let fresh = merged(web(false), json!({"metadata": {"name": "fresh"}}));
    let fresh =
        stage.request("POST", &format!("{}?dryRun=All", stage.path("Deployment")), Some(("application/json", &fresh)));
    let now = stage.get("Deployment", "web");
    assert_eq!(now["spec"]["template"], fresh.unwrap()["spec"]["template"]);
    assert_eq!(
        (uid_of(&now), &now["spec"]["replicas"], &now["metadata"]["labels"]["tier"]),
        (uid_of(&before), &json!(5), &Value::Null)
    );
    stage.assert_no_writes_after_restart();
}

#[test]
fn exactly_what_the_plugin_returns_is_adopted_and_its_fields_are_the_plugins() {
    for how in [&["apply"][..], &["apply", "--server-side"], &["create"]] {
        let mut stage = Stage::start("adopt", &managing(&["Deployment", "ConfigMap"]));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [web(true), config_map("settings", "0"), config_map("bystander", "1")]});
        stage.kubectl_command().args(how).arg("-f-").run_with_input(&list.to_string()).success();
        stage.show("a", script(true));
        assert_reported(&stage, "ChildConflict", &[&format!("`windlass adopt show/a -n {}`", stage.name)]);

        let preview = adopt(&stage, &["--dry-run"]).success();
        assert!(preview.contains("would adopt Deployment") && preview.contains("No Pod would restart"), "{preview}");
        assert!(preview.contains("update ConfigMap") && !preview.contains("bystander"), "{preview}");
        assert!(!is_marked(&stage.get("Deployment", "web")));
        let template = stage.get("Deployment", "web")["spec"]["template"].take();
        adopt(&stage, &[]).success();
        assert!(adopt(&stage, &[]).success().contains("nothing to adopt"));
        stage.wait_for("ConfigMap", "settings", |map| map["data"]["key"] == "1");
        assert_eq!(stage.get("Deployment", "web")["spec"]["template"], template);
        assert_handed_over(&mut stage);
        assert!(!is_marked(&stage.get("ConfigMap", "bystander")));
    }
}

#[test]
fn a_selector_hands_over_the_fields_too() {
    let children = [kind_with("Deployment", json!({"adopt": "/metadata/labels"})), kind("ConfigMap")];
    let rules = [rule("apps", "deployments", &["list", "patch", "delete"])];
    let stage =
        Stage::start("adopt-selector", &granted(puppet(json!({"children": children})), json!({"rules": rules})));
    let herd = |web| labelled(json!({"herd": "yes"}), web);
    stage.create(&herd(web(true)));
    for is_full in [true, false] {
        stage.apply(&herd(object("Show", "a", json!({"spec": {"children": [herd(web(is_full))]}}))));
        stage.wait_for_reason("a", "WaitingForChildren");
    }
    assert_eq!(stage.get("Deployment", "web")["spec"]["template"]["spec"]["nodeSelector"], Value::Null);
}

#[test]
fn a_preview_names_the_pods_that_would_restart_and_anothers_object_stops_it_all() {
    let stage = Stage::start("adopt-preview", &managing(&["Deployment", "ConfigMap"]));
    stage.create(&workload("Deployment", "web", "0", 1));
    stage.create(&labelled(json!({"app": "web"}), pod("web-1", "0")));
    stage.settle("other", json!({"children": [config_map("settings", "1")]}));
    stage.show("a", script(true));
    stage.wait_for_reason("a", "ChildConflict");
    assert!(adopt(&stage, &[]).failure(2).contains("settings belongs to Show other"));
    assert!(!is_marked(&stage.get("Deployment", "web")));

    stage.settle("other", json!({"children": []}));
    let preview = adopt(&stage, &["--dry-run"]).success();
    assert!(preview.contains("/web would restart: web-1."), "{preview}");
}

/// The release `old`, and its chart.
struct Release {
    namespace: String,
    chart: tempfile::TempDir,
    home: tempfile::TempDir,
}

impl Release {
    fn install(stage: &Stage, objects: &[Value]) -> Self {
        let [chart, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::create_dir(chart.path().join("templates")).unwrap();
        fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: old\nversion: 1.0.0\n").unwrap();
        for object in objects {
            let template = chart.path().join(format!("templates/{}.yaml", name_of(object)));
            fs::write(template, serde_saphyr::to_string(object).unwrap()).unwrap();
        }
        let release = Self { namespace: stage.name.clone(), chart, home };
        release.helm(&["install", "old", "."]);
        release
    }

    fn helm(&self, args: &[&str]) -> String {
        let mut helm = tool("helm");
        helm.env("KUBECONFIG", cluster().kubeconfig()).env("HOME", self.home.path()).current_dir(&self.chart);
        helm.args(args).args(["-n", &self.namespace]).run().success()
    }
}

#[test]
fn helm_is_told_of_what_a_selector_has_adopted() {
    let children = [kind_with("ConfigMap", json!({"adopt": "/metadata/labels"}))];
    let rules = [rule("", "configmaps", &["list", "patch", "delete"])];
    let stage =
        Stage::start("adopt-selected", &granted(puppet(json!({"children": children})), json!({"rules": rules})));
    let herd = |object| labelled(json!({"herd": "yes"}), object);
    let release = Release::install(&stage, &[herd(config_map("settings", "1")), config_map("leftover", "1")]);
    stage.apply(&herd(object("Show", "a", json!({"spec": {"children": [herd(config_map("settings", "1"))]}}))));
    stage.wait_for_reason("a", "Reconciled");
    let before = stage.get("ConfigMap", "settings");

    assert!(adopt(&stage, &[]).success().contains("now keeps what is adopted"));
    release.helm(&["uninstall", "old"]);
    assert_eq!(stage.names("ConfigMap"), ["settings"]);
    assert_eq!(uid_of(&stage.get("ConfigMap", "settings")), uid_of(&before));
}

#[test]
fn what_is_adopted_survives_helm_though_the_host_dies_in_the_middle() {
    let (mut stage, proxy) = Stage::proxied("adopt-helm", &managing(&["Deployment", "ConfigMap"]));
    let release = Release::install(&stage, &[web(true), config_map("settings", "1"), config_map("leftover", "1")]);
    stage.show("a", script(true));
    stage.wait_for_reason("a", "ChildConflict");

    let cut = proxy.inject(Fault::HoldResponse, |request| {
        request.name == "settings" && request.json().to_string().contains("adopted-from")
    });
    let interrupted = Process::spawn(&mut stage.host.command(&["adopt", "show/a"]));
    cut.wait_for_hits(1);
    stage.host.kill();
    assert!(!interrupted.wait().success());
    drop(cut);
    stage.host.restart();
    assert!(adopt(&stage, &[]).success().contains("now keeps what is adopted"));

    assert!(release.helm(&["uninstall", "old"]).contains("kept due to the resource policy"));
    assert_eq!(stage.names("ConfigMap"), ["settings"]);
    assert_handed_over(&mut stage);
}
