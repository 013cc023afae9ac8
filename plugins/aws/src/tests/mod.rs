//! What needs no server. The life cycles are in the end-to-end suite.

mod boundary;

use crate::{api::Service, plugin, policy::meaning, role::IamRole};
use std::sync::mpsc;
use windlass_sdk::external::{Adoption, Manager, Progress};
use windlass_sdk::prelude::*;
use windlass_sdk::testing::{Fake, Output};
use windlass_sdk::{Outcome, http};

fn fake() -> Fake {
    Fake::new().config(json!({"region": "us-west-2"}))
}

fn vault(annotations: Value) -> Value {
    json!({"metadata": {"uid": "u", "annotations": annotations}, "spec": {"name": "vault"}})
}

fn answering(status: u16, error_type: Option<&'static str>, body: &'static str) -> http::FakeServer {
    http::fake(move |_| {
        let head = http::Response::builder().status(status);
        Ok(error_type
            .into_iter()
            .fold(head, |head, code| head.header("x-amzn-errortype", code))
            .body(body.into())
            .unwrap())
    })
}

fn finalize(vault: Value) -> Output {
    fake().phase(Phase::Deleting).run_plugin(plugin, "backupvault", vault)
}

#[test]
fn policies_compare_by_meaning() {
    let of = |statement: &Value| meaning(&json!({"Version": "2012-10-17", "Statement": statement}).to_string().into());
    let same = [
        (json!({"Action": "s3:Get"}), json!([{"Sid": "", "Action": ["S3:get", "s3:Get"]}])),
        (json!([{"Resource": ["a", "b"]}, {"Sid": "x"}]), json!([{"Sid": "x"}, {"Resource": ["b", "a"]}])),
        (json!({"Principal": "*"}), json!({"Principal": {"AWS": "*"}})),
        (
            json!({"Principal": {"AWS": "123456789012"}}),
            json!({"Principal": {"AWS": ["arn:aws:iam::123456789012:root"]}}),
        ),
        (
            json!({"Condition": {"Bool": {"aws:Secure": true}}}),
            json!({"Condition": {"Bool": {"AWS:secure": ["true"]}}}),
        ),
    ];
    for (one, other) in &same {
        assert_eq!(of(one), of(other), "{one}");
    }
    let different = [
        (json!({"Effect": "Allow"}), json!({"Effect": "Deny"})),
        (json!({"Action": "a"}), json!({"NotAction": "a"})),
        (json!({"Resource": "arn:aws:s3:::A"}), json!({"Resource": "arn:aws:s3:::a"})),
        (json!({"Principal": {"AWS": "1"}}), json!({"Principal": {"AWS": "arn:aws:iam::1:user/root"}})),
        (json!({"Condition": {"StringEquals": {"k": "V"}}}), json!({"Condition": {"StringEquals": {"k": "v"}}})),
        (json!({"Condition": {"Null": {"K": "a", "k": "b"}}}), json!({"Condition": {"Null": {"k": "b"}}})),
    ];
    for (one, other) in &different {
        assert_ne!(of(one), of(other), "{one}");
    }
    assert_ne!(meaning(&json!("{")), meaning(&json!("{{")));
}

#[test]
fn each_partition_has_its_origins() {
    for (region, origins) in [
        ("eu-west-1", ["https://backup.eu-west-1.amazonaws.com", "https://iam.amazonaws.com"]),
        ("us-gov-east-1", ["https://backup.us-gov-east-1.amazonaws.com", "https://iam.us-gov.amazonaws.com"]),
        ("cn-north-1", ["https://backup.cn-north-1.amazonaws.com.cn", "https://iam.cn-north-1.amazonaws.com.cn"]),
    ] {
        assert_eq!(Fake::new().config(json!({"region": region})).manifest(plugin).unwrap()["http"], json!(origins));
    }
    let schema = &fake().manifest(plugin).unwrap()["configSchema"];
    assert_eq!(schema["required"], json!(["region"]));
}

