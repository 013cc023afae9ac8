//! The instruments that the other tests trust.

use crate::fixtures::config_map;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use windlass_e2e::*;

fn plain_client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

#[test]
fn the_audit_log_shows_exactly_what_the_proxy_let_through() {
    let cluster = Cluster::shared();
    let (ns, proxy, (user, token)) = (cluster.namespace("proxy"), cluster.proxy(), cluster.new_user());
    let create = |name| {
        let request = plain_client().post(format!("{}{}", proxy.url(), ns.path("ConfigMap")));
        let request = request.header("authorization", format!("Bearer {token}")).content_type("application/json");
        request.send(config_map(name).to_string()).map(|response| response.status().as_u16()).ok()
    };

    let refuse = proxy.inject_times(1, Fault::Status(503), |request| request.resource == "configmaps");
    assert_eq!(create("refused"), Some(503));
    assert_eq!(create("passed"), Some(201));
    let _swallow = proxy.inject(Fault::SwallowResponse, ProxiedRequest::is_write);
    assert_eq!(create("swallowed"), None);

    assert_eq!(refuse.hits(), 1);
    let audited: Vec<_> = cluster.requests_by(&user).iter().map(AuditedRequest::summary).collect();
    assert_eq!(audited, ["create configmaps passed", "create configmaps swallowed"]);
}

#[test]
fn the_proxy_holds_events_and_expires_watches() {
    let cluster = Cluster::shared();
    let (ns, proxy, (_, token)) = (cluster.namespace("proxy"), cluster.proxy(), cluster.new_user());
    let url = format!("{}{}?watch=true&resourceVersion=0", proxy.url(), ns.path("ConfigMap"));
    let response = plain_client().get(url).header("authorization", format!("Bearer {token}")).call().unwrap();
    let lines = BufReader::new(response.into_body().into_reader()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());

    let hold = proxy.hold_events("configmaps");
    ns.create(&config_map("late"));
    hold.wait_for_hits(1);
    drop(hold);
    assert_eq!(name_of(&events.next().unwrap()["object"]), "late");

    let hold = proxy.hold_events("configmaps");
    ns.create(&config_map("lost"));
    hold.wait_for_hits(1);
    proxy.expire_watches("configmaps");
    drop(hold);
    assert_eq!(events.map(|event| event["object"]["code"].clone()).collect::<Vec<_>>(), [410]);
    eventually("the watch to close", || proxy.open_watches("configmaps") == 0);
}

#[test]
fn the_control_plane_dies_with_its_launcher() {
    let mut launcher = windlass().arg("control-plane").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(launcher.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let plane: Value = serde_json::from_str(&line).unwrap();
    let dir = Path::new(plane["dir"].as_str().unwrap());
    let api_server_listens =
        || std::net::TcpStream::connect(&plane["url"].as_str().unwrap()["https://".len()..]).is_ok();
    let etcd_listens = || std::os::unix::net::UnixStream::connect(dir.join("localhost:2379")).is_ok();
    assert!(api_server_listens() && etcd_listens());

    launcher.kill().unwrap();
    launcher.wait().unwrap();

    eventually("its children to die", || !api_server_listens() && !etcd_listens());
    std::fs::remove_dir_all(dir).unwrap();
}

#[test]
fn kubebuilder_assets_are_used_and_a_wrong_folder_is_named() {
    let assets = tempfile::tempdir().unwrap();
    std::fs::write(assets.path().join("etcd"), "").unwrap();
    let locate = |name| windlass().args(["tool", name]).env("KUBEBUILDER_ASSETS", assets.path()).run();

    assert_eq!(Path::new(locate("etcd").success().trim()), assets.path().join("etcd"));
    assert!(locate("kube-apiserver").failure(2).contains("KUBEBUILDER_ASSETS is set, but"));
}
