//! A `windlass run` process.

use crate::{AuditedRequest, Cluster, Metrics, Process, Proxy, Signal};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How long nothing must happen, to cover an event that is on its way to the host.
const QUIET: Duration = Duration::from_millis(400);

#[must_use]
pub struct HostBuilder {
    cluster: Cluster,
    dir: TempDir,
    plugins: PathBuf,
    url: String,
    token: Option<String>,
    cluster_fields: Value,
    user_fields: Option<Value>,
    namespaces: Vec<String>,
    state_namespace: Option<String>,
    program: PathBuf,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
}

impl HostBuilder {
    pub(crate) fn new(cluster: Cluster) -> Self {
        let dir = TempDir::with_prefix("windlass-host-").unwrap();
        let plugins = dir.path().join("plugins");
        fs::create_dir(&plugins).unwrap();
        let url = cluster.url().to_owned();
        let (token, cluster_fields, user_fields, namespaces, state_namespace, args, env) = Default::default();
        let program = crate::windlass_bin();
        Self {
            cluster,
            dir,
            plugins,
            url,
            token,
            cluster_fields,
            user_fields,
            namespaces,
            state_namespace,
            program,
            args,
            env,
        }
    }

    /// Adds the [`guest`](crate::guest) of this name, with its `plugin.yaml` if it has one.
    #[track_caller]
    pub fn plugin(self, name: &str) -> Self {
        add_plugin(&self.plugins, name);
        self
    }

    /// Adds any `.wasm` under the identity `name`.
    #[track_caller]
    pub fn plugin_file(self, name: &str, wasm: &Path) -> Self {
        self.file(&format!("{name}.wasm"), fs::read(wasm).unwrap())
    }

    /// Writes the plugin's document with this `spec`, in place of any other.
    pub fn document(self, name: &str, spec: &Value) -> Self {
        self.file(&format!("{name}.yaml"), document(name, spec))
    }

