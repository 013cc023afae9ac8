use super::*;
use serde_json::json;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

/// An API with one resource, which logs its mutating calls.
#[derive(Clone, Default)]
struct Api(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    parent: Option<Found>,
    settings: BTreeMap<String, Value>,
    calls: Vec<String>,
    failing: Option<(&'static str, ApiError)>,
}

impl Api {
    fn call(&self, call: String, effect: impl FnOnce(&mut State)) -> ApiResult<()> {
        let mut state = self.0.borrow_mut();
        state.calls.push(call.clone());
        if let Some((_, error)) = state.failing.as_ref().filter(|(failing, _)| *failing == call) {
            return Err(error.clone());
        }
        effect(&mut state);
        Ok(())
    }

    fn fail(&self, call: &'static str, error: ApiError) {
        self.0.borrow_mut().failing = Some((call, error));
    }

    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.0.borrow_mut().calls)
    }

    fn get_setting(&self, at: &At<'_>) -> ApiResult<Value> {
        self.0.borrow().settings.get(&path(at)).cloned().ok_or(ApiError::retry("NoSuchSetting", ""))
    }

    fn put_setting(&self, at: &At<'_>, value: &Value) -> ApiResult<()> {
        self.call(format!("put {}", path(at)), |state| drop(state.settings.insert(path(at), value.clone())))
    }

    fn delete_setting(&self, at: &At<'_>) -> ApiResult<()> {
        self.call(format!("delete {}", path(at)), |state| drop(state.settings.remove(&path(at))))
    }

    fn list_rules(&self, _: &At<'_>) -> ApiResult<Vec<String>> {
        Ok(self.0.borrow().settings.keys().filter_map(|key| Some(key.strip_prefix("box/")?.into())).collect())
    }
}

fn path(at: &At<'_>) -> String {
    format!("{}/{}", at.key, at.item)
}

impl Remote for Api {
    fn name(&self) -> &str {
        "box"
    }

    fn get(&self) -> ApiResult<Option<Found>> {
        Ok(self.0.borrow().parent.clone())
    }

    fn create(&self, spec: &Value, owner: &str) -> ApiResult<()> {
        let fields = Map::from_iter([("size".into(), spec["size"].clone())]);
        let found = Found { id: "id".into(), owner: Some(owner.into()), fields, details: Value::Null };
        self.call("create".into(), |state| state.parent = Some(found))
    }

    fn update(&self, _: &Found, field: &str, value: &Value) -> ApiResult<()> {
        self.call(format!("update {field}"), |state| state.parent.as_mut().unwrap().fields[field] = value.clone())
    }

    fn set_owner(&self, _: &Found, owner: Option<&str>) -> ApiResult<()> {
        self.call("set owner".into(), |state| state.parent.as_mut().unwrap().owner = owner.map(Into::into))
    }

    fn check_delete(&self, _: &Found) -> ApiResult<()> {
        self.call("check".into(), |_| ())
    }

    fn delete(&self, _: &Found) -> ApiResult<()> {
        self.call("delete".into(), |state| state.parent = None)
    }
}

fn lock() -> SubResource<Api> {
    SubResource::singleton("lock", Api::get_setting, Api::put_setting, Api::delete_setting)
        .key(Key::Id)
        .rename("days", "Days")
        .ignore("grace")
        .not_found(&["NoSuchSetting"])
}

fn manager(api: &Api, owner: &str, spec: &Value) -> Manager<Api> {
    let rules =
        SubResource::collection("rules", Api::list_rules, Api::get_setting, Api::put_setting, Api::delete_setting);
    let rules = rules.normalize(|rule| rule.as_str().map(str::to_lowercase).into());
    Manager::new(api.clone(), owner, spec.clone()).sub_resource(rules).sub_resource(lock())
}

fn full() -> Value {
    json!({"size": 1, "lock": {"days": 7, "grace": 3}, "rules": {"a": "x", "b": "y"}})
}

