use crate::moto::element;
use crate::*;
use percent_encoding::percent_decode_str;

fn inline_policy(setup: &Setup, name: &str) -> String {
    let answer = setup.iam("GetRolePolicy", &[("PolicyName", name)]);
    percent_decode_str(element(&answer, "PolicyDocument")).decode_utf8().unwrap().into()
}

#[test]
fn a_role_s_life_cycle_calls_only_what_differs() {
    let (setup, mut spec) = (Setup::new("role"), role_spec());
    let awkward = policy("s3:GetObject").replace('*', "arn:aws:s3:::b/100%25 a+b&c=<d>");
    spec["inlinePolicies"] = json!({"a": policy("s3:A"), "b": policy("s3:B"), "c": policy("s3:C"), "d+=,@": awkward});
    setup.create(ROLE, json!({}), spec);
    let role = setup.wait_until(ROLE, "Ready");
    assert_eq!(setup.aws.take_changes(), [&["CreateRole"][..], &["PutRolePolicy"; 4]].concat());
    let in_aws = setup.iam("GetRole", &[]);
    assert_eq!(role["status"]["ackResourceMetadata"]["arn"], element(&in_aws, "Arn"));
    assert_eq!(role["status"]["roleID"], element(&in_aws, "RoleId"));
    assert_eq!(inline_policy(&setup, "d+=,@"), awkward);

    let change = |policies| setup.change(ROLE, json!({"inlinePolicies": policies}));
    let respelled =
        r#"{"Statement": {"Resource": ["*"], "Action": ["S3:a"], "Effect": "Allow"}, "Version": "2012-10-17"}"#;
    assert_eq!(change(json!({"a": respelled})), [""; 0]);
    assert_eq!(change(json!({"b": policy("s3:New")})), ["PutRolePolicy"]);
    assert_eq!(inline_policy(&setup, "b"), policy("s3:New"));
    // The list has two names to a page.
    assert_eq!(change(json!({"d+=,@": null, "e": policy("s3:E")})), ["PutRolePolicy", "DeleteRolePolicy"]);
    assert!(setup.aws.calls().iter().any(|call| call.body.contains("Marker=")));
    let trust = json!({"assumeRolePolicyDocument": trust("lambda.amazonaws.com")});
    assert_eq!(setup.change(ROLE, trust), ["UpdateAssumeRolePolicy"]);
    assert!(setup.iam("GetRole", &[]).contains("lambda.amazonaws.com"));

    assert_eq!(setup.delete(ROLE), [&["DeleteRolePolicy"; 4][..], &["DeleteRole"]].concat());
    assert!(!setup.exists(ROLE));
}

#[test]
fn a_role_s_drift_is_repaired_and_one_in_use_keeps_its_policies() {
    let setup = Setup::with_resync("role-drift", 1);
    setup.create(ROLE, json!({}), role_spec());
    setup.wait_until(ROLE, "Ready");
    setup.aws.take_changes();
    assert_eq!(setup.changes_over_resyncs(), [""; 0]);

    setup.iam("PutRolePolicy", &[("PolicyName", "read"), ("PolicyDocument", &policy("*"))]);
    setup.iam("PutRolePolicy", &[("PolicyName", "stray"), ("PolicyDocument", &policy("*"))]);
    setup.iam("UpdateAssumeRolePolicy", &[("PolicyDocument", &trust("lambda.amazonaws.com"))]);
    let mut repairs = setup.changes_over_resyncs();
    repairs.sort();
    assert_eq!(repairs, ["DeleteRolePolicy", "PutRolePolicy", "UpdateAssumeRolePolicy"]);
    assert_eq!(inline_policy(&setup, "read"), policy("s3:GetObject"));

    let managed = Moto::shared().iam("CreatePolicy", &[("PolicyName", setup.name()), ("PolicyDocument", &policy("*"))]);
    let managed = managed.success();
    setup.iam("AttachRolePolicy", &[("PolicyArn", element(&managed, "Arn"))]);
    setup.ns.delete(ROLE, "it");
    setup.wait_for_reason(ROLE, "Stalled", "InUse");
    assert_eq!(setup.aws.take_changes(), [""; 0]);
    setup.iam("DetachRolePolicy", &[("PolicyArn", element(&managed, "Arn"))]);
    setup.ns.wait_until_gone(ROLE, "it");
    assert!(!setup.exists(ROLE));
}

#[test]
fn moto_accepts_the_host_s_signatures_and_refuses_a_wrong_key() {
    let (ns, moto) = (Cluster::shared().namespace("signed"), Moto::start());
    let user = ("UserName", "windlass");
    moto.iam("CreateUser", &[user]).success();
    moto.iam("PutUserPolicy", &[user, ("PolicyName", "iam"), ("PolicyDocument", &policy("iam:*"))]).success();
    let key = moto.iam("CreateAccessKey", &[user]).success();
    moto.check_signatures(true);
    let host = || aws_host(&ns, &moto.url, &moto.url, 36_000).env("AWS_ACCESS_KEY_ID", element(&key, "AccessKeyId"));

    let wrong = host().env("AWS_SECRET_ACCESS_KEY", "wrong").start();
    ns.create(&object(ROLE, "signed+=,@", json!({}), role_spec()));
    ns.wait_for(ROLE, "it", |role| condition(role, "ACK.Recoverable")["reason"] == "SignatureDoesNotMatch");
    drop(wrong);

    // This time from a profile, further down the chain.
    let (id, secret) = (element(&key, "AccessKeyId"), element(&key, "SecretAccessKey"));
    let profile = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&profile, format!("[default]\naws_access_key_id={id}\naws_secret_access_key={secret}\n")).unwrap();
    let right = host().env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", "");
    let right = right.env("AWS_SHARED_CREDENTIALS_FILE", profile.path()).start();
    ns.wait_for(ROLE, "it", |role| has_condition(role, "Ready", "True"));
    ns.delete(ROLE, "it");
    ns.wait_until_gone(ROLE, "it");
    assert!(!right.process().output().contains(secret));
    moto.check_signatures(false);
    assert_eq!(moto.iam("GetRole", &[("RoleName", "signed+=,@")]).status, 404);
}
