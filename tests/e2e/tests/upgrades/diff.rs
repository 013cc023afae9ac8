//! `windlass diff`.

use crate::site::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use windlass_e2e::*;

#[test]
fn a_harmless_change_rolls_out_with_exactly_the_writes_that_diff_predicted() {
    let script = |text: &str, extra: &str| {
        let children = json!([page("a", text), {"$if": "/parent/spec/tenth", "then": page(extra, text)}]);
        version(json!({"children": children, "status": {"extra": {"$if": "/parent/spec/tenth", "then": extra}}}))
    };
    let mut sites = Sites::start("predicted", 200, &script("one", "old"));
    let next = script("two", "new");
    sites.host.terminate();
    assert_mentions(sites.diff(&script("one", "old")).run().success(), &["200 parents: 0 creates, 0 updates"]);

    let diff = difference(&mut sites.diff(&next));

    assert!(sites.host.take_writes().is_empty());
    let summary = json!({
        "parents": 200, "paused": 0, "creates": 20, "updates": 200, "recreates": 0, "deletes": 20, "statuses": 20,
        "failures": 0,
    });
    assert_eq!((&diff["summary"], &diff["holds"]), (&summary, &json!([])));
    let request = |change: &Value| match (change["action"].as_str().unwrap(), change["name"].as_str().unwrap()) {
        ("status", name) => format!("patch sites/status {name}"),
        ("delete", name) => format!("delete configmaps {name}"),
        (_, name) => format!("patch configmaps {name}"),
    };
    let mut predicted: Vec<_> = list(&diff["changes"]).iter().map(request).collect();
    predicted.sort();

    sites.host.restart();
    sites.roll_out(&next);

    assert_eq!(sites.writes(), predicted);
    for page in sites.ns.list_labelled("ConfigMap", "windlass.dev/plugin") {
        let change = list(&diff["changes"]).iter().find(|change| change["name"] == name_of(&page)).unwrap();
        assert_eq!(change["after"]["data"], page["data"]);
    }
}

fn changed_lines(text: &str) -> Vec<String> {
    let changed = text.lines().filter(|line| line.starts_with("  + ") || line.starts_with("  - "));
    changed.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn defaults_are_not_changes_with_or_without_leave_to_dry_run() {
    let running = |image, update| version(json!({"children": [{"object": deployment(image), "update": update}]}));
    let sites = Sites::start("defaults", 1, &running("one", "apply"));
    let name = &sites.ns.name;
    let resources = "--resource=sites.upgrades.example.com,configmaps,secrets,deployments,customresourcedefinitions";
    sites.ns.kubectl(&["create", "clusterrole", name, "--verb=get,list,watch", resources]);
    let account = format!("--serviceaccount={name}:default");
    sites.ns.kubectl(&["create", "clusterrolebinding", name, &format!("--clusterrole={name}"), &account]);
    let token = sites.ns.kubectl(&["create", "token", "default"]);
    let reader = Cluster::shared().kubeconfig_for(Cluster::shared().url(), token.trim());

    for (kubeconfig, update, heading) in [
        (sites.host.kubeconfig(), "apply", "update Deployment"),
        (sites.host.kubeconfig(), "recreate", "recreate Deployment"),
        (&reader, "apply", "diffs are estimates"),
    ] {
        let finished = sites.diff_as(kubeconfig, &running("two", update)).run();
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert_mentions(&finished.stdout, &[heading]);
        let child = finished.stdout.split("status Site").next().unwrap();
        assert_eq!(changed_lines(child), ["- - image: one", "+ - image: two"], "{}", finished.stdout);
        assert_eq!(finished.complaints(), "");
    }

    let coloured = sites.diff(&running("two", "apply")).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1").run();
    assert_mentions(coloured.stdout, &["\u{1b}[31m-", "\u{1b}[32m+"]);
    assert_eq!(sites.writes(), NOTHING);
}

#[test]
fn secret_values_are_masked_wherever_they_go() {
    let holding = |password: &str| {
        let secret = child("Secret", "key", json!({"stringData": {"password": password, "pin": "9731"}}));
        version(json!({"children": [secret, page("a", &format!("db://me:{password}@host"))]}))
    };
    let sites = Sites::start("masked", 1, &holding("hunter-one"));

    let text = sites.diff(&holding("hunter-two")).run().stdout;
    let diff = difference(&mut sites.diff(&holding("hunter-two")));

    assert_eq!(diff["changes"][0]["before"]["data"], json!({"password": "*** (before)", "pin": "***"}));
    assert_eq!(diff["changes"][0]["after"]["data"], json!({"password": "*** (after)", "pin": "***"}));
    assert_mentions(&text, &["update Secret", "update ConfigMap"]);
    for output in [text, diff.to_string(), sites.diff(&childless()).run().stdout] {
        assert!(!["hunter-", "aHVudGVy", "OTczMQ"].iter().any(|value| output.contains(value)), "{output}");
    }
}

#[test]
fn failures_holds_and_mistakes_are_reported() {
    let sites = Sites::start("reported", 3, &saying("one"));

    let trapped = difference(&mut sites.diff(&version(json!({"do": [{"panic": "oh\u{1b}[2Jno"}]}))));
    assert_eq!((&trapped["summary"]["failures"], &trapped["holds"][0]["reason"]), (&json!(3), &json!("NewFailures")));
    let text = sites.diff(&version(json!({"do": [{"panic": "oh\u{1b}[2Jno"}]}))).run().stdout;
    assert!(text.contains("GuestPanicked") && !text.contains('\u{1b}'), "{text}");
    let invalid = version(json!({"children": [child("ConfigMap", "a", json!({"data": {"not a key!": ""}}))]}));
    assert_eq!(difference(&mut sites.diff(&invalid))["failures"][0]["reason"], "ChildInvalid");
    assert_mentions(sites.diff(&childless()).run().stdout, &["3 deletes", "A host would hold this version"]);

    assert_mentions(sites.diff(&saying("one")).args(["--name", "other"]).run().failure(2), &["not granted"]);
    assert_mentions(windlass().args(["diff", "missing.wasm"]).run().failure(2), &["missing.wasm"]);
    assert_eq!(sites.writes(), NOTHING);
}

/// A loopback server that answers `body` and reports each request's line.
pub fn server(body: &'static str) -> (String, mpsc::Receiver<String>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let _ = seen.send(head.first().cloned().unwrap_or_default());
            let _ =
                write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        }
    });
    (origin, requests)
}

