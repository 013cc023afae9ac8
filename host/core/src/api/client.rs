//! The requests of one pass. Once the server asks for a pause, no more are sent.

use super::{
    error::ApiError,
    rejection::Rejection,
    reply::{Page, parse_object},
    request::{Request, Selection, WriteRequest},
};
use crate::{
    k8s::{key::Key, kind::Kind, object::Object},
    runtime::Runtime,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

pub trait Server: Send + Sync {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Bytes, ApiError>>;

    /// False once this replica's lease has run out.
    fn may_write(&self) -> bool;
    /// Reads the object that a write returned. A watch will bring the same text, or has already.
    fn parse_written(&self, kind: &Kind, body: &[u8]) -> Result<Arc<Object>, ApiError> {
        parse_object(kind, body).map(Arc::new)
    }
}

pub struct Client<'a> {
    pub server: &'a dyn Server,
    runtime: &'a dyn Runtime,
    retry_after: Mutex<Option<Duration>>,
    ignores_pause: bool,
}

impl<'a> Client<'a> {
    pub fn new(server: &'a dyn Server, runtime: &'a dyn Runtime) -> Self {
        Self { server, runtime, retry_after: Mutex::default(), ignores_pause: false }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        *self.retry_after.lock()
    }

    /// For the report that the server has been asking for a pause too long.
    pub fn ignore_earlier_pause(&mut self) {
        self.ignores_pause = self.retry_after().is_some();
    }

    async fn send(&self, request: Request<'_>) -> Result<Bytes, ApiError> {
        if !self.ignores_pause && self.retry_after().is_some() {
            return Err(ApiError::Withheld);
        }
        self.server.send(request).await.inspect_err(|error| {
            let mut retry_after = self.retry_after.lock();
            *retry_after = error.rejection().and_then(Rejection::retry_after).max(*retry_after);
        })
    }

    pub async fn write(&self, request: WriteRequest<'_>) -> Result<Bytes, ApiError> {
        self.send(Request::Write(request)).await
    }

    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Object>, ApiError> {
        match self.send(Request::Get(kind, key)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            body => parse_object(kind, &body?).map(Some),
        }
    }

    /// An item that cannot be parsed is left out, with a warning.
    pub async fn list(&self, selection: &Selection, token: Option<&str>) -> Result<Page, ApiError> {
        let body = self.send(Request::List(selection, token)).await?;
        self.runtime.run_cpu_bound(body.len(), || Page::parse(&selection.kind, &body)).await
    }

    /// Shows `each` every object of a selection.
    pub async fn scan(&self, selection: &Selection, mut each: impl FnMut(Arc<Object>)) -> Result<(), ApiError> {
        let mut token = None;
        loop {
            let page = self.list(selection, token.as_deref()).await?;
            page.objects.into_iter().for_each(&mut each);
            token = page.next;
            if token.is_none() {
                return Ok(());
            }
        }
    }
}
