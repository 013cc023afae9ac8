//! `windlass dev`, and with it the demo.

use std::fs;
use std::path::Path;
use std::process::Command;
use windlass_e2e::*;

/// With a kubeconfig that must be neither read nor written.
fn dev(dir: &Path) -> Command {
    fs::create_dir_all(dir.join("tmp")).unwrap();
    fs::write(dir.join("kubeconfig"), "not yaml: [").unwrap();
    let mut command = windlass();
    command.args(["dev", "--admin-addr=127.0.0.1:0"]).current_dir(dir);
    command.env("KUBECONFIG", dir.join("kubeconfig")).env("TMPDIR", dir.join("tmp"));
    command
}

#[track_caller]
fn assert_left_nothing(dir: &Path) {
    assert_eq!(fs::read_to_string(dir.join("kubeconfig")).unwrap(), "not yaml: [");
    assert_eq!(fs::read_dir(dir.join("tmp")).unwrap().count(), 0);
}

#[test]
fn the_demo_ends_with_myapp_ready_on_simulated_pods() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("plugins")).unwrap();
    fs::copy(guest("myapp"), dir.path().join("plugins/myapp.wasm")).unwrap();
    fs::copy(guest("node-sim"), dir.path().join("node-sim.wasm")).unwrap();
    fs::copy(repository().join("plugins/node-sim/plugin.yaml"), dir.path().join("node-sim.yaml")).unwrap();
    let mut command = dev(dir.path());
    command.args(["--plugins=plugins", "--node-sim=node-sim.wasm", "--", "sh", "-c", r#""$0" && exit 7"#]);

    let demo = Process::spawn(command.arg(repository().join("plugins/myapp/demo.sh")));

    assert_eq!(demo.wait().code(), Some(7));
    let output = demo.output();
    let rows: Vec<_> = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let count =
        |start: &str, part: &str| rows.iter().filter(|row| row.starts_with(start) && row.contains(part)).count();
    assert_eq!(count("deployment.apps/my-awesome-app-deployment", " 3/3 "), 1);
    assert_eq!(count("service/my-awesome-app-service", " 80/TCP "), 1);
    assert_eq!(count("pod/my-awesome-app-deployment-", " 1/1 Running "), 3);
    assert_eq!(count("my-awesome-app", " nginx:latest 3 3 True"), 1);
    assert_eq!(count("Pods are simulated", ""), 1);
    assert_left_nothing(dir.path());
}

#[test]
fn without_the_simulator_it_says_so_and_ctrl_c_cleans_up() {
    let dir = tempfile::tempdir().unwrap();
    // A copy with nothing beside it.
    let alone = dir.path().join("windlass");
    Command::new("cp").arg(windlass_bin()).arg(&alone).run().success();
    let usual = dev(dir.path());
    let mut command = Command::new(alone);
    command.args(usual.get_args()).envs(usual.get_envs().filter_map(|(key, value)| Some((key, value?))));
    // Loopback must bypass the user's proxy. This one never answers, so the tools are fetched first.
    windlass().args(["tool", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]).run().success();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    command.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())).env("NO_PROXY", "");
    fs::create_dir(dir.path().join("plugins")).unwrap();
    fs::copy(guest("myapp"), dir.path().join("plugins/myapp.wasm")).unwrap();

    let session = Process::spawn(command.arg("--plugins").arg(dir.path().join("plugins")));

    session.wait_for_line("Pods stay Pending");
    let script = format!("{}; kubectl get myapps,nodes -o json", session.wait_for_line("export KUBECONFIG="));
    let listed = Command::new("sh").args(["-c", &script]).env("KUBECACHEDIR", dir.path().join("cache")).run().json();
    assert_eq!(listed["items"], json!([]));
    session.signal(Signal::INT);
    assert!(session.wait().success());
    assert_left_nothing(dir.path());
}
