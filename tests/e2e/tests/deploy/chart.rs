//! The chart on a real API server. With no kubelet, the test runs the Deployment's arguments under its account.

use crate::{fixtures::*, registry::*};
use std::path::Path;
use windlass_e2e::*;

fn run_deployment(namespace: &Api, release: &str, cache: &Path) -> Process {
    let deployment = namespace.get("Deployment", release);
    let pod = &deployment["spec"]["template"]["spec"];
    let token = namespace.kubectl(&["create", "token", pod["serviceAccountName"].as_str().unwrap()]);
    let args = pod["containers"][0]["args"].as_array().unwrap().iter();
    let mut command = windlass();
    command.args(args.map(|arg| arg.as_str().unwrap().replace(":8080", ":0").replace(":9443", ":0")));
    command.env("KUBECONFIG", cluster().kubeconfig_for(cluster().url(), token.trim()));
    Process::spawn(command.env("WINDLASS_CACHE_DIR", cache))
}

fn may(user: &str, namespace: &str, verb: &str, resource: &str) -> bool {
    let mut kubectl = cluster().in_namespace(namespace).kubectl_command();
    kubectl.args(["auth", "can-i", verb, resource, "--as", user]).run().stdout.starts_with("yes")
}

/// No request is sent, since a Service has no endpoints here.
fn webhooks_lead_to_the_charts_service(registry: &Registry) {
    let roles = windlass().args(["inspect", "--rbac"]).arg(guest("cron")).run().success();
    cluster().kubectl_command().args(["apply", "-f-"]).run_with_input(&roles).success();
    cluster().apply(&json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "cron"},
        "spec": {"source": {"oci": registry.push(&guest("cron"), "cron")}},
    }));
    cluster().wait_for("Plugin", "cron", |plugin| has_condition(plugin, "Ready", "True"));
    let (kind, name) = ("MutatingWebhookConfiguration", "cron.windlass.windlass.dev");
    let target = cluster().get(kind, name)["webhooks"][0]["clientConfig"]["service"].take();
    let service =
        cluster().in_namespace(target["namespace"].as_str().unwrap()).get("Service", target["name"].as_str().unwrap());
    assert_eq!(service["spec"]["ports"][0]["port"], target["port"]);
    cluster().delete("Plugin", "cron");
    cluster().wait_until_gone("Plugin", "cron");
    assert_eq!(cluster().find(kind, name), None);
}