    /// Puts a file in the plugin folder.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        put_file(&self.plugins, name, contents.as_ref());
        self
    }

    /// Uses this folder and not one of its own. Call it before adding plugins.
    pub fn plugin_dir(mut self, dir: &Path) -> Self {
        self.plugins = dir.to_owned();
        self
    }

    /// Adds to `--namespaces`.
    pub fn namespace(mut self, name: &str) -> Self {
        self.namespaces.push(name.to_owned());
        self
    }

    /// For hosts that share their state. Each otherwise gets a new namespace.
    pub fn state_namespace(mut self, name: &str) -> Self {
        self.state_namespace = Some(name.to_owned());
        self
    }

    pub fn proxy(mut self, proxy: &Proxy) -> Self {
        self.url = proxy.url().to_owned();
        self
    }

    /// Serves webhooks on a port that changes on a restart.
    pub fn webhooks(self) -> Self {
        self.arg("--webhook-addr=127.0.0.1:0")
    }

    /// Authenticates with this token. Its requests are then found with [`Cluster::requests_by`].
    pub fn token(mut self, token: &str) -> Self {
        self.token = Some(token.to_owned());
        self
    }

    /// Adds to the cluster in its kubeconfig, such as a `proxy-url`.
    pub fn kubeconfig_cluster(mut self, fields: Value) -> Self {
        self.cluster_fields = fields;
        self
    }

    /// Replaces the user in its kubeconfig.
    pub fn kubeconfig_user(mut self, fields: Value) -> Self {
        self.user_fields = Some(fields);
        self
    }

    /// Runs another build of the host.
    pub fn program(mut self, path: &Path) -> Self {
        self.program = path.to_owned();
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((key.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Starts it and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Host {
        let host = self.spawn();
        host.wait_until_ready();
        host
    }

    /// Starts it and waits only for its admin server.
    #[track_caller]
    pub fn spawn(mut self) -> Host {
        let (user, token) = self.cluster.new_user();
        let kubeconfig = self.cluster.kubeconfig_for(&self.url, self.token.as_ref().unwrap_or(&token));
        let mut config: Value = serde_json::from_slice(&fs::read(&kubeconfig).unwrap()).unwrap();
        for (key, value) in self.cluster_fields.as_object().into_iter().flatten() {
            config["clusters"][0]["cluster"][key] = value.clone();
        }
        if let Some(user) = &self.user_fields {
            config["users"][0]["user"] = user.clone();
        }
        fs::write(&kubeconfig, config.to_string()).unwrap();
        self.state_namespace.get_or_insert_with(|| self.cluster.namespace("state").name);
        let (process, admin_addr) = self.launch(&kubeconfig);
        let admin = crate::api::agent(Default::default());
        Host { process, admin_addr, admin, user, kubeconfig, requests_taken: Mutex::new(0), setup: self }
    }

    #[track_caller]
    fn launch(&self, kubeconfig: &Path) -> (Process, String) {
        let mut command = crate::command::isolated(Command::new(&self.program));
        command.args(["run", "--admin-addr=127.0.0.1:0", "--log-format=json"]);
        command.arg("--plugins").arg(&self.plugins).arg("--kubeconfig").arg(kubeconfig);
        command.arg("--state-namespace").args(&self.state_namespace);
        if !self.namespaces.is_empty() {
            command.args(["--namespaces", &self.namespaces.join(",")]);
        }
        command.args(&self.args).envs(self.env.iter().cloned()).current_dir(self.dir.path());
        let process = Process::spawn(&mut command);
        let line: Value = serde_json::from_str(&process.wait_for_line("admin server listening")).unwrap();
        (process, line["addr"].as_str().expect("the line has the address").to_owned())
    }
}

/// Killed when dropped. The end of its log is printed if the test fails. All hosts share the user's
/// compile cache, unless `WINDLASS_CACHE_DIR` is set for one.
pub struct Host {
    process: Process,
    admin_addr: String,
    admin: ureq::Agent,
    user: String,
    kubeconfig: PathBuf,
    requests_taken: Mutex<usize>,
    setup: HostBuilder,
}

impl Host {
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// For `--admin-addr`. It changes on a restart.
    pub fn admin_addr(&self) -> &str {
        &self.admin_addr
    }

    #[track_caller]
    pub fn webhook_addr(&self) -> String {
        self.wait_for_log("webhook server listening")["addr"].as_str().expect("the line has the address").into()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn state_namespace(&self) -> &str {
        self.setup.state_namespace.as_deref().expect("set when it was spawned")
    }

    /// `windlass ARGS --admin-addr=…`, for the commands that talk to a running host.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = crate::windlass();
        command.args(args).arg(format!("--admin-addr={}", self.admin_addr));
        command
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(&self) {
        self.process.signal(Signal::KILL);
        self.process.wait();
    }

    /// SIGTERM, and a wait for it to drain.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        self.process.wait()
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::CONT);
    }

    /// Kills it if it runs, starts it as before with a new log, and waits until it is ready.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_until_ready();
    }

    /// Restarts it once it is at rest, and returns what it writes until it is at rest again.
    #[track_caller]
    pub fn writes_of_a_restart(&mut self) -> Vec<String> {
        self.wait_until_at_rest();
        self.take_requests();
        self.restart();
        crate::eventually("a pass", || self.passes() > 0);
        self.wait_until_at_rest();
        self.take_writes().iter().map(AuditedRequest::summary).collect()
    }

    /// [`Host::restart`] without the wait for readiness.
    #[track_caller]
    pub fn respawn(&mut self) {
        self.kill();
        (self.process, self.admin_addr) = self.setup.launch(&self.kubeconfig);
    }

    pub fn plugin_dir(&self) -> &Path {
        &self.setup.plugins
    }

    /// Like [`HostBuilder::plugin`].
    #[track_caller]
    pub fn add_plugin(&self, name: &str) {
        add_plugin(self.plugin_dir(), name);
    }

    /// Adds or replaces a file in the plugin folder, atomically.
    pub fn put_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        put_file(self.plugin_dir(), name, contents.as_ref());
    }

    /// Like [`HostBuilder::document`].
    pub fn put_document(&self, name: &str, spec: &Value) {
        self.put_file(&format!("{name}.yaml"), document(name, spec));
    }

    #[track_caller]
    pub fn remove_file(&self, name: &str) {
        fs::remove_file(self.plugin_dir().join(name)).unwrap();
    }

    /// The status and body of a GET to the admin server. The status is 0 if there was no answer.
    pub fn admin_get(&self, path: &str) -> (u16, String) {
        let request = self.admin.get(format!("http://{}{path}", self.admin_addr));
        let response = request.config().timeout_global(Some(crate::DEADLINE)).build().call();
        let read =
            response.and_then(|mut response| Ok((response.status().as_u16(), response.body_mut().read_to_string()?)));
        read.unwrap_or_else(|error| (0, error.to_string()))
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(self.admin_page("/metrics"))
    }

    /// How many passes have ended since it started.
    #[track_caller]
    pub fn passes(&self) -> u64 {
        self.metrics().sum("controller_runtime_reconcile_total", &[]) as u64
    }

    /// The entries of `/plugins`.
    #[track_caller]
    pub fn plugins(&self) -> Vec<Value> {
        serde_json::from_str(&self.admin_page("/plugins")).unwrap()
    }

    /// The plugin's entry in `/plugins`, or `null`.
    #[track_caller]
    pub fn plugin(&self, name: &str) -> Value {
        self.plugins().into_iter().find(|plugin| plugin["name"] == name).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_plugin(&self, name: &str, mut wanted: impl FnMut(&Value) -> bool) -> Value {
        self.process.until(&format!("the plugin {name}"), || {
            let plugin = self.plugin(name);
            if wanted(&plugin) { Ok(plugin) } else { Err(plugin.to_string()) }
        })
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.process.until("the host to be ready", || match self.admin_get("/readyz") {
            (200, _) => Ok(()),
            other => Err(other),
        });
    }

    /// Waits until no pass or upgrade is under way and no pass has ended for a moment. Back-off and timed
    /// requeues may still be pending. Wait for a change's first effect before calling this.
    #[track_caller]
    pub fn wait_until_at_rest(&self) {
        let (mut last, mut since, mut polls) = (None, Instant::now(), 0);
        self.process.until("the host to come to rest", || {
            // A round trip, so that a stalled API server does not pass for a quiet one.
            let answered = self.setup.cluster.request("GET", "/api/v1/namespaces/default", None).is_ok();
            let metrics = self.metrics();
            assert!(metrics.has("windlass_watches", &[]), "not the host's metrics: {metrics:?}");
            let [queued, running, ended] =
                ["workqueue_depth", "controller_runtime_active_workers", "controller_runtime_reconcile_total"]
                    .map(|name| metrics.sum(name, &[]));
            let upgrading = metrics.sum("windlass_plugin_upgrading", &[]) > 0.0;
            if !answered || upgrading || queued + running > 0.0 || last != Some(ended) {
                (last, since, polls) = (Some(ended), Instant::now(), 0);
            }
            polls += 1;
            let at_rest = polls > 3 && since.elapsed() > QUIET;
            at_rest.then_some(()).ok_or_else(|| format!("{queued} queued, {running} running, {ended} ended"))
        });
    }

    /// The JSON log lines of the current process.
    pub fn logs(&self) -> Vec<Value> {
        self.process.output().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The first log line that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> Value {
        serde_json::from_str(&self.process.wait_for_line(text)).expect("log lines are JSON")
    }

    /// Every request it has made, across restarts.
    #[track_caller]
    pub fn requests(&self) -> Vec<AuditedRequest> {
        self.setup.cluster.requests_by(&self.user)
    }

    /// Its requests since the last `take_requests` or `take_writes`.
    #[track_caller]
    pub fn take_requests(&self) -> Vec<AuditedRequest> {
        let mut taken = self.requests_taken.lock();
        let requests = self.requests().split_off(*taken);
        *taken += requests.len();
        requests
    }

    /// The writes among [`Host::take_requests`], its Events, CRDs and own state included.
    #[track_caller]
    pub fn take_writes(&self) -> Vec<AuditedRequest> {
        self.take_requests().into_iter().filter(AuditedRequest::is_write).collect()
    }

    #[track_caller]
    fn admin_page(&self, path: &str) -> String {
        let (status, body) = self.admin_get(path);
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }
}

#[track_caller]
fn add_plugin(dir: &Path, name: &str) {
    // The document goes first, so that the plugin never starts without its grants.
    if let Some(document) = crate::paths::guest_document(name) {
        put_file(dir, &format!("{name}.yaml"), &fs::read(document).unwrap());
    }
    put_file(dir, &format!("{name}.wasm"), &fs::read(crate::guest(name)).unwrap());
}

fn put_file(dir: &Path, name: &str, contents: &[u8]) {
    let temporary = dir.join(format!(".{name}.tmp"));
    fs::write(&temporary, contents).unwrap();
    fs::rename(temporary, dir.join(name)).unwrap();
}

fn document(name: &str, spec: &Value) -> String {
    json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec})
        .to_string()
}
