//! The imported plugin, in each of the ways that its hook can run.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{LazyLock, OnceLock},
};
use tempfile::TempDir;
use windlass_e2e::*;

pub fn file(name: &str) -> PathBuf {
    repository().join("tests/e2e/tests/metacontroller/hooks").join(name)
}

pub fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::builder().start();
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&fs::read_to_string(file("controllers.yaml")).unwrap()).unwrap();
        let crd = cluster.apply(&documents[0]);
        cluster.wait_for("CustomResourceDefinition", name_of(&crd), |crd| has_condition(crd, "Established", "True"));
        cluster.start_controllers("garbagecollector");
        cluster
    });
    &CLUSTER
}

pub fn import() -> Command {
    let mut command = windlass();
    command.args(["import", "metacontroller"]);
    command
}

#[derive(Clone, Copy)]
pub enum Hook {
    Python,
    JavaScript,
    Webhook,
}

/// A namespace, and a plugin that is ready to run in it.
pub struct Zoo {
    pub ns: Namespace,
    folder: TempDir,
    server: OnceLock<Process>,
}

impl Zoo {
    pub fn new(hook: Hook) -> Self {
        let zoo =
            Self { ns: cluster().namespace("zoo"), folder: tempfile::tempdir().unwrap(), server: OnceLock::new() };
        let mut command = import();
        match hook {
            Hook::Python => command.arg("--hook").arg(file("hook.py")),
            Hook::JavaScript => command.arg("--hook").arg(file("hook.js")),
            Hook::Webhook => command.arg("--related=v1/secrets").arg("-f").arg(zoo.serve()),
        };
        if zoo.server.get().is_none() {
            command.arg("--env=ZOO=city").arg("-f").arg(file("controllers.yaml"));
        }
        command.arg("-o").arg(zoo.folder.path().join("plugins/zoo.wasm")).run().success();
        zoo
    }

    /// Starts the Python hook as a server that wants a token. Returns the file of the controllers that call it.
    fn serve(&self) -> PathBuf {
        let (port_file, controllers) = (self.folder.path().join("port"), self.folder.path().join("controllers.yaml"));
        let mut python = Command::new("python3");
        python
            .arg(file("hook.py"))
            .env("PORT_FILE", &port_file)
            .envs([("ZOO", "city"), ("AUTHORIZATION", "Bearer t0k")]);
        self.server.get_or_init(|| Process::spawn(&mut python));
        let port: u16 = eventually("the hook's port", || fs::read_to_string(&port_file).ok()?.parse().ok());
        self.ns.create(&stage::object("Secret", "token", json!({"stringData": {"token": "t0k"}})));
        let authorization = json!({"secretRef": {"namespace": self.ns.name, "name": "token", "key": "token"}});
        let endpoints = json!([{"host": "hooks.zoo", "authorization": authorization}]);
        let text = fs::read_to_string(file("controllers.yaml")).unwrap();
        let text = text.replace("\n  hooks:", &format!("\n  endpointConfigs: {endpoints}\n  hooks:"));
        fs::write(&controllers, text.replace("hooks.zoo", &format!("127.0.0.1:{port}"))).unwrap();
        controllers
    }

    pub fn start(&self) -> Host {
        self.ns.host().plugin_dir(&self.folder.path().join("plugins")).start()
    }

    pub fn flock(&self, metadata: Value, count: u32) -> Value {
        let spec = json!({"image": "old", "text": "one", "count": count});
        self.ns.create(&json!({"apiVersion": "zoo.test/v1", "kind": "Flock", "metadata": metadata, "spec": spec}))
    }

    /// A parent of the decorator.
    pub fn template(&self, name: &str, finalizers: &[&str]) -> Value {
        let metadata = json!({"name": name, "annotations": {"tag": "yes"}, "finalizers": finalizers});
        let template = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
        self.ns.create(&json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}))
    }

    /// Makes a Pod pass the controller's status check.
    pub fn feed(&self, pod: &str) {
        let status = json!({"status": {"conditions": [{"type": "Fed", "status": "True"}]}});
        self.ns.patch("Pod", &format!("{pod}/status"), &status);
    }

    pub fn images(&self) -> Value {
        self.ns.list("Pod").iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
    }
}