#[test]
fn the_charts_account_and_the_printed_role_are_enough_for_myapp() {
    const ACCOUNT: &str = "system:serviceaccount:windlass:windlass";
    let (ns, registry, cache) = (cluster().namespace("helm"), Registry::open(), empty_cache());
    let _host = run_deployment(&cluster().in_namespace("windlass"), "windlass", cache.path());
    cluster().apply(&json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "myapp"},
        "spec": {"source": {"oci": registry.push(&guest("myapp"), "v1")}},
    }));
    wait_for_problem("myapp", "Forbidden", r#"cannot get resource "customresourcedefinitions""#);

    let inspect = |format| windlass().args(["inspect", "--rbac", "-o", format]).arg(guest("myapp")).run();
    let roles = inspect("json").json();
    assert!(!roles.to_string().contains('*'));
    let apply_without = |verb: &str| {
        for mut role in roles["items"].as_array().unwrap().clone() {
            let rules = role["rules"].as_array_mut().unwrap().iter_mut();
            for rule in rules.filter(|rule| rule["resources"] == json!(["services"])) {
                rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
            }
            cluster().apply(&role);
        }
    };
    apply_without("list");
    wait_for_problem("myapp", "Forbidden", r#"cannot list resource "services""#);
    apply_without("patch");
    ns.kubectl(&["apply", "-f", repository().join("plugins/myapp/example.yaml").to_str().unwrap()]);
    wait_for_problem("myapp", "Forbidden", r#"cannot patch resource "services""#);

    let mut apply = cluster().kubectl_command();
    apply
        .args(["apply", "--server-side", "--force-conflicts", "-f-"])
        .run_with_input(&inspect("text").success())
        .success();
    let plugin = cluster().wait_for("Plugin", "myapp", |plugin| has_condition(plugin, "Ready", "True"));
    assert_eq!(plugin["status"]["parents"], json!({"total": 1, "ready": 0}));
    // The admission plugin refuses owners of a new kind until it refreshes its kinds, every 30 seconds.
    let service = ns.wait_for("Service", "my-awesome-app-service", |_| true);
    assert_eq!(service["metadata"]["ownerReferences"][0]["blockOwnerDeletion"], true);
    ns.wait_for("Deployment", "my-awesome-app-deployment", |_| true);
    let earlier = cluster().requests_by(ACCOUNT).len();
    ns.patch("MyApp", "my-awesome-app", &json!({"spec": {"replicas": 5}}));
    ns.wait_for("Deployment", "my-awesome-app-deployment", |child| child["spec"]["replicas"] == 5);
    cluster().delete("Plugin", "myapp");
    cluster().wait_until_gone("Plugin", "myapp");
    let refused: Vec<_> =
        cluster().requests_by(ACCOUNT).into_iter().skip(earlier).filter(|request| request.code == 403).collect();
    assert!(refused.is_empty(), "{refused:?}");

    assert!(may(ACCOUNT, &ns.name, "delete", "services"));
    webhooks_lead_to_the_charts_service(&registry);
    for (verb, resource) in [("get", "secrets"), ("create", "pods"), ("patch", "crds/plugins.windlass.dev")] {
        assert!(!may(ACCOUNT, &ns.name, verb, resource), "{verb} {resource}");
    }
}

#[test]
fn a_confined_release_runs_a_plugin_that_uses_every_kind_of_access() {
    let (site, home, far) = (Site::new("confined"), cluster().namespace("home"), cluster().namespace("far"));
    let (name, namespaces) = (site.name(), format!("{},{}", site.name(), far.name));
    let values = format!("namespaces={{{namespaces}}},plugins.class={name},plugins.names={{{name}}}");
    helm(cluster(), "install", "tenant").args(["-n", &home.name, "--set", &values]).run().success();
    let (account, registry) = (format!("system:serviceaccount:{}:tenant", home.name), Registry::open());

    let (show, core) = (
        json!({"apiVersion": "confined.example.com/v1", "kind": "Show"}),
        |kind| json!({"apiVersion": "v1", "kind": kind}),
    );
    let controller = json!({
        "name": "main", "parent": show,
        "children": [{"apiVersion": "v1", "kind": "Secret", "anyNamespace": true}],
        "reads": [core("LimitRange")],
        "writes": [{"apiVersion": "v1", "kind": "ServiceAccount", "verbs": ["merge"]}],
    });
    let mut plugin = site.plugin(&json!({"oci": registry.push(&guest("puppet"), "v1")}), "1.0");
    plugin["spec"]["config"] = json!({"kinds": [show], "manifest": {"controllers": [controller]}});
    plugin["spec"]["grants"] = json!({
        "namespaces": [far.name],
        "rules": [{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["patch"]}],
    });
    plugin["spec"]["serviceAccount"] = json!({"namespace": home.name, "name": "writer"});
    plugin["spec"]["shards"] = 2.into();
    let document = registry.dir.path().join("plugin.yaml");
    std::fs::write(&document, plugin.to_string()).unwrap();
    let mut inspect = windlass();
    inspect.args(["inspect", "--rbac", "--release=tenant", "-n", &home.name, "--namespaces", &namespaces]);
    let roles = inspect.arg(guest("puppet")).arg("--document").arg(&document).run().success();
    cluster().all_namespaces().kubectl_command().args(["apply", "-f-"]).run_with_input(&roles).success();
    eventually("the roles to be aggregated", || {
        may(&account, name, "list", "limitranges") && may(&account, name, "get", "crds/shows.confined.example.com")
    });

    let cache = empty_cache();
    let _host = run_deployment(&home, "tenant", cache.path());
    cluster().apply(&plugin);
    site.wait_until_ready();
    let target = json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": uid_of(&site.ns.get("ServiceAccount", "default"))});
    let secret = |namespace: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "child", "namespace": namespace}});
    let script = json!({
        "reads": {"limits": core("LimitRange")},
        "children": [secret(name), secret(&far.name)],
        "writes": [{"target": target, "verb": "merge", "body": {"metadata": {"labels": {"seen": "yes"}}}}],
        "events": [{"reason": "Seen", "message": "seen"}],
    });
    site.ns
        .create(&json!({"apiVersion": show["apiVersion"], "kind": "Show", "metadata": {"name": "a"}, "spec": script}));
    site.ns.wait_for("Show", "a", |show| has_condition(show, "Ready", "True"));
    site.ns.wait_for_event("a", "Seen");
    assert_eq!(site.ns.get("ServiceAccount", "default")["metadata"]["labels"]["seen"], "yes");
    far.get("Secret", "child");
    site.ns.delete("Show", "a");
    site.ns.wait_until_gone("Show", "a");
    assert!(far.find("Secret", "child").is_none());

    // The aggregated rules are another manager's, and an upgrade must leave them in place.
    helm(cluster(), "upgrade", "tenant").args(["-n", &home.name, "--reset-then-reuse-values"]).run().success();
    assert!(may(&account, name, "list", "limitranges"));

    let refused: Vec<_> = cluster().requests_by(&account).into_iter().filter(|request| request.code == 403).collect();
    assert!(refused.is_empty(), "{refused:?}");
    assert!(!may(&account, "default", "list", "secrets"));
    assert!(!may(&account, name, "create", "secrets"), "only the plugin's own account writes");
    assert!(!may(&account, name, "patch", "plugins/myapp"));
}

