//! IAM's reads can be behind its writes.

use crate::front::Fault;
use crate::moto::Reply;
use crate::*;

fn not_found() -> Fault {
    Fault::Reply(Reply::iam_error(404, "NoSuchEntity", "The role cannot be found."))
}

impl Setup {
    #[track_caller]
    fn wait_for_more(&self, operation: &str) {
        let before = self.aws.times_of(operation).len();
        eventually(operation, || self.aws.times_of(operation).len() >= before + 2);
    }

    /// Makes one operation, and no other, say that the role does not exist, and sees the object wait.
    #[track_caller]
    fn assert_waits_for(&self, operation: &'static str) {
        self.aws.inject_only(operation, not_found());
        self.wait_for_more(operation);
        self.wait_for_reason(ROLE, "Reconciling", "Propagating");
    }
}

#[test]
fn a_new_role_and_its_policy_are_made_once_however_late_they_show() {
    let mut setup = Setup::new("late");
    setup.aws.inject("GetRole", not_found());
    setup.create(ROLE, json!({}), role_spec());
    setup.wait_for_reason(ROLE, "Reconciling", "Propagating");
    setup.host.restart();
    setup.assert_waits_for("GetRole");
    setup.assert_waits_for("ListRolePolicies");
    assert_eq!(setup.aws.take_changes(), ["CreateRole"]);
    setup.assert_waits_for("PutRolePolicy");

    setup.aws.inject_only("GetRolePolicy", not_found());
    setup.wait_until(ROLE, "Ready");
    setup.aws.take_changes();
    setup.ns.patch(ROLE, "it", &json!({"metadata": {"annotations": {"poked": "1"}}}));
    eventually("a read of the policy", || !setup.aws.times_of("GetRolePolicy").is_empty());
    setup.host.wait_until_at_rest();
    assert_eq!(setup.aws.take_changes(), [""; 0]);
    assert!(setup.ns.events("it").iter().all(|event| event["type"] == "Normal"));

    // No resync is due, so this is the second look, which believes what it reads.
    eventually("the policy to be written again", || setup.aws.take_changes() == ["PutRolePolicy"]);
}

#[test]
fn a_role_that_does_not_show_yet_is_not_left_behind() {
    let setup = Setup::new("unseen");
    setup.aws.inject("GetRole", not_found());
    setup.create(ROLE, json!({}), role_spec());
    setup.wait_for_reason(ROLE, "Reconciling", "Propagating");
    setup.ns.delete(ROLE, "it");
    setup.assert_waits_for("GetRole");
    setup.aws.heal();
    setup.ns.wait_until_gone(ROLE, "it");
    assert!(!setup.exists(ROLE));
}

#[test]
fn a_create_that_the_status_missed_is_waited_for_too() {
    let mut setup = Setup::new("unrecorded");
    for is_deleted in [true, false] {
        setup.aws.inject_only("CreateRole", Fault::Hang);
        setup.create(ROLE, json!({}), role_spec());
        eventually("the create", || setup.aws.take_changes() == ["CreateRole"]);
        setup.host.kill();
        setup.aws.inject_only("GetRole", not_found());
        setup.host.restart();
        if is_deleted {
            setup.ns.delete(ROLE, "it");
        }
        setup.assert_waits_for("GetRole");
        setup.aws.heal();
        if is_deleted {
            setup.ns.wait_until_gone(ROLE, "it");
            assert!(!setup.exists(ROLE));
            setup.aws.take_changes();
        }
    }
    setup.wait_until(ROLE, "Ready");
    assert_eq!(setup.aws.take_changes(), ["CreateRole", "PutRolePolicy"]);
}

#[test]
fn refusals_that_come_of_a_recent_change_are_tried_again() {
    let setup = Setup::new("behind");
    let refusal = |status, code, message| Fault::Reply(Reply::iam_error(status, code, message));
    setup.aws.inject("CreateRole", refusal(400, "MalformedPolicyDocument", "Invalid principal in policy: new-role"));
    setup.create(ROLE, json!({}), role_spec());
    setup.wait_for_reason(ROLE, "ACK.Recoverable", "MalformedPolicyDocument");
    setup.aws.heal();
    setup.wait_until(ROLE, "Ready");
    setup.aws.take_changes();

    setup.aws.inject("DeleteRole", refusal(409, "DeleteConflict", "Cannot delete entity, must delete policies first."));
    setup.ns.delete(ROLE, "it");
    setup.wait_for_more("DeleteRole");
    setup.aws.heal();
    setup.ns.wait_until_gone(ROLE, "it");
    let mut changes = setup.aws.take_changes();
    changes.dedup();
    assert_eq!(changes, ["DeleteRolePolicy", "DeleteRole"]);
}
