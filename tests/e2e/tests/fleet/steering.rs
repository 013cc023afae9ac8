use crate::fixtures::*;

fn is_paused(show: &Value) -> bool {
    show["metadata"]["annotations"]["windlass.dev/paused"] == "true"
}

#[test]
fn parents_are_paused_and_resumed_by_name_by_selector_and_by_plugin() {
    let parent = kind_with("Show", json!({"labelSelector": {"matchLabels": {"ours": "yes"}}}));
    let stage = start("pause", &puppet(json!({"parent": parent})));
    for (name, team, ours) in [("a", "red", "yes"), ("b", "red", "yes"), ("c", "blue", "yes"), ("other", "none", "no")]
    {
        stage.create(&labelled(json!({"team": team, "ours": ours}), object("Show", name, json!({"spec": {}}))));
    }
    let run = |args: &[&str]| with_kubeconfig(&stage.kubeconfig(), args).args(["-n", &stage.name]).run();
    let paused = || {
        Vec::from_iter(stage.list("Show").iter().filter(|show| is_paused(show)).map(|show| name_of(show).to_owned()))
    };

    assert_eq!(run(&["pause", "SHOW/a"]).success(), format!("Show {}/a paused\n", stage.name));
    stage.wait_for_reason("a", "Paused");
    assert_has(&run(&["rerun", "show/a"]).failure(2), &["it is paused"]);
    run(&["pause", "shows.v1.puppet.example.com", "-l", "team in (blue, green)"]).success();
    assert_eq!(paused(), ["a", "c"]);
    assert_has(&run(&["resume", "show", "missing", "a"]).failure(2), &["missing", "1 could not be resumed"]);
    stage.wait_for_reason("a", "Reconciled");

    let by_plugin = ["--plugin", "puppet", "--admin-addr", stage.host.admin_addr()];
    run(&[&["pause"], &by_plugin[..]].concat()).success();
    assert_eq!(paused(), ["a", "b", "c"]);
    run(&[&["resume", "-l", "team=red"], &by_plugin[..]].concat()).success();
    for refused in
        [&["pause", "shows"][..], &["pause", "shows", "-l", ""], &["pause", "show/../b"], &["pause", "nothing/a"]]
    {
        run(refused).failure(2);
    }
    assert_eq!(paused(), ["c"]);
}

#[test]
fn a_rerun_is_one_pass_that_the_guest_cannot_tell_from_another_and_kinds_have_short_names() {
    let parent = kind_with("ConfigMap", json!({"labelSelector": {"matchLabels": {"role": "parent"}}}));
    let copy = object("Secret", "copy", json!({"metadata": {"annotations": {"$get": "/parent/metadata/annotations"}}}));
    let spec = puppet(json!({"parent": parent, "children": [kind("Secret")]}));
    let spec = merged(spec, json!({"config": {"script": {"children": [copy]}}}));
    let stage = start("rerun", &granted(spec, json!({"rules": [rule("", "configmaps", &["get", "list"])]})));
    stage.create(&labelled(json!({"role": "parent"}), config_map("settings", "1")));
    stage.wait_for("Secret", "copy", |_| true);
    stage.take_writes();
    let passes = stage.host.passes();

    with_kubeconfig(&stage.kubeconfig(), &["rerun", "CM/settings", "-n", &stage.name]).run().success();
    eventually("a pass", || stage.host.passes() > passes);
    assert_eq!((stage.take_writes(), stage.host.passes()), (vec![], passes + 1));
    for command in [&["explain", "cm/settings"][..], &["adopt", "Cm/settings", "--dry-run"]] {
        assert_has(&stage.host.command(command).run().success(), &["ConfigMap", "/settings"]);
    }
}
