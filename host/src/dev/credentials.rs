//! Certificates, keys and tokens of a local control plane.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde_json::json;
use std::fs;
use std::path::Path;

pub struct Credentials {
    pub ca_pem: String,
    secret: String,
}

impl Credentials {
    /// Writes the API server's key material into `dir`. Every user is in `system:masters`.
    pub fn create(dir: &Path, users: impl Iterator<Item = String>) -> Result<Self> {
        // A CA and a leaf, since rustls refuses a CA certificate as the server's own.
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "windlass-dev-ca");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
        fs::write(dir.join("ca.crt"), ca.pem())?;

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let server_key = KeyPair::generate()?;
        fs::write(dir.join("server.crt"), server.signed_by(&server_key, &ca)?.pem())?;
        fs::write(dir.join("server.key"), server_key.serialize_pem())?;

        let service_account_key = KeyPair::generate()?;
        fs::write(dir.join("sa.key"), service_account_key.serialize_pem())?;
        fs::write(dir.join("sa.pub"), service_account_key.public_key_pem())?;

        let credentials = Self { ca_pem: ca.pem(), secret: hex::encode(rand::random::<[u8; 16]>()) };
        let rows = users.map(|user| format!("{},{user},{user},system:masters\n", credentials.token(&user)));
        fs::write(dir.join("tokens.csv"), rows.collect::<String>())?;
        Ok(credentials)
    }

    pub fn token(&self, user: &str) -> String {
        format!("{user}.{}", self.secret)
    }

    pub fn write_kubeconfig(&self, path: &Path, url: &str, user: &str) -> Result<()> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let cluster = json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem)});
        let context = json!({"cluster": "windlass-dev", "user": user, "namespace": "default"});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "windlass-dev", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.token(user)}}],
            "contexts": [{"name": "windlass-dev", "context": context}],
            "current-context": "windlass-dev",
        });
        Ok(fs::write(path, serde_json::to_vec_pretty(&kubeconfig)?)?)
    }
}
