//! What the command says and writes.

use crate::fixtures::{cluster, file, import};
use std::fs;
use windlass_e2e::*;

#[test]
fn a_hook_that_cannot_run_is_refused_and_nothing_is_written() {
    for (name, text, cause) in [
        ("syntax.py", "def (", "SyntaxError"),
        ("setting.py", "import os\nos.environ['REGION']", "REGION"),
        ("idle.js", "const a = 1", "neither exports a function"),
        ("files.js", "require('fs')", "module fs"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        let mut command = import();
        command.current_dir(&folder).args(["--hook", name, "--controller=tag", "-o", "zoo.wasm", "-f"]);
        let error = command.arg(file("controllers.yaml")).run().failure(2);
        assert!(error.contains(cause) && error.contains("without --hook"), "{error}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn a_kind_whose_crd_is_not_given_is_asked_of_the_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(file("controllers.yaml")).unwrap();
    let (_crd, controllers) = text.split_once("---").unwrap();
    let run = |flags: &[&str]| {
        let mut command = import();
        command.current_dir(&folder).args(["-f", "-", "--related=v1/secrets", "-o", "zoo.wasm"]).args(flags);
        command.run_with_input(controllers)
    };
    assert!(run(&[]).failure(2).contains("the kind of flocks of zoo.test/v1 is not known"));
    let printed = run(&["--kubeconfig", cluster().kubeconfig().to_str().unwrap()]).success();
    assert!(printed.contains("flocks/status") && printed.contains("http://hooks.zoo"), "{printed}");
    let inspected = windlass().args(["inspect", "-o", "json"]).arg(folder.path().join("zoo.wasm")).run().json();
    assert_eq!(inspected["manifest"]["controllers"][0]["parent"]["kind"], "Flock");
}
