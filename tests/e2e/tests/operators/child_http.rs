//! Under `windlass dev` a child's port is on loopback, so a real call can be made.

use std::io::{BufRead, BufReader, Write};
use std::{fs, net::TcpListener, process::Command};
use windlass_e2e::stage::*;

/// Returns its port. Each answer is the request's first line.
fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{}", head[0].len(), head[0]);
        }
    });
    port
}

#[test]
fn a_call_to_a_child_needs_the_grant_and_is_recorded_and_replayed() {
    let (root, port) = (tempfile::tempdir().unwrap(), serve());
    fs::copy(guest("conformance"), root.path().join("probes.wasm")).unwrap();
    let grant = |grants: Value| {
        let spec = json!({"config": {"additions": true}, "grants": grants});
        let document = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "spec": spec});
        fs::write(root.path().join("probes.yaml"), document.to_string()).unwrap();
    };
    grant(json!({}));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let admin = format!("--admin-addr={address}");
    let session = Process::spawn(
        windlass().args(["dev", &admin, "--controllers=serviceaccount", "--plugins=."]).current_dir(&root),
    );
    let export = session.wait_for_line("export KUBECONFIG=");
    assert!(session.output().contains("childHttp: true"));
    grant(json!({"childHttp": true}));
    let kubectl = |args: &str, input: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("{export}; kubectl {args}")])
            .env("KUBECACHEDIR", root.path().join("cache"))
            .run_with_input(input)
    };

    let service = object(
        "Service",
        "api",
        json!({"spec": {"selector": {"app": "api"}, "ports": [{"port": 80, "targetPort": port}]}}),
    );
    let spec = json!({"case": "call", "args": {"url": "http://api.default.svc/health?deep=1", "service": service}});
    let probe =
        json!({"apiVersion": "conformance.example.com/v1", "kind": "Probe", "metadata": {"name": "a"}, "spec": spec});
    session.until("the CRD", || kubectl("apply -f-", &probe.to_string()).code == Some(0));
    session.until("the answer", || {
        kubectl("get probe a -o jsonpath={.status.result.body}", "").stdout == "GET /health?deep=1 HTTP/1.1"
    });

    let run = |args: &[&str]| windlass().args(args).current_dir(&root).run().success();
    assert!(run(&["explain", "probe/a", &admin, "--record=pass.json"]).contains("GET http://api.default.svc/health"));
    session.signal(Signal::INT);
    assert!(session.wait().success());
    assert!(run(&["replay", "pass.json"]).contains("The response is the same, byte for byte."));
}
