//! Starts and stops etcd, kube-apiserver and, on request, the controller-manager and the scheduler.

use super::credentials::Credentials;
use super::process::Process;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";
const ADMIN: &str = "admin";

// etcd has no authentication here, so it listens on sockets in the private folder and on no port.
// It wants their names in the form of host:port.
const ETCD_SOCKET: &str = "localhost:2379";
const ETCD_PEER_URL: &str = "unix://localhost:2380";

const AUDIT_POLICY: &str = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
  "rules": [{"level": "None", "users": ["system:apiserver", "admin"]}, {"level": "Metadata"}]}"#;

#[derive(clap::Args, Default)]
pub struct Options {
    /// Run kube-controller-manager with these controllers, such as `*,-deployment`
    #[arg(long, allow_hyphen_values = true)]
    pub controllers: Option<String>,
    /// Run kube-scheduler
    #[arg(long)]
    pub scheduler: bool,
    /// Log the requests of every user but `admin` to audit.log
    #[arg(long)]
    pub audit: bool,
    /// Add this many users, from `user-0` up, whom the audit log tells apart
    #[arg(long, default_value_t)]
    pub users: u16,
    /// An extra flag for kube-apiserver
    #[arg(long, allow_hyphen_values = true)]
    pub apiserver_arg: Vec<String>,
    /// An extra flag for kube-controller-manager
    #[arg(long, allow_hyphen_values = true)]
    pub controller_manager_arg: Vec<String>,
}

pub struct ControlPlane {
    processes: BTreeMap<&'static str, Process>,
    options: Options,
    credentials: Credentials,
    http: reqwest::Client,
    port: u16,
    dir: TempDir,
}

impl ControlPlane {
    /// Starts from empty storage, in a temporary folder that only this user can read.
    pub async fn start(options: Options) -> Result<Self> {
        tokio::try_join!(super::tools::locate(ETCD), super::tools::locate(API_SERVER))?;
        let dir =
            tempfile::Builder::new().prefix("windlass-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let users = [ADMIN, CONTROLLER_MANAGER, SCHEDULER].map(String::from).into_iter();
        let credentials =
            Credentials::create(dir.path(), users.chain((0..options.users).map(|n| format!("user-{n}"))))?;
        fs::write(dir.path().join("audit-policy.json"), AUDIT_POLICY)?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(10))
            .tls_certs_only([reqwest::Certificate::from_pem(credentials.ca_pem.as_bytes())?])
            .build()?;
        let mut plane = Self { processes: BTreeMap::new(), options, credentials, http, port: free_port()?, dir };

        plane.start_etcd().await?;
        while let Err(error) = plane.start_api_server().await {
            // Another process took the port between the probe and the bind.
            if !error.to_string().contains("address already in use") {
                return Err(error);
            }
            plane.port = free_port()?;
        }
        plane.credentials.write_kubeconfig(&plane.kubeconfig(), &plane.url(), ADMIN)?;
        if plane.options.scheduler {
            let scheduler = plane.spawn_client(SCHEDULER, Vec::new()).await?;
            plane.processes.insert(SCHEDULER, scheduler);
        }
        if let Some(controllers) = plane.options.controllers.clone() {
            plane.start_controllers(&controllers).await?;
        }
        Ok(plane)
    }

    /// Removed when the control plane stops.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// How to reach it. A user's token is their name followed by `tokenSuffix`.
    pub fn describe(&self) -> Value {
        let pids: BTreeMap<_, _> = self.processes.iter().map(|(name, process)| (name, process.id())).collect();
        json!({"dir": self.dir.path(), "url": self.url(), "tokenSuffix": self.credentials.token(""), "pids": pids})
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        let request = self.http.post(format!("{}{collection}", self.url())).bearer_auth(self.credentials.token(ADMIN));
        request.header("content-type", "application/json").body(object.to_string()).send().await?.error_for_status()?;
        Ok(())
    }

