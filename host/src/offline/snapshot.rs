//! A cluster's objects, without what differs between two runs that come to the same.

use super::stage::{content_of, diff};
use crate::yaml;
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use windlass_core::{
    k8s::{json, object::Object},
    simulation::cluster::{Id, describe},
};

/// A shorter value could be found in another by chance.
const SHORTEST_RANDOM: usize = 6;

/// An object's name, and a JSON pointer into it.
pub type Field = (String, String);

/// By name. Objects with generated names go by their prefix, so one name may stand for several.
#[derive(Clone, PartialEq)]
pub struct Snapshot(BTreeMap<String, Vec<Value>>);

fn scrub(value: &mut Value, stand_ins: &[(String, String)]) {
    match value {
        Value::String(text) => {
            *text = stand_ins.iter().fold(std::mem::take(text), |text, (real, stand_in)| text.replace(real, stand_in));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, stand_ins)),
        Value::Object(members) => {
            members.retain(|key, _| !["lastTransitionTime", "observedGeneration"].contains(&key.as_str()));
            members.values_mut().for_each(|member| scrub(member, stand_ins));
        }
        _ => {}
    }
}

impl Snapshot {
    pub fn of(objects: &[(Id, Arc<Object>)]) -> Self {
        let prefix =
            |object: &Object| object.tree_at("metadata.generateName").as_str().map(|prefix| format!("{prefix}*"));
        let uids = objects.iter().map(|(id, object)| (object.uid.to_string(), format!("the UID of {}", describe(id))));
        let names = objects.iter().filter_map(|(id, object)| Some((id.1.name.to_string(), prefix(object)?)));
        let stand_ins: Vec<_> = uids.chain(names).collect();
        let mut shown = BTreeMap::<_, Vec<_>>::new();
        for (id, object) in objects {
            let mut sides = Value::from_iter([describe(id).into(), content_of(&id.0, object)]);
            sides[1]["status"] = object.tree_at("status");
            sides[1]["metadata"]["deleting"] = object.terminating.then_some(true).into();
            json::drop_nulls(&mut sides[1]);
            scrub(&mut sides, &stand_ins);
            shown.entry(json::text(&sides[0]).to_owned()).or_default().push(sides[1].take());
        }
        shown.values_mut().for_each(|namesakes| namesakes.sort_by_cached_key(Value::to_string));
        Self(shown)
    }

    /// The same, with only those objects that were already as they are here, in an earlier snapshot.
    pub fn settled_by(&self, earlier: &Self) -> Self {
        let content = |objects: &[Value]| {
            let mut objects = objects.to_vec();
            objects.iter_mut().for_each(|object| drop(json::take(object, "status")));
            objects
        };
        let objects = self.0.iter().map(|(name, objects)| (name.clone(), content(objects)));
        Self(
            objects
                .filter(|(name, objects)| earlier.0.get(name).is_some_and(|then| content(then) == *objects))
                .collect(),
        )
    }

    /// The content of those objects that `other` has too.
    pub fn within(mut self, other: &Self) -> Self {
        self.0.retain(|name, _| other.0.contains_key(name));
        self.0.values_mut().flatten().for_each(|object| drop(json::take(object, "status")));
        self
    }

    /// By object and JSON pointer. A Secret's values are decoded.
    fn leaves(&self) -> BTreeMap<Field, String> {
        fn walk(name: &str, pointer: String, value: &Value, leaves: &mut BTreeMap<Field, String>) {
            json::members(value)
                .for_each(|(key, member)| walk(name, format!("{pointer}/{}", json::escape(key)), member, leaves));
            (json::items(value).iter().enumerate())
                .for_each(|(index, item)| walk(name, format!("{pointer}/{index}"), item, leaves));
            if !value.is_object() && !value.is_array() {
                let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
                let decoded = BASE64_STANDARD
                    .decode(&text)
                    .ok()
                    .filter(|_| name.starts_with("Secret ") && pointer.starts_with("/data/"));
                leaves.insert(
                    (name.into(), pointer),
                    decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(text),
                );
            }
        }
        let mut leaves = BTreeMap::new();
        self.0.iter().for_each(|(name, objects)| {
            objects.iter().take(1).for_each(|one| walk(name, String::new(), one, &mut leaves))
        });
        leaves
    }

    /// The fields that both have, with different values.
    pub fn fields_that_differ(&self, other: &Self) -> Vec<Field> {
        let theirs = other.leaves();
        let differs = |(field, ours): &(Field, String)| theirs.get(field).is_some_and(|theirs| theirs != ours);
        self.leaves().into_iter().filter(differs).map(|(field, _)| field).collect()
    }

    pub fn without(mut self, fields: &[Field]) -> Self {
        for (name, pointer) in fields {
            let objects = self.0.get_mut(name).into_iter().flatten();
            objects.filter_map(|object| object.pointer_mut(pointer)).for_each(|value| *value = "(not compared)".into());
        }
        self
    }

    /// Of each status, only the conditions stay.
    pub fn without_status_fields(mut self) -> Self {
        let statuses = self.0.values_mut().flatten().filter_map(|object| object.get_mut("status")?.as_object_mut());
        statuses.for_each(|status| status.retain(|key, _| key == "conditions"));
        self
    }

    /// Two of these fields, of which one holds the other here and does not in `faulted`.
    pub fn parted_copy<'a>(&self, faulted: &Self, random: &'a [Field]) -> Option<[&'a Field; 2]> {
        let sides = [self.leaves(), faulted.leaves()];
        let holds = |side: usize, [value, copy]: [&Field; 2]| {
            let (value, copy) = sides[side].get(value).zip(sides[side].get(copy))?;
            Some(value.len() >= SHORTEST_RANDOM && copy.contains(value))
        };
        let pairs = random.iter().flat_map(|value| random.iter().map(move |copy| [value, copy]));
        pairs.into_iter().find(|pair| holds(0, *pair) == Some(true) && holds(1, *pair) == Some(false))
    }

    /// `None` if there is none.
    pub fn difference(&self, faulted: &Self) -> Result<Option<String>> {
        let names: BTreeSet<_> = self.0.keys().chain(faulted.0.keys()).collect();
        let mut text = String::new();
        for name in names.into_iter().filter(|name| self.0.get(*name) != faulted.0.get(*name)) {
            let [old, new] = [self, faulted].map(|side| yaml::print(side.0.get(name).map_or(&[][..], Vec::as_slice)));
            text += &diff([&format!("{name}, with no fault"), &format!("{name}, after the fault")], &old?, &new?);
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}
