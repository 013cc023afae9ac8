//! Users with a kubeconfig and the chart's roles, and two replicas that are Pods to the API server.

use crate::{browser::Browser, fixtures::*};
use std::path::{Path, PathBuf};

const PARENTS: usize = 12;

/// A user of the ServiceAccount that has this name.
fn kubeconfig_of(user: &str) -> PathBuf {
    plane().create(&object("ServiceAccount", user, json!({})));
    plane().kubeconfig_for(plane().url(), plane().kubectl(&["create", "token", user]).trim())
}

fn install_chart(state: &Namespace) {
    let subjects = |name| json!([{"kind": "ServiceAccount", "namespace": "default", "name": name}]);
    let users =
        json!({"viewers": subjects("viewer"), "operators": subjects("operator"), "secretReaders": subjects("reader")});
    let mut helm = tool("helm");
    helm.env("KUBECONFIG", plane().kubeconfig()).env("HOME", plane().dir());
    helm.args(["install", "ops", "-n", &state.name]).arg(repository().join("deploy/chart"));
    helm.args(["--set=image.repository=registry.example/windlass", &format!("--set-json=users={users}")])
        .run()
        .success();
}

fn start_replica(ns: &Namespace, state: &Namespace, name: &str) -> Host {
    state.create(&pod(name, "windlass"));
    // Reserved for documentation. The tunnel goes by the port alone.
    state.patch("Pod", &format!("{name}/status"), &json!({"status": {"podIP": "192.0.2.1"}}));
    let host = ns.host().state_namespace(&state.name).arg("--leader-elect");
    let host = host.env("HOSTNAME", name).env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    host.plugin("puppet").document("puppet", &sharded(3)).start()
}

fn sharded(pages: usize) -> Value {
    merged(with_pages(pages), json!({"shards": 2}))
}

fn run(kubeconfig: &Path, args: &[&str]) -> Finished {
    with_kubeconfig(kubeconfig, args).run()
}

#[test]
fn each_role_gets_what_it_is_for_from_whichever_replica_has_it() {
    let (ns, state) = (plane().namespace("laptop"), plane().namespace("ops"));
    install_chart(&state);
    let [viewer, operator, reader, stranger] = ["viewer", "operator", "reader", "stranger"].map(kubeconfig_of);
    let replicas = ["one", "two"].map(|name| start_replica(&ns, &state, name));
    for replica in &replicas {
        replica.wait_for_plugin("puppet", |plugin| ["0 of 2", "1 of 2"].iter().any(|share| plugin["shards"] == *share));
    }
    (0..PARENTS).for_each(|index| drop(ns.create(&object("Show", &format!("p{index}"), json!({"spec": {}})))));
    let parents = || run(&viewer, &["status", "-o", "json"]).json()["plugins"][0]["parents"].take();
    eventually("all to be counted", || parents() == json!({"ready": PARENTS}));
    let shares = replicas.each_ref().map(|replica| replica.metrics().sum("windlass_parents", &[]) as usize);
    assert!(shares[0] + shares[1] == PARENTS && !shares.contains(&0), "{shares:?}");
    for index in 0..PARENTS {
        let name = format!("show/p{index}");
        assert_has(&run(&viewer, &["explain", &name]).success(), &["create ConfigMap"]);
        assert_has(&run(&operator, &["adopt", &name]).success(), &["has nothing to adopt"]);
    }
    let host = format!("--as=system:serviceaccount:{}:ops", state.name);
    assert_eq!(plane().kubectl(&["auth", "can-i", "create", "tokenreviews", &host]).trim(), "yes");

    let file = tempfile::NamedTempFile::new().unwrap();
    let record = ["explain", "show/p0", "--record", file.path().to_str().unwrap(), "--with-secrets"];
    run(&viewer, &record[..4]).success();
    run(&reader, &record).success();
    for user in [&viewer, &operator] {
        assert_has(&run(user, &record).failure(2), &["secret-reader role"]);
    }
    for command in
        [&["status"][..], &["explain", "show/p0"], &["ui", "--port=0"], &["status", "--state-namespace", &state.name]]
    {
        assert_has(&run(&stranger, command).failure(2), &["you may not look for the host"]);
    }

    replicas.iter().for_each(|replica| replica.put_document("puppet", &sharded(1)));
    for replica in &replicas {
        replica.wait_for_plugin("puppet", |plugin| plugin["hold"]["reason"] == "TooManyDeletes");
    }
    for (user, command) in [(&viewer, "approve"), (&viewer, "rollback"), (&viewer, "uninstall"), (&reader, "approve")] {
        assert_has(&run(user, &[command, "puppet"]).failure(2), &["operator role"]);
    }
    the_host_goes_by_the_token_alone(&state, &replicas[0]);
    let ui = Process::spawn(&mut with_kubeconfig(&viewer, &["ui", "--port=0"]));
    let line = ui.wait_for_line("The console is at");
    let browser = Browser::open(&format!("{}#/plugin/puppet", line.split(' ').nth(4).unwrap()));
    browser.wait_for_text(&["12 of 12 parents", "24 deletes"]);
    assert_eq!(ns.list("ConfigMap").len(), 3 * PARENTS);
    run(&operator, &["approve", "puppet"]).success();
    eventually("the roll-out", || ns.list("ConfigMap").len() == PARENTS);

    replicas[1].kill();
    let silent = run(&viewer, &["status", "--unhealthy"]);
    assert_eq!(silent.code, Some(1));
    assert_has(&silent.stdout, &["The replica two-", "does not answer"]);
    eventually("the other to take over", || parents() == json!({"ready": PARENTS}));
    browser.wait_for_text(&["Live", "12 ready"]);

    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(windlass_bin(), folder.path().join("kubectl-windlass")).unwrap();
    let mut kubectl = tool("kubectl");
    kubectl.env("PATH", folder.path()).args(["windlass", "uninstall", "puppet", "--kubeconfig"]).arg(&operator);
    assert_has(&kubectl.run().success(), &["puppet is uninstalled"]);
}

/// As another Pod would ask, or a viewer without the command line.
fn the_host_goes_by_the_token_alone(state: &Namespace, replica: &Host) {
    let token = |account: &str, audience: &str| {
        state.kubectl(&["create", "token", account, "--audience", audience]).trim().to_owned()
    };
    let post = |path: &str, name: &str, value: &str| {
        let request = client_trusting(&std::fs::read(plane().dir().join("ca.crt")).unwrap())
            .post(format!("http://{}{path}", replica.admin_addr()));
        let request =
            request.header("windlass-command", "1").header("x-forwarded-for", "192.0.2.2").header(name, value);
        request.send("{}").unwrap().status().as_u16()
    };
    let viewer = token("windlass-viewer", "windlass.dev/admin");
    assert_eq!(post("/status", "windlass-token", &viewer), 200);
    for path in [
        "/plugins/puppet/approve",
        "/plugins/puppet/rollback",
        "/plugins/puppet/uninstall?seconds=1",
        "/adopt",
        "/record?secrets=true",
    ] {
        assert_eq!(post(path, "windlass-token", &viewer), 403, "{path}");
    }
    for (name, value) in [
        ("windlass-token", token("windlass-operator", "another-audience")),
        ("windlass-token", token("default", "windlass.dev/admin")),
        ("windlass-replica", "two 1 forged".into()),
        ("accept", "*/*".into()),
    ] {
        assert_eq!([post("/status", name, &value), post("/plugins/puppet/approve", name, &value)], [403; 2], "{name}");
    }
}
