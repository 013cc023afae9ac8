//! Yielded fields in an update. One that is still ours must be sent with its live value, or the apply would remove it.

use super::{fields::Owners, json, lists::ListType};
use foldhash::HashMap;
use serde_json::Value;

/// Puts what `pattern` matches back into `body`, which is `desired` without its yielded fields.
pub fn carry_over(body: &mut Value, pattern: &str, desired: &Value, live: &Value, owners: &Owners) {
    walk(body, &json::tokens(pattern), desired, live, owners);
}

fn walk(body: &mut Value, tokens: &[String], desired: &Value, live: &Value, owners: &Owners) {
    let Some((token, rest)) = tokens.split_first() else { return };
    match body {
        Value::Array(items) => {
            let (list_type, item_owners) = owners.items(json::items(live));
            let pairs = counterparts(list_type, json::items(desired), json::items(live), &item_owners);
            let matched = |index: usize| token == "*" || token.parse() == Ok(index);
            for (index, (item, pair)) in items.iter_mut().zip(pairs).enumerate().filter(|(index, _)| matched(*index)) {
                match pair {
                    Some(at) => walk(item, rest, &desired[index], &live[at], &item_owners[at]),
                    // The item is being created.
                    None => item.clone_from(&desired[index]),
                }
            }
        }
        Value::Object(members) => {
            for (key, value) in json::members(live).filter(|(key, _)| token == "*" || token == *key) {
                let owners = owners.member(key);
                let is_yielded = rest.is_empty() || (value.is_array() && rest == ["*"]);
                if !is_yielded {
                    members
                        .get_mut(key)
                        .into_iter()
                        .for_each(|member| walk(member, rest, &desired[key], value, &owners));
                } else if owners.is_ours() || owners.is_within_atom {
                    members.insert(key.clone(), value.clone());
                }
            }
        }
        _ => {}
    }
}

/// Even in a list that is replaced whole, names pair items up better than places do, since others may insert some.
fn counterparts(list_type: ListType, desired: &[Value], live: &[Value], owners: &[Owners]) -> Vec<Option<usize>> {
    let pairs = list_type.pair_preferring(desired, live, |index| owners[index].is_ours());
    if list_type != ListType::Atomic {
        return pairs;
    }
    let named: HashMap<_, _> = live.iter().enumerate().rev().map(|(index, item)| (&item["name"], index)).collect();
    let by_name = |(item, by_place): (&Value, _)| item.get("name").map_or(by_place, |name| named.get(name).copied());
    desired.iter().zip(pairs).map(by_name).collect()
}
