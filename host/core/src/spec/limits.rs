//! What one call of a guest may use. The operator sets memory and time; the rest is fixed.

use super::contract::{Event, Outcome, Problem, Response};
use crate::k8s::{json, quantity};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;
use std::time::Duration;

pub const MAX_WASM_BYTES: u64 = 128 << 20;
pub const MAX_RESPONSE_BYTES: usize = 16 << 20;
const MAX_CHILDREN: usize = 10_000;
const MAX_WRITES: usize = 10_000;
const MAX_EVENTS: usize = 1_000;
const MAX_CONDITIONS: usize = 1_000;
const MAX_YIELDED: usize = 100;
const MAX_POINTER_BYTES: usize = 1024;
/// The API server takes no request over 3 MiB.
const MAX_OBJECT_BYTES: usize = 4 << 20;
/// What etcd stores by default.
pub const MAX_STORED_BYTES: usize = 3 << 19;
/// Each is checked against every change of its kind.
pub const MAX_WATCHED_LISTS: usize = 1_000;
pub const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Memory for one call, from `1Mi` to `4Gi`.
    #[serde(serialize_with = "write_memory", deserialize_with = "read_memory")]
    #[schemars(with = "String")]
    pub memory: u64,
    /// Wall-clock time for one call, from `1ms` to `10m`.
    #[serde(serialize_with = "write_timeout", deserialize_with = "read_timeout")]
    #[schemars(with = "String")]
    pub timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 256 << 20, timeout: Duration::from_secs(10) }
    }
}

pub fn exceeded(message: impl Into<String>) -> Problem {
    Problem::new("LimitExceeded", message)
}

pub fn check_counts(response: &Response) -> Result<(), Problem> {
    let children = response.children.as_deref().unwrap_or_default();
    let pointers = children.iter().flat_map(|child| &child.yielded);
    let objects = children.iter().map(|child| &child.object).chain(response.writes.iter().map(|write| &write.body));
    let counts = [
        ("children", children.len(), MAX_CHILDREN),
        ("writes", response.writes.len(), MAX_WRITES),
        ("events", response.events.len(), MAX_EVENTS),
        ("bytes in one object", objects.map(String::len).max().unwrap_or(0), MAX_OBJECT_BYTES),
        ("bytes of status", response.status.as_ref().map_or(0, String::len), MAX_STORED_BYTES),
        (
            "yielded pointers for a child",
            children.iter().map(|child| child.yielded.len()).max().unwrap_or(0),
            MAX_YIELDED,
        ),
        ("bytes in a yielded pointer", pointers.map(String::len).max().unwrap_or(0), MAX_POINTER_BYTES),
    ];
    counts.into_iter().try_for_each(|(what, count, limit)| check(what, count, limit))
}

pub fn check_conditions(status: &Value) -> Result<(), Problem> {
    check("conditions", json::items(&status["conditions"]).len(), MAX_CONDITIONS)
}

fn check(what: &str, count: usize, limit: usize) -> Result<(), Problem> {
    if count > limit {
        Err(exceeded(format!("the guest returned {count} {what}; the limit is {limit}")))
    } else {
        Ok(())
    }
}

/// A guest's words, as the API, logs and people can take them.
pub fn tidy(problem: &Problem) -> Problem {
    Problem::new(clean_reason(&problem.reason), json::clip(&problem.message, MAX_MESSAGE_BYTES))
}

pub fn tidy_outcome(outcome: &Outcome) -> Outcome {
    match outcome {
        Outcome::Done => Outcome::Done,
        Outcome::Waiting(problem) => Outcome::Waiting(tidy(problem)),
        Outcome::Retry(problem) => Outcome::Retry(tidy(problem)),
        Outcome::Stalled(problem) => Outcome::Stalled(tidy(problem)),
    }
}

pub fn tidy_event(Event { warning, reason, message }: &Event) -> Event {
    Event { warning: *warning, reason: clean_reason(reason), message: json::clip(message, MAX_MESSAGE_BYTES) }
}

fn write_memory<S: Serializer>(bytes: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&quantity::of_bytes(*bytes))
}

fn read_memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    quantity::whole(&text)
        .filter(|bytes| (1 << 20..=4 << 30).contains(bytes))
        .ok_or_else(|| D::Error::custom(format!("{text:?} is not a whole quantity from 1Mi to 4Gi, such as 256Mi")))
}

fn write_timeout<S: Serializer>(timeout: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*timeout))
}

fn read_timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    humantime::parse_duration(&text)
        .ok()
        .filter(|timeout| (Duration::from_millis(1)..=Duration::from_secs(600)).contains(timeout))
        .ok_or_else(|| D::Error::custom(format!("{text:?} is not a duration from 1ms to 10m, such as 10s")))
}

/// Kubernetes allows only these characters in a reason.
pub fn clean_reason(reason: &str) -> String {
    let reason: String = reason
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
        .skip_while(|c| !c.is_ascii_alphabetic())
        .take(128)
        .collect();
    if reason.is_empty() { "Unspecified".into() } else { reason }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn limits_read_and_write_as_quantities() {
        let text = json!({"memory": "64Mi", "timeout": "1s 500ms"});
        let limits: Limits = serde_json::from_value(text.clone()).unwrap();
        assert_eq!(limits, Limits { memory: 64 << 20, timeout: Duration::from_millis(1500) });
        assert_eq!(serde_json::to_value(limits).unwrap(), text);
    }

    #[test]
    fn limits_out_of_range_are_refused() {
        for memory in
            ["", "Mi", "256m", "1048576000m", "1.5Gi", "1.0Gi", "2e6", "0", "5Gi", "-1Mi", "99999999999999999Gi"]
        {
            assert!(serde_json::from_value::<Limits>(json!({"memory": memory})).is_err(), "{memory}");
        }
        for timeout in ["", "10", "0s", "11m"] {
            assert!(serde_json::from_value::<Limits>(json!({"timeout": timeout})).is_err(), "{timeout}");
        }
    }
}
