//! A consistent list: streamed from the server's cache where it can do that, and otherwise in pages.

use super::{Feed, HICCUPS, Interruption, STALENESS, lines::Lines};
use futures::StreamExt;
use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::Ordering},
};
use tokio::time::timeout;
use windlass_core::{
    api::{
        error::ApiError,
        reply::{Page, WatchEvent},
    },
    cache::{
        store::is_same,
        watch::{SyncState, Watch},
    },
    k8s::{key::Key, object::Object},
};

/// With no resourceVersion, the objects are no older than the request.
const STREAM: &str = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
const STREAM_END: &str = "k8s.io/initial-events-end";

#[derive(Default)]
struct Listed {
    objects: BTreeMap<Key, Arc<Object>>,
    bytes: usize,
    /// Set once it is complete.
    version: Option<String>,
}

impl Listed {
    fn add(&mut self, watch: &Watch, object: Arc<Object>) {
        self.bytes += object.text.text_bytes();
        // Unchanged objects are shared with the store, or a relist would double its memory.
        let known = watch.store.read().get(&object.key).filter(|known| is_same(known, &object)).cloned();
        let object = known.unwrap_or(object);
        self.objects.insert(object.key.clone(), object);
    }

    fn follow(&mut self, watch: &Watch, event: WatchEvent) {
        match event {
            // The watch that follows the list reports it again.
            _ if self.version.is_some() => {}
            WatchEvent::Stored(object) => self.add(watch, object),
            WatchEvent::Deleted(object) => drop(self.objects.remove(&object.key)),
            WatchEvent::Progress(ref metadata) if metadata["annotations"][STREAM_END] == "true" => {
                self.version = event.version();
            }
            WatchEvent::Progress(_) => {}
        }
    }
}

impl Feed {
    /// Returns the version from which to watch.
    pub(super) async fn list(&self) -> Result<String, Interruption> {
        Self::check_size(&*self.watch()?, 0, 0)?;
        self.watch()?.store.write().begin_list();
        let Listed { objects, version, .. } = match self.streamed().await {
            Ok(Some(listed)) => listed,
            Err(Interruption::Api(error)) if error.code() == Some(429) => return Err(error.into()),
            // Pages meet any trouble that lasts too, and say more about it.
            Ok(None) | Err(Interruption::Api(_)) => self.paged().await?,
            Err(other) => return Err(other),
        };
        let version = version.unwrap_or_default();
        self.watch()?.finish_list(objects, version.parse().unwrap_or(0));
        Ok(version)
    }

    async fn streamed(&self) -> Result<Option<Listed>, Interruption> {
        if self.selection.name.is_some() || self.cannot_stream.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let result = self.stream().await;
        // Before Kubernetes 1.34 it is mostly a 422, and with an old etcd a 500.
        if matches!(&result, Err(Interruption::Api(error)) if matches!(error.code(), Some(400 | 422 | 500))) {
            self.cannot_stream.store(true, Ordering::Relaxed);
        }
        result
    }

    /// `None` if it falls silent or ends early.
    async fn stream(&self) -> Result<Option<Listed>, Interruption> {
        let Ok(body) = timeout(STALENESS, self.api.stream(&self.selection.path(STREAM))).await else { return Ok(None) };
        let (mut body, mut lines, mut listed) = (body?, Lines::default(), Listed::default());
        while listed.version.is_none() {
            let Ok(Some(piece)) = timeout(STALENESS, body.next()).await else { return Ok(None) };
            let watch = self.watch()?;
            let kind = &self.selection.kind;
            let parse =
                |line: &[u8]| WatchEvent::parse(kind, line, |text| Object::parse(text, &kind.name).map(Arc::new));
            lines.split(&piece?, |line| parse(line).map(|event| listed.follow(&watch, event)))?;
            Self::check_size(&watch, listed.objects.len(), listed.bytes)?;
        }
        Ok(Some(listed))
    }

    async fn paged(&self) -> Result<Listed, Interruption> {
        let (mut listed, mut token) = (Listed::default(), None);
        while listed.version.is_none() {
            let Page { objects, version, next } = self.page(token.as_deref()).await?;
            let watch = self.watch()?;
            objects.into_iter().for_each(|object| listed.add(&watch, object));
            Self::check_size(&watch, listed.objects.len(), listed.bytes)?;
            (listed.version, token) = (next.is_none().then_some(version), next);
        }
        Ok(listed)
    }

    /// Those who wait for a first list learn that it hangs, long before the request is given up.
    async fn page(&self, token: Option<&str>) -> Result<Page, Interruption> {
        let mut page = pin!(self.api.list(&self.selection, token));
        if let Ok(page) = timeout(STALENESS, &mut page).await {
            return Ok(page?);
        }
        if self.watch()?.state() == SyncState::Loading {
            let silence = ApiError::NoAnswer(format!("a list has waited for {} s", STALENESS.as_secs()));
            self.report(&silence.into(), HICCUPS + 1, true);
        }
        Ok(page.await?)
    }
}
