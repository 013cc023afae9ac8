use crate::front::Fault;
use crate::moto::Reply;
use crate::*;

#[test]
fn a_plugin_whose_endpoint_is_not_granted_does_not_start() {
    let (ns, granted, other) = (Cluster::shared().namespace("ungranted"), Front::start(), Front::start());
    let host = aws_host(&ns, &other.url, &granted.url, 1).spawn();
    let plugin = host.wait_for_plugin("aws", |plugin| plugin["state"] == "failed");
    assert!(plugin["error"].as_str().unwrap().contains(&other.url), "{plugin}");
    assert!(other.calls().is_empty());
}

#[test]
fn the_bundled_document_grants_what_the_plugin_asks_for() {
    // There are no objects, so nothing is sent.
    let host = Cluster::shared().namespace("bundled").host().plugin("aws").start();
    assert_eq!(host.plugin("aws")["state"], "running");
}

#[test]
fn a_secret_s_header_goes_only_to_its_origin_and_follows_the_secret() {
    let (ns, granted, other) = (Cluster::shared().namespace("token"), Front::start(), Front::start());
    let redirect = Reply { status: 307, headers: vec![("location".into(), other.url.clone())], body: String::new() };
    granted.inject("GET api", Fault::Reply(redirect));
    let set_token = |token: &str| {
        ns.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "api"}, "stringData": {"token": token}}),
        )
    };
    set_token("first-token\n");
    let source = json!({"namespace": ns.name, "name": "api", "key": "token"});
    let grant = json!({"origin": granted.url, "header": {"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": source}});
    let spec =
        json!({"config": {"origins": [granted.url]}, "grants": {"http": [grant]}, "limits": {"timeout": "100s"}});
    let host = ns.host().plugin("caller").document("caller", &spec).start();
    let mut round = 0;
    let mut send = || {
        round += 1;
        let requests = [&granted, &other].map(|server| json!({"url": format!("{}/api/{round}", server.url)}));
        let metadata = json!({"name": "it"});
        ns.apply(&json!({"apiVersion": "caller.example.com/v1", "kind": "Caller", "metadata": metadata, "spec": {"requests": requests}}));
        ns.wait_for("Caller", "it", |caller| has_condition(caller, "Ready", "True"))["status"]["answers"].take()
    };
    let last_token = || granted.calls().last().unwrap().header("authorization").to_owned();

    let answers = send();
    assert_eq!(answers[0]["status"], 307, "{answers}");
    assert_eq!(answers[1]["error"], format!("the request to {} is not granted", other.url));
    assert_eq!(last_token(), "Bearer first-token");

    set_token("second-token");
    eventually("the new token", || send()[0]["status"] == 307 && last_token() == "Bearer second-token");
    assert!(other.calls().is_empty());
    assert!(!host.process().output().contains("first-token"));
}

#[test]
fn the_plugin_can_be_inspected_without_a_region_but_does_not_run_without_one() {
    assert!(windlass().arg("inspect").arg(guest("aws")).run().success().contains("backupvaults.aws.windlass.dev"));
    let host = Cluster::shared().namespace("no-region").host().plugin("aws").document("aws", &json!({})).spawn();
    let plugin = host.wait_for_plugin("aws", |plugin| plugin["state"] == "failed");
    assert!(plugin["error"].as_str().unwrap().contains(r#""region" is a required property"#), "{plugin}");
}
