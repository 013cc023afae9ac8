use super::*;
use crate::k8s::{health::Health, json};
use std::time::Duration;

/// 2026-01-01T00:00:00Z.
const NOW_MS: u64 = 1_767_225_600_000;

/// Each row of the table has a merge patch to its group's object, what `status.Compute` of sigs.k8s.io/cli-utils
/// v0.37.2 says of the result, and, only where `docs/children.md` lists an exception, what the host says.
#[test]
fn health_agrees_with_kstatus() {
    let table: Value = serde_json::from_str(include_str!("health.json")).unwrap();
    for group in json::items(&table) {
        let kind = KindName::of(&group["object"]).unwrap();
        for row in json::items(&group["rows"]) {
            let health = match Health::at(&kind, &object(with(group["object"].clone(), row[0].clone())), NOW_MS) {
                Health::Healthy => "Current",
                Health::Progressing(_) => "InProgress",
                Health::Failed(_) => "Failed",
            };
            let expected = json::text(row.get(2).unwrap_or(&row[1])).replace("Terminating", "InProgress");
            assert_eq!(health, expected, "{kind} {row}");
        }
    }
}

#[test]
fn an_unschedulable_pod_fails_after_15_seconds_and_says_when() {
    let kind = KindName::new("v1", "Pod");
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"});
    let pod = object(json!({
        "metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"},
        "status": {"phase": "Pending", "conditions": [refusal]},
    }));
    let after = |ms| (Health::at(&kind, &pod, NOW_MS + ms), Health::fails_in(&kind, &pod, NOW_MS + ms));
    assert_eq!(after(14_000), (Health::Progressing("no node".into()), Some(Duration::from_secs(1))));
    assert_eq!(after(15_000), (Health::Failed("no node".into()), None));
}
