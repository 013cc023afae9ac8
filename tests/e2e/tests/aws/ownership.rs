use crate::front::Fault;
use crate::*;

#[test]
fn a_kill_between_the_create_and_the_status_neither_leaks_nor_doubles() {
    let mut setup = Setup::new("killed");
    for (kind, spec, create) in [(VAULT, vault_spec(), "PUT vault"), (ROLE, role_spec(), "CreateRole")] {
        for deleted_meanwhile in [false, true] {
            setup.aws.inject(create, Fault::Hang);
            setup.create(kind, json!({}), spec.clone());
            eventually("the create", || setup.aws.take_changes() == [create]);
            setup.host.kill();
            assert!(setup.exists(kind) && setup.ns.get(kind, "it")["status"]["ackResourceMetadata"].is_null());

            setup.aws.heal();
            if deleted_meanwhile {
                setup.ns.delete(kind, "it");
            }
            setup.host.restart();
            if !deleted_meanwhile {
                setup.wait_until(kind, "Ready");
                setup.ns.delete(kind, "it");
            }
            setup.ns.wait_until_gone(kind, "it");
            assert!(!setup.exists(kind));
            assert!(!setup.aws.take_changes().contains(&create.to_owned()));
        }
    }
}

#[test]
fn a_resource_that_the_object_did_not_create_is_never_changed_or_deleted() {
    let setup = Setup::new("foreign");
    setup.backup("PUT", "", json!({"BackupVaultTags": {"theirs": "1"}}));
    let [key, value] = [("Tags.member.1.Key", OWNER_TAG), ("Tags.member.1.Value", "another-uid")];
    setup.iam("CreateRole", &[("AssumeRolePolicyDocument", &trust("lambda.amazonaws.com")), key, value]);
    // Even a request to adopt does not take a resource from its owner.
    let adopt = json!({"windlass.dev/adoption-policy": "adopt-or-create"});
    for (kind, annotations, spec) in [(VAULT, json!({}), vault_spec()), (ROLE, adopt, role_spec())] {
        setup.create(kind, annotations, spec);
        let object = setup.wait_for_reason(kind, "Stalled", "NotOwned");
        assert!(has_condition(&object, "ACK.Terminal", "True") && object["status"]["ackResourceMetadata"].is_null());
        assert_eq!(setup.delete(kind), [""; 0]);
        assert!(setup.exists(kind));
    }
}

#[test]
fn a_retained_resource_keeps_its_settings_and_can_be_adopted() {
    let setup = Setup::new("retained");
    let kinds = [
        (VAULT, vault_spec(), "windlass.dev", ["POST untag", "POST tags"]),
        (ROLE, role_spec(), "services.k8s.aws", ["UntagRole", "TagRole"]),
    ];
    for (kind, spec, prefix, [release, claim]) in kinds {
        let annotation = |name, value| json!({format!("{prefix}/{name}"): value});
        setup.create(kind, annotation("deletion-policy", "retain"), spec.clone());
        setup.wait_until(kind, "Ready");
        setup.aws.take_changes();
        assert_eq!(setup.delete(kind), [release]);

        setup.create(kind, json!({}), json!({}));
        setup.wait_for_reason(kind, "Stalled", "NotOwned");
        setup.ns.patch(kind, "it", &json!({"metadata": {"annotations": annotation("adoption-policy", "adopt")}}));
        let adopted = setup.wait_until(kind, "Ready");
        assert!(has_condition(&adopted, "ACK.Adopted", "True"), "{adopted}");
        assert_eq!(setup.aws.take_changes(), [claim]);
        assert!(spec.as_object().unwrap().keys().all(|field| !adopted["spec"][field].is_null()), "{adopted}");
        setup.delete(kind);
        assert!(!setup.exists(kind));
    }
}

#[test]
fn adopt_needs_a_resource_and_adopt_or_create_lets_the_spec_win() {
    let setup = Setup::new("adopted");
    setup.create(ROLE, json!({"windlass.dev/adoption-policy": "adopt"}), role_spec());
    setup.wait_for_reason(ROLE, "Stalled", "NothingToAdopt");
    assert_eq!(setup.delete(ROLE), [""; 0]);

    setup.iam("CreateRole", &[("AssumeRolePolicyDocument", &trust("ec2.amazonaws.com"))]);
    setup.iam("PutRolePolicy", &[("PolicyName", "old"), ("PolicyDocument", &policy("*"))]);
    setup.create(ROLE, json!({"windlass.dev/adoption-policy": "adopt-or-create"}), role_spec());
    setup.wait_until(ROLE, "Ready");
    assert_eq!(setup.aws.take_changes(), ["TagRole", "PutRolePolicy", "DeleteRolePolicy"]);
}
