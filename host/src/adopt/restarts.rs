//! Which Pods some changes would restart.

use crate::{api::Api, plugin::diff::Change, show::line};
use serde_json::Value;
use std::sync::Arc;
use windlass_core::{
    api::request::Selection,
    k8s::{
        json,
        kind::{Kind, KindName},
        selector::LabelSelector,
    },
    pass::write::Action,
};

const MAX_NAMED: usize = 20;

/// A line for each workload, or one that says that there are none.
pub async fn of(api: &Api, changes: &[Change]) -> String {
    let mut text = String::new();
    for Change { action, kind, key, before, after, .. } in changes.iter().filter(|change| !change.before.is_null()) {
        let is_removed = matches!(action, Action::Recreate | Action::Delete);
        let differs =
            |part: &dyn Fn(&Value) -> Value| is_removed || !json::equal(&part(before), &part(after), json::is_empty);
        let images =
            |pod: &Value| json::items(&pod["spec"]["containers"]).iter().map(|one| one["image"].clone()).collect();
        let what = format!("{} {key}", kind.kind);
        let sentence = if *kind == pod() && differs(&images) {
            format!("{what} would restart.")
        } else if before["spec"]["template"].is_object() && differs(&|object| object["spec"]["template"].clone()) {
            format!(
                "The Pods of {what} would restart{}.",
                names(api, &key.namespace, &before["spec"]["selector"]).await
            )
        } else if let Some((from, to)) = replicas(before).zip(replicas(after)).filter(|(from, to)| to < from) {
            format!("{what} would go from {from} Pods to {to}.")
        } else {
            continue;
        };
        text += &format!("{}\n", line(&sentence));
    }
    if text.is_empty() { "No Pod would restart.\n".into() } else { text }
}

fn replicas(workload: &Value) -> Option<i64> {
    workload["spec"]["replicas"].as_i64()
}

fn pod() -> KindName {
    KindName::new("v1", "Pod")
}

/// Empty if the host may not list them.
async fn names(api: &Api, namespace: &str, selector: &Value) -> String {
    let Some(selector) = LabelSelector::embedded(selector) else { return String::new() };
    let (pods, mut names) = (Selection::new(&Arc::new(Kind::assume(&pod(), &[])), namespace, selector), vec![]);
    let _ = api.scan_metadata(&pods, |pod| names.push(pod.key.name.to_string())).await;
    if names.len() > MAX_NAMED {
        let more = names.split_off(MAX_NAMED).len();
        names.push(format!("and {more} more"));
    }
    if names.is_empty() { String::new() } else { format!(": {}", names.join(", ")) }
}