    /// Starts the API server on the port and storage that it had, stopping it first if it runs.
    pub async fn start_api_server(&mut self) -> Result<()> {
        self.stop_api_server().await;
        let mut args = flags(&[
            &format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            &format!("--secure-port={}", self.port),
            &format!("--service-account-issuer={}", self.url()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
        ]);
        if self.options.audit {
            // The size, in megabytes, keeps the log from rotating under its reader.
            args.extend(flags(&[
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=100000",
            ]));
        }
        args.extend_from_slice(&self.options.apiserver_arg);
        let mut server = Process::spawn(API_SERVER, &args, self.dir.path()).await?;
        server.until(async || self.serves("/readyz").await && self.serves("/api/v1/namespaces/default").await).await?;
        self.processes.insert(API_SERVER, server);
        Ok(())
    }

    pub async fn stop_api_server(&mut self) {
        self.kill(API_SERVER).await;
    }

    /// Starts the controller-manager afresh, which also makes its garbage collector see new CRDs at once.
    pub async fn start_controllers(&mut self, controllers: &str) -> Result<()> {
        self.stop_controllers().await;
        let mut args = flags(&[
            // Pods are refused in a namespace that has no default ServiceAccount.
            &format!("--controllers=serviceaccount,{controllers}"),
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=sa.key",
            "--flex-volume-plugin-dir=flex-volumes",
        ]);
        args.extend_from_slice(&self.options.controller_manager_arg);
        let mut manager = self.spawn_client(CONTROLLER_MANAGER, args).await?;
        manager.until(async || self.serves("/api/v1/namespaces/default/serviceaccounts/default").await).await?;
        self.processes.insert(CONTROLLER_MANAGER, manager);
        Ok(())
    }

    pub async fn stop_controllers(&mut self) {
        self.kill(CONTROLLER_MANAGER).await;
    }

    /// Stops every process and removes the folder.
    pub async fn stop(mut self) {
        for name in [SCHEDULER, CONTROLLER_MANAGER, API_SERVER, ETCD] {
            self.kill(name).await;
        }
    }

    pub async fn stop_etcd(&mut self) {
        self.kill(ETCD).await;
        // Left behind, it would pass for the next one's.
        let _ = fs::remove_file(self.dir.path().join(ETCD_SOCKET));
    }

    pub async fn start_etcd(&mut self) -> Result<()> {
        let args = flags(&[
            &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--listen-peer-urls={ETCD_PEER_URL}"),
            &format!("--initial-advertise-peer-urls={ETCD_PEER_URL}"),
            &format!("--initial-cluster=default={ETCD_PEER_URL}"),
            "--data-dir=etcd-data",
            "--heartbeat-interval=20",
            "--election-timeout=200",
            "--unsafe-no-fsync",
        ]);
        let mut etcd = Process::spawn(ETCD, &args, self.dir.path()).await?;
        etcd.until(async || self.dir.path().join(ETCD_SOCKET).exists()).await?;
        self.processes.insert(ETCD, etcd);
        Ok(())
    }

    async fn spawn_client(&self, name: &str, extra: Vec<String>) -> Result<Process> {
        let kubeconfig = format!("{name}.kubeconfig");
        self.credentials.write_kubeconfig(&self.dir.path().join(&kubeconfig), &self.url(), name)?;
        let mut args = flags(&[
            &format!("--kubeconfig={kubeconfig}"),
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        args.extend(extra);
        Process::spawn(name, &args, self.dir.path()).await
    }

    async fn serves(&self, path: &str) -> bool {
        let request = self.http.get(format!("{}{path}", self.url())).bearer_auth(self.credentials.token(ADMIN));
        request.send().await.is_ok_and(|response| response.status().is_success())
    }

    async fn kill(&mut self, name: &str) {
        if let Some(process) = self.processes.remove(name) {
            process.kill().await;
        }
    }
}

fn flags(flags: &[&str]) -> Vec<String> {
    flags.iter().map(|&flag| flag.to_owned()).collect()
}

/// Below the ephemeral range, so that no outgoing connection takes it while the API server restarts.
fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| rand::random_range(20_000..32_000))
        .take(100)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("no free port on 127.0.0.1")
}
