use crate::*;

#[test]
fn diff_reads_a_role_and_names_the_change_that_it_does_not_send() {
    let setup = Setup::new("role-diff");
    setup.create(ROLE, json!({}), role_spec());
    setup.wait_until(ROLE, "Ready");
    setup.host.terminate();
    setup.aws.take_changes();
    let diff = |code| {
        let mut command = windlass();
        command.arg("diff").arg(setup.host.plugin_dir().join("aws.wasm")).args(["-o", "json"]);
        command.args(["--namespaces", setup.name(), "--state-namespace", setup.host.state_namespace()]);
        command.envs([("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")]);
        let finished = command.arg("--kubeconfig").arg(setup.host.kubeconfig()).run();
        assert_eq!(finished.code, Some(code), "{finished:?}");
        finished.stdout.parse::<Value>().unwrap()
    };

    let reads = setup.aws.times_of("GetRolePolicy").len();
    assert_eq!(diff(0)["summary"]["parents"], 1);
    assert!(setup.aws.times_of("GetRolePolicy").len() > reads);

    setup.iam("PutRolePolicy", &[("PolicyName", "stray"), ("PolicyDocument", &policy("*"))]);
    assert_eq!(diff(1)["skippedRequests"], json!([format!("POST {}/ (DeleteRolePolicy)", setup.aws.url)]));
    setup.ns.delete(ROLE, "it");
    diff(1);
    assert_eq!(setup.aws.take_changes(), [""; 0]);
}
