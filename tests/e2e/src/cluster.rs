//! Control planes and the namespaces that keep tests apart on them.

use crate::audit::AuditLog;
use crate::{Api, AuditedRequest, HostBuilder, Proxy, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

const USERS: usize = 1000;

/// A control plane with no kubelet. It stops with its last handle, or with the test binary.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    api: Api,
    token_suffix: String,
    launcher: Mutex<Launcher>,
    audit: Option<Mutex<AuditLog>>,
    next_id: AtomicUsize,
}

struct Launcher {
    child: Child,
    replies: BufReader<ChildStdout>,
    description: Value,
    controllers: Option<String>,
    crds_known_to_collector: Vec<String>,
}

impl Launcher {
    fn read_reply(&mut self) {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        self.description = serde_json::from_str(&line).expect("the control plane runs; its error is above");
    }

    fn command(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.read_reply();
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // Waiting closes its input, which tells it to stop.
        let _ = self.child.wait();
    }
}

#[must_use]
pub struct ClusterBuilder {
    controllers: Option<String>,
    audit: bool,
    args: Vec<String>,
    programs: Option<PathBuf>,
}

impl ClusterBuilder {
    /// Runs kube-controller-manager with this `--controllers` list, and `serviceaccount`.
    pub fn controllers(mut self, list: &str) -> Self {
        self.controllers = Some(list.to_owned());
        self
    }

    /// One with which the API server can stream lists. `make current-etcd` builds it.
    pub fn with_current_etcd(mut self) -> Self {
        self.programs = Some(crate::paths::target_dir().join("versions/current"));
        self
    }

    pub fn scheduler(mut self) -> Self {
        self.args.push("--scheduler".into());
        self
    }

    pub fn api_server_arg(mut self, flag: &str) -> Self {
        self.args.push(format!("--apiserver-arg={flag}"));
        self
    }

    pub fn controller_manager_arg(mut self, flag: &str) -> Self {
        self.args.push(format!("--controller-manager-arg={flag}"));
        self
    }

    /// For benchmarks, where logging would load the server.
    pub fn without_audit(mut self) -> Self {
        self.audit = false;
        self
    }

    pub fn start(self) -> Cluster {
        let mut command = crate::windlass();
        command.args(["control-plane", &format!("--users={USERS}")]).args(self.args);
        command.envs(self.programs.map(|folder| ("KUBEBUILDER_ASSETS", folder)));
        command.args(self.audit.then_some("--audit"));
        command.args(self.controllers.iter().map(|list| format!("--controllers={list}")));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut launcher = Launcher {
            replies: BufReader::new(child.stdout.take().unwrap()),
            child,
            description: Value::Null,
            controllers: self.controllers,
            crds_known_to_collector: Vec::new(),
        };
        launcher.read_reply();
        let [url, dir, token_suffix] =
            ["url", "dir", "tokenSuffix"].map(|key| launcher.description[key].as_str().unwrap().to_owned());
        Cluster(Arc::new(Inner {
            audit: self.audit.then(|| Mutex::new(AuditLog::open(&Path::new(&dir).join("audit.log")))),
            api: Api::connect(url, format!("admin{token_suffix}"), dir.into()),
            token_suffix,
            launcher: Mutex::new(launcher),
            next_id: AtomicUsize::new(0),
        }))
    }
}

