//! A Go plugin starts each call from the memory that its `init` functions left, unless a call could tell.

use std::fs;
use windlass_e2e::*;

/// Builds the template with this expression as its message. Returns what the build said, and the messages of two calls.
fn messages(imports: &str, top_level: &str, message: &str) -> (String, [String; 2]) {
    let root = tempfile::tempdir().unwrap();
    let (project, wasm) = (root.path().join("greeter"), root.path().join("greeter.wasm"));
    windlass().args(["new", "--lang", "go"]).arg(&project).run().success();
    let source = fs::read_to_string(project.join("main.go")).unwrap();
    let source = source.replace(
        "import \"windlass.dev/windlass\"",
        &format!("import (\"fmt\"; {imports}; \"windlass.dev/windlass\")\n{top_level}"),
    );
    fs::write(
        project.join("main.go"),
        source.replace("\"Hello, \" + greeting.Spec.Name + \"!\"", &format!("fmt.Sprint({message})")),
    )
    .unwrap();
    // A package of the project's own that does not use the SDK.
    fs::create_dir(project.join("dice")).unwrap();
    let dice = "package dice\nimport (\"math/rand/v2\"; \"time\")\nvar Own = rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 1))";
    fs::write(project.join("dice/dice.go"), dice).unwrap();
    let built = windlass().arg("build").arg(&project).arg("-o").arg(&wasm).run();

    let ns = Cluster::shared().namespace("snapshot");
    let _host = ns.host().plugin_file("greeter", &wasm).start();
    let message_of = |name| {
        let spec = json!({"name": "world"});
        ns.create(&json!({"apiVersion": "greeter.example.com/v1alpha1", "kind": "Greeting", "metadata": {"name": name}, "spec": spec}));
        ns.wait_for("ConfigMap", name, |_| true)["data"]["message"].as_str().unwrap().to_owned()
    };
    (built.stderr, ["first", "second"].map(message_of))
}

#[test]
fn init_runs_once_and_each_call_has_its_own_time_and_randomness() {
    let message = r#"once, " ", time.Now().UnixMilli(), " ", rand.Uint64(), " ", secure.Text()"#;
    let imports = r#"secure "crypto/rand"; "math/rand/v2"; "time""#;
    let (said, calls) = messages(imports, "var once = rand.Uint64()", message);
    assert!(!said.contains("note:"), "{said}");
    let [first, second] = calls.each_ref().map(|message| message.split(' ').collect::<Vec<_>>());
    assert_eq!(first[0], second[0]);
    assert!((1..4).all(|part| first[part] != second[part]), "{calls:?}");
}

#[test]
fn an_init_that_makes_a_secret_or_reads_the_time_still_runs_in_every_call() {
    let cases = [
        (r#""crypto/rand""#, "var token = rand.Text()", "token", "draw random bytes"),
        (r#""example.com/greeter/dice""#, "", "dice.Own.Int64()", "read the time"),
    ];
    for (imports, top_level, message, why) in cases {
        let (said, [first, second]) = messages(imports, top_level, message);
        assert_has(&said, &["the init functions will run in every call", why]);
        assert_ne!(first, second);
    }
}