fn synced() -> Api {
    let api = Api::default();
    assert_eq!(manager(&api, "me", &full()).sync(Adoption::Never).result, Ok(Progress::Created));
    assert_eq!(api.calls(), ["create"]);
    assert_eq!(manager(&api, "me", &full()).sync(Adoption::Never).result, Ok(Progress::Synced));
    assert_eq!(api.calls(), ["put box/a", "put box/b", "put id/"]);
    api
}

#[test]
fn only_what_differs_is_called() {
    let cases = [
        ("/size", json!(1), vec![]),
        ("/lock/grace", json!(9), vec![]),
        ("/rules/a", json!("X"), vec![]),
        ("/size", json!(2), vec!["update size"]),
        ("/lock/days", json!(8), vec!["put id/"]),
        ("/lock/days", Value::Null, vec!["put id/"]),
        ("/lock", json!({}), vec!["put id/"]),
        ("/lock", Value::Null, vec!["delete id/"]),
        ("/rules", json!({"b": "z", "c": "x"}), vec!["put box/b", "put box/c", "delete box/a"]),
        ("/rules", Value::Null, vec!["delete box/a", "delete box/b"]),
    ];
    for (pointer, value, calls) in cases {
        let (api, mut spec) = (synced(), full());
        *spec.pointer_mut(pointer).unwrap() = value;
        for expected in [calls, vec![]] {
            assert_eq!(manager(&api, "me", &spec).sync(Adoption::Never).result, Ok(Progress::Synced));
            assert_eq!(api.calls(), expected, "{spec}");
        }
    }
    assert_eq!(synced().0.borrow().settings["id/"], json!({"Days": 7, "grace": 3}));
}

#[test]
fn an_invalid_item_spares_its_predecessor_and_a_passing_failure_stops_the_pass() {
    let spec = json!({"size": 1, "rules": {"c": "x"}});
    for (error, calls) in [
        (ApiError::terminal("Malformed", "no"), vec!["put box/c", "delete id/"]),
        (ApiError::retry("Throttled", "no"), vec!["put box/c"]),
    ] {
        let api = synced();
        api.fail("put box/c", error.clone());
        let report = manager(&api, "me", &spec).sync(Adoption::Never);
        assert_eq!(report.result, Err(ApiError { message: "rules.c: no".into(), ..error }));
        assert_eq!(api.calls(), calls);
        assert!(report.found.is_some());
    }
}

#[test]
fn a_collection_that_is_not_a_map_deletes_nothing() {
    let (api, mut spec) = (synced(), full());
    spec["rules"] = json!(["a"]);
    assert_eq!(manager(&api, "me", &spec).sync(Adoption::Never).result.unwrap_err().code, "InvalidSpec");
    assert!(api.calls().is_empty());
}

#[test]
fn sub_resources_go_before_the_parent_unless_they_go_with_it() {
    let api = synced();
    assert_eq!(manager(&api, "me", &full()).delete().result, Ok(Progress::Released));
    assert_eq!(api.calls(), ["check", "delete id/", "delete box/a", "delete box/b", "delete"]);

    let api = synced();
    let manager = Manager::new(api.clone(), "me", full()).sub_resource(lock().goes_with_parent(|_, _| true));
    assert_eq!(manager.delete().result, Ok(Progress::Released));
    assert_eq!(api.calls(), ["check", "delete"]);
}

#[test]
fn a_parent_that_cannot_go_keeps_its_sub_resources() {
    for refused in ["check", "delete box/b", "delete"] {
        let api = synced();
        let before = api.0.borrow().settings.clone();
        api.fail(refused, ApiError::terminal("Refused", ""));
        assert_eq!(manager(&api, "me", &full()).delete().result.unwrap_err().code, "Refused");
        assert_eq!(api.0.borrow().settings, before, "{refused}");
        assert_eq!(api.calls().len() == 1, refused == "check");
    }
}

