//! Keeps one watch current: a list, then events, and a new list whenever they cannot be resumed.

mod lines;
mod list;

use crate::{api::Api, discovery_feed, stalls};
use futures::StreamExt;
use lines::Lines;
use std::{
    any::Any,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use windlass_core::{
    access::lookup::not_served,
    api::{
        error::ApiError,
        reply::WatchEvent,
        request::{Selection, escape},
    },
    cache::{
        budget::MAX_BYTES,
        store::Store,
        subscribers::Origin,
        watch::{SyncState, Watch},
        watches::Feeds,
    },
    k8s::discovery,
    runtime::Backoff,
    spec::limits,
};

/// A new watch outlives its first reader by this much, so that a slow list is not abandoned and begun again.
const LINGER: Duration = Duration::from_secs(3);
const BACKOFF: Backoff = Backoff::from_millis(50, 3_200);
/// Failures in a row that are more than a hiccup.
const HICCUPS: u32 = 3;
/// How long a store goes on serving while the server answers other requests and not its lists.
const STALENESS: Duration = Duration::from_secs(10);
/// A connection that fails after this much silence may have been dead for all of it.
const LONG_SILENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct LiveFeeds {
    pub api: Api,
    pub idle_timeout: Duration,
    /// Fires when a watch finds its kind gone.
    pub kind_vanished: watch::Sender<()>,
    /// The server has refused to stream a list.
    pub cannot_stream: Arc<AtomicBool>,
}

impl Feeds for LiveFeeds {
    fn start(&self, watch: &Arc<Watch>) -> Box<dyn Any + Send + Sync> {
        let held = watch.clone();
        tokio::spawn(async move {
            let _ = held.synced().await;
            sleep(LINGER).await;
        });
        let (Self { api, idle_timeout, kind_vanished, cannot_stream }, selection) =
            (self.clone(), watch.selection.clone());
        if selection.kind == *discovery::KIND {
            return Box::new(AbortOnDropHandle::new(tokio::spawn(discovery_feed::run(api, Arc::downgrade(watch)))));
        }
        let feed = Feed { api, selection, watch: Arc::downgrade(watch), idle_timeout, kind_vanished, cannot_stream };
        Box::new(AbortOnDropHandle::new(tokio::spawn(feed.run())))
    }
}

struct Feed {
    api: Api,
    selection: Selection,
    watch: Weak<Watch>,
    idle_timeout: Duration,
    kind_vanished: watch::Sender<()>,
    cannot_stream: Arc<AtomicBool>,
}

#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the plugin's reads would hold over {} MiB; read fewer objects, by name, namespace or label", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the server may have been restored from a backup")]
    Restarted,
    #[error("the watch is no longer used")]
    Unused,
}

impl Feed {
    async fn run(self) {
        let (mut version, mut is_cut_off) = (None, false);
        let (mut failures, mut shut_out_since) = (0, None);
        let Ok(relist) = self.watch().map(|watch| watch.relist.clone()) else { return };
        loop {
            let started = Instant::now();
            let following = version.is_some();
            let result = match &mut version {
                None => self.list().await.map(|listed| (version, is_cut_off) = (Some(listed), false)),
                Some(from) => tokio::select! {
                    result = self.resume(from, &mut is_cut_off) => result,
                    () = relist.raised() => {
                        version = None;
                        continue;
                    }
                },
            };
            if started.elapsed() > Duration::from_secs(10) && version.is_some() {
                failures = 0;
            }
            let Err(interruption) = result else {
                shut_out_since = None;
                // A server that closes every watch at once must not be asked in a tight loop.
                if following {
                    tokio::time::sleep_until(started + Duration::from_millis(200)).await;
                }
                continue;
            };
            failures += 1;
            let is_shut_out = failures > HICCUPS && self.is_server_up().await;
            shut_out_since = is_shut_out.then(|| shut_out_since.unwrap_or(started));
            let is_stale = shut_out_since.is_some_and(|since| since.elapsed() >= STALENESS);
            let pause = self.report(&interruption, failures, is_stale).mul_f64(rand::random_range(0.8..1.2));
            let error = if let Interruption::Api(error) = &interruption { Some(error) } else { None };
            let resumable = error.is_some_and(|error| matches!(error.code(), None | Some(429 | 502 | 503)));
            let asked = error.and_then(|error| error.rejection()?.retry_after());
            version = version.filter(|_| resumable && !is_stale && (!is_shut_out || asked.is_some()));
            tokio::select! {
                () = sleep(pause.max(asked.unwrap_or_default())) => {}
                () = relist.raised(), if error.is_none() => {}
            }
        }
    }

    async fn is_server_up(&self) -> bool {
        matches!(timeout(STALENESS, self.api.read("/version")).await, Ok(Ok(_)))
    }

    fn watch(&self) -> Result<Arc<Watch>, Interruption> {
        self.watch.upgrade().ok_or(Interruption::Unused)
    }

