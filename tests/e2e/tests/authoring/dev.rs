//! `windlass dev PROJECT`.

use std::fs;
use std::process::Command;
use windlass_e2e::*;

#[test]
fn a_save_is_built_and_swapped_in_and_a_broken_one_is_not() {
    let root = tempfile::tempdir().unwrap();
    let project = root.path().join("greeter");
    windlass().args(["new", "--lang", "go"]).arg(&project).run().success();
    let source = fs::read_to_string(project.join("main.go")).unwrap();
    let session =
        Process::spawn(windlass().args(["dev", "--admin-addr=127.0.0.1:0", "greeter"]).current_dir(root.path()));
    let export = session.wait_for_line("export KUBECONFIG=");
    let kubectl = |args: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{export}; kubectl {args}")]).current_dir(&project);
        shell.env("KUBECACHEDIR", root.path().join("cache")).run()
    };
    let wait_for = |message: &str| {
        session.until(message, || kubectl("get configmap hello -o jsonpath={.data.message}").stdout == message);
    };
    kubectl("apply -f example.yaml").success();
    wait_for("Hello, world!");

    fs::write(project.join("main.go"), source.replace("\"Hello, \"", "undeclared")).unwrap();
    session.wait_for_line("the last good build keeps running");
    assert!(session.output().contains("undefined: undeclared"));
    kubectl(r#"patch greeting hello --type merge -p '{"spec": {"name": "moon"}}'"#).success();
    wait_for("Hello, moon!");

    fs::write(project.join("main.go"), source.replace("Hello, ", "Ahoy, ")).unwrap();
    wait_for("Ahoy, moon!");
    assert_eq!(session.output().matches("Rebuilt").count(), 1);

    fs::write(project.join("plugin.yaml"), "kind: Plugin\napiVersion: windlass.dev/v1alpha1\nspec: {grnats: {}}")
        .unwrap();
    session.wait_for_line("grnats");
    session.signal(Signal::INT);
    assert!(session.wait().success());
}
