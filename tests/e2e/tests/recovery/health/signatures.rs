//! Going back to a version after the trusted keys have changed.

use super::fixtures::*;
use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, SigningKey};
use windlass_e2e::stage::*;

/// Makes this the Plugin's code, with the part of a Sigstore bundle that the host reads.
fn publish(ns: &Namespace, wasm: &[u8], key: &KeyPair) {
    let bundle = json!({"messageSignature": {"signature": STANDARD.encode(key.sign(wasm).unwrap())}});
    let data = json!({"binaryData": {"p": STANDARD.encode(wasm)}, "data": {"p.sigstore.json": bundle.to_string()}});
    ns.apply(&object("ConfigMap", "code", data));
}

#[test]
fn a_rollback_needs_a_signature_by_a_key_that_is_still_trusted() {
    let (ns, cache) = (cluster().namespace("revoked"), empty_cache());
    let (name, [old_key, new_key]) =
        (&*ns.name, [(); 2].map(|()| KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap()));
    let trusting = |keys: &[&KeyPair]| {
        let mut host = ns.host().state_namespace(name).env("WINDLASS_CACHE_DIR", cache.path());
        for (n, key) in keys.iter().enumerate() {
            let path = cache.path().join(format!("{n}.pub"));
            std::fs::write(&path, key.public_key_pem()).unwrap();
            host = host.arg("--trusted-key").arg(path);
        }
        host.arg("--plugin-resources").arg("--plugin-class").arg(name).start()
    };
    let crd = repository().join("deploy/chart/crds/plugins.yaml");
    cluster().kubectl(&["apply", "--server-side", "--force-conflicts", "-f", crd.to_str().unwrap()]);
    publish(&ns, &std::fs::read(guest("puppet")).unwrap(), &old_key);
    let plugin = json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin",
        "metadata": {"name": name, "labels": {"windlass.dev/class": name}},
        "spec": merged(gadgets(&ns, "1"), json!({"source": {"configMap": {"name": "code", "key": "p"}}})),
    });
    eventually("the kind", || cluster().try_apply("test", &plugin));
    let host = trusting(&[&old_key, &new_key]);
    let child = serve(&ns, "a", "1");
    let first = host.plugin(name)["digest"].take();
    publish(&ns, &other_puppet(), &new_key);
    host.wait_for_log("rolled out");
    host.wait_until_at_rest();
    host.terminate();

    let host = trusting(&[&new_key]);
    let refusal = host.command(&["rollback", name]).run().failure(2);
    assert!(refusal.contains("no trusted key signed it"), "{refusal}");
    assert_ne!(host.plugin(name)["digest"], first);
    host.terminate();

    let host = trusting(&[&old_key, &new_key]);
    host.command(&["rollback", name]).run().success();
    assert_eq!(host.plugin(name)["digest"], first);
    host.terminate();

    // Nor does it stand in for the version that is now held.
    let host = trusting(&[&new_key]);
    assert_eq!(wait_for_error(&host, name, "no trusted key signed it")["state"], "failed");
    host.command(&["approve", name]).run().success();
    serve(&ns, "b", "1");
    wait_until_healthy(&host);
    assert_eq!(uid_of(&ns.get("ConfigMap", "a")), uid_of(&child));
}
