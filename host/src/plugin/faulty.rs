//! The stored objects that share a fault, as an objection of the gate.

use windlass_core::{
    k8s::{json, kind::KindName, object::Object},
    spec::contract::Problem,
};

const MAX_NAMED: usize = 5;
/// The ruling is sure long before.
const MAX_COUNTED: usize = 1_000;

#[derive(Default)]
pub struct Faulty {
    named: Vec<String>,
    count: usize,
    /// A call timed out, so the rest would take hours.
    pub is_slow: bool,
}

impl Faulty {
    pub fn add(&mut self, kind: &KindName, object: &Object, faults: &[String]) {
        self.count += 1;
        self.is_slow |= faults.iter().any(|fault| fault.contains("GuestTimeout"));
        if self.named.len() < MAX_NAMED {
            self.named.push(format!("{} {} ({})", kind.kind, object.key, json::clip(&faults.join("; "), 256)));
        }
    }

    pub fn is_enough(&self) -> bool {
        self.is_slow || self.count >= MAX_COUNTED
    }

    pub fn objection(self, reason: &str, fate: &str) -> Option<Problem> {
        let (at_least, plural) =
            (if self.is_enough() { "at least " } else { "" }, if self.count > 1 { "s" } else { "" });
        let message = format!("{at_least}{} stored object{plural} would {fate}: {}", self.count, self.named.join(", "));
        (self.count > 0).then(|| Problem::new(reason, message))
    }
}
