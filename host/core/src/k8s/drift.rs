//! Where a live object's values are not the desired ones. What it has besides is no difference.

use super::{field_ownership::Owners, json, kind::KindName, lists::ListType, quantity::nanos, quirks::RESOURCE_LISTS};
use serde_json::Value;
use std::fmt::Write as _;

#[derive(Debug)]
pub struct Difference {
    /// As in `spec.containers[0].image`, with the desired object's indices.
    pub path: String,
    pub found: Value,
    /// The other manager that set it.
    pub rival: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The server drops zero values and respells quantities.
    built_in: bool,
    /// A list of objects may have gained items even if it is owned whole, as a Pod's tolerations do.
    lists_grow: bool,
}

impl Comparison {
    pub fn of(kind: &KindName) -> Self {
        Self { built_in: kind.is_built_in(), lists_grow: false }
    }

    pub fn with_growing_lists(self) -> Self {
        Self { lists_grow: true, ..self }
    }

    pub fn differences(self, desired: &Value, live: &Value, owners: &Owners) -> Vec<Difference> {
        let mut found = vec![];
        if !self.agrees(desired, live, Place::Other) {
            self.walk([desired, live], Place::Other, owners, &mut String::new(), &mut found);
        }
        found
    }

    /// The quick answer, for when lists have their items in the same places.
    fn agrees(self, desired: &Value, live: &Value, place: Place) -> bool {
        match (desired, live) {
            (Value::Object(members), Value::Object(_)) => {
                members.iter().all(|(key, member)| self.agrees(member, &live[key], place.below(key)))
            }
            (Value::Array(desired), Value::Array(live)) => {
                let agrees = |live: &Value, desired: &Value| self.agrees(desired, live, Place::Other);
                if self.lists_grow && desired.iter().chain(live).all(Value::is_object) && live.len() > desired.len() {
                    json::includes(live, desired, agrees)
                } else {
                    desired.len() == live.len() && live.iter().zip(desired).all(|(live, item)| agrees(live, item))
                }
            }
            (_, Value::Null) => desired.is_null() || (self.built_in && json::is_zero(desired)),
            _ if json::equal(desired, live, |_| false) => true,
            _ => self.built_in && place == Place::Quantity && nanos(desired).is_some_and(|n| nanos(live) == Some(n)),
        }
    }

    fn walk(self, sides: [&Value; 2], place: Place, owners: &Owners, path: &mut String, found: &mut Vec<Difference>) {
        let length = path.len();
        let mut descend = |step: std::fmt::Arguments, [desired, live]: [&Value; 2], place, owners: &Owners| {
            if !self.agrees(desired, live, place) {
                let _ = path.write_fmt(step);
                self.walk([desired, live], place, owners, path, found);
                path.truncate(length);
            }
        };
        match sides {
            [Value::Object(members), live @ Value::Object(_)] => {
                let dot = if length == 0 { "" } else { "." };
                for (key, member) in members {
                    descend(format_args!("{dot}{key}"), [member, &live[key]], place.below(key), &owners.member(key));
                }
                return;
            }
            [Value::Array(desired), Value::Array(live)] => {
                let (list_type, items) = owners.items(live);
                let pairs = list_type.pair_preferring(desired, live, |index| items[index].is_ours());
                let is_in_order = list_type == ListType::Set || pairs.iter().flatten().is_sorted();
                if is_in_order && (list_type != ListType::Atomic || desired.len() == live.len()) {
                    let nobody = Owners::default();
                    for (index, (item, pair)) in desired.iter().zip(pairs).enumerate() {
                        let (live, owners) = pair.map_or((&Value::Null, &nobody), |at| (&live[at], &items[at]));
                        descend(format_args!("[{index}]"), [item, live], Place::Other, owners);
                    }
                    return;
                }
            }
            _ => {}
        }
        let rival = owners.rival().filter(|_| !owners.is_ours()).map(Into::into);
        found.push(Difference { path: path.clone(), found: sides[1].clone(), rival });
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    ResourceList,
    Quantity,
    Other,
}

impl Place {
    fn below(self, key: &str) -> Self {
        match self {
            Self::ResourceList => Self::Quantity,
            _ if RESOURCE_LISTS.contains(&key) => Self::ResourceList,
            _ => Self::Other,
        }
    }
}
