//! Kubernetes Events about a parent, aggregated and rationed as client-go does.
//!
//! An Event's name is a hash of what it says, so a repeat finds it again after a restart too.

use crate::api::Api;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde_json::json;
use std::time::{Duration, Instant};
use windlass_core::{
    access::ownership::Owner,
    api::{
        error::ApiError,
        request::{Method, collection_path, object_path},
    },
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName},
    },
    pass::{context::Occurrence, status::timestamp},
    spec::contract::Event,
};

/// Past this many messages for one reason, each within `SIMILAR_WINDOW` of the last, they share one Event.
const MAX_SIMILAR: usize = 10;
const SIMILAR_WINDOW: Duration = Duration::from_secs(600);
const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(300);
/// The server keeps an Event for an hour.
const RENEWAL: Duration = Duration::from_secs(1800);
const MAX_PARENTS: usize = 4096;
/// Events must not hold a pass up for long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Recorder(Mutex<HashMap<Box<str>, Sent>>);

/// For one parent.
struct Sent {
    used: Instant,
    /// By Event name: its count, and when it was written.
    counts: HashMap<String, (u64, Instant)>,
    similar: HashMap<(bool, String), (HashSet<String>, Instant)>,
    /// When each ration will be full again.
    rations: HashMap<(bool, &'static str), Instant>,
}

/// The request that an occurrence calls for.
#[derive(Debug, PartialEq)]
struct Due {
    id: String,
    message: String,
    /// So far, if it is known.
    count: Option<u64>,
}

impl Sent {
    fn new(now: Instant) -> Self {
        Self { used: now, counts: HashMap::default(), similar: HashMap::default(), rations: HashMap::default() }
    }

    fn correlate(&mut self, occurrence: &Occurrence, now: Instant) -> Option<Due> {
        let Occurrence { event: Event { warning, reason, message }, topic, is_ongoing } = occurrence;
        self.used = now;
        let full_at = self.rations.entry((*warning, topic)).or_insert(now);
        if full_at.saturating_duration_since(now) > REFILL * (BURST - 1) {
            return None;
        }
        self.counts.retain(|_, (_, written)| now - *written < 2 * RENEWAL);
        self.similar.retain(|_, (_, last)| now - *last < SIMILAR_WINDOW);
        let mut id = json::short_hash(format!("{warning} {reason} {message}"));
        let (messages, last) = self.similar.entry((*warning, reason.clone())).or_insert((HashSet::default(), now));
        *last = now;
        let mut message = message.clone();
        if messages.len() < MAX_SIMILAR {
            messages.insert(id.clone());
        } else if !messages.contains(&id) {
            id = json::short_hash(format!("{warning} {reason}"));
            message = json::clip(&format!("(combined from similar events): {message}"), 1024);
        }
        let known = self.counts.get(&id);
        if *is_ongoing && known.is_some_and(|(_, written)| now - *written < RENEWAL) {
            return None;
        }
        *full_at = now.max(*full_at) + REFILL;
        Some(Due { count: known.map(|(count, _)| *count), id, message })
    }
}

impl Recorder {
    fn with<T>(&self, uid: &str, act: impl FnOnce(&mut Sent, Instant) -> T) -> T {
        let (mut parents, now) = (self.0.lock(), Instant::now());
        if parents.len() >= MAX_PARENTS {
            let mut times: Vec<_> = parents.values().map(|sent| sent.used).collect();
            let median = *times.select_nth_unstable(MAX_PARENTS / 2).1;
            parents.retain(|_, sent| sent.used > median);
        }
        act(parents.entry(uid.into()).or_insert_with(|| Sent::new(now)), now)
    }