impl Cluster {
    /// This test binary's common control plane. Of the built-in controllers, it runs only the garbage
    /// collector and those for namespaces and ServiceAccounts.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> =
            LazyLock::new(|| Cluster::builder().controllers("garbagecollector,namespace").start());
        &SHARED
    }

    /// etcd and an API server with an audit log, and whatever else is asked for.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder { controllers: None, audit: true, args: Vec::new(), programs: None }
    }

    /// A new namespace, with a name that starts with `prefix` and a default ServiceAccount.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> Namespace {
        let name = format!("{prefix}-{}", self.next_id());
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let api = self.in_namespace(&name);
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        // The controller-manager may get there first.
        if let Err(error) = api.try_create(&account) {
            assert_eq!(error.code, 409, "{error:?}");
        }
        Namespace { name, cluster: self.clone(), api }
    }

    /// A host that watches every namespace.
    pub fn host(&self) -> HostBuilder {
        HostBuilder::new(self.clone())
    }

    /// A new fault-injecting proxy in front of the API server.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.connection.clone())
    }

    pub fn url(&self) -> &str {
        &self.connection.url
    }

    /// The folder with `ca.crt` and each component's log.
    pub fn dir(&self) -> &Path {
        &self.connection.dir
    }

    /// The process id of `etcd`, `kube-apiserver`, `kube-controller-manager` or `kube-scheduler`.
    #[track_caller]
    pub fn pid(&self, component: &str) -> u32 {
        self.0.launcher.lock().description["pids"][component].as_u64().expect("the component runs") as u32
    }

    /// The name and token of an administrator whom nobody has used yet.
    pub fn new_user(&self) -> (String, String) {
        let id = self.next_id();
        assert!(id < USERS, "this control plane has run out of users");
        (format!("user-{id}"), format!("user-{id}{}", self.0.token_suffix))
    }

    /// Writes a kubeconfig for `token`, such as a ServiceAccount's. `url` is [`Cluster::url`] or [`Proxy::url`].
    pub fn kubeconfig_for(&self, url: &str, token: &str) -> PathBuf {
        let mut config: Value = serde_json::from_slice(&std::fs::read(self.kubeconfig()).unwrap()).unwrap();
        config["clusters"][0]["cluster"]["server"] = url.into();
        config["users"][0]["user"]["token"] = token.into();
        let (file, path) = tempfile::NamedTempFile::with_prefix_in("kubeconfig-", self.dir()).unwrap().keep().unwrap();
        serde_json::to_writer(file, &config).unwrap();
        path
    }

    /// Every request by this user so far, in order. The controller-manager's user is `kube-controller-manager`.
    #[track_caller]
    pub fn requests_by(&self, user: &str) -> Vec<AuditedRequest> {
        let audit = self.0.audit.as_ref().expect("the audit log is on");
        eventually("the audit log to catch up", || audit.lock().requests_by(user))
    }

    /// SIGKILL. Only for a private control plane.
    pub fn stop_api_server(&self) {
        self.0.launcher.lock().command("stop-apiserver");
        if let Some(audit) = &self.0.audit {
            audit.lock().abandon_unfinished();
        }
    }

    pub fn start_api_server(&self) {
        self.0.launcher.lock().command("start-apiserver");
    }

    /// Stops the API server and etcd while `act` works on etcd's data folder. Only for a private control plane.
    pub fn with_etcd_stopped(&self, act: impl FnOnce(&Path)) {
        self.stop_api_server();
        self.0.launcher.lock().command("stop-etcd");
        act(&self.dir().join("etcd-data"));
        self.0.launcher.lock().command("start-etcd");
        self.start_api_server();
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Starts kube-controller-manager afresh with this `--controllers` list.
    pub fn start_controllers(&self, list: &str) {
        let mut launcher = self.0.launcher.lock();
        launcher.command(&format!("start-controllers {list}"));
        launcher.controllers = Some(list.to_owned());
    }

    pub fn stop_controllers(&self) {
        let mut launcher = self.0.launcher.lock();
        launcher.command("stop-controllers");
        launcher.controllers = None;
    }

    /// Makes the garbage collector cover the CRDs that exist now, by restarting it if any is new to it.
    #[track_caller]
    pub fn sync_garbage_collector(&self) {
        let mut launcher = self.0.launcher.lock();
        let crds = self.list("CustomResourceDefinition");
        let established = crds.iter().filter(|crd| crate::condition(crd, "Established")["status"] == "True");
        let crds: Vec<_> = established.map(|crd| crate::uid_of(crd).to_owned()).collect();
        if !crds.iter().all(|crd| launcher.crds_known_to_collector.contains(crd)) {
            let list = launcher.controllers.clone().expect("the controller-manager runs");
            launcher.command(&format!("start-controllers {list}"));
            launcher.crds_known_to_collector = crds;
        }
    }

    fn next_id(&self) -> usize {
        self.0.next_id.fetch_add(1, Ordering::Relaxed)
    }
}

/// The `default` namespace, and cluster-scoped kinds.
impl Deref for Cluster {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.0.api
    }
}

/// One test's namespace. It is left in place afterwards, since deleting one is slow.
#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub cluster: Cluster,
    api: Api,
}

impl Namespace {
    /// A host that watches only this namespace.
    pub fn host(&self) -> HostBuilder {
        self.cluster.host().namespace(&self.name)
    }
}

impl Deref for Namespace {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}
