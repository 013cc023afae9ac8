use windlass_sdk::serde_json::{from_value, json};

use super::*;
use crate::set::{REVISION, REVISION_HISTORY};

fn bounds(replicas: i64, surge: i64, unavailable: i64) -> Bounds {
    Bounds { replicas, max_total: replicas + surge, min_available: replicas - unavailable }
}

/// Sets of these sizes and available counts, oldest first and sized under `bounds`. The last is current.
fn fleet(sets: &[(i64, i64)], bounds: Bounds) -> Fleet {
    let set = |(index, (size, available)): (usize, &(i64, i64))| {
        from_value(json!({
            "metadata": {"name": format!("set-{index}"), "annotations": {REVISION: (index + 1).to_string()}},
            "spec": {"replicas": size},
            "status": {"replicas": size, "availableReplicas": available},
        }))
        .unwrap()
    };
    let mut fleet = Fleet::new(sets.iter().enumerate().map(set).collect(), bounds);
    fleet.sets.iter_mut().for_each(|set| set.note(bounds));
    fleet.current = Some(sets.len() - 1);
    fleet
}

fn sizes(fleet: &Fleet) -> Vec<i64> {
    fleet.sets.iter().map(|set| set.size).collect()
}

fn rolled(mut fleet: Fleet) -> Vec<i64> {
    fleet.roll(fleet.current.unwrap());
    sizes(&fleet)
}

fn rescaled(mut fleet: Fleet, bounds: Bounds) -> Vec<i64> {
    fleet.bounds = bounds;
    assert!(fleet.rescaled());
    fleet.scale(true);
    assert!(!fleet.rescaled());
    sizes(&fleet)
}

#[test]
fn growing_comes_before_shrinking() {
    assert_eq!(rolled(fleet(&[(10, 10), (0, 0)], bounds(10, 3, 2))), [10, 3]);
    assert_eq!(rolled(fleet(&[(10, 10), (3, 0)], bounds(10, 3, 2))), [8, 3]);
    assert_eq!(rolled(fleet(&[(8, 8), (5, 0)], bounds(10, 3, 2))), [8, 5]);
}

#[test]
fn unhealthy_old_pods_go_before_older_healthy_ones() {
    assert_eq!(rolled(fleet(&[(8, 8), (4, 0), (1, 0)], bounds(10, 3, 2))), [8, 0, 1]);
}

#[test]
fn room_is_not_used_until_the_pods_have_gone() {
    let mut lagging = fleet(&[(8, 8), (3, 0)], bounds(10, 3, 2));
    lagging.sets[0].live.status.replicas = 10;
    assert_eq!(rolled(lagging), [8, 3]);
}

#[test]
fn scaling_is_shared_in_proportion() {
    let stuck = || fleet(&[(8, 8), (5, 0)], bounds(10, 3, 2));
    assert_eq!(rescaled(stuck(), bounds(30, 3, 2)), [20, 13]);
    assert_eq!(rescaled(stuck(), bounds(4, 3, 2)), [4, 3]);
    assert_eq!(rescaled(stuck(), bounds(0, 3, 0)), [0, 0]);
}

#[test]
fn a_tie_favours_the_newer_set() {
    let even = || fleet(&[(2, 2), (2, 0)], bounds(3, 1, 1));
    assert_eq!(rescaled(even(), bounds(4, 1, 1)), [2, 3]);
    assert_eq!(rescaled(even(), bounds(2, 1, 1)), [1, 2]);
}

#[test]
fn a_set_that_already_has_the_new_size_does_not_block_the_rollout() {
    assert_eq!(rescaled(fleet(&[(3, 3), (0, 0)], bounds(4, 0, 1)), bounds(3, 0, 1)), [3, 0]);
}

#[test]
fn only_empty_sets_that_nobody_needs_are_pruned() {
    let mut fleet = fleet(&[(0, 0), (1, 1), (0, 0), (0, 0), (0, 0), (3, 3)], bounds(3, 1, 0));
    fleet.sets[2].live.metadata.generation = Some(2);
    fleet.prune(Some(1), &[3]);
    let deleted: Vec<_> = fleet.sets.iter().filter(|set| set.fate == Fate::Delete).map(Set::name).collect();
    assert_eq!(deleted, ["set-0"]);
}

#[test]
fn revision_history_is_capped() {
    let set = &mut fleet(&[(0, 0)], bounds(0, 0, 0)).sets[0];
    (0..200).for_each(|step| set.raise_revision(3546343826724305832 + step));
    set.raise_revision(7);
    assert_eq!(set.revision(), 3546343826724306031);
    let history = &set.annotations[REVISION_HISTORY];
    assert!(history.len() <= 2000 && history.starts_with("35") && history.ends_with(",3546343826724306030"));
}

/// Plays rollouts, with rollovers and rollbacks, in which ReplicaSets act and report at random times.
#[test]
fn bounds_hold_however_late_the_sets_report() {
    for seed in 1..=500u64 {
        let mut state = seed;
        let mut below = |limit: i64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as i64 % limit
        };
        let (replicas, surge) = (1 + below(12), below(4));
        let bounds = bounds(replicas, surge, below(replicas).max(i64::from(surge == 0)));
        let mut fleet = fleet(&[(replicas, replicas), (0, 0), (0, 0)], bounds);
        // The Pods that really exist, and how many of them are available.
        let mut pods = [(replicas, replicas), (0, 0), (0, 0)];
        for step in 0..2000 {
            let index = below(3) as usize;
            match below(7) {
                0 if step < 100 => fleet.current = Some(index),
                0..=2 => {
                    fleet.roll(fleet.current.unwrap());
                    for set in fleet.sets.iter_mut().filter(|set| set.size != set.live.spec.replicas) {
                        set.live.spec.replicas = set.size;
                        *set.live.metadata.generation.get_or_insert(0) += 1;
                    }
                }
                3 | 4 => {
                    let set = &mut fleet.sets[index];
                    set.live.status.observed_generation = set.live.metadata.generation.unwrap_or(0);
                    (set.live.status.replicas, set.live.status.available_replicas) = pods[index];
                    pods[index] = (set.size, pods[index].1.min(set.size));
                }
                _ => pods[index].1 = pods[index].0.min(pods[index].1 + 1),
            }
            assert!(pods.iter().map(|set| set.0).sum::<i64>() <= bounds.max_total, "seed {seed}: {pods:?}");
            assert!(pods.iter().map(|set| set.1).sum::<i64>() >= bounds.min_available, "seed {seed}: {pods:?}");
        }
        assert_eq!(pods[fleet.current.unwrap()], (replicas, replicas), "seed {seed} did not finish");
        assert_eq!(fleet.total(|set| set.size), replicas, "seed {seed}");
    }
}