/// A host whose one parent, `caller/call`, sends a GET and a DELETE to `origin`.
pub fn caller(prefix: &str, origin: &str) -> (Namespace, Host) {
    let ns = Cluster::shared().namespace(prefix);
    let spec = json!({"config": {"origins": [origin]}, "grants": {"http": [{"origin": origin}]}});
    let host = ns.host().plugin("caller").document("caller", &spec).start();
    let requests =
        json!([{"url": format!("{origin}/look?key=credential")}, {"method": "DELETE", "url": format!("{origin}/it")}]);
    ns.create(&json!({
        "apiVersion": "caller.example.com/v1", "kind": "Caller", "metadata": {"name": "call"}, "spec": {"requests": requests},
    }));
    ns.wait_for("Caller", "call", |caller| has_condition(caller, "Ready", "True"));
    host.wait_until_at_rest();
    (ns, host)
}

#[test]
fn only_reads_are_sent_over_http() {
    let (origin, requests) = server("fine");
    let (ns, host) = caller("http", &origin);
    requests.try_iter().for_each(drop);

    let mut command = windlass();
    command.arg("diff").arg(host.plugin_dir().join("caller.wasm")).arg("--kubeconfig").arg(host.kubeconfig());
    let diff = difference(command.args(["--namespaces", &ns.name, "--state-namespace", host.state_namespace()]));

    assert_eq!(diff["skippedRequests"], json!([format!("DELETE {origin}/it")]));
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), ["GET /look?key=credential HTTP/1.1"]);
}

#[test]
fn a_child_that_no_watch_shows_yet_is_no_conflict() {
    let sites = Sites::start("unseen", 1, &saying("one"));
    sites.host.kill();
    sites.ns.patch("ConfigMap", "s000-a", &json!({"metadata": {"labels": {"windlass.dev/plugin": null}}}));
    let found = sites.diff(&saying("one")).args(["-o", "json"]).run();
    assert_eq!(serde_json::from_str::<Value>(&found.stdout).unwrap()["failures"], json!([]), "{found:?}");
}
