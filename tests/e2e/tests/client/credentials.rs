use crate::*;
use rcgen::{DnType, ExtendedKeyUsagePurpose};
use std::fs;
use std::path::Path;

fn replace(path: &Path, contents: &str) {
    fs::write(path.with_extension("new"), contents).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

/// A credential plugin that prints the status it was last given, and keeps what it was asked.
struct Plugin(tempfile::TempDir);

impl Plugin {
    fn issuing(status: Value) -> Self {
        let plugin = Self(tempfile::tempdir().unwrap());
        plugin.issue(status);
        plugin
    }

    fn issue(&self, status: Value) {
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        replace(&self.0.path().join("credential"), &credential.to_string());
    }

    fn user(&self) -> Value {
        json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable", "provideClusterInfo": true,
            "command": "sh", "args": ["-c", r#"cd "$FOLDER"; printenv KUBERNETES_EXEC_INFO >>runs; cat credential"#],
            "env": [{"name": "FOLDER", "value": self.0.path()}],
        }})
    }

    fn runs(&self) -> Vec<Value> {
        let runs = fs::read_to_string(self.0.path().join("runs")).unwrap();
        runs.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn revoke(proxy: &Proxy, token: &str) -> Rule {
    let header = format!("Bearer {token}");
    proxy.inject(Fault::Status(401), move |request| request.headers.iter().any(|(_, value)| *value == header))
}

fn has_written(user: &str) -> bool {
    cluster().requests_by(user).iter().any(AuditedRequest::is_write)
}

#[test]
fn an_exec_token_is_kept_until_it_is_refused_and_no_write_fails_for_it() {
    let (ns, proxy) = (cluster().namespace("exec"), cluster().proxy());
    let [(_, old), (new_user, new)] = [(); 2].map(|()| cluster().new_user());
    let plugin = Plugin::issuing(json!({"token": old, "expirationTimestamp": "2999-01-01T00:00:00Z"}));
    let host = ns.host().plugin("myapp").proxy(&proxy).kubeconfig_user(plugin.user()).start();
    serve(&ns, "a");
    host.wait_until_at_rest();
    assert_eq!(plugin.runs().len(), 1);
    let asked = &plugin.runs()[0]["spec"];
    assert_eq!((&asked["interactive"], &asked["cluster"]["server"]), (&json!(false), &json!(proxy.url())));

    plugin.issue(json!({"token": new}));
    let _revoked = revoke(&proxy, &old);
    serve(&ns, "b");

    assert!(has_written(&new_user));
    assert_eq!((plugin.runs().len(), failed_writes(&host)), (2, 0.0));
}

#[test]
fn an_exec_certificate_is_replaced_when_it_expires() {
    let certificate = |user: &str, expires: &str| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let chain = params.signed_by(&key, &CLIENT_CA).unwrap().pem();
        json!({"clientCertificateData": chain, "clientKeyData": key.serialize_pem(), "expirationTimestamp": expires})
    };
    let (ns, plugin) = (cluster().namespace("cert"), Plugin::issuing(certificate("first", "2000-01-01T00:00:00Z")));
    let _host = ns.host().plugin("myapp").kubeconfig_user(plugin.user()).start();
    serve(&ns, "a");
    assert!(has_written("first"));

    plugin.issue(certificate("second", "2999-01-01T00:00:00Z"));
    let mut names = (0..).map(|n| format!("b{n}"));
    eventually("a write with the new certificate", || {
        serve(&ns, &names.next().unwrap());
        has_written("second")
    });
}

#[test]
fn a_client_certificate_may_be_of_version_1() {
    let (ns, folder) = (cluster().namespace("v1"), tempfile::tempdir().unwrap());
    let file = |name: &str| folder.path().join(name);
    fs::write(file("ca.pem"), CLIENT_CA.pem() + &CLIENT_CA.key().serialize_pem()).unwrap();
    // With no extension to put in, OpenSSL makes version 1.
    let script = "openssl req -newkey rsa:2048 -nodes -keyout key.pem -subj /O=system:masters/CN=plain | \
                  openssl x509 -req -CA ca.pem -set_serial 1 -out certificate.pem";
    std::process::Command::new("sh").args(["-c", script]).current_dir(&folder).run().success();
    let user = json!({"client-certificate": file("certificate.pem"), "client-key": file("key.pem")});
    let _host = ns.host().plugin("myapp").kubeconfig_user(user).start();
    serve(&ns, "a");
    assert!(has_written("plain"));
}

#[test]
fn a_token_file_reads_as_people_save_it_and_again_when_it_rotates() {
    let (ns, proxy, folder) = (cluster().namespace("file"), cluster().proxy(), tempfile::tempdir().unwrap());
    let ([(_, old), (new_user, new)], file) = ([(); 2].map(|()| cluster().new_user()), folder.path().join("token"));
    replace(&file, &format!("{old}\n"));
    let user = json!({"tokenFile": file, "token": "outranked"});
    let host = ns.host().plugin("myapp").proxy(&proxy).kubeconfig_user(user).start();
    serve(&ns, "a");
    host.wait_until_at_rest();

    replace(&file, &format!("\u{feff}{new}\r\n"));
    let _revoked = revoke(&proxy, &old);
    serve(&ns, "b");

    assert!(has_written(&new_user));
    assert_eq!(failed_writes(&host), 0.0);
}

#[test]
fn credentials_that_cannot_be_had_are_named_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().join("empty");
    fs::write(&empty, "\n").unwrap();
    let exec = |command: &str| json!({"exec": {"command": command, "installHint": "install it with brew"}});
    for (user, cause) in [
        (json!({"tokenFile": empty}), "the token is empty"),
        (json!({"tokenFile": folder.path().join("absent")}), "cannot use the token file"),
        (exec("no-such-plugin"), "the credential plugin no-such-plugin failed: install it with brew"),
        (exec("false"), "it ended with exit status: 1"),
    ] {
        let path = cluster().kubeconfig_for(cluster().url(), "");
        let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        config["users"][0]["user"] = user;
        fs::write(&path, config.to_string()).unwrap();
        let error = windlass().args(["uninstall", "none", "--no-host", "--kubeconfig"]).arg(path).run().failure(2);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_kubeconfig_that_impersonates_does_not_unbind_a_plugin_from_its_service_account() {
    let (ns, (user, token)) = (cluster().namespace("as"), cluster().new_user());
    let host = ns
        .host()
        .plugin("myapp")
        .kubeconfig_user(json!({"token": token, "as": "boss", "as-groups": ["system:masters"]}));
    let _host = host.document("myapp", &json!({"serviceAccount": {"namespace": ns.name, "name": "default"}})).start();

    create_myapp(&ns, "a");

    let requests = || cluster().requests_by(&user).into_iter();
    let write =
        eventually("a write", || requests().find(|request| request.is_write() && request.resource == "deployments"));
    assert_eq!((write.impersonated, write.code), (format!("system:serviceaccount:{}:default", ns.name), 403));
    assert!(requests().any(|request| request.impersonated == "boss" && request.code == 200));
}