    /// Returns how long to wait. A synced store keeps serving through an outage, but not once it is shut out.
    fn report(&self, interruption: &Interruption, failures: u32, is_stale: bool) -> Duration {
        let pause = BACKOFF.delay(failures);
        let Ok(watch) = self.watch() else { return pause };
        let kind = &self.selection.kind.name;
        let failed = match interruption {
            Interruption::Api(error) => error.read_problem(format_args!("cannot watch {kind}")),
            _ => limits::exceeded(format!("cannot watch {kind}: {interruption}")),
        };
        watch.is_failing.store(failures > HICCUPS, Ordering::Relaxed);
        let loading = watch.state() == SyncState::Loading;
        let (problem, pause) = match interruption {
            Interruption::Api(error) if error.code() == Some(404) => {
                self.kind_vanished.send_replace(());
                (not_served(kind), pause)
            }
            Interruption::Api(error) if error.code() == Some(403) && failures > HICCUPS => (failed, pause),
            Interruption::Api(_) if is_stale || (loading && failures > HICCUPS) => (failed, pause),
            Interruption::TooLarge => (failed, Duration::from_secs(60)),
            _ if failures == HICCUPS + 1 => {
                tracing::warn!("{}", failed.message);
                return pause;
            }
            _ => return pause,
        };
        if watch.state() != SyncState::Failed(problem.clone()) {
            tracing::warn!("{}", problem.message);
        }
        watch.set_state(SyncState::Failed(problem));
        if matches!(interruption, Interruption::TooLarge) {
            *watch.store.write() = Store::new(kind.clone());
        }
        pause
    }

    fn check_size(watch: &Watch, objects: usize, bytes: usize) -> Result<(), Interruption> {
        if watch.weigh(objects, bytes) { Ok(()) } else { Err(Interruption::TooLarge) }
    }

    /// A server that was restored from a backup takes a watch from a version that it has yet to reach, and says nothing.
    async fn resume(&self, version: &mut String, is_cut_off: &mut bool) -> Result<(), Interruption> {
        if *is_cut_off {
            self.check(version).await?;
        }
        let (lifetime, began, stalls) = (rand::random_range(300..600), Instant::now(), stalls::count());
        let mut last_heard = began;
        let result = self.follow(version, lifetime, &mut last_heard).await;
        let is_refused =
            matches!(&result, Err(Interruption::Api(error)) if matches!(error.code(), Some(401 | 403 | 429)));
        *is_cut_off = !is_refused && (result.is_err() || began.elapsed().as_secs().abs_diff(lifetime) > 1);
        self.watch()?.set_checked(!*is_cut_off);
        // If the host learns late that it was cut off, a restored cluster has had time to pass its old version.
        let is_late = last_heard.elapsed() >= LONG_SILENCE || stalls::count() != stalls;
        let is_resumable = matches!(result, Ok(()) | Err(Interruption::Api(ApiError::NoAnswer(_))));
        if *is_cut_off && is_late && is_resumable { Err(Interruption::Restarted) } else { result }
    }

    async fn check(&self, version: &str) -> Result<(), Interruption> {
        let none = Selection { name: Some("-".into()), ..self.selection.clone() };
        match self.api.list(&none, None).await {
            Ok(page) if page.version.parse::<u64>().ok() < version.parse().ok() => return Err(Interruption::Restarted),
            // By the time that it answers again, it may have caught up with another history.
            Err(error) if error.class().may_have_happened() => return Err(Interruption::Restarted),
            _ => self.watch()?.set_checked(true),
        }
        Ok(())
    }

    /// Returns when the stream ends or falls silent, with `version` at the last event.
    async fn follow(&self, version: &mut String, lifetime: u64, last_heard: &mut Instant) -> Result<(), Interruption> {
        let parameters = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={}",
            escape(version)
        );
        let Ok(body) = timeout(self.idle_timeout, self.api.stream(&self.selection.path(&parameters))).await else {
            return Ok(());
        };
        let mut body = body?;
        self.watch()?.is_failing.store(false, Ordering::Relaxed);
        let mut lines = Lines::default();
        while let Ok(data) = timeout(self.idle_timeout, body.next()).await {
            let data = data.transpose()?;
            *last_heard = Instant::now();
            let Some(data) = data else { break };
            lines.split(&data, |line| self.handle(line, version))?;
        }
        Ok(())
    }

    fn handle(&self, line: &[u8], version: &mut String) -> Result<(), Interruption> {
        let watch = self.watch()?;
        let kind = &self.selection.kind;
        let event = WatchEvent::parse(kind, line, |text| self.api.echoes().parse(text, &kind.name))?;
        if let Some(reached) = event.version() {
            *version = reached;
        }
        match event {
            WatchEvent::Stored(object) => watch.update(Origin::Watch, |store| store.observe(object, false)),
            WatchEvent::Deleted(object) => watch.update(Origin::Watch, |store| store.observe(object, true)),
            WatchEvent::Progress(_) => watch.store.write().advance(version.parse().unwrap_or(0)),
        }
        let store = watch.store.read();
        let (objects, bytes) = (store.len(), store.bytes());
        drop(store);
        Self::check_size(&watch, objects, bytes)
    }
}
