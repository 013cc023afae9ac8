//! Admission webhooks, served over TLS on the loopback interface.

use crate::{ApiError, Namespace, eventually};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const PROBE_LABEL: &str = "webhook.example.com/probe";

/// From an AdmissionRequest to its AdmissionResponse, less the UID.
type Answer = dyn Fn(&Value) -> Value + Send + Sync;

/// A webhook for one namespace. The API server calls it, for dry runs too, from its making until it is dropped.
///
/// `resources` are plurals of any group, such as `pods` or `shows/status`. `operations` are such as `CREATE`.
#[must_use = "the webhook is removed when it is dropped"]
pub struct Webhook {
    ns: Namespace,
    kind: &'static str,
    name: String,
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Webhook {
    /// `patch` gets the AdmissionRequest and returns a JSON patch, which may be empty.
    #[track_caller]
    pub fn mutating(
        ns: &Namespace,
        resources: &[&str],
        operations: &[&str],
        patch: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let answer = move |request: &Value| {
            let patch = BASE64_STANDARD.encode(patch(request).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        };
        Self::start(ns, "MutatingWebhookConfiguration", resources, operations, Arc::new(answer))
    }

    /// `judge` gets the AdmissionRequest and returns the code and message of a denial, if any.
    #[track_caller]
    pub fn validating(
        ns: &Namespace,
        resources: &[&str],
        operations: &[&str],
        judge: impl Fn(&Value) -> Option<(u16, String)> + Send + Sync + 'static,
    ) -> Self {
        let answer = move |request: &Value| match judge(request) {
            Some((code, message)) => denial(code, &message),
            None => json!({"allowed": true}),
        };
        Self::start(ns, "ValidatingWebhookConfiguration", resources, operations, Arc::new(answer))
    }

    #[track_caller]
    fn start(ns: &Namespace, kind: &'static str, resources: &[&str], operations: &[&str], answer: Arc<Answer>) -> Self {
        let (tls, certificate) = self_signed();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let name = format!("{}-{}", ns.name, address.port());
        let stopped = Arc::new(AtomicBool::new(false));
        let webhook = Self { ns: ns.clone(), kind, name, address, stopped: stopped.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                let (tls, answer) = (tls.clone(), answer.clone());
                std::thread::spawn(move || serve(tls, client, &*answer));
            }
        });

        let client = json!({"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(certificate)});
        let entry = |name: &str, resources: &[&str], operations: &[&str]| {
            json!({
                "name": name, "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": client,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
                "rules": [{
                    "apiGroups": ["*"], "apiVersions": ["*"], "scope": "Namespaced",
                    "resources": resources, "operations": operations,
                }],
            })
        };
        // The entries of one configuration come into force together, so the probe's tells of the other.
        let mut probe = entry("probe.webhook.example.com", &["podtemplates"], &["CREATE"]);
        probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: webhook.name}});
        ns.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": webhook.name},
            "webhooks": [entry("webhook.example.com", resources, operations), probe],
        }));
        eventually("the API server to call the webhook", || match webhook.probe() {
            Err(error) if error.message.contains(PROBE_LABEL) => Ok(()),
            other => Err(other),
        });
        webhook
    }

    /// A dry run that this webhook alone denies.
    fn probe(&self) -> Result<Value, ApiError> {
        let template = json!({
            "apiVersion": "v1", "kind": "PodTemplate",
            "metadata": {"name": "probe", "labels": {PROBE_LABEL: self.name}},
            "template": {"spec": {"containers": [{"name": "main", "image": "probe"}]}},
        });
        let path = format!("{}?dryRun=All", self.ns.path("PodTemplate"));
        self.ns.request("POST", &path, Some(("application/json", &template)))
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.ns.delete(self.kind, &self.name);
            eventually("the API server to stop calling the webhook", || match self.probe() {
                Err(error) if error.code == 0 || error.message.contains(PROBE_LABEL) => Err(error),
                _ => Ok(()),
            });
        }
        self.stopped.store(true, SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

fn denial(code: u16, message: &str) -> Value {
    json!({"allowed": false, "status": {"code": code, "message": message}})
}

/// A server's configuration, and its certificate as PEM.
fn self_signed() -> (Arc<ServerConfig>, String) {
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (Arc::new(config.with_single_cert(vec![cert.der().clone()], key.into()).unwrap()), cert.pem())
}

fn serve(tls: Arc<ServerConfig>, client: TcpStream, answer: &Answer) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, client));
    loop {
        let review = read_review(&mut stream)?;
        let request = &review["request"];
        let is_probe = request["object"]["metadata"]["labels"][PROBE_LABEL].is_string();
        let mut response = if is_probe { denial(403, PROBE_LABEL) } else { answer(request) };
        response["uid"] = request["uid"].clone();
        let body =
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
        stream.get_mut().flush()?;
    }
}

fn read_review(stream: &mut impl BufRead) -> io::Result<Value> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    httparse::Request::new(&mut headers).parse(&head).map_err(io::Error::other)?;
    let length = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = String::from_utf8_lossy(length.expect("a review has a length").value).parse();
    let mut body = vec![0; length.map_err(io::Error::other)?];
    stream.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

/// Writes what cert-manager would for a server on 127.0.0.1, from a new authority, which it returns in PEM.
pub fn issue_certificate(folder: &std::path::Path) -> String {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let server = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    for (name, pem) in [("ca.crt", authority.pem()), ("tls.crt", server.pem()), ("tls.key", key.serialize_pem())] {
        std::fs::write(folder.join(name), pem).unwrap();
    }
    authority.pem()
}
