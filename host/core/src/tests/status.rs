use super::*;
use crate::{
    pass::status::{Report, Verdict, tidy_conditions},
    spec::contract::Problem,
};

const HOUR_MS: u64 = 3_600_000;

fn next(parent: Value, status: Option<Value>, verdict: &Verdict, now_ms: u64) -> Option<Value> {
    let report = Report { status: status.as_ref(), verdict, generation: Some(2), now_ms };
    resolve(json!({}), json!({})).next_status(&object(parent), &report)
}

fn conditions(status: &Value) -> Vec<String> {
    let line = |condition: &Value| format!("{}={}", condition["type"], condition["status"]).replace('"', "");
    status["conditions"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_status_that_is_in_place_is_not_written_again() {
    let guest = json!({"url": "a", "conditions": [{"type": "Synced", "status": "True"}]});
    let first = next(json!({}), Some(guest.clone()), &Verdict::Ready, 0).unwrap();
    assert_eq!(
        (conditions(&first), &first["observedGeneration"]),
        (vec!["Synced=True".into(), "Ready=True".into()], &json!(2))
    );
    assert_eq!(next(json!({"status": first}), Some(guest), &Verdict::Ready, HOUR_MS), None);
    assert_eq!(next(json!({"status": first}), None, &Verdict::Ready, HOUR_MS), None);
}

#[test]
fn only_a_condition_that_flips_gets_a_new_time() {
    let waiting = next(json!({}), None, &Verdict::Reconciling(Problem::new("A", "")), 0).unwrap();
    let problem = Problem::new("1 bad-reason", "é".repeat(2000));
    let stalled = next(json!({"status": waiting}), None, &Verdict::Stalled(problem), HOUR_MS).unwrap();
    assert_eq!(conditions(&stalled), ["Ready=False", "Stalled=True"]);
    let [ready, stalled] = [0, 1].map(|index| &stalled["conditions"][index]);
    assert_eq!(
        [&ready["lastTransitionTime"], &stalled["lastTransitionTime"]],
        ["1970-01-01T00:00:00Z", "1970-01-01T01:00:00Z"]
    );
    assert_eq!(stalled["reason"], "badreason");
    assert!(stalled["message"].as_str().unwrap().len() <= 1024);
}

#[test]
fn the_guest_replaces_its_own_parts_and_nobody_elses() {
    let entry = |manager: &str, field: &str, condition: &str| {
        let item = format!(r#"k:{{"type":"{condition}"}}"#);
        let fields = json!({"f:status": {field: {}, "f:conditions": {item: {".": {}}}}});
        json!({"manager": manager, "operation": "Update", "subresource": "status", "fieldsV1": fields})
    };
    let managed = [entry("windlass/a/main/status", "f:old", "Old"), entry("them", "f:theirs", "Theirs")];
    let listed = ["Old", "Theirs"].map(|name| json!({"type": name, "status": "True"}));
    let parent =
        json!({"metadata": {"managedFields": managed}, "status": {"old": 1, "theirs": 1, "conditions": listed}});
    let forged = json!({"observedGeneration": 9, "conditions": [{"type": "Ready", "status": "False"}]});
    let status = next(parent, Some(forged), &Verdict::Ready, 0).unwrap();
    assert_eq!(conditions(&status), ["Theirs=True", "Ready=True"]);
    assert_eq!(with(status, json!({"conditions": null})), json!({"theirs": 1, "observedGeneration": 2}));
}

#[test]
fn pausing_claims_no_progress() {
    let ready = with(next(json!({}), None, &Verdict::Ready, 0).unwrap(), json!({"observedGeneration": 1}));
    let paused = next(json!({"status": ready}), None, &Verdict::Paused, 0).unwrap();
    assert_eq!(
        (conditions(&paused), &paused["observedGeneration"]),
        (vec!["Ready=Unknown".into(), "Paused=True".into()], &json!(1))
    );
    assert_eq!(conditions(&next(json!({"status": paused}), None, &Verdict::Ready, 0).unwrap()), ["Ready=True"]);
}

#[test]
fn a_guests_own_status_is_compared_as_its_kind_is_stored() {
    let status = json!({"replicas": 0});
    let report = Report { status: Some(&status), verdict: &Verdict::Ready, generation: Some(2), now_ms: 0 };
    let next = |controller| resolve(controller, json!({})).next_status(&object(json!({})), &report);
    assert_eq!(next(json!({"status": "guest"})), Some(status.clone()));
    assert_eq!(next(json!({"status": "guest", "parent": {"apiVersion": "apps/v1", "kind": "ReplicaSet"}})), None);
}

#[test]
fn only_reasons_that_kubernetes_forbids_are_changed() {
    let reasons = ["A:b,c", "not a\nreason!", "", &"A".repeat(2000)];
    let mut status = json!({"conditions": reasons.map(|reason| json!({"type": "A", "reason": reason}))});
    tidy_conditions(&mut status);
    let tidied: Vec<_> = status["conditions"].as_array().unwrap().iter().map(|one| &one["reason"]).collect();
    assert_eq!(tidied, ["A:b,c", "notareason", "Unspecified", &"A".repeat(128)]);
}
