//! The offline commands beside kubectl, a real API server and a real host.

use crate::fixtures::*;
use windlass_e2e::*;

fn as_kubectl_reads(yaml: &str) -> Value {
    let text =
        tool("kubectl").args(["label", "--local", "-f", "-", "-o", "json", "absent-"]).run_with_input(yaml).success();
    serde_json::from_str(&text).unwrap()
}

#[test]
fn yaml_means_the_same_to_kubectl_in_both_directions() {
    let words = "yes no on off y n Y N ~ null 0644 0o644 0x1F 0b11 1_000 1e3 3.0 .5 +1 -0 1:30 2026-01-01 1.2.3 \
        9007199254740993 100m 1Gi 5e2f True é";
    let words: Vec<_> = words.split(' ').collect();
    let texts = [
        "", " a ", "a\n", "a\n\n", " a\nb", "a \nb", "a: b", "# a", "- a", "\t", "a\r\nb", "\u{85}", "\u{2028}", "<<",
        "=",
    ];
    let strings: Value = words.iter().chain(&texts).map(|word| (word.to_string(), json!(word))).collect();
    let child = json!({"$get": "/parent/values"});
    let document = format!(
        "apiVersion: a.io/v1\nkind: A\nmetadata: {{name: a}}\nvalues:\n  strings: {strings}\n  plain:\n  - {}\n",
        words.join("\n  - ")
    )
    .replace('\u{85}', "\\u0085")
    .replace('\u{2028}', "\\u2028");
    let mut spec = spec(json!({"parent": {"apiVersion": "a.io/v1", "kind": "A"}}));
    spec["config"]["script"] = json!({"children": [config_map("a", child)]});
    spec["grants"] = json!({"rules": [{"apiGroups": ["a.io"], "resources": ["*"], "verbs": ["*"]}]});
    let input = format!("{document}---\n{}", plugin(spec));

    let printed = windlass().arg("render").arg(guest("puppet")).args(["-f", "-"]).run_with_input(&input).success();

    let expected = &as_kubectl_reads(&document)["values"];
    assert_eq!(&items(render("puppet", &input))[0]["data"], expected);
    assert_eq!(&as_kubectl_reads(&printed)["data"], expected, "{printed}");
}

#[test]
fn a_dump_of_a_settled_cluster_needs_no_write() {
    let ns = Cluster::shared().namespace("dump");
    let host = ns.host().plugin_file("renamed", &guest("webapp")).start();
    let app = json!({
        "apiVersion": "webapp.windlass.dev/v1alpha1", "kind": "WebApp", "metadata": {"name": "shop"},
        "spec": {"image": "shop:1", "storage": {"size": "1024Mi", "mountPath": "/data"}},
    });
    let stored = ns.apply(&app);
    ns.wait_for("Deployment", "shop", |_| true);
    host.wait_until_at_rest();
    let dump = |kinds: &str, flag: &str| ns.kubectl(&["get", kinds, "-o", "yaml", flag]);
    let (children, named) =
        ("secrets,pvc,services,deployments", case(json!({"plugin": "renamed", "autoReady": false})));
    let password =
        |children: Vec<Value>| children.into_iter().find(|child| child["kind"] == "Secret").unwrap()["data"].clone();

    // Only the managed fields show that the stored "1Gi" is the plugin's "1024Mi".
    let respelt =
        format!("update PersistentVolumeClaim {}/shop-data", stored["metadata"]["namespace"].as_str().unwrap());
    for (flag, expected) in [("--show-managed-fields=true", vec![]), ("--show-managed-fields=false", vec![&*respelt])] {
        let input = format!("{}---\n{named}", dump(&format!("webapps,{children}"), flag));
        assert_eq!(writes(&Project::new("webapp", &input).result()), [expected], "{flag}");
        assert_eq!(password(items(render("webapp", &input))), ns.get("Secret", "shop-password")["data"]);
    }

    // The parent as its author wrote it, with no UID and no defaults, gives what the stored one does.
    let with_parent = |parent: &Value| {
        let input = format!("{}---\n{parent}\n---\n{named}", dump(children, "--show-managed-fields=false"));
        items(render("webapp", &input))
    };
    let written =
        with(app.clone(), json!({"metadata": {"name": "shop", "namespace": stored["metadata"]["namespace"]}}));
    assert_ne!(written["spec"], stored["spec"]);
    assert_eq!(with_parent(&written), with_parent(&stored));

    let other_name = render("webapp", &dump(&format!("webapps,{children}"), "--show-managed-fields=false"));
    assert_has(&other_name.failure(1), &["already exists", "\"renamed\"", "--name"]);
}

