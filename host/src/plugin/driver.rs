//! The task that looks after one plugin. It feeds events to the lifecycle, and does as it is told.

use super::{
    archive,
    assessing::{Assessed, assess},
    claims::StatusClaims,
    command::{Command, without_superseded},
    finalizers,
    loader::Loader,
    record,
    resolved::{self, ResolvedPlugin},
    slot::Slot,
    uninstall,
    version::{Offer, Version},
    webhooks::{removal, wiring},
};
use crate::{replicas::Ticket, runtime::System, services::Services};
use anyhow::{Result, anyhow};
use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tracing::Instrument;
use windlass_core::{
    api::error::ApiError,
    lifecycle::{
        Lifecycle, Settings,
        protocol::{Action, Answer, Event, Handover, Request},
        releases::Stance,
        rollout::Rollout,
    },
};

/// How often a replica looks for what another has ruled.
const RECORD_POLL: Duration = Duration::from_secs(3);

/// What work in the background has come to.
enum News {
    Assessed(Box<Assessed>),
    Other(Box<Event<Version>>),
}

pub struct Driver {
    services: Arc<Services>,
    claims: Arc<StatusClaims>,
    name: String,
    slot: Arc<Slot>,
    loader: Loader,
    lifecycle: Lifecycle<Version>,
    /// Set when the host is one of several replicas.
    ticket: Option<Ticket>,
    /// Shadow runs and roll-outs are slow, and commands must be obeyed meanwhile.
    background: JoinSet<News>,
    assessed: Option<Assessed>,
    /// Set while parents are split between two versions.
    rollout: Option<Arc<Rollout>>,
    progress: watch::Receiver<(usize, usize)>,
    /// The components that the record can go back to.
    kept: Vec<String>,
    /// That of the uninstall in progress.
    patience: Duration,
    began_at: Instant,
}

impl Driver {
    pub fn new(services: Arc<Services>, claims: Arc<StatusClaims>, name: &str, slot: Arc<Slot>) -> Self {
        let ticket = services.shard_table.as_ref().map(|shard_table| shard_table.enrol(name));
        let lifecycle = Lifecycle::new(Settings {
            plugin: name.into(),
            state_namespace: services.state_namespace.clone(),
            namespaces: services.cache.namespaces().to_vec(),
            is_replica: ticket.is_some(),
        });
        let (background, assessed, rollout, kept, patience) = Default::default();
        let (name, progress, began_at) = (name.into(), watch::channel((0, 0)).1, Instant::now());
        Self {
            loader: Loader::new(services.clone(), slot.clone()),
            services,
            claims,
            name,
            slot,
            lifecycle,
            ticket,
            background,
            assessed,
            rollout,
            progress,
            kept,
            patience,
            began_at,
        }
    }

    /// Returns once no source has the plugin and `retire` agrees.
    pub async fn run(
        &mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        retire: impl Fn(&mpsc::UnboundedReceiver<Command>) -> bool,
    ) {
        let mut vanishings = self.services.kind_vanished.subscribe();
        loop {
            let mut received = vec![];
            let event = tokio::select! {
                1.. = commands.recv_many(&mut received, usize::MAX) => None,
                () = grant_changed(&mut self.ticket) => Some(Event::GrantChanged),
                Some(news) = self.background.join_next() => Some(match news {
                    Ok(News::Assessed(assessed)) => {
                        Event::Assessed(Ok(self.assessed.insert(*assessed).assessment.objections.clone()))
                    }
                    Ok(News::Other(event)) => *event,
                    // Starting over is right after a panic too.
                    Err(_) => Event::Overruled,
                }),
                Ok(()) = self.progress.changed() => {
                    let (admitted, parents) = *self.progress.borrow();
                    Some(Event::Progressed { admitted, parents })
                }
                () = self.loader.retry_is_due() => self.loader.retry(self.lifecycle.state()).await,
                () = sleep(self.lifecycle.review_interval()) => Some(Event::Review),
                _ = vanishings.changed(), if !self.lifecycle.doubts_kinds() => Some(Event::Review),
            };
            if let Some(event) = event {
                self.handle(event).await;
            }
            for command in without_superseded(received) {
                self.obey(command).await;
            }
            if !self.lifecycle.is_offered() && retire(&commands) {
                return;
            }
        }
    }

