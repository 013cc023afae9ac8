//! What a pass leaves for `windlass explain`. Nothing is formatted until it is asked for.

use super::{
    plan::Plan,
    queue::Cause,
    reconciler::Reconciler,
    status::Verdict,
    write::{Action, Write},
};
use crate::spec::contract::Request;
use crate::{
    access::controller::ResolvedController,
    k8s::{json, key::Key, kind::Kind, marks::WAVE, object::Object},
    spec::{call::Called, contract::Ask, limits::Limits},
};
use std::{sync::Arc, time::Duration};

pub const MAX_STEPS: usize = 1000;
/// What a heap allocation costs beyond its contents.
pub const OVERHEAD: usize = 32;

/// All that is needed to make a call again.
pub struct CallRecord {
    pub request: Request,
    pub seed: [u8; 32],
    pub called: Called,
    pub digest: Box<str>,
    pub limits: Limits,
}

impl CallRecord {
    /// `None` when there is no guest.
    pub fn new(reconciler: &Reconciler, request: Request, seed: [u8; 32], called: Called) -> Option<Self> {
        let program = reconciler.program.as_ref()?;
        Some(Self { request, seed, called, digest: program.guest.digest().into(), limits: program.limits.clone() })
    }

    /// Objects that the cache shares are counted in full, since they may outlive their place there.
    pub fn weight(&self) -> usize {
        let text = |text: &str| text.len() + OVERHEAD;
        let transcript = &self.called.transcript;
        let asks = transcript.asks.iter().map(|(ask, answer)| {
            let asked = match ask {
                Ask::Read { query } => text(query),
                Ask::Children { api_version, kind } => text(api_version) + text(kind),
                Ask::Kinds { api_version } => text(api_version),
                Ask::RejectedWrites | Ask::ServerVersion => 0,
            };
            let answered =
                answer.as_ref().map_or_else(|no| text(&no.message), |found| found.iter().map(|one| text(one)).sum());
            size_of_val(ask) + size_of_val(answer) + asked + answered
        });
        let http = transcript.http.iter().map(|one| {
            let headers: usize = one.headers.iter().map(|(name, value)| 2 * OVERHEAD + text(name) + text(value)).sum();
            size_of_val(one) + text(&one.url) + one.request_body.0.len() + one.body.0.len() + headers
        });
        let logs = transcript.logs.iter().map(|line| size_of_val(line) + text(&line.message));
        let returned = self.called.result.iter().map(|response| {
            let optional = |document: &Option<String>| document.as_deref().map_or(0, text);
            let children = response.children.iter().flatten().map(|child| {
                let yielded: usize = child.yielded.iter().map(|pointer| text(pointer)).sum();
                size_of_val(child) + text(&child.object) + optional(&child.options) + yielded
            });
            let writes = (response.writes.iter()).map(|write| {
                size_of_val(write) + text(&write.body) + optional(&write.target) + optional(&write.subresource)
            });
            let events =
                response.events.iter().map(|event| size_of_val(event) + text(&event.reason) + text(&event.message));
            let outcome = response.outcome.problem().map_or(0, |why| text(&why.reason) + text(&why.message));
            children.chain(writes).chain(events).sum::<usize>()
                + outcome
                + optional(&response.status)
                + optional(&response.options)
        });
        text(&self.request.parent) + text(&self.digest) + asks.chain(http).chain(logs).chain(returned).sum::<usize>()
    }
}

/// What became of a write.
#[derive(Clone, PartialEq)]
pub enum Fate {
    /// In the plan, and not sent.
    Planned,
    /// Left for a later pass.
    Deferred,
    Written,
    /// The server took it and changed nothing.
    NoChange,
    Failed(Box<str>),
}

pub struct Step {
    pub action: Action,
    pub kind: Arc<Kind>,
    pub key: Key,
    pub rival: Option<Box<str>>,
    pub fate: Fate,
    pub wave: i32,
    /// The object before and after, if the write was made.
    pub sides: [Option<Arc<Object>>; 2],
}

impl Step {
    pub fn new(write: &Write, fate: Fate) -> Self {
        let rival = write.rival.as_deref().filter(|_| write.action == Action::Repair).map(Into::into);
        let wave = json::text(&write.body["metadata"]["annotations"][WAVE]).parse().unwrap_or(0);
        Self {
            action: write.action,
            kind: write.kind.clone(),
            key: write.key.clone(),
            rival,
            fate,
            wave,
            sides: [None, None],
        }
    }

    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let now = [&plan.children, &plan.prune, &plan.writes].into_iter().flatten();
        let later = plan.deferred.iter().map(|write| Self::new(write, Fate::Deferred));
        now.map(|write| Self::new(write, Fate::Planned)).chain(later).take(MAX_STEPS).collect()
    }
}

pub struct Trace {
    pub controller: Arc<ResolvedController>,
    pub parent: Key,
    /// The parent as the pass found it and as it left it.
    pub parents: Option<[Arc<Object>; 2]>,
    /// `None` for a dry run.
    pub cause: Option<Cause>,
    pub at_ms: u64,
    pub call: Option<Box<CallRecord>>,
    pub call_was_dropped: bool,
    pub steps: Vec<Step>,
    /// Children that got no write because none could succeed.
    pub blocked: Vec<String>,
    /// `None` when the pass was cut short.
    pub verdict: Option<Verdict>,
    pub next: Option<(Duration, Cause)>,
}
