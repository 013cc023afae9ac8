//! TLS, private authorities and plain HTTP, against a real registry.

use super::{server::*, token_service::Secured};
use crate::registry::*;
use std::fs;
use windlass_e2e::*;

#[test]
fn a_private_authority_adds_to_the_systems() {
    let secured = Secured::start();
    let unknown = format!("the certificate of {}; name a private one with --registry-ca", secured.registry.address);
    assert!(secured.wary_push("v1").run().failure(2).contains(&unknown));
    secured.push("v1").run().success();
    // The token service is trusted by way of the system's roots alone.
    let without_roots = secured.push("v1").env("SSL_CERT_FILE", secured.file("private.pem")).run().failure(2);
    assert!(without_roots.contains("no trusted authority") && !without_roots.contains(&unknown), "{without_roots}");

    let both = Authority::new("other").pem() + &fs::read_to_string(secured.file("private.pem")).unwrap();
    fs::write(secured.file("private.pem"), format!("\u{feff}{}", both.replace('\n', "\r\n"))).unwrap();
    secured.push("v1").run().success();
    for file in ["tls.key", "missing.pem"] {
        let refusal = secured.push("v1").args(["--registry-ca", file]).run().failure(2);
        assert!(refusal.contains(&format!("cannot use --registry-ca {file}")), "{refusal}");
    }
}

#[test]
fn a_self_signed_registry_is_trusted_by_its_own_certificate() {
    let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let files = [("tls.pem", &*params.self_signed(&key).unwrap().pem()), ("tls.key", &key.serialize_pem())];
    let registry = Registry::start(&Value::Null, &json!({"certificate": "tls.pem", "key": "tls.key"}), &files);
    let push = || registry.push_command(&guest("puppet"), "v1");
    assert!(push().run().failure(2).contains("no trusted authority"));
    push().arg("--registry-ca=tls.pem").run().success();
}

#[test]
fn plain_http_is_used_where_it_is_asked_for_and_on_a_loopback_port_without_tls() {
    let secured = Secured::start();
    let refusal = secured.push("v1").args(["--plain-http", &secured.registry.address]).run().failure(2);
    assert!(refusal.contains("400 Bad Request"), "{refusal}");

    let (registry, proxy) = (Registry::open(), serve(None, |_| Reply::new(502, "")));
    let mut push = registry.push_command(&guest("puppet"), "v1");
    push.env("HTTP_PROXY", format!("http://{proxy}")).env("NO_PROXY", "").env("no_proxy", "").run().success();
}

#[test]
fn a_loopback_port_that_hangs_up_on_plain_http_is_reached_with_tls() {
    let (authority, registry) = (Authority::new("private"), Registry::open());
    let refusal = json!({"errors": [{"code": "UNSUPPORTED", "message": "this mirror is read-only"}]});
    let mirror = serve(Some(&authority), move |_| Reply::new(405, refusal.to_string()));
    fs::write(registry.dir.path().join("ca.pem"), authority.pem()).unwrap();
    let mut push = registry.client(windlass());
    push.args(["push", "--registry-ca=ca.pem"]).arg(guest("puppet")).arg(format!("{mirror}/team/plugin"));
    assert!(push.run().failure(2).contains("405 Method Not Allowed: this mirror is read-only"));
}
