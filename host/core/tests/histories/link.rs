//! What one host is connected to. The referee sees all that passes, and mishaps strike here.

use crate::{
    history::Mishap,
    plugin::{Spec, Version},
    referee::{Intent, Referee},
    tasks::pause,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use windlass_core::{
    access::ownership::Owner,
    api::{
        client::Server,
        error::ApiError,
        request::{Method, Request, WriteRequest},
    },
    k8s::{key::Key, kind::Kind},
    lifecycle::record::Record,
    pass::{
        context::{Observer, Occurrence},
        evaluate::Evaluation,
        result::WriteResult,
        trace::Trace,
    },
    runtime::{Runtime, Signal},
    simulation::{environment::Environment, fault::RequestFault},
    spec::{
        call::{Call, Called, Component, HttpMode},
        transcript::Transcript,
    },
};

/// What all hosts share, and what outlives them.
pub struct Outside {
    pub environment: Arc<Environment>,
    pub record: Signal<Record>,
    pub referee: Mutex<Referee>,
    /// Each with how many requests pass before it.
    pub armed: Mutex<Vec<(Mishap, u8)>>,
    pub outage: Mutex<Option<RequestFault>>,
    pub late: Mutex<Vec<LateWrite>>,
    /// The operator has asked for an uninstall, and has not been told that it is done.
    pub wants_uninstall: AtomicBool,
}

pub struct LateWrite(Method, Kind, Key, Option<String>, Value, String);

impl Outside {
    pub fn next_mishap(&self) -> Option<Mishap> {
        let mut armed = self.armed.lock();
        let due = armed.iter().position(|(_, after)| *after == 0).map(|index| armed.remove(index).0);
        armed.iter_mut().for_each(|(_, after)| *after = after.saturating_sub(1));
        due
    }

    pub fn land(&self) {
        for LateWrite(method, kind, key, subresource, body, manager) in &std::mem::take(&mut *self.late.lock()) {
            let request = WriteRequest {
                subresource: subresource.as_deref(),
                manager,
                ..WriteRequest::new(*method, kind, key, body)
            };
            let mut cluster = self.environment.cluster_mut();
            // Whoever sent it has stopped waiting for the answer.
            let _ = cluster.handle(&Request::Write(request));
            self.referee.lock().judge(None, &mut cluster);
        }
    }
}

pub struct Link {
    pub last_passes: Mutex<HashMap<Key, Arc<Trace>>>,
    pub outside: Arc<Outside>,
    pub host: usize,
    pub holds_lease: AtomicBool,
    /// The plugin has taken up a grant, and has not yet heard that it ended.
    pub uses_grant: AtomicBool,
}

impl Server for Link {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let write = if let Request::Write(write) = &request { Some(write) } else { None };
            if write.is_some() && !self.may_write() {
                return Err(ApiError::Fenced);
            }
            pause().await;
            let Outside { environment, referee, outage, late, .. } = &*self.outside;
            let to_child =
                write.filter(|write| write.kind.name.is_built_in() && !write.key.name.starts_with("windlass-"));
            let refusal = outage.lock().filter(|_| to_child.is_some()).map(Mishap::Request);
            let answer = {
                let (mut cluster, mut referee) = (environment.cluster_mut(), referee.lock());
                let mishap = refusal.or_else(|| self.outside.next_mishap());
                let answer = match (mishap, write) {
                    (Some(Mishap::Request(fault)), _) => fault.strike(&mut cluster, &request),
                    (Some(Mishap::Late), Some(write)) if !write.dry_run => {
                        let (kind, key, part) =
                            (write.kind.clone(), write.key.clone(), write.subresource.map(Into::into));
                        late.lock().push(LateWrite(
                            write.method,
                            kind,
                            key,
                            part,
                            write.body.clone(),
                            write.manager.into(),
                        ));
                        Err(ApiError::NoAnswer("timed out".into()))
                    }
                    _ => cluster.handle(&request),
                };
                if let Some((write, error)) = write.zip(answer.as_ref().err()) {
                    referee.tell(|| format!("  host {}: {:?} {}: {error}", self.host, write.method, write.path()));
                }
                if let Some(write) = to_child.filter(|_| refusal.is_some()) {
                    referee.note_refusal(self.host, write.key, environment.clock.now());
                }
                referee.judge(Some(self.host), &mut cluster);
                answer
            };
            pause().await;
            answer
        })
    }

    fn may_write(&self) -> bool {
        self.holds_lease.load(Relaxed)
    }
}

impl Observer for Link {
    fn called(&self, _: &Evaluation) {}

    fn wrote(&self, _: &WriteResult) {}

    fn last_pass(&self, parent: &Key) -> Option<Arc<Trace>> {
        self.last_passes.lock().get(parent).cloned()
    }

    fn record_event<'a>(&'a self, owner: Owner<'a>, occurrence: &'a Occurrence, _: u64) -> BoxFuture<'a, bool> {
        self.outside.referee.lock().warnings.insert((owner.parent.uid.clone(), occurrence.event.reason.clone()));
        Box::pin(std::future::ready(true))
    }
}

pub struct Guest(pub Version, pub Arc<Link>);

#[derive(Deserialize)]
struct Parent {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    uid: Box<str>,
    generation: i64,
}

impl Component for Guest {
    fn digest(&self) -> &str {
        self.0.build.name()
    }

    fn reconcile(&self, call: Call) -> BoxFuture<'_, Called> {
        Box::pin(async move {
            let Self(version, link) = self;
            pause().await;
            let Parent { metadata: Metadata { name, uid, generation }, spec } =
                serde_json::from_str(&call.request.parent).unwrap();
            let mut transcript = Transcript::default();
            let result = version.respond(&call, &name, &spec, &mut transcript).await;
            if let (HttpMode::Live, Ok((response, kept))) = (&call.http, &result) {
                link.outside.environment.clock.change_seed();
                let wishes = response.children.as_ref().map(|children| match children.is_empty() {
                    true => vec![],
                    false => version.wishes(&name, &spec),
                });
                let (phase, build, workers, kept) = (call.request.phase, version.build, spec.workers, kept.clone());
                let intent = Intent { uid, generation, phase, build, wishes, workers, kept, was_refused: false };
                link.outside.referee.lock().note_call(link.host, &name, intent);
            }
            let result = result.map(|(response, _)| response);
            Called { transcript, is_repeatable: !spec.has_secret, ..Called::new(result) }
        })
    }
}

pub struct HungGuest;

impl Component for HungGuest {
    fn digest(&self) -> &str {
        "hung"
    }

    fn reconcile(&self, _: Call) -> BoxFuture<'_, Called> {
        Box::pin(std::future::pending())
    }
}
