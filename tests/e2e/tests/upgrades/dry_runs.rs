//! `diff` counts a write that the server would refuse as a failure.

use crate::site::*;
use windlass_e2e::*;

/// Both Sites must fail for this reason. RBAC and admission learn of a rule a moment after it is stored.
#[track_caller]
fn assert_refused(sites: &Sites, spec: &Value, reason: &str, parts: &[&str]) {
    let diff = eventually(&format!("two failures with {reason}"), || {
        let diff = difference(&mut sites.diff(spec));
        let reasons: Vec<_> = list(&diff["failures"]).iter().map(|failure| &failure["reason"]).collect();
        if reasons == [reason; 2] { Ok(diff) } else { Err(diff["failures"].to_string()) }
    });
    assert_eq!(diff["summary"]["failures"], 2);
    assert_mentions(&diff["failures"][0]["message"], parts);
    assert_mentions(sites.diff(spec).run().stdout, &[reason, "2 failures"]);
}

fn two_pages() -> Value {
    version(json!({"children": [page("a", "one"), page("b", "one")]}))
}

#[test]
fn a_write_that_the_plugins_account_may_not_make_is_a_failure() {
    let sites = Sites::start("dry-rbac", 2, &saying("one"));
    let account = json!({"serviceAccount": {"namespace": sites.ns.name, "name": "default"}});
    let [update, create, delete] = [saying("two"), two_pages(), childless()].map(|spec| merged(spec, account.clone()));

    assert_refused(&sites, &update, "Forbidden", &["s000-a", "cannot patch"]);

    sites.ns.kubectl(&["create", "role", "plugin", "--verb=patch", "--resource=configmaps"]);
    let subject = format!("--serviceaccount={}:default", sites.ns.name);
    sites.ns.kubectl(&["create", "rolebinding", "plugin", "--role=plugin", &subject]);
    eventually("the update to pass", || difference(&mut sites.diff(&update))["summary"]["failures"] == 0);
    assert_refused(&sites, &create, "Forbidden", &["s000-b", "forbidden"]);
    assert_refused(&sites, &delete, "Forbidden", &["s000-a", "cannot delete"]);
    assert_eq!(sites.writes(), NOTHING);
}

#[test]
fn a_create_past_a_quota_is_a_failure() {
    let sites = Sites::start("dry-quota", 2, &saying("one"));
    let two = json!({"configmaps": "2"});
    sites.ns.create(&merged(kind("ResourceQuota"), json!({"metadata": {"name": "q"}, "spec": {"hard": two}})));
    // This control plane has no quota controller.
    sites.ns.patch("ResourceQuota", "q/status", &json!({"status": {"hard": two, "used": two}}));

    assert_refused(&sites, &two_pages(), "QuotaExceeded", &["s000-b", "exceeded quota: q"]);
    assert_eq!(difference(&mut sites.diff(&saying("two")))["summary"]["failures"], 0);
    assert_eq!(sites.writes(), NOTHING);
}

#[test]
fn a_write_that_a_webhook_denies_is_a_failure_whatever_the_code() {
    let sites = Sites::start("dry-admission", 2, &saying("one"));
    let _webhook = Webhook::validating(&sites.ns, &["configmaps"], &["UPDATE", "DELETE"], |request| {
        let code = request["object"]["data"]["text"].as_str().map_or(Some(403), |text| text.parse().ok())?;
        Some((code, "not on a Friday".into()))
    });

    for spec in [saying("403"), saying("400"), saying("409"), childless()] {
        assert_refused(&sites, &spec, "AdmissionDenied", &["s000-a", "not on a Friday"]);
    }
    assert_eq!(sites.writes(), NOTHING);
}