    async fn obey(&mut self, command: Command) {
        if matches!(command, Command::Offer(_) | Command::Regrant(_) | Command::Withdraw) {
            self.loader.forget_offer();
        }
        let is_uninstall = matches!(command, Command::Uninstall { .. });
        let (event, reply) = match command {
            Command::Offer(offer) => (Event::Offered(offer.map(|offer| (offer.wasm, offer.spec))), None),
            Command::Regrant(document) => (Event::Regranted(document), None),
            Command::Withdraw => (Event::Withdrawn, None),
            Command::Settle(reply) => return reply.send(()).unwrap_or_default(),
            Command::Reconsider(reply) => {
                self.handle(Event::Overruled).await;
                return reply.send(Ok(String::new())).unwrap_or_default();
            }
            Command::Approve(reply) => (Event::Approve, Some(reply)),
            Command::RollBack(reply) => (Event::RollBack, Some(reply)),
            Command::Uninstall { patience, may_drop_versions, reply } => {
                if let Err(refusal) = removal::check(&self.services, &self.name, may_drop_versions).await {
                    return reply.send(Err(refusal)).unwrap_or_default();
                }
                (self.patience, self.began_at) = (patience, Instant::now());
                (Event::Uninstall, Some(reply))
            }
        };
        if let Some((result, reply)) = self.handle(event).await.zip(reply) {
            if is_uninstall && result.is_ok() {
                self.loader.forget_offer();
            }
            // Whoever asked may have stopped waiting.
            let _ = reply.send(result);
        }
    }

    /// Does all that follows from an event, and returns the reply if it has one.
    async fn handle(&mut self, event: Event<Version>) -> Option<Result<String>> {
        let (mut actions, mut reply) = (VecDeque::from(self.lifecycle.step(event)), None);
        while let Some(action) = actions.pop_front() {
            match action {
                Action::Ask(request) => {
                    self.slot.webhooks.offer(self.lifecycle.latest());
                    let answer = self.answer(request).await.unwrap_or_else(Answer::Failed);
                    actions.extend(self.lifecycle.step(Event::Answered(answer)));
                }
                Action::Halt => (self.background, self.progress) = (JoinSet::new(), watch::channel((0, 0)).1),
                Action::FinishRollout => self.finish_rollout(),
                Action::Stop => {
                    self.stop().await;
                    self.finish_rollout();
                    self.narrow_claims();
                }
                Action::Watch(stance) => self.watch_record(stance),
                Action::RemoveFinalizers(abandoned, account) => {
                    let (services, name) = (self.services.clone(), self.name.clone());
                    self.spawn(async move {
                        finalizers::remove_patiently(&services, &name, &abandoned, account.as_ref()).await;
                        pending().await
                    });
                }
                Action::Volunteer(want) => self.ticket.iter().for_each(|ticket| ticket.want(want)),
                Action::Publish(status) => {
                    let stand_in = status.hold.as_ref().and(status.digest.as_ref());
                    self.ticket.iter().for_each(|ticket| ticket.show_stand_in(stand_in));
                    self.slot.publish(status);
                }
                Action::Reply(result) => reply = Some(result),
            }
        }
        self.slot.webhooks.offer(self.lifecycle.latest());
        self.slot.webhooks.follow(self.lifecycle.state().running()).await;
        self.assessed = None;
        self.narrow_claims();
        self.kept.iter().for_each(|digest| archive::touch(digest));
        reply
    }

