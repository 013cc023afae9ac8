//! A loopback proxy between a host and the API server that misbehaves on demand.

mod relay;
mod request;

pub use request::ProxiedRequest;

use crate::api::Connection;
use parking_lot::{Condvar, Mutex};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// What happens to a matching request.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// Answered with this status, and never sent on.
    Status(u16),
    /// Likewise, with this Status, and a `Retry-After` header in seconds.
    Refuse { code: u16, reason: &'static str, message: &'static str, retry_after: Option<u64> },
    /// The connection closes, and the request is never sent on.
    Disconnect,
    /// Carried out, but the connection closes in place of the answer.
    SwallowResponse,
    /// Sent on only when the rule is dropped, even if the client has gone by then.
    HoldRequest,
    /// Carried out, but answered only when the rule is dropped.
    HoldResponse,
}

impl Fault {
    /// What a create gets when it loses the race to update a quota's usage.
    pub const QUOTA_CONFLICT: Self = Self::Refuse {
        code: 409,
        reason: "Conflict",
        message: "Operation cannot be fulfilled on resourcequotas \"q\": the object has been modified; \
                  please apply your changes to the latest version and try again",
        retry_after: None,
    };

    /// What an overloaded server answers.
    pub const fn throttle(seconds: u64) -> Self {
        let message = "Too many requests, please try again later.";
        Self::Refuse { code: 429, reason: "TooManyRequests", message, retry_after: Some(seconds) }
    }
}

enum Effect {
    Request { fault: Fault, times: usize, matches: Box<dyn Fn(&ProxiedRequest) -> bool + Send + Sync> },
    DelayEvents { resource: String, by: Duration },
}

struct RuleState {
    effect: Effect,
    hits: AtomicUsize,
    active: Mutex<bool>,
    ended: Condvar,
}

/// A fault that lasts until this is dropped.
#[must_use = "the fault ends when the rule is dropped"]
pub struct Rule(Arc<RuleState>);

impl Rule {
    /// How many requests, or watch events, it has caught.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        crate::eventually(&format!("the proxy to catch {count}"), || self.hits() >= count);
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        *self.0.active.lock() = false;
        self.0.ended.notify_all();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum WatchFate {
    Flow,
    Silence,
    Cut,
    Expire,
}

struct OpenWatch {
    resource: String,
    fate: Mutex<WatchFate>,
}

struct Shared {
    upstream: Arc<Connection>,
    rules: Mutex<Vec<Arc<RuleState>>>,
    watches: Mutex<Vec<Weak<OpenWatch>>>,
    requests: Mutex<Vec<ProxiedRequest>>,
    stopped: AtomicBool,
}

impl Shared {
    fn active_rules(&self) -> Vec<Arc<RuleState>> {
        let mut rules = self.rules.lock();
        rules.retain(|rule| *rule.active.lock());
        rules.clone()
    }
}

/// Speaks plain HTTP to its client. A `resource` is a plural, such as `deployments`.
pub struct Proxy {
    shared: Arc<Shared>,
    url: String,
}

impl Proxy {
    pub(crate) fn start(upstream: Arc<Connection>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (rules, watches, requests, stopped) = Default::default();
        let shared = Arc::new(Shared { upstream, rules, watches, requests, stopped });
        let proxy = Self { shared: shared.clone(), url };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let shared = shared.clone();
                std::thread::spawn(move || relay::serve(&shared, client));
            }
        });
        proxy
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Every request so far, with its body.
    pub fn requests(&self) -> Vec<ProxiedRequest> {
        self.shared.requests.lock().clone()
    }

    /// Applies `fault` to every matching request.
    pub fn inject(&self, fault: Fault, matches: impl Fn(&ProxiedRequest) -> bool + Send + Sync + 'static) -> Rule {
        self.inject_times(usize::MAX, fault, matches)
    }

    /// Applies `fault` to the next `times` matching requests.
    pub fn inject_times(
        &self,
        times: usize,
        fault: Fault,
        matches: impl Fn(&ProxiedRequest) -> bool + Send + Sync + 'static,
    ) -> Rule {
        self.add(Effect::Request { fault, times, matches: Box::new(matches) })
    }

    /// Keeps back the resource's watch events, and delivers them in order when the rule is dropped.
    pub fn hold_events(&self, resource: &str) -> Rule {
        self.lag_events(resource, Duration::MAX)
    }

    /// Delivers each of the resource's watch events this much later.
    pub fn lag_events(&self, resource: &str, by: Duration) -> Rule {
        self.add(Effect::DelayEvents { resource: resource.to_owned(), by })
    }

    /// The watches that are open now stay open and never deliver again. New ones work.
    #[track_caller]
    pub fn silence_watches(&self, resource: &str) {
        self.seal_fate(resource, WatchFate::Silence);
    }

    /// Breaks the connections of the open watches.
    #[track_caller]
    pub fn cut_watches(&self, resource: &str) {
        self.seal_fate(resource, WatchFate::Cut);
    }

    /// Ends the open watches with 410 Gone and discards their held events, which forces a relist.
    #[track_caller]
    pub fn expire_watches(&self, resource: &str) {
        self.seal_fate(resource, WatchFate::Expire);
    }

    /// How many watches of the resource are open, silenced ones included.
    pub fn open_watches(&self, resource: &str) -> usize {
        self.watches_of(resource).len()
    }

    fn watches_of(&self, resource: &str) -> Vec<Arc<OpenWatch>> {
        self.shared.watches.lock().iter().filter_map(Weak::upgrade).filter(|watch| watch.resource == resource).collect()
    }

    #[track_caller]
    fn seal_fate(&self, resource: &str, fate: WatchFate) {
        let watches = crate::eventually(&format!("a watch of {resource}"), || {
            Some(self.watches_of(resource)).filter(|watches| !watches.is_empty())
        });
        for watch in watches {
            *watch.fate.lock() = fate;
        }
    }

    fn add(&self, effect: Effect) -> Rule {
        let rule = Arc::new(RuleState { effect, hits: 0.into(), active: Mutex::new(true), ended: Condvar::new() });
        self.shared.rules.lock().push(rule.clone());
        Rule(rule)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}