#[test]
fn no_failure_passes_for_a_vault_that_is_gone() {
    for (status, error_type, body, reason) in [
        (403, Some("AccessDeniedException:http://internal/"), "{}", "AccessDeniedException"),
        (400, None, r#"{"__type": "com.amazonaws#ThrottlingException"}"#, "ThrottlingException"),
        (500, Some("InvalidRequestException"), "{}", "InvalidRequestException"),
        (404, None, "<html>Not Found</html>", "Http404"),
        (301, None, "", "Http301"),
        (200, None, "<html>Sign in</html>", "UnreadableResponse"),
        (200, None, "{}", "UnreadableResponse"),
    ] {
        let _server = answering(status, error_type, body);
        let output = finalize(vault(json!({})));
        assert!(matches!(output.outcome, Outcome::Retry(_)), "{output:?}");
        assert_eq!(output.reason(), reason);
    }
    let _server = answering(400, Some("ResourceNotFoundException"), r#"{"Code": "ERROR_2106"}"#);
    assert_eq!(finalize(vault(json!({}))).outcome, Outcome::Done);
}

#[test]
fn doubt_about_an_annotation_or_the_region_stops_a_delete_before_any_request() {
    let _server = http::fake(|request| panic!("sent {request:?}"));
    for annotations in [
        json!({"windlass.dev/deletion-policy": "Retain"}),
        json!({"services.k8s.aws/deletion-policy": "orphan"}),
        json!({"windlass.dev/deletion-policy": "delete", "services.k8s.aws/deletion-policy": "retain"}),
        json!({"services.k8s.aws/read-only": "true"}),
    ] {
        assert_eq!(finalize(vault(annotations.clone())).reason(), "InvalidAnnotation");
        assert_eq!(fake().run_plugin(plugin, "backupvault", vault(annotations)).reason(), "InvalidAnnotation");
    }
    let mut moved = vault(json!({}));
    let metadata = json!({"arn": "arn", "ownerAccountID": "1", "region": "eu-west-1", "partition": "aws"});
    moved["status"] = json!({"ackResourceMetadata": metadata});
    for output in [finalize(moved.clone()), fake().run_plugin(plugin, "backupvault", moved)] {
        assert_eq!(output.reason(), "WrongRegion");
        assert_eq!(output.status["ackResourceMetadata"], metadata);
    }
}

#[test]
fn the_manual_s_further_sub_resource_works() {
    assert!(include_str!("../../../../docs/external-resources.md").contains(include_str!("boundary.rs")));

    let (sent, writes) = mpsc::channel();
    let _server = http::fake(move |request| {
        sent.send(String::from_utf8(request.into_body()).unwrap()).unwrap();
        let role = "<Role><Arn>arn</Arn><AssumeRolePolicyDocument>%7B%7D</AssumeRolePolicyDocument>
            <Tags><member><Key>windlass.dev/owner-uid</Key><Value>u</Value></member></Tags>
            <PermissionsBoundary><PermissionsBoundaryArn>old</PermissionsBoundaryArn></PermissionsBoundary></Role>";
        Ok(http::Response::new(
            format!("<GetRoleResponse><GetRoleResult>{role}</GetRoleResult></GetRoleResponse>").into(),
        ))
    });
    for (boundary, expected) in [
        (json!("old"), ""),
        (json!("new"), "Action=PutRolePermissionsBoundary&Version=2010-05-08&RoleName=r&PermissionsBoundary=new"),
        (Value::Null, "Action=DeleteRolePermissionsBoundary&Version=2010-05-08&RoleName=r"),
    ] {
        let role = IamRole { api: Service::iam(fake().context().config()), name: "r".into() };
        let spec = json!({"assumeRolePolicyDocument": "{}", "permissionsBoundary": boundary});
        let manager = Manager::new(role, "u", spec).sub_resource(boundary::permissions_boundary());
        assert_eq!(manager.sync(Adoption::Never).result, Ok(Progress::Synced));
        assert_eq!(writes.try_iter().filter(|form| !form.starts_with("Action=GetRole&")).collect::<String>(), expected);
    }
}

#[test]
fn a_vault_in_use_is_looked_at_again_without_a_change() {
    // One answer serves as the vault, its tags and its absent settings.
    let body = r#"{"BackupVaultArn": "arn", "NumberOfRecoveryPoints": 1, "Tags": {"windlass.dev/owner-uid": "u"}}"#;
    let _server = answering(200, None, body);
    let output = finalize(vault(json!({})));
    assert_eq!((output.reason(), output.requeue_after), ("InUse", Some(std::time::Duration::from_secs(60))));
}

#[test]
fn a_missing_role_is_made_again_only_once_it_has_had_time_to_show() {
    let _server = answering(404, None, "<ErrorResponse><Error><Code>NoSuchEntity</Code></Error></ErrorResponse>");
    let written = "2026-01-01T00:00:00Z";
    for (generation, now, is_waited_for) in [
        (None, "2026-01-01T00:01:59Z", true),
        (None, "2026-01-01T00:02:00Z", false),
        (None, "2025-01-01T00:00:00Z", false),
        (Some(1), "2026-01-01T00:00:09Z", true),
        (Some(1), "2026-01-01T00:00:10Z", false),
    ] {
        let role = json!({
            "metadata": {"uid": "u", "generation": 1}, "spec": {"name": "r"},
            "status": {"lastWrite": {"time": written, "generation": generation}},
        });
        let at = || fake().now(now.parse().unwrap());
        // With no trust policy, a create stalls.
        let reason = if is_waited_for { "Propagating" } else { "InvalidSpec" };
        assert_eq!(at().run_plugin(plugin, "role", role.clone()).reason(), reason, "{now}");
        let deleted = at().phase(Phase::Deleting).run_plugin(plugin, "role", role);
        assert_eq!(deleted.outcome != Outcome::Done, is_waited_for, "{now}");
    }
}

#[test]
fn a_role_whose_create_may_have_gone_unrecorded_is_looked_for_before_its_object_goes() {
    let _server = answering(404, None, "<ErrorResponse><Error><Code>NoSuchEntity</Code></Error></ErrorResponse>");
    let role = json!({"metadata": {"uid": "u", "deletionTimestamp": "2026-01-01T00:00:00Z"}, "spec": {"name": "r"}});
    let at =
        |now: &str| fake().now(now.parse().unwrap()).phase(Phase::Deleting).run_plugin(plugin, "role", role.clone());
    assert_eq!(at("2026-01-01T00:00:09Z").reason(), "Propagating");
    assert_eq!(at("2026-01-01T00:00:10Z").outcome, Outcome::Done);
}
