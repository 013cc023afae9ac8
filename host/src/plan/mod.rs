//! Response + observed state + grants -> a checked list of writes. Nothing here is async or does I/O.

pub mod access;
pub mod buckets;
pub mod charter;
mod child;
mod claim;
pub mod contract;
pub mod crd;
pub mod desired;
pub mod document;
pub mod drift;
pub mod failure;
pub mod fields;
pub mod health;
pub mod http_grant;
pub mod jobs;
pub mod json;
pub mod kind;
pub mod limits;
mod lists;
pub mod lookup;
pub mod manifest;
pub mod object;
pub mod obstacles;
mod other_write;
pub mod ownership;
mod planner;
pub mod projection;
mod prune;
mod quantity;
pub mod quirks;
pub mod quota;
pub mod rewrites;
pub mod selector;
pub mod status;
#[cfg(test)]
mod tests;
pub mod upgrade_policy;
pub mod verdict;
pub mod write;
mod yielded;

pub use child::IF_ABSENT;
pub use planner::{Observed, Plan, Situation, plan};
