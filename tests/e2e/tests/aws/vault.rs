use crate::front::Fault;
use crate::moto::Reply;
use crate::*;

const PUT_SETTINGS: [&str; 3] = ["PUT access-policy", "PUT notification-configuration", "PUT vault-lock"];
const DELETE_SETTINGS: [&str; 3] = ["DELETE vault-lock", "DELETE notification-configuration", "DELETE access-policy"];

fn with_vault(setup: Setup) -> Setup {
    setup.create(VAULT, json!({}), vault_spec());
    setup.wait_until(VAULT, "Ready");
    setup.aws.take_changes();
    setup
}

#[track_caller]
fn assert_protected(setup: &Setup) {
    let policy = setup.backup("GET", "/access-policy", Value::Null);
    assert!(policy["Policy"].as_str().unwrap().contains("backup:CopyIntoBackupVault"), "{policy}");
    let vault = setup.backup("GET", "", Value::Null);
    assert_eq!((&vault["Locked"], &vault["MinRetentionDays"]), (&json!(true), &json!(7)));
}

#[test]
fn a_vault_s_life_cycle_calls_only_what_differs() {
    let (setup, mut spec) = (Setup::new("vault"), vault_spec());
    let key = "arn:aws:kms:us-west-2:123456789012:key/one";
    spec["encryptionKeyARN"] = key.into();
    let watch = setup.ns.watch(VAULT);
    setup.create(VAULT, json!({}), spec);
    let vault = setup.wait_until(VAULT, "Ready");
    assert_eq!(setup.aws.take_changes(), [&["PUT vault"][..], &PUT_SETTINGS].concat());
    let first_report = watch.until(|event| event["object"]["status"]["conditions"].is_array()).pop().unwrap();
    let synced = condition(&first_report["object"], "ACK.ResourceSynced");
    assert_eq!((&synced["status"], &synced["reason"]), (&json!("False"), &json!("Created")));

    let (status, in_aws) = (&vault["status"], setup.backup("GET", "", Value::Null));
    let metadata = json!({
        "arn": in_aws["BackupVaultArn"], "ownerAccountID": "123456789012", "region": "us-west-2", "partition": "aws",
    });
    assert_eq!(status["ackResourceMetadata"], metadata);
    assert_eq!(
        [&status["observedGeneration"], &status["locked"], &status["maxRetentionDays"]],
        [&json!(1), &json!(true), &json!(30)]
    );
    assert!(has_condition(&vault, "ACK.ResourceSynced", "True") && status["lockDate"].is_string(), "{vault}");
    assert_eq!(in_aws["EncryptionKeyArn"], key);
    assert_protected(&setup);

    let change = |spec| setup.change(VAULT, spec);
    assert_eq!(change(json!({"lockConfiguration": {"minRetentionDays": 9}})), ["PUT vault-lock"]);
    assert_eq!(setup.ns.get(VAULT, "it")["status"]["minRetentionDays"], 9);
    assert_eq!(change(json!({"lockConfiguration": {"changeableForDays": 5}})), [""; 0]);
    assert_eq!(change(json!({"accessPolicy": policy("backup:DescribeBackupVault")})), ["PUT access-policy"]);
    assert_eq!(change(json!({"notifications": {"snsTopicARN": "arn:other"}})), ["PUT notification-configuration"]);
    assert_eq!(setup.backup("GET", "/notification-configuration", Value::Null)["SNSTopicArn"], "arn:other");
    assert_eq!(change(json!({"tags": {"team": "backup", "tier": null}})), ["POST untag", "POST tags"]);
    assert_eq!(setup.vault_tags(), json!({"team": "backup", "zone": "a b/c", OWNER_TAG: uid_of(&vault)}));
    for field in ["name", "encryptionKeyARN"] {
        assert_eq!(setup.ns.try_patch(VAULT, "it", &json!({"spec": {field: "other"}})).unwrap_err().code, 422);
    }

    let mut removed = change(json!({"accessPolicy": null, "notifications": null, "lockConfiguration": null}));
    removed.reverse();
    assert_eq!(removed, DELETE_SETTINGS);
    assert_eq!(change(vault_spec()), [&["POST tags"][..], &PUT_SETTINGS].concat());
    assert_eq!(setup.delete(VAULT), [&DELETE_SETTINGS[..], &["DELETE vault"]].concat());
    assert!(!setup.exists(VAULT));
}

