//! Whatever a guest returns, the host refuses it or acts on it, and does not panic.

use super::world::controllers;
use super::{
    seeded,
    world::{World, manifest},
};
use crate::{
    k8s::json,
    spec::{
        contract::{Child, ObjectWrite, Response, Update, Verb},
        document::Grants,
        manifest::Manifest,
    },
};
use proptest::{
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

/// What the host looks for in a guest's JSON.
const WORDS: &str = "metadata labels annotations finalizers ownerReferences name namespace generateName uid spec status \
    data stringData conditions type preconditions containers properties schema versions kind 0 * ~1 / é";

fn any_word() -> impl Strategy<Value = String> + Clone {
    select(WORDS.split(' ').chain([""]).map(String::from).collect::<Vec<_>>())
}

fn any_json() -> impl Strategy<Value = Value> {
    let scalars = [json!(null), json!(true), json!(0), json!(-1), json!(u64::MAX), json!(0.5), json!("é".repeat(600))];
    prop_oneof![select(scalars.to_vec()), any_word().prop_map(Value::from)].prop_recursive(3, 8, 3, |inner| {
        let members = prop::collection::vec((any_word(), inner.clone()), 0..3).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), members]
    })
}

fn any_pointer() -> impl Strategy<Value = String> {
    prop::collection::vec(any_word(), 1..4).prop_map(|words| format!("/{}", words.join("/")))
}

/// Wholly random JSON would be refused at the first check, so a valid document is damaged in a few places.
type Damage = Vec<(Index, Value)>;

fn any_damage() -> impl Strategy<Value = Damage> {
    prop::collection::vec((any::<Index>(), any_json()), 1..3)
}

fn damaged(mut value: Value, damage: &Damage) -> Value {
    fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
        json::members(value).for_each(|(key, member)| pointers(member, format!("{here}/{key}"), all));
        json::items(value).iter().enumerate().for_each(|(index, item)| pointers(item, format!("{here}/{index}"), all));
        all.push(here);
    }
    for (place, garbage) in damage {
        let mut all = vec![];
        pointers(&value, String::new(), &mut all);
        if let Some(target) = value.pointer_mut(place.get::<String>(&all)) {
            *target = garbage.clone();
        }
    }
    value
}

fn object(api_version: &str, kind: &str) -> Value {
    json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {
            "name": "a", "namespace": "home", "labels": {"app": "show"}, "annotations": {"a": "b"}, "finalizers": ["a"],
        },
        "data": {"a": "YQ=="}, "stringData": {"b": "b"}, "preconditions": {},
        "spec": {"replicas": 1, "containers": [{"name": "a", "env": [{"name": "A"}], "ports": []}]},
        "status": {"conditions": [{"type": "A", "status": "True"}]},
    })
}

/// Planned and carried out twice, so that the second plan meets what the first one wrote.
fn run(world: &World, response: &Response) -> bool {
    (0..2).all(|_| world.pass(0, response, false, false).call.is_none_or(|call| call.failure.is_none()))
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_manifest_never_panics(damage in any_damage()) {
        if let Ok(manifest) = Manifest::parse(&damaged(manifest("main", true), &damage).to_string()) {
            controllers("a", &manifest).iter().for_each(|controller| controller.find_missing(&mut Grants::default()));
        }
    }

    #[test]
    fn a_damaged_child_never_panics(
        (api_version, kind) in select(&super::world::KINDS[..]),
        update in select(&[Update::Apply, Update::Recreate, Update::CreateOnly, Update::Merge, Update::Keep][..]),
        yielded in prop::collection::vec(any_pointer(), 0..3),
        damage in any_damage(),
        exists: bool,
    ) {
        let respond = |object: Value, update, yielded| Response {
            children: Some(vec![Child { object: object.to_string(), update, wave: 0, retain: false, yielded, options: None }]),
            ..Response::default()
        };
        let world = World::new(true);
        prop_assert!(!exists || run(&world, &respond(object(api_version, kind), Update::Apply, vec![])));
        run(&world, &respond(damaged(object(api_version, kind), &damage), update, yielded));
    }

    #[test]
    fn a_damaged_write_status_or_query_never_panics(
        verb in select(&[Verb::Apply, Verb::Merge, Verb::Create, Verb::Delete][..]),
        subresource in select(&[None, Some("status")][..]),
        damage in any_damage(),
    ) {
        let world = World::new(true);
        let subject = world.subject(0).unwrap();
        let selector = json!({"matchExpressions": [{"key": "a/b", "operator": "In", "values": ["a"]}]});
        let query = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "labelSelector": selector, "fieldSelector": "a=b"});
        let _ = subject.reconciler.controller.parse_read(&subject.parent, &damaged(query, &damage).to_string(), false);

        let body = object("example.com/v1", "Show");
        let status = damaged(body["status"].clone(), &damage).to_string();
        run(&world, &Response { status: Some(status), ..Response::default() });

        let target = json!({"apiVersion": "example.com/v1", "kind": "Show", "name": "one", "uid": subject.parent.uid});
        for (target, body) in [(target.clone(), damaged(body.clone(), &damage)), (damaged(target, &damage), body)] {
            let (target, subresource) = (Some(target.to_string()), subresource.map(Into::into));
            let writes = vec![ObjectWrite { target, verb, subresource, body: body.to_string() }];
            run(&world, &Response { writes, ..Response::default() });
        }
    }
}
