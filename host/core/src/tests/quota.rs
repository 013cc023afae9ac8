use super::*;
use crate::k8s::quota::{Balance, Usage, is_in_scope};

fn pod(spec: Value) -> Usage {
    Usage::of(&Kind::assume(&KindName::new("v1", "Pod"), &[]), &json!({"spec": spec}))
}

fn asking(cpu: &str) -> Value {
    json!({"resources": {"limits": {"cpu": cpu}}})
}

#[test]
fn a_refusal_says_whether_the_predecessors_going_would_be_enough() {
    let freed = pod(json!({"containers": [asking("1")]}));
    for (cpu, short) in [("2", None), ("2001m", Some("requests.cpu"))] {
        let message = format!(
            "exceeded quota: q, requested: pods=1,requests.cpu={cpu}, used: pods=1,requests.cpu=1, limited: pods=1,requests.cpu=2"
        );
        assert_eq!(Balance::of_refusal(&message).unwrap().shortfall(&freed, &Usage::default()), short);
    }
}

#[test]
fn what_siblings_will_take_counts_only_against_a_child_that_grows() {
    let quota = json!({"spec": {"hard": {"cpu": "4"}}, "status": {"used": {"cpu": "2"}}});
    let using = |cpu| pod(json!({"containers": [asking(cpu)]}));
    let fits = |cpu| Balance::of_quota(&quota, using(cpu)).shortfall(&using("1"), &using("2")).is_none();
    assert!(fits("1") && !fits("1500m"));
}

#[test]
fn sidecars_add_up_and_other_init_containers_do_not() {
    let sidecar = with(asking("1"), json!({"restartPolicy": "Always"}));
    let total = |init| pod(json!({"initContainers": [sidecar, asking(init)], "containers": [asking("2")]}));
    assert_eq!([total("1"), total("5")], ["3", "6"].map(|cpu| pod(json!({"containers": [asking(cpu)]}))));
}

#[test]
fn a_scope_that_is_not_understood_is_not_guessed() {
    let within =
        |spec| is_in_scope(&json!({"spec": spec}), &json!({"kind": "Pod", "spec": {"priorityClassName": "a"}}));
    let class = |name| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [name]}]}});
    assert_eq!([within(json!({})), within(class("a")), within(class("b"))], [Some(true), Some(true), Some(false)]);
    assert_eq!(within(json!({"scopes": ["CrossNamespacePodAffinity"]})), None);
}
