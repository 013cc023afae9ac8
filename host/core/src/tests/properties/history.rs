//! Controllers, people and stray copies act in any order. The test keeps its own record of who made what, and
//! holds every write against it.

use super::{
    seeded,
    world::{KINDS, World},
};
use crate::{
    api::request::Method,
    k8s::{json, key::Key, kind::KindName, object::Object},
    pass::{desired::fold_string_data, subject::Subject, write::Action},
    simulation::{
        cluster::{Id, Record},
        stepper::Written,
    },
    spec::contract::{Child, Phase, Response, Update},
};
use proptest::{
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};

#[derive(Clone, Debug)]
struct Wish {
    update: Update,
    wave: i32,
    retain: bool,
    yields: bool,
    value: u8,
}

type Wishes = BTreeMap<Id, Wish>;

#[derive(Clone, Debug)]
enum Happening {
    Pass {
        actor: usize,
        wishes: Option<Wishes>,
        failed_read: bool,
        uninstalling: bool,
    },
    Stranger(Id),
    /// Of a child, marks and all, with no owner or under somebody else's control.
    Copy {
        of: Index,
        to: Key,
        controlled: bool,
    },
    Edit(Index),
    StripLabels(Index),
    Healthy,
    OptOut,
    Delete {
        orphan: bool,
    },
    /// By a namesake, before anything has been cleaned up.
    Replace,
}

fn any_id() -> impl Strategy<Value = Id> {
    (select(&KINDS[..]), select(&["home", "away"][..]), 0..2).prop_map(|((api_version, kind), namespace, name)| {
        (
            KindName::new(api_version, kind),
            Key::new(if kind == "Pod" { "home" } else { namespace }, &format!("n{name}")),
        )
    })
}

fn any_wishes() -> impl Strategy<Value = Wishes> {
    use Update::*;
    let wish = (select(&[Apply, Apply, Recreate, CreateOnly, Merge, Keep][..]), 0..3, 0..4, any::<bool>(), 0..3u8);
    let wish = wish.prop_map(|(update, wave, n, yields, value)| Wish { update, wave, retain: n == 0, yields, value });
    prop::collection::btree_map(any_id(), wish, 0..10)
}

fn any_history() -> impl Strategy<Value = Vec<Happening>> {
    let wishes = prop::option::weighted(0.9, any_wishes());
    let pass = (select(&[0, 0, 0, 1, 2, 3][..]), wishes, 0..12).prop_map(|(actor, wishes, rare)| Happening::Pass {
        actor,
        wishes,
        failed_read: rare == 0,
        uninstalling: rare == 1,
    });
    let copy = (any::<Index>(), any_id(), any::<bool>());
    let happening = prop_oneof![
        14 => pass,
        2 => any_id().prop_map(Happening::Stranger),
        3 => copy.prop_map(|(of, (_, to), controlled)| Happening::Copy { of, to, controlled }),
        2 => any::<Index>().prop_map(Happening::Edit),
        1 => any::<Index>().prop_map(Happening::StripLabels),
        3 => Just(Happening::Healthy),
        1 => Just(Happening::OptOut),
        1 => any::<bool>().prop_map(|orphan| Happening::Delete { orphan }),
        1 => Just(Happening::Replace),
    ];
    prop::collection::vec(happening, 0..16)
}

/// The object, and the pointer to the field that may be yielded.
fn content((kind, key): &Id, value: u8) -> (Value, &'static str) {
    let text = value.to_string();
    let env: Vec<_> = (0..value).rev().map(|n| json!({"name": format!("V{n}"), "value": text})).collect();
    let pod = json!({"containers": [{"name": "a", "image": text, "env": env, "resources": {}}]});
    let (mut object, yielded) = match &*kind.kind {
        "ConfigMap" => (json!({"data": {"a": text, format!("k{value}"): ""}}), "/data/a"),
        "Secret" if value == 0 => (json!({"type": "Opaque"}), "/data"),
        "Secret" => (json!({"stringData": {"a": text, format!("k{value}"): "x"}}), "/stringData/a"),
        "Deployment" => (json!({"spec": {"replicas": value, "template": {"spec": pod}}}), "/spec/replicas"),
        _ => (json!({"spec": pod}), "/spec/containers/0/image"),
    };
    let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": {"app": "show"}});
    json::overlay(&mut object, json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}));
    (object, yielded)
}

fn response(wishes: Option<&Wishes>) -> Response {
    let child = |(id, wish): (&Id, &Wish)| {
        let (object, yielded) = content(id, wish.value);
        let Wish { update, wave, retain, .. } = *wish;
        let yielded = wish.yields.then(|| yielded.into()).into_iter().collect();
        Child { object: object.to_string(), update, wave, retain, yielded, options: None }
    };
    Response { children: wishes.map(|wishes| wishes.iter().map(child).collect()), ..Response::default() }
}

struct Deed {
    actor: usize,
    parent_uid: Box<str>,
    retained: bool,
}

