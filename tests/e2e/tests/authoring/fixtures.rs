//! Input for the scripted guest, and ways to run the commands on it.

use std::fs;
use tempfile::TempDir;
use windlass_e2e::*;

pub const API_VERSION: &str = "authoring.example.com/v1";

pub fn config_maps() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap"})
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A Plugin document's spec, for one controller of Shows. Its children are ConfigMaps unless `controller` says otherwise.
pub fn spec(controller: Value) -> Value {
    let parent = json!({"apiVersion": API_VERSION, "kind": "Show"});
    let controller = with(json!({"name": "main", "parent": parent, "children": [config_maps()]}), controller);
    json!({"config": {"kinds": [parent], "manifest": {"controllers": [controller]}}})
}

pub fn plugin(spec: Value) -> Value {
    json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "spec": spec})
}

pub fn case(spec: Value) -> Value {
    json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Case", "spec": spec})
}

pub fn show(name: &str, script: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "Show", "metadata": {"name": name}, "spec": script})
}

pub fn config_map(name: &str, data: Value) -> Value {
    with(config_maps(), json!({"metadata": {"name": name}, "data": data}))
}

pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

pub fn render(plugin: &str, input: &str) -> Finished {
    windlass().arg("render").arg(guest(plugin)).args(["-f", "-", "-o", "json"]).run_with_input(input)
}

#[track_caller]
pub fn items(finished: Finished) -> Vec<Value> {
    let list = finished.json();
    assert_eq!((&list["apiVersion"], &list["kind"]), (&json!("v1"), &json!("List")));
    list["items"].as_array().unwrap().clone()
}

/// A folder with the one case `tests/a.yaml`.
pub struct Project {
    pub dir: TempDir,
    guest: &'static str,
}

impl Project {
    pub fn new(guest: &'static str, input: &str) -> Self {
        let project = Self { dir: TempDir::new().unwrap(), guest };
        fs::create_dir(project.dir.path().join("tests")).unwrap();
        project.write("tests/a.yaml", input);
        project
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.path().join(file), text).unwrap();
    }

    pub fn test(&self, args: &[&str]) -> Finished {
        windlass().arg("test").arg(self.dir.path()).arg("--plugin").arg(guest(self.guest)).args(args).run()
    }

    /// Accepts the case's result, and returns it.
    #[track_caller]
    pub fn result(&self) -> String {
        self.test(&["--update"]).success();
        fs::read_to_string(self.dir.path().join("tests/a.expected.yaml")).unwrap()
    }

    /// The report of a case that not even `--update` accepts.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let finished = self.test(&["--update"]);
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert!(!self.dir.path().join("tests/a.expected.yaml").exists());
        finished.stdout
    }
}

/// The lines under each `writes:` of a result.
pub fn writes(result: &str) -> Vec<Vec<&str>> {
    let stages = result.split("---\n").map(|stage| stage.lines().skip_while(|line| *line != "writes:").skip(1));
    stages.map(|lines| lines.map_while(|line| line.strip_prefix("- ")).collect()).collect()
}
