use super::*;
use crate::{
    access::controller::ChildKind,
    api::failure::Class,
    k8s::key::Key,
    pass::{
        plan::{Observed, Plan, Situation, planner::plan},
        rewrites::Rewrites,
        write::Action,
    },
    spec::contract::{Child, ObjectWrite, Phase, Response, Update, Verb},
};

/// The parent's Secrets, and the parent itself as the target of any write.
struct Seen(Vec<Arc<Object>>, Arc<Object>);

impl Observed for Seen {
    fn children(&self, _: usize) -> &[Arc<Object>] {
        &self.0
    }

    fn occupant(&self, _: &ChildKind, _: &Key) -> Option<Arc<Object>> {
        None
    }

    fn target(&self, _: &Kind, _: &Key) -> Option<Arc<Object>> {
        Some(self.1.clone())
    }
}

fn plan_for(phase: Phase, seen: &Seen, response: &Response) -> Plan {
    let controller = json!({
        "children": [{"apiVersion": "v1", "kind": "Secret", "anyNamespace": true}],
        "writes": [{"apiVersion": "example.com/v1", "kind": "Show", "verbs": ["apply", "merge"]}],
    });
    let (rewrites, departed) = (&Default::default(), &Default::default());
    let situation = Situation {
        parent: &seen.1,
        phase,
        orphaning: false,
        failed_read: None,
        rewrites,
        departed,
        runs: &Default::default(),
        rejected: &[],
        now_ms: 0,
    };
    plan(&resolve(controller, json!({"namespaces": ["*"]})), &situation, response, seen).unwrap()
}

fn plan_children(phase: Phase, live: &[Arc<Object>], children: &[Child]) -> Plan {
    let response = Response { children: Some(children.to_vec()), ..Response::default() };
    plan_for(phase, &Seen(live.to_vec(), object(json!({}))), &response)
}

fn secret(update: Update, changes: Value) -> Child {
    let object = with(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}), changes).to_string();
    Child { object, update, wave: 0, retain: false, yielded: vec![], options: None }
}

/// The child as the server would store it, with `fields` recorded as the host's.
fn created(child: &Child, fields: Value, changes: Value) -> Arc<Object> {
    let body = plan_children(Phase::Active, &[], std::slice::from_ref(child)).children.remove(0).body;
    let entry = json!({"manager": "windlass/a/main", "operation": "Apply", "fieldsV1": fields});
    object(with(with(body, json!({"metadata": {"uid": "c1", "managedFields": [entry]}})), changes))
}

fn actions(plan: &Plan) -> Vec<Action> {
    plan.children.iter().chain(&plan.prune).map(|write| write.action).collect()
}

#[test]
fn a_secret_that_another_controller_fills_is_left_alone() {
    for update in [Update::Apply, Update::Recreate] {
        let child = secret(update, json!({"type": "Opaque"}));
        let filled = created(&child, json!({"f:type": {}}), json!({"data": {"token": "YQ=="}}));
        assert_eq!(actions(&plan_children(Phase::Active, &[filled], &[child])), []);
    }
}

#[test]
fn a_yielded_key_of_string_data_is_set_only_once() {
    let password = |text: &str| Child {
        yielded: vec!["/stringData/password".into()],
        ..secret(Update::Apply, json!({"stringData": {"user": "a", "password": text}}))
    };
    let live = created(&password("first"), json!({"f:data": {"f:user": {}, "f:password": {}}}), json!({}));
    assert_eq!(actions(&plan_children(Phase::Active, &[live], &[password("second")])), []);
}

#[test]
fn a_child_that_is_retained_only_as_its_parent_goes_survives() {
    let child = secret(Update::Keep, json!({"metadata": {"namespace": "away"}}));
    let live = [created(&Child { update: Update::Apply, ..child.clone() }, json!({}), json!({}))];
    assert_eq!(actions(&plan_children(Phase::Deleting, &live, std::slice::from_ref(&child))), [Action::Delete]);
    let plan = plan_children(Phase::Deleting, &live, &[Child { retain: true, ..child }]);
    assert_eq!((actions(&plan), plan.finished), (vec![Action::Mark], false));
}