#[test]
fn the_simulated_cluster_takes_the_same_writes_as_a_real_one() {
    let script = |data: Value, generated: u32| {
        let selected = json!({"apiVersion": "v1", "kind": "Secret"});
        let new = with(selected.clone(), json!({"metadata": {"generateName": "g-"}}));
        json!({
            "reads": {"mine": {"children": selected}},
            "children": [
                {"object": config_map("applied", data.clone()), "yielded": ["/data/yielded"]},
                {"object": config_map("recreated", data.clone()), "update": "recreate", "wave": 1},
                {"object": config_map("once", data), "update": "create-only", "wave": 2},
                {"$each": "/reads/mine", "as": {"object": {"$get": "/item"}, "update": "keep"}},
                {"$times": generated, "minus": {"$count": "/reads/mine"}, "as": new},
            ],
        })
    };
    let spec = spec(json!({"children": [config_maps(), {"apiVersion": "v1", "kind": "Secret"}]}));
    let parent = show("a", script(json!({"a": "1", "old": "1", "yielded": "1"}), 1));
    let steps = [
        config_map("applied", json!({"yielded": "theirs", "added": "theirs"})),
        config_map("applied", json!({"a": "drifted"})),
        config_map("recreated", json!({"a": "drifted"})),
        config_map("once", json!({"a": "drifted"})),
        show("a", script(json!({"a": "2", "yielded": "2"}), 2)),
        show("a", json!({"children": [config_map("applied", json!({}))]})),
    ];
    let settings = json!({"steps": steps.each_ref().map(|step| json!({"merge": step}))});
    let result = Project::new("puppet", &stream(&[plugin(spec.clone()), parent.clone(), case(settings)])).result();

    let ns = Cluster::shared().namespace("parity");
    let host = ns.host().plugin("puppet").document("puppet", &spec).start();
    host.take_writes();
    let changes = std::iter::once(None).chain(steps.iter().map(Some));
    for (step, simulated) in changes.zip(writes(&result)) {
        match step {
            None => ns.create(&parent),
            Some(step) => ns.patch(step["kind"].as_str().unwrap(), name_of(step), step),
        };
        // What the audit log can tell: creates and updates are both patches, and a generated name is not known.
        let mut expected: Vec<_> = (simulated.iter().map(|line| line.split([' ', '/']).collect::<Vec<_>>()))
            .map(|words| (words[0].ends_with("delete") || words[0] == "recreate", words[1].to_lowercase() + "s"))
            .collect();
        let mut live = vec![];
        eventually("the host to make as many writes", || {
            host.wait_until_at_rest();
            let writes =
                host.take_writes().into_iter().filter(|write| ["configmaps", "secrets"].contains(&&*write.resource));
            live.extend(writes.map(|write| (write.verb == "delete", write.resource)));
            live.len() >= expected.len()
        });
        expected.sort();
        live.sort();
        assert_eq!(live, expected, "{step:?}\n{result}");
    }
    let kept = json!({"added": "theirs", "yielded": "theirs"});
    assert_eq!(ns.get("ConfigMap", "applied")["data"], kept);
    let last = result.rsplit("objects:\n").next().unwrap();
    assert_eq!(as_kubectl_reads(&last.replacen('-', " ", 1))["data"], kept);
}

#[test]
fn an_empty_list_that_admission_fills_holds_no_wave_back() {
    let pods = json!({"apiVersion": "v1", "kind": "Pod"});
    let pod_spec = json!({"containers": [{"name": "a", "image": "a", "volumeMounts": []}], "volumes": []});
    let pod = with(pods.clone(), json!({"metadata": {"name": "a"}, "spec": pod_spec}));
    let ns = Cluster::shared().namespace("admitted");
    ns.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}));
    let _host =
        ns.host().plugin("puppet").document("puppet", &spec(json!({"children": [config_maps(), pods]}))).start();
    ns.create(&show("a", json!({"children": [pod, {"object": config_map("later", json!({})), "wave": 1}]})));
    assert!(ns.wait_for("Pod", "a", |_| true)["spec"]["volumes"][0]["projected"].is_object());

    ns.patch("Pod", "a/status", &json!({"status": {"phase": "Succeeded"}}));

    ns.wait_for("ConfigMap", "later", |_| true);
}
