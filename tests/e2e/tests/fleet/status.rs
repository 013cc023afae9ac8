use crate::fixtures::*;

#[test]
fn unhealthy_parents_are_grouped_by_cause_with_the_worst_first_and_each_is_counted_once() {
    let stage = start("status", &managing(&["Deployment", "Secret"]));
    let status = |args: &[&str]| stage.host.command(&[&["status"], args].concat()).run();
    stage.settle("fine", json!({}));
    assert_eq!(status(&["--unhealthy"]).success(), "All plugins and parents are healthy.\n");
    assert_has(&status(&[]).success(), &["puppet  0.1.0    running  1 ready"]);

    stage.show("waits", json!({"children": [workload("Deployment", "web", "image", 1)]}));
    (0..3)
        .for_each(|index| drop(stage.show(&format!("f{index}"), ending("retry", "NoLicence", "ask \u{1b}[2J again"))));
    (0..20).for_each(|index| drop(stage.show(&format!("s{index:02}"), ending("stalled", "BadSize", "too large"))));
    let secret = object("Secret", "key", json!({"stringData": {"password": "correct-horse"}}));
    stage.show(
        "leaks",
        merged(ending("stalled", "BadLogin", "correct-horse was refused"), json!({"children": [secret]})),
    );
    stage.create(&object("Show", "rests", json!({"metadata": {"annotations": {"windlass.dev/paused": "true"}}})));
    let counts = json!({"stalled": 21, "failing": 3, "reconciling": 1, "paused": 1, "ready": 1});
    eventually("the counts", || status(&["puppet", "-o", "json"]).json()["plugins"][0]["parents"] == counts);

    let unhealthy = status(&["--unhealthy"]);
    let causes = Vec::from_iter(unhealthy.stdout.lines().filter_map(|line| line.strip_prefix("  ")));
    let causes = Vec::from_iter(causes.iter().map(|line| line.replace(&stage.name, "ns")));
    assert_eq!(
        (unhealthy.code, &causes[..3]),
        (
            Some(1),
            &[
                "20 stalled  BadSize (Show ns/s00, Show ns/s01, Show ns/s02, 17 more): too large",
                "1 stalled  BadLogin (Show ns/leaks): <withheld> was refused",
                "3 failing  NoLicence (Show ns/f0, Show ns/f1, Show ns/f2): ask \\u{1b}[2J again",
            ]
            .map(String::from)[..]
        )
    );
    assert_has(&causes[3], &["1 reconciling  WaitingForChildren (Show ns/waits): Deployment web"]);
    let metrics = stage.host.metrics();
    for (state, count) in counts.as_object().unwrap() {
        assert_eq!(json!(metrics.sum("windlass_parents", &[("controller", "main"), ("state", state)]) as u64), *count);
    }

    stage.kubectl(&["delete", "shows.puppet.example.com", "--all", "--wait=false"]);
    eventually("no parent to be counted", || stage.host.metrics().sum("windlass_parents", &[]) == 0.0);
    stage.host.put_file("broken.wasm", "not a component");
    stage.host.wait_for_plugin("broken", |plugin| plugin["state"] == "failed");
    assert_eq!((status(&["--unhealthy"]).code, status(&["puppet", "--unhealthy"]).code), (Some(1), Some(0)));
    assert_has(&status(&["nobody"]).failure(2), &["no plugin named \"nobody\""]);
}

#[test]
fn a_long_command_prints_plain_lines_where_there_is_no_terminal() {
    let stage = start("progress", &managing(&[]));
    stage.host.freeze();
    let uninstall = Process::spawn(&mut stage.host.command(&["uninstall", "puppet"]));
    assert_eq!(uninstall.wait_for_line("Releasing"), "Releasing the parents of puppet...");
    stage.host.thaw();
    assert!(uninstall.wait().success() && !uninstall.output().contains(['\r', '\u{1b}']));
}

#[test]
fn a_host_that_has_lost_the_api_server_is_not_called_healthy() {
    let proxy = plane().proxy();
    let stage = Stage::custom(plane().namespace("cut-off"), &managing(&[]), |host| host.proxy(&proxy));
    stage.settle("a", json!({}));
    let status = || stage.host.command(&["status", "--unhealthy"]).run();
    status().success();
    drop(proxy);
    assert_has(
        &eventually("the doubt", || Some(status()).filter(|ended| ended.code == Some(1))).stdout,
        &["may be out of date"],
    );
}