struct Referee {
    world: World,
    /// By the child's UID.
    deeds: HashMap<Box<str>, Deed>,
    /// Every name that each actor has ever had a child under.
    made: HashSet<(usize, Id)>,
}

impl Referee {
    fn after(namespaced: bool, history: &[Happening]) -> Self {
        let mut referee = Self { world: World::new(namespaced), deeds: HashMap::new(), made: HashSet::new() };
        history.iter().for_each(|happening| referee.play(happening));
        referee
    }

    fn play(&mut self, happening: &Happening) {
        let (parent, environment) = (self.world.actors[0].1.clone(), self.world.environment.clone());
        let cluster = environment.cluster();
        let children = cluster.all().filter(|(_, object)| self.deeds.contains_key(&object.uid));
        let children: Vec<_> = children.map(|(id, object)| (id.clone(), object.value())).collect();
        drop(cluster);
        let merge = |id: &Id, patch: Value| environment.cluster_mut().merge(id, "kubectl", &patch).unwrap();
        match happening {
            Happening::Pass { actor, wishes, failed_read, uninstalling } => {
                self.pass(*actor, wishes.as_ref(), *failed_read, *uninstalling);
            }
            Happening::Copy { .. } | Happening::Edit(_) | Happening::StripLabels(_) if children.is_empty() => {}
            Happening::Stranger(id) => self.add(id, content(id, 1).0),
            Happening::Copy { of, to, controlled } => {
                let ((kind, _), mut copy) = of.get(&children).clone();
                let owner = json!([{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x", "controller": true}]);
                let owners = controlled.then_some(owner);
                json::overlay(
                    &mut copy["metadata"],
                    json!({"uid": null, "resourceVersion": null, "ownerReferences": owners}),
                );
                self.add(&(kind, to.clone()), copy);
            }
            Happening::Edit(index) => {
                let (id, _) = index.get(&children);
                let mut edit = content(id, 7).0;
                fold_string_data(&id.0, &mut edit);
                merge(id, edit);
            }
            Happening::StripLabels(index) => merge(&index.get(&children).0, json!({"metadata": {"labels": null}})),
            Happening::Healthy => self.world.make_healthy(),
            Happening::OptOut => merge(&parent, json!({"metadata": {"labels": null}})),
            Happening::Delete { .. } if environment.cluster().get(&parent).is_some_and(|live| live.terminating) => {}
            Happening::Delete { orphan } => {
                merge(&parent, json!({"metadata": {"finalizers": [if *orphan { "orphan" } else { "example.com/a" }]}}));
                environment.cluster_mut().delete(&parent);
            }
            Happening::Replace => {
                merge(&parent, json!({"metadata": {"finalizers": null}}));
                environment.cluster_mut().delete(&parent);
                self.world.create_parent(0);
            }
        }
    }

    fn add(&mut self, id: &Id, object: Value) {
        if self.world.environment.cluster().get(id).is_none() {
            self.world.environment.cluster_mut().insert(id, object).unwrap();
        }
    }

    /// Returns the plan's writes to children, or `None` if the parent is no longer this controller's.
    fn pass(
        &mut self,
        actor: usize,
        wishes: Option<&Wishes>,
        failed_read: bool,
        uninstalling: bool,
    ) -> Option<Vec<Written>> {
        let parent = self.world.environment.cluster().get(&self.world.actors[actor].1)?.clone();
        let log = self.world.pass(actor, &response(wishes), failed_read, uninstalling);
        let (phase, is_orphaning) = (log.call?.phase, parent.terminating && parent.has_finalizer("orphan"));
        assert!(log.rejected.iter().all(|failure| ["AlreadyExists", "Retained"].contains(&&*failure.reason)));
        let is_to_child = |written: &Written| written.record.id.0.kind != "Show";
        for written @ Written { write, record } in log.written.iter().filter(|written| is_to_child(written)) {
            let wish = wishes.and_then(|wishes| wishes.get(&record.id));
            assert!(write.action != Action::Adopt || !parent.terminating, "a terminating parent adopted");
            assert!(!is_orphaning, "a parent that is being orphaned wrote to {:?}", record.id);
            assert!(record.before.is_some() || phase == Phase::Active, "created while {phase:?}");
            if write.method == Method::Delete {
                assert!(!failed_read, "deleted after a failed read");
                self.check_delete(phase, record, wishes.is_some(), wish);
            }
            self.check_ownership(actor, &parent.uid, written);
        }
        for (id, wish) in wishes.into_iter().flatten().filter(|_| !is_orphaning) {
            let deed = self.world.environment.cluster().get(id).and_then(|child| self.deeds.get_mut(&child.uid));
            let is_ours = |deed: &&mut Deed| deed.actor == actor && deed.parent_uid == parent.uid;
            if let Some(deed) = deed.filter(is_ours) {
                deed.retained = wish.retain || (deed.retained && matches!(wish.update, Update::Keep | Update::Merge));
                assert_eq!(self.world.environment.cluster().get(id).unwrap().marks.retain, deed.retained, "{id:?}");
            }
        }
        Some(log.written.into_iter().skip(log.prepared).filter(is_to_child).collect())
    }

    fn check_delete(&self, phase: Phase, Record { id, before, .. }: &Record, has_list: bool, wish: Option<&Wish>) {
        let child = before.as_ref().unwrap();
        let retained = self.deeds.get(&child.uid).is_some_and(|deed| deed.retained);
        let given_up = wish.is_some_and(|wish| !wish.retain && wish.update == Update::Recreate);
        assert!((given_up || !retained) && wish.is_none_or(|wish| !wish.retain), "deleted the retained {id:?}");
        let unwanted = wish.map_or(has_list, |wish| wish.update == Update::Recreate && phase == Phase::Active);
        let beyond_the_collector = phase == Phase::Deleting && child.controller.is_none();
        assert!(unwanted || beyond_the_collector, "deleted {id:?}, which is still wanted");
    }

    fn check_ownership(
        &mut self,
        actor: usize,
        parent_uid: &str,
        Written { write, record: Record { id, before, after, .. } }: &Written,
    ) {
        let deed = before.as_ref().and_then(|before| self.deeds.remove(&before.uid));
        let is_orphan_of_actor = |object: &Object| {
            let is_left = deed.as_ref().map_or(object.controller.is_none(), |deed| deed.actor == actor);
            is_left && object.marks.has_made_for && self.made.contains(&(actor, id.clone()))
        };
        let allowed = match (before, &deed) {
            (None, _) => true,
            (Some(before), _) if write.action == Action::Adopt && is_orphan_of_actor(before) => true,
            (Some(_), Some(deed)) if deed.actor == actor && *deed.parent_uid == *parent_uid => true,
            (Some(_), Some(deed)) => deed.actor == actor && deed.retained && write.method == Method::MergePatch,
            (Some(before), None) => {
                let is_free = id.0.kind == "Pod" && before.controller.is_none() && before.label("app") == Some("show");
                write.action == Action::Adopt && is_free
            }
        };
        assert!(allowed, "actor {actor} may not {} {id:?}", write.action);
        if let Some(after) = after.as_ref().filter(|_| write.action != Action::Release) {
            let retained = deed.is_some_and(|deed| deed.retained);
            self.deeds.insert(after.uid.clone(), Deed { actor, parent_uid: parent_uid.into(), retained });
            self.made.insert((actor, id.clone()));
        }
    }

    /// Every child that this parent may have is as it was asked for.
    fn check_rest(&self, subject: &Subject, wishes: &Wishes) {
        let is_ours = |uid: &str| {
            self.deeds.get(uid).is_some_and(|deed| deed.actor == 0 && deed.parent_uid == subject.parent.uid)
        };
        for (id, wish) in wishes.iter().filter(|(_, wish)| !matches!(wish.update, Update::Keep | Update::Merge)) {
            let child = self
                .world
                .environment
                .cluster()
                .get(id)
                .cloned()
                .filter(|child| is_ours(&child.uid))
                .expect("it was created");
            let (mut wanted, yielded) = content(id, wish.value);
            json::remove(&mut wanted, if wish.yields { yielded } else { "" });
            fold_string_data(&id.0, &mut wanted);
            assert!(wish.update == Update::CreateOnly || json::contains(&child.value(), &wanted), "{id:?} differs");
        }
        for (id, child) in self.world.environment.cluster().all().filter(|(_, child)| is_ours(&child.uid)) {
            assert!(wishes.contains_key(id) || self.deeds[&child.uid].retained, "{id:?} was not pruned");
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_plan_touches_what_the_parent_does_not_own(namespaced: bool, history in any_history()) {
        Referee::after(namespaced, &history);
    }

    #[test]
    fn carrying_a_plan_out_and_planning_again_gives_nothing(
        namespaced: bool,
        history in any_history(),
        wishes in any_wishes(),
    ) {
        let mut referee = Referee::after(namespaced, &history);
        let mut made = HashSet::new();
        // Waves take a pass each, but no write is ever needed twice, so this ends.
        loop {
            referee.world.make_healthy();
            let writes = referee.pass(0, Some(&wishes), false, false).unwrap_or_default();
            if writes.is_empty() {
                break;
            }
            for Written { write, record: Record { id, .. } } in writes {
                let action = if write.action == Action::Repair { Action::Update } else { write.action };
                prop_assert!(made.insert((action, id.clone())), "{action} {id:?} was planned twice");
            }
        }
        if let Some(subject) = referee.world.subject(0).filter(|subject| subject.phase == Phase::Active) {
            let plan = referee.world.plan(&subject);
            if plan.failures.is_empty() {
                prop_assert!(plan.children.is_empty() && plan.prune.is_empty() && plan.deferred.is_empty());
                referee.check_rest(&subject, &wishes);
            }
        }
    }
}