#[test]
fn a_vault_at_rest_gets_no_change_and_drift_is_repaired() {
    let setup = with_vault(Setup::with_resync("vault-drift", 1));
    setup.host.take_writes();
    assert_eq!(setup.changes_over_resyncs(), [""; 0]);
    assert_eq!(setup.host.take_writes().iter().filter(|write| write.resource == "backupvaults").count(), 0);

    let tags = setup.vault_tags();
    setup.backup("PUT", "/access-policy", json!({"Policy": policy("*")}));
    setup.backup("DELETE", "/notification-configuration", Value::Null);
    setup.backup("PUT", "/vault-lock", json!({"MinRetentionDays": 1}));
    setup.aws.backup("POST", &setup.tags_path(), &json!({"Tags": {"stray": "1"}})).success();
    let mut repairs = setup.changes_over_resyncs();
    repairs.sort();
    assert_eq!(repairs, [&["POST untag"][..], &PUT_SETTINGS].concat());
    assert_eq!(setup.vault_tags(), tags);
    assert_protected(&setup);

    setup.host.freeze();
    setup.backup("DELETE", "", Value::Null);
    setup.host.thaw();
    eventually("the vault to come back", || setup.exists(VAULT));
    setup.changes_over_resyncs();
    assert_protected(&setup);
}

#[test]
fn a_vault_that_cannot_be_deleted_keeps_its_policy_and_lock() {
    let mut setup = with_vault(Setup::new("vault-full"));
    setup.aws.inject("GET vault", Fault::Members(json!({"NumberOfRecoveryPoints": 2})));
    setup.ns.delete(VAULT, "it");
    let vault = setup.wait_for_reason(VAULT, "Stalled", "InUse");
    assert_eq!(condition(&vault, "Stalled")["message"], "the vault holds 2 recovery points");
    assert_eq!(setup.aws.take_changes(), [""; 0]);

    // A backup that arrives after the check.
    setup.host.kill();
    setup.aws.heal();
    setup.aws.inject("DELETE vault", Fault::Reply(Reply::backup_error(400, "InvalidRequestException", "not empty")));
    setup.host.restart();
    setup.wait_for_reason(VAULT, "Stalled", "InvalidRequestException");
    setup.host.wait_until_at_rest();
    assert_eq!(setup.aws.take_changes(), [&DELETE_SETTINGS[..], &["DELETE vault"], &PUT_SETTINGS].concat());
    assert_protected(&setup);

    // Empty, with a lock that has become permanent.
    setup.host.kill();
    setup.aws.heal();
    setup.aws.inject("GET vault", Fault::Members(json!({"LockDate": 1.6e9})));
    setup.host.restart();
    setup.ns.wait_until_gone(VAULT, "it");
    assert_eq!(setup.aws.take_changes(), [&DELETE_SETTINGS[1..], &["DELETE vault"]].concat());
}

#[test]
fn a_vault_that_may_not_be_read_is_not_taken_for_gone() {
    let setup = Setup::new("vault-denied");
    // These put the vault on a later page of the list.
    for index in 0..3 {
        setup.backup("PUT", &format!("-before-{index}"), json!({}));
    }
    let setup = with_vault(setup);
    setup.aws.inject("GET vault", Fault::Reply(Reply::backup_error(403, "AccessDeniedException", "not allowed")));
    setup.ns.delete(VAULT, "it");
    let vault = setup.wait_for_reason(VAULT, "ACK.Recoverable", "AccessDeniedException");
    assert!(vault["status"]["ackResourceMetadata"]["arn"].is_string(), "{vault}");
    assert_eq!(setup.aws.take_changes(), [""; 0]);

    setup.aws.heal();
    setup.ns.wait_until_gone(VAULT, "it");
    assert!(!setup.exists(VAULT));
}
