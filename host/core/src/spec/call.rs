//! One call of a guest, whatever runs it.

use super::{
    contract::{Answer, Ask, Problem, Request, Response},
    limits::Limits,
    transcript::{Exchange, Transcript},
};
use futures_util::future::BoxFuture;
use std::{sync::Arc, time::Duration};

/// Answers a guest's questions about the cluster.
pub trait Cluster: Send + Sync {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer>;

    /// Where one of the parent's Services or Pods listens.
    fn locate(&self, _host: &str, _port: u16) -> Result<ChildAddress, Problem> {
        Err(Problem::new("NotGranted", "this call has no children"))
    }

    /// The `ca.crt` of each of the parent's Secrets.
    fn authorities(&self) -> Vec<Vec<u8>> {
        vec![]
    }
}

#[derive(Debug, PartialEq)]
pub struct ChildAddress {
    /// An IP address, or a name in the cluster's DNS.
    pub host: String,
    /// The port that the request ends up at.
    pub container_port: u16,
}

pub struct Call<H = HttpMode> {
    pub request: Request,
    pub seed: [u8; 32],
    pub limits: Limits,
    pub cluster: Arc<dyn Cluster>,
    pub http: H,
}

#[derive(Clone)]
pub struct Called<T = Response> {
    pub result: Result<T, Problem>,
    /// What happened up to the end of the call, a failed one included.
    pub transcript: Transcript,
    /// Without the wait for a free instance.
    pub elapsed: Duration,
    /// The part of that which it spent on a thread.
    pub busy: Duration,
    /// It read no clock, drew nothing random and sent no request.
    pub is_repeatable: bool,
    /// This is an earlier call, standing for a new one.
    pub is_reused: bool,
}

impl Called {
    pub fn new(result: Result<Response, Problem>) -> Self {
        let (transcript, elapsed, busy) = Default::default();
        Self { result, transcript, elapsed, busy, is_repeatable: false, is_reused: false }
    }
}

/// Where a call's requests go.
#[derive(Clone, Default)]
pub enum HttpMode {
    /// To the origins that the plugin is granted.
    #[default]
    Live,
    /// The same, but only requests that read.
    ReadOnly,
    Recorded(Vec<Exchange>),
}

pub trait Component: Send + Sync {
    fn digest(&self) -> &str;
    fn reconcile(&self, call: Call) -> BoxFuture<'_, Called>;
}
