use crate::fixtures::*;
use windlass_e2e::stage::*;

#[test]
fn a_live_release_is_taken_over_with_its_passwords_and_its_pods() {
    let mut site = Site::start("take-over", "Vault");
    // The first upgrade deletes the Secret that is rendered only while it is absent, and the second makes it again.
    for verb in ["install", "upgrade", "upgrade"] {
        site.helm(&[verb, "a", "--set", "tls=true"]).arg(chart("vault")).run().success();
    }
    let (secrets, server) = (site.secrets(), site.get("Deployment", "a"));
    site.set(site.helm(&["get", "values", "a", "-o", "json"]).run().json(), "ChildConflict");

    let adopt = |flags: &[&str]| site.host.command(&[&["adopt", "vault/a"], flags].concat()).run().success();
    let preview = adopt(&["--dry-run"]);
    assert!(preview.contains("would adopt Deployment") && preview.contains("No Pod would restart"), "{preview}");
    adopt(&[]);
    wait_for_reason(&site, "Vault", "a", "WaitingForChildren");
    site.helm(&["uninstall", "a", "--no-hooks"]).run().success();
    site.assert_rests_across_a_restart();
    let adopted = site.get("Deployment", "a");
    assert_eq!((uid_of(&adopted), &adopted["spec"]), (uid_of(&server), &server["spec"]));
    assert_eq!((site.secrets(), &site.status()["revision"]), (secrets.clone(), &json!(3)));

    site.set(json!({"tls": true, "image": "vault:2"}), "WaitingForChildren");
    site.wait_for("Deployment", "a", |server| server.to_string().contains("vault:2"));
    assert_eq!(site.secrets(), secrets);
}
