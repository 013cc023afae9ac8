//! What this suite's files share.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::LazyLock;
use std::thread::spawn;
use tempfile::TempDir;
pub use windlass_e2e::stage::*;

/// There is no Pod network, so its API server reaches Pods through a tunnel that leads to the same port on loopback.
pub fn plane() -> &'static Cluster {
    static PLANE: LazyLock<Cluster> = LazyLock::new(|| {
        let dir = TempDir::with_prefix("windlass-egress-").unwrap();
        let (socket, config) = (dir.path().join("socket"), dir.path().join("egress.json"));
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(&config, egress.to_string()).unwrap();
        let listener = UnixListener::bind(&socket).unwrap();
        spawn(move || {
            let _kept = dir;
            listener.incoming().flatten().for_each(|stream| drop(spawn(move || tunnel(stream))));
        });
        let cluster =
            Cluster::builder().api_server_arg(&format!("--egress-selector-config-file={}", config.display())).start();
        drop(Stage::custom(cluster.namespace("crds"), &puppet(json!({})), |host| host));
        cluster
    });
    &PLANE
}

fn tunnel(mut server: UnixStream) -> Option<()> {
    let head = BufReader::new(&server).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let port: u16 = Vec::from_iter(head).first()?.split(' ').nth(1)?.rsplit(':').next()?.parse().ok()?;
    let mut pod = TcpStream::connect(("127.0.0.1", port)).ok()?;
    server.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
    let (mut from_server, mut to_pod) = (server.try_clone().ok()?, pod.try_clone().ok()?);
    spawn(move || (copy(&mut from_server, &mut to_pod), to_pod.shutdown(Shutdown::Both)));
    let _ = copy(&mut pod, &mut server);
    server.shutdown(Shutdown::Both).ok()
}

pub fn start(prefix: &str, spec: &Value) -> Stage {
    Stage::custom(plane().namespace(prefix), spec, |host| host)
}

pub fn ending(outcome: &str, reason: &str, message: &str) -> Value {
    json!({"outcome": {outcome: {"reason": reason, "message": message}}})
}

/// A version that gives every parent this many ConfigMaps.
pub fn with_pages(count: usize) -> Value {
    let page = |number| config_map(&format!("${{/parent/metadata/name}}-{number}"), "text");
    let script = json!({"children": Vec::from_iter((0..count).map(page))});
    merged(managing(&["ConfigMap"]), json!({"config": {"script": script}, "upgrade": {"pause": "0s"}}))
}

/// A command that has only this kubeconfig.
pub fn with_kubeconfig(kubeconfig: &std::path::Path, args: &[&str]) -> Command {
    let mut command = windlass();
    command.args(args).arg("--kubeconfig").arg(kubeconfig);
    command
}
