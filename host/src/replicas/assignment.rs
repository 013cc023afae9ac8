//! Who should hold each shard. Every replica works this out from the same Leases.

use std::collections::BTreeMap;
use windlass_core::lifecycle::shards::Want;

/// By plugin.
pub type Wants = BTreeMap<String, Want>;
/// For each shard of a plugin, the replica that has it.
pub type Holders = Vec<Option<String>>;

/// `members` are the live replicas, and `current` names only those.
pub fn assign(members: &BTreeMap<String, Wants>, current: &BTreeMap<String, Holders>) -> BTreeMap<String, Holders> {
    let mut offers = BTreeMap::<&str, Vec<(&String, Want)>>::new();
    for (member, wants) in members {
        wants.iter().for_each(|(plugin, want)| offers.entry(plugin).or_default().push((member, *want)));
    }
    let mut load = BTreeMap::<&String, usize>::new();
    let mut assigned = BTreeMap::new();
    for (plugin, mut offers) in offers {
        if let Some(exclusive) = offers.iter().find(|(_, want)| want.exclusive) {
            offers = vec![*exclusive];
        }
        let now = current.get(plugin).map_or(&[][..], Vec::as_slice);
        // While replicas disagree on the number of shards, the number in force stays.
        let shards =
            offers.iter().map(|(_, want)| want.shards as usize).min_by_key(|shards| *shards != now.len()).unwrap_or(1);
        offers.retain(|(_, want)| want.shards as usize == shards);
        let mut holders = Holders::new();
        for shard in 0..shards {
            let burden = |member: &&String| {
                let of_this_plugin = holders.iter().flatten().filter(|holder| holder == member).count();
                let would_move = now.get(shard).and_then(Option::as_ref) != Some(member);
                (of_this_plugin, load.get(member).copied(), would_move)
            };
            let chosen = offers.iter().map(|(member, _)| *member).min_by_key(burden);
            chosen.into_iter().for_each(|member| *load.entry(member).or_default() += 1);
            holders.push(chosen.cloned());
        }
        assigned.insert(plugin.into(), holders);
    }
    assigned
}

/// One replica's next change to a plugin's Lease: it takes only free shards, and frees only those it has stopped using.
pub fn step(me: &str, current: &Holders, target: &Holders, in_use: impl Fn(usize) -> bool) -> Holders {
    let is_mine = |holder: &Option<String>| holder.as_deref() == Some(me);
    let due = |shard: usize| current.len() == target.len() && is_mine(&target[shard]);
    let next: Holders = current
        .iter()
        .enumerate()
        .map(|(shard, holder)| match holder {
            None if due(shard) => Some(me.into()),
            _ if is_mine(holder) && !due(shard) && !in_use(shard) => None,
            _ => holder.clone(),
        })
        .collect();
    // Shards of different counts overlap, so the count changes only when nobody holds any.
    if next.len() != target.len() && next.iter().all(Option::is_none) && target.iter().any(is_mine) {
        return target.iter().map(|holder| holder.clone().filter(|_| is_mine(holder))).collect();
    }
    next
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(names: &str, plugins: &[(&str, u32)]) -> BTreeMap<String, Wants> {
        let wants: Wants = plugins
            .iter()
            .map(|(plugin, shards)| (plugin.to_string(), Want { shards: *shards, exclusive: false }))
            .collect();
        names.chars().map(|name| (name.into(), wants.clone())).collect()
    }

    fn holders(names: &str) -> Holders {
        names.chars().map(|name| (name != '-').then(|| name.into())).collect()
    }

    #[test]
    fn plugins_and_shards_are_spread_and_then_stay() {
        let members = members("abc", &[("big", 3), ("x", 1), ("y", 1), ("z", 1)]);
        let assigned = assign(&members, &[("big".into(), holders("ccc")), ("x".into(), holders("b"))].into());
        let expected = [("big", "cab"), ("x", "b"), ("y", "a"), ("z", "c")];
        assert_eq!(assigned, expected.map(|(plugin, names)| (plugin.into(), holders(names))).into());
        assert_eq!(assign(&members, &assigned), assigned);
    }

    #[test]
    fn an_uninstall_gathers_every_shard() {
        let mut members = members("abc", &[("big", 3)]);
        members.insert("b".into(), [("big".into(), Want { shards: 3, exclusive: true })].into());
        assert_eq!(assign(&members, &[("big".into(), holders("abc"))].into())["big"], holders("bbb"));
    }

    #[test]
    fn a_shard_is_neither_taken_from_its_holder_nor_freed_while_in_use() {
        assert_eq!(step("b", &holders("aa-"), &holders("abb"), |_| false), holders("aab"));
        assert_eq!(step("a", &holders("aa-"), &holders("abb"), |_| true), holders("aa-"));
        assert_eq!(step("a", &holders("aa-"), &holders("abb"), |_| false), holders("a--"));
    }

    #[test]
    fn the_number_of_shards_changes_only_once_all_are_free() {
        assert_eq!(step("a", &holders("ab"), &holders("abc"), |_| false), holders("-b"));
        assert_eq!(step("b", &holders("-b"), &holders("abc"), |_| false), holders("-b-"));
    }
}
