//! A real registry behind TLS, and a token service after the token and OAuth 2 specifications of Distribution.

use super::server::{Authority, Reply, Request, serve};
use crate::registry::*;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;
use windlass_e2e::*;

pub const IDENTITY_TOKEN: &str = "refresh+token/with=signs&more";
const SERVICE: &str = "test registry";

pub struct Tokens {
    pub password: String,
    /// Whether a stranger may pull.
    pub is_public: bool,
    /// How many of the next tokens have expired by the time that they are used.
    pub stale: u32,
    /// The passwords and identity tokens that were shown.
    pub shown: Vec<String>,
    certificate: rcgen::Certificate,
    key: EcdsaKeyPair,
}

/// A private authority vouches for the registry, and one of the system's for the token service.
pub struct Secured {
    pub registry: Registry,
    pub tokens: Arc<Mutex<Tokens>>,
}

impl Secured {
    pub fn start() -> Self {
        let [private, system, issuer] = ["private", "system", "issuer"].map(Authority::new);
        let tokens = Arc::new(Mutex::new(Tokens::new(&issuer)));
        let shared = tokens.clone();
        let realm = format!("https://{}/token", serve(Some(&system), move |request| shared.lock().answer(request)));
        let token = json!({"realm": realm, "service": SERVICE, "issuer": "test", "rootcertbundle": "issuer.pem"});
        let (certificate, key) = private.issue();
        let registry = Registry::start(
            &json!({"token": token}),
            &json!({"certificate": "tls.pem", "key": "tls.key"}),
            &[
                ("tls.pem", &certificate.pem()),
                ("tls.key", &key.serialize_pem()),
                ("private.pem", &private.pem()),
                ("system.pem", &system.pem()),
                ("issuer.pem", &issuer.pem()),
            ],
        );
        let secured = Self { registry, tokens };
        secured.configure(&secured.auths(&password_entry(PASSWORD)));
        secured
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.registry.dir.path().join(name)
    }

    pub fn auths(&self, entry: &Value) -> Value {
        json!({"auths": {&self.registry.address: entry}})
    }

    /// Replaces the Docker configuration of [`Secured::push`].
    pub fn configure(&self, config: &Value) {
        std::fs::write(self.file("config.json"), config.to_string()).unwrap();
    }

    /// Trusts the system's authority only.
    pub fn wary_push(&self, tag: &str) -> Command {
        let mut command = self.registry.push_command(&guest("puppet"), tag);
        command.env("SSL_CERT_FILE", self.file("system.pem"));
        command
    }

    pub fn push(&self, tag: &str) -> Command {
        let mut command = self.wary_push(tag);
        command.arg("--registry-ca=private.pem");
        command
    }

    pub fn trusted_by(&self, host: HostBuilder) -> HostBuilder {
        host.env("SSL_CERT_FILE", self.file("system.pem")).arg("--registry-ca").arg(self.file("private.pem"))
    }

    pub fn take_shown(&self) -> Vec<String> {
        std::mem::take(&mut self.tokens.lock().shown)
    }
}

pub fn password_entry(password: &str) -> Value {
    json!({"auth": BASE64_STANDARD.encode(format!("{USER}:{password}"))})
}

impl Tokens {
    fn new(issuer: &Authority) -> Self {
        let (certificate, key) = issuer.issue();
        let key =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der(), &SystemRandom::new());
        Self { password: PASSWORD.into(), is_public: false, stale: 0, shown: vec![], certificate, key: key.unwrap() }
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if request.method == "POST" {
            return self.refresh(request);
        }
        let query = fields(request.path.split_once('?').unwrap().1);
        let Some(header) = request.headers.get("authorization") else {
            let actions: &[&str] = if self.is_public { &["pull"] } else { &[] };
            return self.issue("token", &query, actions);
        };
        let pair = String::from_utf8(BASE64_STANDARD.decode(header.strip_prefix("Basic ").unwrap()).unwrap()).unwrap();
        let (user, password) = pair.split_once(':').unwrap();
        self.shown.push(password.into());
        if (user, password) != (USER, &self.password) {
            return Reply::new(401, json!({"details": "incorrect username or password"}).to_string());
        }
        self.issue("token", &query, &["pull", "push"])
    }

    fn refresh(&mut self, request: &Request) -> Reply {
        let form = fields(&request.body);
        assert_eq!(request.headers["content-type"], "application/x-www-form-urlencoded");
        assert!(form["grant_type"] == "refresh_token" && form.contains_key("client_id"));
        self.shown.push(form["refresh_token"].clone());
        if form["refresh_token"] != IDENTITY_TOKEN {
            return Reply::new(400, json!({"error": "invalid_grant"}).to_string());
        }
        self.issue("access_token", &form, &["pull", "push"])
    }

    fn issue(&mut self, field: &str, asked: &BTreeMap<String, String>, allowed: &[&str]) -> Reply {
        let access = asked["scope"].split(' ').map(|scope| {
            let (name, actions) = scope.strip_prefix("repository:").unwrap().split_once(':').unwrap();
            let actions: Vec<_> = actions.split(',').filter(|action| allowed.contains(action)).collect();
            json!({"type": "repository", "name": name, "actions": actions})
        });
        let expiry = if self.stale > 0 { 1 } else { SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 300 };
        self.stale = self.stale.saturating_sub(1);
        let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(self.certificate.der())]});
        let claims = json!({"iss": "test", "aud": asked["service"], "exp": expiry, "access": Value::from_iter(access)});
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap());
        Reply::new(200, json!({field: format!("{signed}.{signature}")}).to_string())
    }
}

/// The values of a repeated field are joined by spaces.
fn fields(form: &str) -> BTreeMap<String, String> {
    let mut fields = BTreeMap::<String, String>::new();
    for (name, value) in form.replace('+', " ").split('&').filter_map(|field| field.split_once('=')) {
        let value = percent_encoding::percent_decode_str(value).decode_utf8().unwrap();
        fields.entry(name.into()).and_modify(|all| *all += &format!(" {value}")).or_insert_with(|| value.to_string());
    }
    fields
}
