//! Sums of resources.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_workloads::quantity;

const ONE: u128 = 1000;
const PODS: &str = "pods";
/// A host port is a resource of which every Node has one. No real resource has a space in its name.
const HOST_PORT: &str = "host port ";

/// Thousandths of each resource, by name.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Amounts(BTreeMap<String, u128>);

impl From<BTreeMap<String, String>> for Amounts {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        // The API server has checked the syntax, so only a quantity that is too large to count is unreadable.
        Self(quantities.into_iter().map(|(name, text)| (name, quantity::millis(&text).unwrap_or(u128::MAX))).collect())
    }
}

impl Amounts {
    fn get(&self, name: &str) -> u128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn combine(&mut self, other: &Self, combine: fn(u128, u128) -> u128) {
        for (name, amount) in &other.0 {
            self.0.insert(name.clone(), combine(self.get(name), *amount));
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u128::saturating_add);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, u128::max);
    }

    pub fn take_pod_slot(&mut self) {
        self.0.insert(PODS.into(), ONE);
    }

    pub fn take_host_port(&mut self, protocol: &str, port: u16) {
        self.0.insert(format!("{HOST_PORT}{port}/{protocol}"), ONE);
    }

    /// Why this much does not fit, among the resources that `needs` asks for.
    pub fn shortages(&self, needs: &Self, allocatable: &Self) -> Vec<String> {
        let shortage = |name: &String| match name.strip_prefix(HOST_PORT) {
            Some(port) => (self.get(name) > ONE).then(|| format!("node(s) had host port {port} in use")),
            None if self.get(name) <= allocatable.get(name) => None,
            None if name == PODS => Some("Too many pods".into()),
            None => Some(format!("Insufficient {name}")),
        };
        needs.0.iter().filter(|(_, amount)| **amount > 0).filter_map(|(name, _)| shortage(name)).collect()
    }

    /// Lower for an emptier Node. Pod slots count, so that Pods without requests spread out too.
    pub fn fullness(&self, allocatable: &Self) -> f64 {
        ["cpu", "memory", PODS].iter().map(|name| self.get(name) as f64 / allocatable.get(name).max(1) as f64).sum()
    }
}