    /// Events are a courtesy: one that cannot be stored is logged, and fails nothing. Returns false for that.
    pub async fn record(&self, api: &Api, owner: Owner<'_>, occurrence: &Occurrence, now_ms: u64) -> bool {
        let (uid, event) = (&owner.parent.uid, &occurrence.event);
        let Some(due) = self.with(uid, |sent, now| sent.correlate(occurrence, now)) else { return true };
        if event.warning {
            tracing::warn!(reason = event.reason, "{}", event.message.escape_debug());
        }
        let stored = tokio::time::timeout(PATIENCE, store(api, owner, occurrence, &due, now_ms)).await;
        let stored = stored.map_err(ApiError::no_answer).flatten();
        let stored =
            stored.inspect_err(|error| tracing::warn!(reason = event.reason, "cannot record an Event: {error}"));
        stored.map(|count| self.with(uid, |sent, now| sent.counts.insert(due.id, (count, now)))).is_ok()
    }
}

/// Returns the Event's count.
async fn store(api: &Api, owner: Owner<'_>, occurrence: &Occurrence, due: &Due, now_ms: u64) -> Result<u64, ApiError> {
    let (parent, events) = (owner.parent, Kind::assume(&KindName::new("v1", "Event"), &[]));
    let namespace = if parent.key.namespace.is_empty() { "default" } else { &parent.key.namespace };
    let is_plain = |c: &char| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-';
    let stem: String = parent.key.name.chars().filter(is_plain).take(63).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event");
    let id = json::short_hash(format!("{} {} {}", owner.identity.plugin, parent.uid, due.id));
    let key = Key::new(namespace, &format!("{stem}.{id}"));

    let stored_count = async || {
        let event = api.get(&events, &key).await?;
        Ok::<_, ApiError>(event.map(|event| event.value()["count"].as_u64().unwrap_or(1)))
    };
    let raise = async |count: u64| {
        let patch = json!({"count": count + 1, "lastTimestamp": timestamp(now_ms), "message": due.message});
        api.write(Method::MergePatch, &object_path(&events, &key), "windlass", &patch).await.map(|_| count + 1)
    };
    let create = async |name: &str| {
        let (kind, component) = (&owner.kind.name, format!("windlass.dev/{}", owner.identity.plugin));
        let body = json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.kind,
                "namespace": parent.key.namespace, "name": parent.key.name, "uid": parent.uid,
            },
            "type": if occurrence.event.warning { "Warning" } else { "Normal" },
            "reason": occurrence.event.reason,
            "message": due.message,
            "firstTimestamp": timestamp(now_ms),
            "lastTimestamp": timestamp(now_ms),
            "count": 1,
            "source": {"component": component},
            "reportingComponent": component,
        });
        api.write(Method::Post, &collection_path(&events, namespace), "windlass", &body).await.map(|_| 1)
    };

    let stored = match due.count {
        Some(count) => raise(count).await,
        None if occurrence.is_ongoing
            && let Ok(Some(count)) = stored_count().await =>
        {
            Ok(count)
        }
        None => match create(&key.name).await {
            Err(error) if error.code() == Some(409) => async { raise(stored_count().await?.unwrap_or(1)).await }.await,
            created => return created,
        },
    };
    match stored.as_ref().err().and_then(ApiError::code) {
        Some(404) => create(&key.name).await,
        // Roles from an earlier release allow only creates.
        Some(403) => create(&format!("{}{now_ms:x}", key.name)).await,
        _ => stored,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occurrence(topic: &'static str, message: usize) -> Occurrence {
        let event = Event { warning: true, reason: "Why".into(), message: message.to_string() };
        Occurrence { event, topic, is_ongoing: false }
    }

    #[test]
    fn many_messages_for_one_reason_share_an_event() {
        let now = Instant::now();
        let mut sent = Sent::new(now);
        let ids: HashSet<_> =
            (0..20).filter_map(|n| sent.correlate(&occurrence("", n), now)).map(|due| due.id).collect();
        assert_eq!(ids.len(), MAX_SIMILAR + 1);
    }

    #[test]
    fn a_flood_is_rationed_and_crowds_out_nothing_else() {
        let now = Instant::now();
        let mut sent = Sent::new(now);
        let mut flood = |topic, at| (0..100).filter_map(|_| sent.correlate(&occurrence(topic, 0), at)).count();
        assert_eq!([flood("", now), flood("other", now), flood("", now + REFILL)], [25, 25, 1]);
    }
}
