//! A server that lets one fault befall one request, and notes all that is asked of it.

use super::{
    cluster::{Id, describe},
    environment::Environment,
    fault::RequestFault,
};
use crate::{
    api::{
        client::Server,
        error::ApiError,
        request::{Method, Request, WriteRequest},
    },
    k8s::object::Object,
    runtime::Signal,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::{fmt, sync::Arc};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Request(RequestFault),
    CrashBefore,
    CrashAfter,
    StaleCache,
    ChildDeleted,
    ChildRemade,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Request(RequestFault::Conflict) => "the server answers 409",
            Self::Request(RequestFault::Throttled) => "the server answers 429",
            Self::Request(RequestFault::ServerError) => "the server answers 500",
            Self::Request(RequestFault::ServerErrorAfterCommit) => "the write lands and the server answers 500",
            Self::Request(RequestFault::LostReply) => "the write lands and its reply is lost",
            Self::CrashBefore => "the host crashes before the write",
            Self::CrashAfter => "the host crashes after the write",
            Self::StaleCache => "the cache goes stale, and then lists again",
            Self::ChildDeleted => "someone deletes the child",
            Self::ChildRemade => "someone deletes the child and makes it again",
        })
    }
}

/// One write that was asked for.
#[derive(Clone)]
pub struct Sent {
    pub verb: &'static str,
    pub subresource: Option<String>,
    pub id: Id,
}

#[derive(Default)]
pub struct Sabotage {
    pub sent: Vec<Sent>,
    /// With the index of its write.
    pub planned: Option<(Fault, usize)>,
    /// All objects as they were when it struck.
    pub witnessed: Option<Vec<(Id, Arc<Object>)>>,
    /// What the host has deleted.
    pub deleted: Vec<Id>,
}

pub struct Saboteur {
    environment: Arc<Environment>,
    pub state: Mutex<Sabotage>,
    /// The pass must be dropped, and the host started again.
    pub crashed: Signal<bool>,
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = self.subresource.as_ref().map(|part| format!("{part} of ")).unwrap_or_default();
        write!(f, "{} {part}{}", self.verb, describe(&self.id))
    }
}

impl Saboteur {
    pub fn new(environment: Arc<Environment>) -> Self {
        Self { environment, state: Mutex::default(), crashed: Signal::default() }
    }

    /// Notes that the fault strikes now, and does what it does to a child, if anything.
    pub fn strike(&self, fault: Fault, child: &Id) {
        let mut cluster = self.environment.cluster_mut();
        self.state.lock().witnessed = Some(cluster.all().map(|(id, object)| (id.clone(), object.clone())).collect());
        match fault {
            Fault::ChildDeleted => cluster.delete(child),
            Fault::ChildRemade => cluster.remake(child),
            _ => {}
        }
    }

    /// `None` for a crash.
    fn write(&self, request: &Request, write: &WriteRequest) -> Option<Result<Bytes, ApiError>> {
        let (mut cluster, mut state) = (self.environment.cluster_mut(), self.state.lock());
        let fault = state.planned.filter(|(_, index)| *index == state.sent.len()).map(|(fault, _)| fault);
        let (records, mut id) = (cluster.journal.len(), (write.kind.name.clone(), write.key.clone()));
        let verb = match (write.method, cluster.get(&id)) {
            (Method::Delete, _) => "delete",
            (Method::Post, _) | (_, None) => "create",
            _ => "update",
        };
        let answer = match fault {
            Some(Fault::CrashBefore) => None,
            Some(Fault::Request(fault)) => Some(fault.strike(&mut cluster, request)),
            fault => Some(cluster.handle(request)).filter(|_| fault != Some(Fault::CrashAfter)),
        };
        if let Some(record) = cluster.journal.get(records) {
            id = record.id.clone();
            let deletes = write.method == Method::Delete || write.subresource == Some("eviction");
            state.deleted.extend((deletes && record.changed()).then(|| id.clone()));
        }
        state.sent.push(Sent { verb, subresource: write.subresource.map(Into::into), id: id.clone() });
        drop((cluster, state));
        fault.inspect(|fault| self.strike(*fault, &id));
        answer
    }
}

impl Server for Saboteur {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Bytes, ApiError>> {
        let answer = match &request {
            _ if !self.may_write() => None,
            Request::Write(write) if !write.dry_run => self.write(&request, write),
            _ => return self.environment.send(request),
        };
        let Some(answer) = answer else {
            self.crashed.raise();
            return Box::pin(std::future::pending());
        };
        Box::pin(std::future::ready(answer))
    }

    fn may_write(&self) -> bool {
        !self.crashed.read(|has_crashed| *has_crashed)
    }
}
