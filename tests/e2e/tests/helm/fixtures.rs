//! What this suite's files share.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};
use tempfile::TempDir;
use windlass_e2e::stage::*;

pub const VERSION: &str = "charts.example.com/v1";
const CHARTS: [(&str, &str); 3] = [("shop", "Shop"), ("vault", "Vault"), ("ledger", "Ledger")];

pub fn chart(name: &str) -> PathBuf {
    repository().join("tests/charts").join(name)
}

/// A copy of a chart, to edit.
pub fn copy_of(name: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    Command::new("cp").arg("-r").arg(chart(name).join(".")).arg(copy.path()).run().success();
    copy
}

pub fn edit(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(file, text.replacen(old, new, 1)).unwrap();
}

/// Into `folder`, under the kind's name in lower case.
pub fn import(chart: impl AsRef<std::ffi::OsStr>, kind: &str, folder: &Path) -> Command {
    let mut command = windlass();
    command.args(["import", "helm"]).arg(chart).args(["--api-version", VERSION, "--kind", kind, "-o"]);
    command.arg(folder.join(format!("{}.wasm", kind.to_lowercase())));
    command
}

/// The folder with the plugin of each chart.
pub fn imported() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("helm");
        let _ = fs::remove_dir_all(&folder);
        for (name, kind) in CHARTS {
            import(chart(name), kind, &folder).run().success();
        }
        folder
    });
    &FOLDER
}

/// The CRDs exist before the garbage collector starts, which would take half a minute to find them.
pub fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let plugins = imported();
        let cluster = Cluster::builder().start();
        drop(cluster.host().plugin_dir(plugins).start());
        cluster.start_controllers("garbagecollector");
        cluster
    });
    &CLUSTER
}

/// A namespace with a host of its own for one chart, whose release is named `a`.
pub struct Site {
    pub ns: Namespace,
    pub host: Host,
    kind: &'static str,
    home: TempDir,
}

impl std::ops::Deref for Site {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.ns
    }
}

impl Site {
    pub fn start(prefix: &str, kind: &'static str) -> Self {
        let ns = cluster().namespace(prefix);
        let host = ["wasm", "yaml"].into_iter().fold(ns.host(), |host, extension| {
            let name = format!("{}.{extension}", kind.to_lowercase());
            host.file(&name, fs::read(imported().join(&name)).unwrap())
        });
        Self { host: host.start(), ns, kind, home: TempDir::new().unwrap() }
    }

    pub fn release(&self, values: Value) -> Value {
        json!({"apiVersion": VERSION, "kind": self.kind, "metadata": {"name": "a"}, "spec": values})
    }

    /// Returns the message that goes with the reason.
    pub fn set(&self, values: Value, reason: &str) -> String {
        self.apply(&self.release(values));
        let message = wait_for_reason(self, self.kind, "a", reason);
        self.host.wait_until_at_rest();
        message
    }

    pub fn status(&self) -> Value {
        self.get(self.kind, "a")["status"].take()
    }

    pub fn renders(&self) -> usize {
        self.host.logs().iter().filter(|line| line.to_string().contains("rendering the chart")).count()
    }

    pub fn helm(&self, args: &[&str]) -> Command {
        let mut helm = tool("helm");
        helm.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.home.path()).args(args).args(["-n", &self.name]);
        helm
    }

    /// The data of the chart's Secrets.
    pub fn secrets(&self) -> Value {
        let secrets = self.list("Secret").into_iter().filter(|secret| secret["type"] == "Opaque");
        secrets.map(|secret| (name_of(&secret).to_owned(), secret["data"].clone())).collect()
    }

    #[track_caller]
    pub fn assert_rests_across_a_restart(&mut self) {
        let writes = self.host.writes_of_a_restart();
        assert_eq!((writes, self.renders()), (vec![], 0));
    }
}