#[test]
fn another_object_s_resource_is_never_touched() {
    let api = synced();
    let other = manager(&api, "other", &json!({}));
    for adoption in [Adoption::Never, Adoption::Adopt, Adoption::AdoptOrCreate] {
        let report = other.sync(adoption);
        assert_eq!((report.result.unwrap_err().code.as_str(), report.found), ("NotOwned", None));
    }
    assert_eq!(other.delete().result, Ok(Progress::Released));
    assert_eq!(other.retain().result, Ok(Progress::Released));
    assert!(api.calls().is_empty());
}

#[test]
fn a_retained_resource_is_adopted_only_on_request_and_without_loss() {
    let api = synced();
    assert_eq!(manager(&api, "me", &full()).retain().result, Ok(Progress::Released));
    assert_eq!(api.calls(), ["set owner"]);

    let heir = manager(&api, "heir", &json!({"rules": {"a": "mine"}}));
    assert_eq!(heir.sync(Adoption::Never).result.unwrap_err().code, "NotOwned");
    let patch = json!({"size": 1, "lock": {"days": 7}, "rules": {"b": "y"}});
    assert_eq!(heir.sync(Adoption::Adopt).result, Ok(Progress::Adopting(patch)));
    assert!(api.calls().is_empty());

    let patched = json!({"size": 1, "lock": {"days": 7}, "rules": {"a": "mine", "b": "y"}});
    assert!(manager(&api, "heir", &patched).sync(Adoption::Adopt).adopted);
    assert_eq!(api.calls(), ["set owner", "put box/a"]);
}

#[test]
fn adopt_alone_never_creates() {
    let api = Api::default();
    assert_eq!(manager(&api, "me", &full()).sync(Adoption::Adopt).result.unwrap_err().code, "NothingToAdopt");
    assert_eq!(manager(&api, "me", &full()).sync(Adoption::AdoptOrCreate).result, Ok(Progress::Created));
}

#[test]
fn hooks_surround_a_change_and_can_refuse_it() {
    let api = synced();
    let hooked = |spec| {
        let lock =
            lock().after(|api, _, change| api.call(format!("after {}", matches!(change, Change::Update(_))), |_| ()));
        let lock = lock.before(|_, _, change| match change {
            Change::Delete => Err(ApiError::terminal("Permanent", "")),
            _ => Ok(()),
        });
        Manager::new(api.clone(), "me", spec).sub_resource(lock).sync(Adoption::Never).result
    };
    assert_eq!(hooked(json!({"size": 1, "lock": {"days": 8}})), Ok(Progress::Synced));
    assert_eq!(hooked(json!({"size": 1})).unwrap_err().code, "Permanent");
    assert_eq!(api.calls(), ["put id/", "after true"]);
}

#[test]
fn what_is_expected_is_waited_for_and_neither_made_again_nor_abandoned() {
    let api = synced();
    let ours = api.0.borrow().parent.clone().unwrap();
    let owned_by = |owner: Option<&str>| Some(Found { owner: owner.map(Into::into), ..ours.clone() });
    let expecting = |expected| manager(&api, "me", &full()).expecting(expected);
    for stale in [None, owned_by(None), owned_by(Some("predecessor"))] {
        api.0.borrow_mut().parent = stale;
        let manager = expecting(Expected::Parent);
        for report in [manager.sync(Adoption::Never), manager.sync(Adoption::Adopt), manager.delete(), manager.retain()]
        {
            assert_eq!(report.result, Ok(Progress::Propagating));
            assert!(report.response().requeue_after.is_some());
        }
    }
    api.0.borrow_mut().parent = Some(ours.clone());
    api.0.borrow_mut().settings.clear();
    assert_eq!(expecting(Expected::Spec).sync(Adoption::Never).result, Ok(Progress::Synced));
    assert!(api.calls().is_empty());
    assert!(expecting(Expected::Parent).sync(Adoption::Never).changed);
}

#[test]
fn a_delete_that_the_api_is_not_ready_for_puts_nothing_back() {
    let api = synced();
    api.fail("delete", ApiError::lagging("Conflict", ""));
    assert_eq!(manager(&api, "me", &full()).delete().result.unwrap_err().code, "Conflict");
    assert_eq!(api.calls().last().unwrap(), "delete");
}
