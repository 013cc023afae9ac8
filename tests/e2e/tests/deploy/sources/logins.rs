//! Logins, against a real registry with TLS and token authentication.

use super::token_service::*;
use crate::{fixtures::*, registry::*};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use windlass_e2e::*;

/// Installs `docker-credential-test` and returns the `PATH` that has it. It is the shell, so that its one argument,
/// `get`, names the script: a program that has just been written may still be busy.
fn install_helper(secured: &Secured) -> OsString {
    symlink("/bin/sh", secured.file("docker-credential-test")).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    std::env::join_paths(std::env::split_paths(&path).chain([secured.registry.dir.path().to_owned()])).unwrap()
}

/// A script that gives this login for the registry, and has none for any other.
fn answering(secured: &Secured, user: &str, secret: &str) -> String {
    let (server, answer) = (&secured.registry.address, json!({"Username": user, "Secret": secret}));
    format!(
        "[ \"$(cat)\" = {server} ] && echo '{answer}' || {{ echo credentials not found in native keychain; exit 1; }}"
    )
}

fn put_secret(site: &Site, name: &str, key: &str, file: &Value) {
    site.ns.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
        "type": format!("kubernetes.io/{}", &key[1..]), "stringData": {key: file.to_string()},
    }));
}

#[test]
fn push_trades_a_password_or_an_identity_token_for_a_token() {
    let secured = Secured::start();
    secured.tokens.lock().stale = 1;
    let pinned = secured.push("v1").run().success();
    assert_eq!(secured.take_shown(), [PASSWORD; 2], "one new token, for the one that expired");

    // As `az acr login` writes it.
    let acr =
        |token: &str| json!({"auth": "MDAwMDAwMDAtMDAwMC0wMDAwLTAwMDAtMDAwMDAwMDAwMDAwOg==", "identitytoken": token});
    secured.configure(&secured.auths(&acr(IDENTITY_TOKEN)));
    assert_eq!(secured.push("v2").run().success(), pinned);
    assert_eq!(secured.take_shown(), [IDENTITY_TOKEN]);

    for (entry, reason) in [
        (acr("s3cret"), "400 Bad Request: invalid_grant"),
        (password_entry("s3cret"), "401 Unauthorized: incorrect username or password"),
        (json!({}), "401 Unauthorized: authentication required"),
    ] {
        secured.configure(&secured.auths(&entry));
        let refusal = secured.push("v3").run().failure(2);
        assert!(refusal.contains("refused the credentials") && refusal.contains(reason), "{refusal}");
        assert!(!refusal.contains("s3cret"));
    }
}

#[test]
fn push_asks_a_credential_helper_and_says_why_it_failed() {
    let secured = Secured::start();
    let path = install_helper(&secured);
    let push = |script: &str| {
        fs::write(secured.file("get"), script).unwrap();
        secured.push("v1").env("PATH", &path).run()
    };
    secured.configure(&json!({"credsStore": "absent", "credHelpers": {&secured.registry.address: "test"}}));
    push(&answering(&secured, USER, PASSWORD)).success();
    secured.configure(&json!({"credsStore": "test", "auths": {&secured.registry.address: {}}}));
    push(&answering(&secured, "<token>", IDENTITY_TOKEN)).success();
    assert_eq!(secured.take_shown(), [PASSWORD, IDENTITY_TOKEN]);

    for (script, reason) in [
        ("echo the session has ended >&2; exit 1", "docker-credential-test failed: the session has ended"),
        ("echo '\"s3cret\"'", "docker-credential-test did not answer with a login"),
        ("echo credentials not found in native keychain; exit 1", "v1: the registry refused the credentials, or wants"),
    ] {
        let refusal = push(script).failure(2);
        assert!(refusal.contains(reason) && !refusal.contains("s3cret"), "{refusal}");
    }
    secured.configure(&json!({"credsStore": "absent"}));
    assert!(push("").failure(2).contains("cannot run docker-credential-absent"));
}

#[test]
fn a_pull_secrets_logins_are_matched_and_tried_as_the_kubelet_does() {
    let (site, secured, cache) = (Site::new("keyring"), Secured::start(), empty_cache());
    let address = &secured.registry.address;
    let pinned = secured.push("v1").run().success();
    let host = secured.trusted_by(pulling_host(&site, &cache)).start();
    let pull_with = |name: &str, key: &str, file: Value| {
        put_secret(&site, name, key, &file);
        forget_pulls(&cache);
        secured.take_shown();
        site.apply(&json!({"oci": pinned.trim(), "pullSecret": name}), name);
    };

    let others = [format!("{address}/other"), "localhost".into(), "localhost:1".into(), format!("*.{address}")];
    let mut auths: Value = others.iter().map(|key| (key, password_entry("for others"))).collect();
    pull_with("others", ".dockerconfigjson", json!({"auths": auths}));
    site.wait_for_problem("SourceFailed", &format!("/others: it has no login for {address}/team/plugin; the registry"));
    assert!(secured.take_shown().is_empty());

    auths[format!("https://{address}/team")] = password_entry("first");
    auths[address] = json!({"identitytoken": "second"});
    auths[address.replace("localhost", "local*")] = password_entry(PASSWORD);
    auths[address.replace("localhost", "*")] = password_entry("never needed");
    pull_with("several", ".dockerconfigjson", json!({"auths": auths}));
    site.wait_until_ready();
    assert_eq!(secured.take_shown(), ["first", "second", PASSWORD]);

    pull_with("legacy", ".dockercfg", json!({address: {"identitytoken": IDENTITY_TOKEN}}));
    site.wait_until_ready();
    assert_eq!(secured.take_shown(), [IDENTITY_TOKEN]);
    assert!([PASSWORD, IDENTITY_TOKEN].iter().all(|secret| !host.process().output().contains(secret)));
}

#[test]
fn the_host_asks_its_own_helper_for_each_pull_and_never_one_that_a_secret_names() {
    let (site, secured, cache) = (Site::new("helper"), Secured::start(), empty_cache());
    let source = json!({"oci": secured.push("v1").run().success().trim(), "pullSecret": "names-a-helper"});
    let host = secured.trusted_by(pulling_host(&site, &cache)).env("PATH", install_helper(&secured)).start();
    let script = host.plugin_dir().with_file_name("get");
    fs::write(&script, answering(&secured, USER, PASSWORD)).unwrap();
    let config = json!({"credsStore": "test", "credHelpers": {&secured.registry.address: "test"}});
    put_secret(&site, "names-a-helper", ".dockerconfigjson", &config);
    secured.take_shown();
    site.apply(&source, "1");
    site.wait_for_problem("SourceFailed", "it has no login for");
    assert!(secured.take_shown().is_empty());

    fs::write(cache.path().join("config.json"), config.to_string()).unwrap();
    site.wait_until_ready();

    secured.tokens.lock().password = "rotated".into();
    forget_pulls(&cache);
    site.apply(&source, "2");
    site.wait_for_problem("SourceFailed", "incorrect username or password");
    fs::write(&script, answering(&secured, USER, "rotated")).unwrap();
    site.wait_until_ready();

    fs::write(&script, "echo no role; exit 1").unwrap();
    forget_pulls(&cache);
    site.apply(&source, "3");
    site.wait_for_problem("SourceFailed", "docker-credential-test failed: no role");
    secured.tokens.lock().is_public = true;
    site.wait_until_ready();
}
