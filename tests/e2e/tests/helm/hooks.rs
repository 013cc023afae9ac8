use crate::fixtures::*;
use windlass_e2e::stage::*;

/// Waits for a Job, checks what exists while it runs, and ends it.
#[track_caller]
fn run(site: &Site, job: &str, expected: &[&str]) {
    site.wait_for("Job", job, |job| job["status"]["conditions"].is_null());
    site.host.wait_until_at_rest();
    let all = ["ServiceAccount", "Job", "ConfigMap"]
        .into_iter()
        .flat_map(|kind| site.list_labelled(kind, "windlass.dev/plugin"));
    assert_eq!(all.map(|object| name_of(&object).to_owned()).collect::<Vec<_>>(), expected);
    finish_job(site, job, true);
}

#[test]
fn hooks_run_in_order_at_an_install_an_upgrade_and_a_deletion() {
    let mut site = Site::start("ledger", "Ledger");
    site.apply(&site.release(json!({})));
    run(&site, "z-create", &["migrator", "z-create"]);
    run(&site, "a-migrate", &["migrator", "a-migrate", "z-create"]);
    run(&site, "announce", &["migrator", "announce", "z-create", "archive", "books"]);
    wait_for_reason(&site, "Ledger", "a", "Reconciled");
    site.wait_until_gone("ServiceAccount", "migrator");
    site.assert_rests_across_a_restart();
    let secrets = site.secrets();

    site.set(json!({"currency": "yen"}), "WaitingForChildren");
    site.wait_for("Job", "a-migrate", |_| true);
    finish_job(&site, "a-migrate", false);
    wait_for_reason(&site, "Ledger", "a", "ChildFailed");
    assert_eq!(site.get("ConfigMap", "books")["data"]["currency"], "euro");
    site.apply(&site.release(json!({"currency": "rand"})));
    run(&site, "a-migrate", &["migrator", "a-migrate", "announce", "z-create", "archive", "books"]);
    run(&site, "announce", &["migrator", "announce", "z-create", "archive", "books"]);
    wait_for_reason(&site, "Ledger", "a", "Reconciled");
    site.wait_until_gone("ServiceAccount", "migrator");
    assert_eq!((site.secrets(), &site.get("ConfigMap", "books")["data"]["currency"]), (secrets, &json!("rand")));

    site.delete("Ledger", "a");
    run(&site, "back-up", &["announce", "back-up", "z-create", "archive", "books"]);
    run(&site, "sweep", &["back-up", "sweep", "archive"]);
    site.wait_until_gone("Ledger", "a");
    eventually("the hooks to go", || site.list("Job").is_empty() && site.list("Secret").is_empty());
    site.get("ConfigMap", "archive");
}
