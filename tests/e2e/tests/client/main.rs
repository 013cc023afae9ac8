//! How the host reaches the API server: connections, proxies and credentials.

mod connections;
mod credentials;
mod lists;
mod tunnel;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use std::sync::LazyLock;
use windlass_e2e::*;

const STREAMS_PER_CONNECTION: usize = 20;

static CLIENT_CA: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap()
});

/// It has few streams to a connection, and now and then sends its clients to another, as a balanced control plane does.
fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let ca = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("client-ca.crt");
        std::fs::write(&ca, CLIENT_CA.pem()).unwrap();
        Cluster::builder()
            .api_server_arg(&format!("--http2-max-streams-per-connection={STREAMS_PER_CONNECTION}"))
            .api_server_arg("--goaway-chance=0.02")
            .api_server_arg(&format!("--client-ca-file={}", ca.display()))
            .start()
    });
    &CLUSTER
}

fn create_myapp(ns: &Namespace, name: &str) {
    ns.create(&json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": name}, "spec": {"image": "nginx", "replicas": 1, "port": 80},
    }));
}

#[track_caller]
fn wait_until_served(ns: &Namespace, name: &str) {
    ns.wait_for("MyApp", name, |parent| parent["status"]["observedGeneration"] == 1);
    ns.wait_for("Deployment", &format!("{name}-deployment"), |_| true);
}

#[track_caller]
fn serve(ns: &Namespace, name: &str) {
    create_myapp(ns, name);
    wait_until_served(ns, name);
}

fn failed_writes(host: &Host) -> f64 {
    host.metrics().sum("windlass_writes_total", &[("result", "error")])
}