#[test]
fn the_pod_meets_the_restricted_profile_with_every_option_on() {
    let ns = cluster().namespace("restricted");
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster().patch("Namespace", &ns.name, &json!({"metadata": {"labels": labels}}));
    let values = json!({
        "plugins": {"class": "options", "trustedKeys": {"team": "PEM"}, "plainHttp": ["registry.test:5000"]},
        "cacheVolume": {"persistentVolumeClaim": {"claimName": "cache"}},
        "otlpEndpoint": "http://collector.test:4318",
        "monitoring": {"dashboard": true},
        "nodeSelector": {"pool": "system"},
        "imagePullSecrets": [{"name": "login"}],
        "extraEnv": [{"name": "RUST_LOG", "value": "debug"}],
    });
    helm(cluster(), "install", "options").args(["-n", &ns.name, "-f-"]).run_with_input(&values.to_string()).success();

    let template = &ns.get("Deployment", "options")["spec"]["template"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "host"}, "spec": template["spec"]});
    ns.create(&pod);
    pod["metadata"]["name"] = "lax".into();
    pod["spec"]["securityContext"] = json!({});
    assert_eq!(ns.try_create(&pod).unwrap_err().code, 403, "the profile is enforced");

    // With --help last, the arguments are parsed and nothing is run.
    let container = &template["spec"]["containers"][0];
    let args = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    windlass().args(args).arg("--help").run().success();
    assert_eq!(container["image"], concat!("registry.example/windlass:", env!("CARGO_PKG_VERSION")));
    let budget = ns.get("PodDisruptionBudget", "options");
    for (key, value) in budget["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(template["metadata"]["labels"][key], *value);
    }
    let dashboard = ns.get("ConfigMap", "options-dashboard");
    assert_eq!(
        dashboard["data"]["windlass.json"],
        std::fs::read_to_string(chart().join("files/dashboard.json")).unwrap()
    );
}

/// `helm template` with these values.
fn render(values: &Value, args: &[&str]) -> Finished {
    let mut helm = helm(cluster(), "template", "rendered");
    helm.args(["-f-", "--kube-version=1.29.0"]).args(args).run_with_input(&values.to_string())
}

/// The Pod's spec, once the API server has accepted the Deployment.
#[track_caller]
fn accepted_pod(values: &Value, args: &[&str]) -> Value {
    let rendered = render(values, &[args, &["--show-only=templates/deployment.yaml"]].concat()).success();
    let deployment = rendered.split("\n---\n").find(|document| document.contains("\nkind: Deployment\n")).unwrap();
    let mut create = cluster().kubectl_command();
    create.args(["create", "--dry-run=server", "-o=json", "-f-"]);
    create.run_with_input(deployment).json()["spec"]["template"]["spec"].take()
}

#[test]
fn the_pod_names_no_user_where_openshift_assigns_one() {
    let on_openshift = ["--api-versions=security.openshift.io/v1"];
    for (setting, args, is_fixed) in [
        (json!("auto"), &[][..], true),
        (json!("auto"), &on_openshift, false),
        (json!(null), &on_openshift, false),
        (json!(true), &[], false),
        (json!(false), &on_openshift, true),
    ] {
        let context = &accepted_pod(&json!({"openShift": setting}), args)["securityContext"];
        assert_eq!(context["runAsNonRoot"], true);
        for key in ["runAsUser", "runAsGroup", "fsGroup"] {
            assert_eq!(context[key].is_number(), is_fixed, "{key} with {setting} and {args:?}");
        }
    }
}

