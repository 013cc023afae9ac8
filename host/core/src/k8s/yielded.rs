//! Yielded fields in an update. One that is still ours must be sent with its live value, or the apply would remove it.

use super::{field_ownership::Owners, json, lists::ListType};
use foldhash::HashMap;
use serde_json::Value;

/// In a longer list, an item with no key and no name is looked for only in its own place.
const MAX_SEARCHED: usize = 200;

/// Puts what the patterns match back into `body`, which is `desired` without its yielded fields. `is_unchanged` says
/// that `live` was made from this very `desired`.
pub fn carry_over(body: &mut Value, patterns: &[String], sides: [&Value; 2], owners: &Owners, is_unchanged: bool) {
    let patterns: Vec<_> = patterns.iter().map(|pattern| json::tokens(pattern)).collect();
    walk(body, &patterns.iter().map(Vec::as_slice).collect::<Vec<_>>(), sides, owners, is_unchanged);
}

fn below<'a>(patterns: &[&'a [String]], step: &str) -> Vec<&'a [String]> {
    let steps = patterns.iter().filter_map(|pattern| pattern.split_first());
    steps.filter(|(token, _)| *token == "*" || *token == step).map(|(_, rest)| rest).collect()
}

fn walk(body: &mut Value, patterns: &[&[String]], [desired, live]: [&Value; 2], owners: &Owners, is_unchanged: bool) {
    match body {
        _ if patterns.is_empty() => {}
        Value::Array(items) => {
            let (list_type, item_owners) = owners.items(json::items(live));
            let by_place =
                list_type.pair_preferring(json::items(desired), json::items(live), |at| item_owners[at].is_ours());
            let is_place_meant =
                |index: usize| patterns.iter().any(|pattern| pattern.first() == Some(&index.to_string()));
            let is_as_made = is_unchanged && items.len() == json::items(live).len();
            let pairs = match list_type {
                ListType::Atomic => recognise(items, json::items(live), |index| is_as_made || is_place_meant(index)),
                _ => by_place,
            };
            for (index, (item, pair)) in items.iter_mut().zip(pairs).enumerate() {
                match (pair, below(patterns, &index.to_string())) {
                    (_, rest) if rest.is_empty() => {}
                    (Some(at), rest) => walk(item, &rest, [&desired[index], &live[at]], &item_owners[at], is_unchanged),
                    // The item is being created.
                    (None, _) => item.clone_from(&desired[index]),
                }
            }
        }
        Value::Object(members) => {
            for (key, value) in json::members(live) {
                let rest = below(patterns, key);
                if rest.is_empty() {
                    continue;
                }
                let owners = owners.member(key);
                if !rest.iter().any(|rest| rest.is_empty() || (value.is_array() && *rest == ["*"])) {
                    let member = members.get_mut(key).into_iter();
                    member.for_each(|member| walk(member, &rest, [&desired[key], value], &owners, is_unchanged));
                } else if owners.is_ours() || owners.is_within_atom {
                    members.insert(key.clone(), value.clone());
                }
            }
        }
        _ => {}
    }
}

/// A list that is replaced whole has no keys, and its items may have moved. One is known by its name, else by the fields
/// that are not yielded, and by its place only where `by_place` allows.
fn recognise(items: &[Value], live: &[Value], by_place: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
    let named: HashMap<_, _> = live.iter().enumerate().rev().map(|(at, item)| (&item["name"], at)).collect();
    let searched = if live.len().max(items.len()) > MAX_SEARCHED { 0 } else { live.len() };
    let mut taken = vec![false; live.len()];
    let mut take = |at: usize| taken.get_mut(at).is_some_and(|taken| !std::mem::replace(taken, true));
    let known = |(index, item): (usize, &Value)| match item.get("name") {
        Some(name) => named.get(name).copied().filter(|at| take(*at)),
        None => [index]
            .into_iter()
            .chain(0..searched)
            .find(|&at| live.get(at).is_some_and(|live| json::contains(live, item)) && take(at)),
    };
    let pairs: Vec<_> = items.iter().enumerate().map(known).collect();
    let or_place = |(index, pair): (usize, Option<usize>)| {
        pair.or_else(|| (items[index].get("name").is_none() && by_place(index) && take(index)).then_some(index))
    };
    pairs.into_iter().enumerate().map(or_place).collect()
}
