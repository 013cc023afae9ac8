//! `windlass dev PROJECT`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

struct Session {
    process: Process,
    root: TempDir,
    export: String,
}

impl Session {
    /// Runs a new project with its example applied.
    fn start(language: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        windlass().args(["new", "--lang", language, "greeter"]).current_dir(root.path()).run().success();
        let process =
            Process::spawn(windlass().args(["dev", "--admin-addr=127.0.0.1:0", "greeter"]).current_dir(root.path()));
        // The first build installs the toolchain, and compiles an interpreter.
        eventually_within(5 * DEADLINE, "the build", || {
            process.output().contains("KUBECONFIG=") || process.exit_status().is_some()
        });
        let session = Self { export: process.wait_for_line("export KUBECONFIG="), process, root };
        session.kubectl("apply -f example.yaml").success();
        session.wait_for("Hello, world!");
        session
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root.path().join("greeter").join(name)
    }

    fn kubectl(&self, args: &str) -> Finished {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{}; kubectl {args}", self.export)]).current_dir(self.file(""));
        shell.env("KUBECACHEDIR", self.root.path().join("cache")).run()
    }

    #[track_caller]
    fn wait_for(&self, message: &str) {
        let shown = || self.kubectl("get configmap hello -o jsonpath={.data.message}").stdout;
        self.process.until(message, || shown() == message);
    }
}

#[test]
fn a_python_save_needs_no_compile_and_keeps_its_modules_and_data() {
    let session = Session::start("python");
    let compiles = || session.process.output().matches("compiling").count();
    let (source, compiled) = (fs::read_to_string(session.file("plugin.py")).unwrap(), compiles());

    fs::write(session.file("plugin.py"), source.replace("Hello, ", "Ahoy, ")).unwrap();
    session.wait_for("Ahoy, world!");

    fs::create_dir(session.file("words")).unwrap();
    fs::write(session.file("words/first.txt"), "Salut").unwrap();
    fs::write(session.file("words/__init__.py"), "FIRST = open(__path__[0] + '/first.txt').read()\r\n").unwrap();
    fs::write(session.file("plugin.py"), format!("import words\n{}", source.replace("Hello", "{words.FIRST}")))
        .unwrap();
    session.wait_for("Salut, world!");
    assert_eq!(compiles(), compiled);

    fs::write(session.file("words/__init__.py"), "raise ValueError('no word')").unwrap();
    session.process.wait_for_line("words/__init__.py:1: ValueError: no word");
    session.kubectl(r#"patch greeting hello --type merge -p '{"spec": {"name": "moon"}}'"#).success();
    session.wait_for("Salut, moon!");
    session.process.signal(Signal::INT);
    assert!(session.process.wait().success());
}

#[test]
fn a_save_is_built_and_swapped_in_and_a_broken_one_is_not() {
    let session = Session::start("go");
    let source = fs::read_to_string(session.file("main.go")).unwrap();

    fs::write(session.file("main.go"), source.replace("\"Hello, \"", "undeclared")).unwrap();
    session.process.wait_for_line("the last good build keeps running");
    assert!(session.process.output().contains("undefined: undeclared"));
    session.kubectl(r#"patch greeting hello --type merge -p '{"spec": {"name": "moon"}}'"#).success();
    session.wait_for("Hello, moon!");

    fs::write(session.file("main.go"), source.replace("Hello, ", "Ahoy, ")).unwrap();
    session.wait_for("Ahoy, moon!");
    assert_eq!(session.process.output().matches("Rebuilt").count(), 1);

    fs::write(session.file("plugin.yaml"), "kind: Plugin\napiVersion: windlass.dev/v1alpha1\nspec: {grnats: {}}")
        .unwrap();
    session.process.wait_for_line("grnats");
    session.process.signal(Signal::INT);
    assert!(session.process.wait().success());
}
