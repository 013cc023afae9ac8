//! Which Pods a Node admits, room aside.

use serde::Deserialize;
use windlass_sdk::{
    Resource,
    k8s_openapi::{
        api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration},
        apimachinery::pkg::apis::meta::v1::ObjectMeta,
    },
};

use crate::{pod::Pod, resources::Amounts};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Amounts,
}

impl Resource for Node {
    const API_VERSION: &str = "v1";
    const KIND: &str = "Node";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Node {
    /// No conditions, so that a heartbeat wakes no Pod. An unhealthy Node is known by its taints.
    pub const FIELDS: &[&str] = &["/spec/unschedulable", "/spec/taints", "/status/allocatable"];

    pub fn allocatable(&self) -> &Amounts {
        &self.status.allocatable
    }

    /// Why the Pod may not run here.
    pub fn objection(&self, pod: &Pod) -> Option<String> {
        let repels = |taint: &Taint| {
            taint.effect != "PreferNoSchedule" && !pod.spec.tolerations.iter().any(|each| tolerates(each, taint))
        };
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        if self.spec.unschedulable && repels(&cordon()) {
            return Some("node(s) were unschedulable".into());
        }
        if let Some(taint) = self.spec.taints.iter().find(|taint| repels(taint)) {
            let value = taint.value.as_deref().unwrap_or_default();
            return Some(format!("node(s) had untolerated taint {{{}: {value}}}", taint.key));
        }
        let selected = pod.spec.node_selector.iter().all(|(key, value)| self.label(key) == Some(value));
        let affinity = pod.spec.affinity.node_affinity.required.as_ref();
        let liked = affinity.is_none_or(|any| any.node_selector_terms.iter().any(|term| self.matches(term)));
        (!selected || !liked).then(|| "node(s) didn't match Pod's node affinity/selector".into())
    }

    /// An empty term matches no Node. The only field that a term may name is `metadata.name`.
    fn matches(&self, term: &NodeSelectorTerm) -> bool {
        let labels = term.match_expressions.iter().flatten().map(|rule| holds(rule, self.label(&rule.key)));
        let fields = term.match_fields.iter().flatten().map(|rule| holds(rule, Some(self.name())));
        labels.chain(fields).reduce(|a, b| a && b).unwrap_or(false)
    }
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let listed = values.iter().any(|each| Some(each.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match rule.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |field: &Option<String>, value: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == value);
    let value_fits = match toleration.operator.as_deref().unwrap_or_default() {
        "Exists" => true,
        "" | "Equal" => toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default(),
        _ => false,
    };
    covers(&toleration.key, &taint.key) && covers(&toleration.effect, &taint.effect) && value_fits
}
