//! The server as any client sees it.

use crate::fixtures::*;

#[test]
fn a_given_certificate_is_served_and_followed_and_bad_requests_are_refused() {
    let (shop, folder) = (Shop::new("given"), tempfile::tempdir().unwrap());
    let authority = issue_certificate(folder.path());
    let host =
        shop.host(&shop.both_versions(json!({}))).webhooks().arg("--webhook-cert-dir").arg(folder.path()).start();
    shop.wait_until_hooked(&host);

    let url = |path: &str| format!("https://{}{path}", host.webhook_addr());
    let client = client_trusting(authority.as_bytes());
    let status = |path, body: &str| client.post(url(path)).send(body).unwrap().status().as_u16();
    let shapeless = r#"{"request": {"uid": "", "desiredAPIVersion": "", "objects": [1]}}"#;
    assert_eq!(
        [status("/validate/doorman/x", "{"), status("/convert/doorman/x", shapeless), status("/", "")],
        [400, 400, 404]
    );
    for (path, mebibytes) in [("/validate/doorman/x", 8), ("/convert/doorman/x", 128)] {
        // The body is never sent, so only a refusal that does not wait for it can come.
        let request = client.post(url(path)).header("expect", "100-continue");
        let request = request.config().timeout_await_100(Some(DEADLINE)).build();
        assert_eq!(request.send(vec![b' '; (mebibytes << 20) + 1]).unwrap().status(), 413);
    }

    let renewed = client_trusting(issue_certificate(folder.path()).as_bytes());
    eventually("the new certificate to be served", || {
        shop.dry_run(&shop.object("v2", "a", 1)).unwrap();
        renewed.post(url("/")).send("")
    });
}

#[test]
fn the_local_cluster_needs_no_set_up() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(guest("cron"), folder.path().join("cron.wasm")).unwrap();
    let script =
        r#"until kubectl apply --dry-run=server -f "$0" -o json | grep successfulJobsHistoryLimit; do sleep 0.2; done"#;
    let mut dev = windlass();
    dev.args(["dev", "--admin-addr=127.0.0.1:0", "--controllers=namespace", "--plugins"]).arg(folder.path());
    dev.args(["--", "timeout", "60", "sh", "-c", script]).arg(repository().join("plugins/cron/example.yaml"));
    assert_has(&dev.run().success(), &[r#""successfulJobsHistoryLimit": 3"#]);
}
