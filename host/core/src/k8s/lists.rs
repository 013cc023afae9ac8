//! Which item of one list stands for which of another.

use super::json;
use foldhash::HashMap;
use serde_json::Value;
use std::collections::{BTreeMap, VecDeque};

/// How server-side apply merges a list.
#[derive(Debug, PartialEq)]
pub enum ListType {
    Atomic,
    Set,
    /// By the values of these fields.
    Map(Vec<String>),
}

impl ListType {
    /// As told by the list's nodes in `managedFields`.
    pub fn of<'a>(nodes: impl Iterator<Item = &'a Value>) -> Self {
        let told = |(step, _): (&String, &Value)| match step.split_once(':')? {
            ("k", key) => {
                let key: Value = serde_json::from_str(key).ok()?;
                Some(Self::Map(json::members(&key).map(|(field, _)| field.clone()).collect()))
            }
            ("v", _) => Some(Self::Set),
            _ => None,
        };
        nodes.flat_map(json::members).find_map(told).unwrap_or(Self::Atomic)
    }

    /// For each wanted item, the index of its counterpart. No item is the counterpart of two.
    pub fn pair(&self, wanted: &[Value], found: &[Value]) -> Vec<Option<usize>> {
        self.pair_preferring(wanted, found, |_| true)
    }

    /// An omitted key field matches anything, since the server defaults it. `preferred` breaks such ties.
    pub fn pair_preferring<'a>(
        &self,
        wanted: &'a [Value],
        found: &'a [Value],
        preferred: impl Fn(usize) -> bool,
    ) -> Vec<Option<usize>> {
        let fields: &[String] = match self {
            Self::Atomic => return (0..wanted.len()).map(|index| (index < found.len()).then_some(index)).collect(),
            Self::Set => &[],
            Self::Map(fields) => fields,
        };
        // Items that spell out more of their key choose first, or a vaguer one could take their counterpart.
        let mut by_key_given = BTreeMap::<_, Vec<_>>::new();
        for (index, item) in wanted.iter().enumerate() {
            let given: Vec<_> = fields.iter().filter(|field| item.get(field).is_some()).collect();
            by_key_given.entry((fields.len() - given.len(), given)).or_default().push(index);
        }
        let mut order: Vec<_> = (0..found.len()).collect();
        order.sort_by_key(|&index| !preferred(index));
        let (mut pairs, mut taken) = (vec![None; wanted.len()], vec![false; found.len()]);
        for ((_, given), indices) in by_key_given {
            let key = |item: &'a Value| match self {
                Self::Set => vec![item],
                _ => given.iter().map(|field| &item[field.as_str()]).collect(),
            };
            let mut free = HashMap::<_, VecDeque<_>>::default();
            for &index in order.iter().filter(|&&index| !taken[index]) {
                free.entry(key(&found[index])).or_default().push_back(index);
            }
            for index in indices {
                pairs[index] = free.get_mut(&key(&wanted[index])).and_then(VecDeque::pop_front);
                pairs[index].into_iter().for_each(|counterpart| taken[counterpart] = true);
            }
        }
        pairs
    }

    /// For each item, its own node under the list's node in one `managedFields` entry.
    pub fn nodes_of<'a>(&self, items: &[Value], list: &'a Value) -> Vec<Option<&'a Value>> {
        let parse = |(step, node): (&String, &'a Value)| Some((serde_json::from_str(step.get(2..)?).ok()?, node));
        let (keys, nodes): (Vec<Value>, Vec<_>) = json::members(list).filter_map(parse).unzip();
        self.pair(items, &keys).into_iter().map(|index| Some(nodes[index?])).collect()
    }
}
