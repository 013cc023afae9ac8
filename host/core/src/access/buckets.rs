//! How a sharded plugin's parents are divided.
//!
//! A parent's bucket is a hash of its name, and that alone says which replica may reconcile it. Labels
//! repeat the bucket only so that the other replicas' watches can leave the object out.

use crate::k8s::{
    key::Key,
    object::Object,
    selector::{Operator, Requirement},
};
use sha2::{Digest, Sha256};

/// Fixed, so that a change in the number of shards relabels nothing.
pub const COUNT: u32 = u64::BITS;
/// On a parent: its bucket.
pub const LABEL: &str = "windlass.dev/bucket";
/// On a child: its parent's bucket.
pub const PARENT_LABEL: &str = "windlass.dev/parent-bucket";

pub fn of(parent: &Key) -> u32 {
    u32::from(Sha256::digest(parent.to_string())[0]) % COUNT
}

/// A set of buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buckets(u64);

impl Buckets {
    pub fn of_shards(count: u32, holds: impl Fn(u32) -> bool) -> Self {
        Self((0..COUNT).filter(|bucket| holds(bucket % count)).map(|bucket| 1 << bucket).sum())
    }

    fn contains(self, bucket: u32) -> bool {
        self.0 >> bucket & 1 == 1
    }

    pub fn includes(self, parent: &Key) -> bool {
        self.contains(of(parent))
    }

    /// Leaves out only what is labelled for another replica, so an unlabelled object is never missed.
    pub fn requirement(self, label: &str) -> Option<Requirement> {
        let values: Vec<_> =
            (0..COUNT).filter(|bucket| !self.contains(*bucket)).map(|bucket| bucket.to_string()).collect();
        (!values.is_empty()).then(|| Requirement { key: label.into(), operator: Operator::NotIn, values })
    }
}

pub fn is_labelled(object: &Object, label: &str, parent: &Key) -> bool {
    object.label(label) == Some(&of(parent).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parent_is_in_exactly_one_shard() {
        for count in [1, 3, 64] {
            for name in 0..200 {
                let parent = Key::new("ns", &name.to_string());
                let holders =
                    (0..count).filter(|shard| Buckets::of_shards(count, |held| held == *shard).includes(&parent));
                assert_eq!(holders.count(), 1);
            }
        }
    }

    /// Replicas of different releases must agree, and the labels are stored.
    #[test]
    fn the_hash_is_fixed() {
        assert_eq!(of(&Key::new("default", "web")), 2);
    }
}