    async fn answer(&mut self, request: Request<Version>) -> Result<Answer<Version>> {
        let (services, name) = (self.services.clone(), self.name.clone());
        Ok(match request {
            Request::Load(wasm, spec) => {
                let version = Arc::new(self.loader.load(Offer { wasm, spec }).await?);
                *self.slot.offered.lock() = Some(version.clone());
                Answer::Loaded(version)
            }
            Request::Restore { release, document, loaded } => {
                Answer::Loaded(self.loader.restore(&release, &document, &loaded).await?.into())
            }
            Request::UpdateRecord { known, edits } => {
                let record = record::update(&services, &name, known, &edits).await?;
                let kept = record.releases.last_good.iter().chain(&record.releases.previous);
                self.kept = kept.map(|release| release.digest.clone()).collect();
                self.slot.webhooks.note(&record);
                Answer::Recorded(record)
            }
            Request::Resolve(version, _) if version.manifest.has_webhooks() && services.webhooks().is_none() => {
                Answer::Refused(anyhow!("it has webhooks, and this host serves none; run the host with --webhook-addr"))
            }
            Request::Resolve(version, record) => match resolved::survey(&services, &name, &version, &record).await {
                Err(error) if !error.is::<ApiError>() => Answer::Refused(error),
                resolved => Answer::Resolved(resolved?),
            },
            Request::Discover(running) => {
                Answer::Discovered(services.api.discover(&running.wanted, &running.kinds).await?)
            }
            Request::Install { mut resolved, may_break_crds, finds_spent_kinds } => {
                self.claim(&resolved.version).await?;
                wiring::install(&services, &self.slot.webhooks, &mut resolved, may_break_crds).await?;
                let spent = match finds_spent_kinds {
                    true => record::spent_kinds(&services, &name, &resolved.record, &resolved.kinds).await,
                    false => vec![],
                };
                Answer::Installed { kinds: resolved.kinds, spent }
            }
            Request::Serve(resolved, handover) => self.serve(&resolved, handover).await.map(|()| Answer::Done)?,
            Request::Assess { candidate, baseline, last_good, waived } => {
                self.claim(&candidate.version).await?;
                self.spawn(async move {
                    match assess(&services, candidate, baseline, last_good.as_ref(), waived).await {
                        Ok(assessed) => News::Assessed(assessed.into()),
                        Err(error) => News::Other(Event::Assessed(Err(error)).into()),
                    }
                });
                Answer::Done
            }
            Request::Uninstall(record) => {
                self.slot.webhooks.follow(None).await;
                removal::remove_configurations(&services, &name).await?;
                // A controller that runs goes on reading its parents in the version that it has.
                if self.slot.controllers().is_empty() {
                    removal::remove_conversions(&services, &name).await?;
                }
                let answer = uninstall::run(&services, &name, &self.slot, &record, self.patience).await?;
                if matches!(answer, Answer::Done | Answer::NothingFound) {
                    removal::remove_conversions(&services, &name).await?;
                }
                answer
            }
            Request::AwaitGrant => {
                timeout_at(self.began_at + self.patience, grant_changed(&mut self.ticket)).await?;
                Answer::Done
            }
            Request::AcceptGrant(stale) => {
                let shards = self.ticket.as_mut().map(Ticket::accept).unwrap_or_default();
                if !shards.is_none() {
                    services.cache.relist(stale).await;
                }
                Answer::Granted(shards)
            }
        })
    }

    async fn serve(&mut self, resolved: &ResolvedPlugin, handover: Handover<Version>) -> Result<()> {
        let reconcilers = resolved::bind(&self.services, resolved)?;
        let begins_rollout = matches!(handover, Handover::Gradual { .. });
        match handover {
            Handover::AtOnce => self.rollout = None,
            Handover::Unchanged => {}
            Handover::Gradual { old, forced } => {
                let old = old.map(|old| resolved::bind(&self.services, &old)).transpose()?.unwrap_or_default();
                let members = self.assessed.as_mut().map(|assessed| std::mem::take(&mut assessed.assessment.members));
                let policy = resolved.version.spec.upgrade.clone();
                let rollout =
                    Rollout::new(&reconcilers, &old, members.unwrap_or_default(), policy, forced, Arc::new(System));
                self.rollout = Some(rollout.after(self.rollout.as_deref()).into());
            }
        }
        self.rollout.iter().for_each(|rollout| rollout.govern(&reconcilers));
        self.slot.swap(&self.services, reconcilers).await;
        for kind in resolved.unserved_parents() {
            tracing::warn!("waiting for the cluster to serve {kind}");
        }
        if let Some(rollout) = self.rollout.clone().filter(|_| begins_rollout) {
            let (progress, shown) = watch::channel((0, 0));
            self.progress = shown;
            self.spawn(async move {
                let show = |admitted, parents| progress.send_modify(|shown| *shown = (admitted, parents));
                News::Other(Event::RolledOut(rollout.run(show).await).into())
            });
        }
        Ok(())
    }

    /// Starts no more passes, and waits for those in progress.
    pub async fn stop(&mut self) {
        self.slot.swap(&self.services, vec![]).await;
    }

    fn finish_rollout(&mut self) {
        self.rollout.take().inspect(|rollout| rollout.finish());
    }

    fn watch_record(&mut self, stance: Stance) {
        let (services, name) = (self.services.clone(), self.name.clone());
        self.spawn(async move {
            loop {
                sleep(RECORD_POLL).await;
                if record::load(&services, &name).await.is_ok_and(|record| stance.is_overruled_by(&record.releases)) {
                    return News::Other(Event::Overruled.into());
                }
            }
        });
    }

    fn spawn(&mut self, task: impl Future<Output = News> + Send + 'static) {
        self.background.spawn(task.in_current_span());
    }

    /// Claims the statuses of this version's parents, and keeps those of the running one.
    async fn claim(&self, version: &Arc<Version>) -> Result<()> {
        let current = self.lifecycle.state().versions().cloned().collect();
        self.claims.widen(&self.name, current, version).await
    }

    fn narrow_claims(&self) {
        self.claims.narrow(&self.name, self.lifecycle.state().versions());
    }
}

/// Never resolves for a host that runs alone.
async fn grant_changed(ticket: &mut Option<Ticket>) {
    match ticket {
        Some(ticket) => ticket.changed().await,
        None => pending().await,
    }
}