#[test]
fn retaining_a_child_does_not_wait_for_earlier_waves() {
    let late = Child { wave: 1, ..secret(Update::Apply, json!({})) };
    let early = secret(Update::Apply, json!({"metadata": {"name": "early"}}));
    let live = created(&late, json!({}), json!({}));
    let plan = plan_children(Phase::Active, &[live], &[early, Child { retain: true, ..late }]);
    assert_eq!(actions(&plan), [Action::Create, Action::Mark]);
}

#[test]
fn a_patch_to_a_retained_child_leaves_it_retained() {
    let live = created(&Child { retain: true, wave: 2, ..secret(Update::Apply, json!({})) }, json!({}), json!({}));
    assert_eq!(actions(&plan_children(Phase::Active, &[live], &[secret(Update::Merge, json!({}))])), []);
}

#[test]
fn marks_copied_down_from_a_retained_owner_do_not_retain() {
    let copied = json!({"windlass.dev/owner": "other/main/u0", "windlass.dev/retain": "true"});
    let live = created(&secret(Update::Apply, json!({})), json!({}), json!({"metadata": {"annotations": copied}}));
    assert_eq!(actions(&plan_children(Phase::Active, &[live], &[])), [Action::Delete]);
}

fn write_to_parent(parent: Value, verb: Verb, body: Value) -> Vec<Value> {
    let writes = vec![ObjectWrite { target: None, verb, subresource: None, body: body.to_string() }];
    let plan = plan_for(Phase::Active, &Seen(vec![], object(parent)), &Response { writes, ..Response::default() });
    plan.writes.into_iter().map(|write| write.body).collect()
}

#[test]
fn no_patch_adds_or_removes_a_finalizer_of_the_host() {
    let held = json!({"metadata": {"finalizers": ["windlass.dev/b.main", "example.com/a"]}});
    let live = [created(&secret(Update::Apply, json!({})), json!({}), held.clone())];
    assert_eq!(actions(&plan_children(Phase::Active, &live, &[secret(Update::Merge, held.clone())])), []);

    for finalizers in [json!(null), json!([]), json!(["windlass.dev/forged.main"])] {
        let bodies = write_to_parent(held.clone(), Verb::Merge, json!({"metadata": {"finalizers": finalizers}}));
        assert_eq!(bodies[0]["metadata"]["finalizers"], json!(["windlass.dev/b.main"]));
    }
}

#[test]
fn empty_metadata_in_an_apply_is_no_reason_to_write() {
    let body = json!({"metadata": {"labels": {}, "annotations": {"windlass.dev/hash": "a"}, "finalizers": []}});
    assert_eq!(write_to_parent(json!({}), Verb::Apply, body), Vec::<Value>::new());
}

#[test]
fn nothing_is_pruned_anywhere_while_a_wanted_child_is_missing() {
    let old = [created(&secret(Update::Apply, json!({})), json!({}), json!({}))];
    let moved = secret(Update::Apply, json!({"metadata": {"namespace": "away"}}));
    let mut plan = plan_children(Phase::Active, &old, std::slice::from_ref(&moved));
    assert_eq!(actions(&plan), [Action::Create, Action::Delete]);
    let refused = plan.children[0].failure(Class::Namespace, "NotFound", "");
    assert!(plan.take_prune(&[refused]).is_empty());

    let first = secret(Update::Apply, json!({"metadata": {"name": "first", "namespace": "away"}}));
    assert_eq!(actions(&plan_children(Phase::Active, &old, &[first, Child { wave: 1, ..moved }])), [Action::Create]);
}

#[test]
fn a_value_that_is_ours_and_yet_different_is_repaired_unless_the_server_insists() {
    let child = secret(Update::Apply, json!({"data": {"a": "YQ=="}}));
    let live = created(&child, json!({"f:data": {"f:a": {}}}), json!({"data": {"a": "Yg=="}}));
    let write = plan_children(Phase::Active, std::slice::from_ref(&live), &[child]).children.remove(0);
    let (suspicion, mut rewrites) = (write.suspicion.unwrap(), Rewrites::default());
    assert!(!rewrites.explain(&suspicion, &live));
    rewrites.note(&suspicion, &live);
    assert!(rewrites.explain(&suspicion, &live));
    assert!(!rewrites.explain(&suspicion, &object(with(live.value(), json!({"data": {"a": "Yw=="}})))));
}