#[test]
fn the_memory_request_covers_a_compile_and_never_exceeds_a_limit() {
    for (limit, request) in [
        (json!(null), "1Gi"),
        (json!("2G"), "1Gi"),
        (json!("1G"), "1G"),
        (json!("0.5Gi"), "512Mi"),
        (json!(300_000_000), "300M"),
    ] {
        let limits = if limit.is_null() { json!({}) } else { json!({"memory": limit}) };
        let pod = accepted_pod(&json!({"resources": {"limits": limits}}), &[]);
        assert_eq!(pod["containers"][0]["resources"]["requests"]["memory"], request, "under {limit}");
    }
}

#[test]
fn values_keep_their_meaning_when_they_are_numbers_or_quoted() {
    let values = json!({
        "image": {"tag": 20261229}, "extraArgs": ["--oci-cache-size", 10485760], "resources": {"limits": {"cpu": "50m"}},
        "podLabels": {"azure.workload.identity/use": true, "app.kubernetes.io/name": "other"},
        "monitoring": {"dashboard": "false"},
    });
    let container = &accepted_pod(&values, &[])["containers"][0];
    assert_eq!(container["image"], "registry.example/windlass:20261229");
    assert_eq!(container["args"].as_array().unwrap().last().unwrap(), "10485760");
    assert_eq!(container["resources"]["requests"]["cpu"], "50m");
    let rendered = render(&values, &[]).success();
    assert!(rendered.contains(r#""azure.workload.identity/use": "true""#), "{rendered}");
    assert!(!rendered.contains(r#""other""#) && !rendered.contains("grafana_dashboard"), "{rendered}");
}

#[test]
fn the_schema_takes_loose_values_that_work_and_names_those_that_cannot() {
    let loose = json!({
        "global": {"team": "a"}, "unknown": 1, "image": {"tag": 1.5, "digest": null, "registry": "unused"},
        "replicas": "3", "namespaces": "", "plugins": {"class": 7, "names": {}, "trustedKeys": []},
        "monitoring": {"dashboard": "true", "alerts": {"enabled": true}}, "otlpEndpoint": false, "cacheVolume": null,
        "resources": {"requests": null, "limits": {"cpu": 1}}, "tolerations": {}, "nodeSelector": [],
        "extraArgs": {"first": "--oci-cache-size", "second": 1024}, "flowSchema": null, "openShift": null,
    });
    assert_eq!(accepted_pod(&loose, &[])["containers"][0]["image"], "registry.example/windlass:1.5");

    for (values, path) in [
        (json!({"replicas": "two"}), "/replicas"),
        (json!({"namespaces": "shop"}), "/namespaces"),
        (json!({"image": {"pullPolicy": "always"}}), "/image/pullPolicy"),
        (json!({"image": {"digest": "0.1.0"}}), "/image/digest"),
        (json!({"extraEnv": ["A=b"]}), "/extraEnv/0"),
        (json!({"openShift": "yes"}), "/openShift"),
        (json!({"flowSchema": {"enable": true}}), "/flowSchema"),
    ] {
        let error = render(&values, &[]).failure(1);
        assert!(error.contains(&format!("at '{path}'")), "{error}");
    }
}

#[test]
fn the_flow_schema_gives_the_hosts_leases_their_own_queue() {
    let ns = cluster().namespace("flow");
    helm(cluster(), "install", "flow").args(["-n", &ns.name, "--set", "flowSchema.enabled=true"]).run().success();
    assert!(cluster().find("FlowSchema", "windlass-leases").is_none(), "it is off by default");
    let schema = cluster().wait_for("FlowSchema", "flow-leases", |schema| has_condition(schema, "Dangling", "False"));
    let level = cluster().get("PriorityLevelConfiguration", "leader-election");
    let token = ns.kubectl(&["create", "token", "flow"]);
    let kubeconfig = cluster().kubeconfig_for(cluster().url(), token.trim());
    // At this verbosity kubectl shows the headers in which the server names the schema and level that it chose.
    let headers_for = |args: &[&str]| {
        let request = ns.kubectl_command().env("KUBECONFIG", &kubeconfig).arg("-v=8").args(args).run();
        assert_eq!(request.code, Some(0), "{}", request.stderr);
        request.stderr
    };

    let leases = ns.path("Lease");
    let headers = eventually("the schema to apply", || {
        Some(headers_for(&["get", "--raw", &leases])).filter(|headers| headers.contains(uid_of(&schema)))
    });
    assert!(headers.contains(uid_of(&level)), "{headers}");
    let headers = headers_for(&["create", "configmap", "record"]);
    assert!(headers.contains(uid_of(&cluster().get("FlowSchema", "service-accounts"))), "{headers}");
    assert!(!headers.contains(uid_of(&level)), "{headers}");
}
