//! Which version a runner serves: the one on offer once it has passed the gate, and the last good one until then.

use super::{
    State,
    assessing::{Assessed, assess},
    record::Record,
    resolved::ResolvedPlugin,
    runner::Runner,
    version::{Offer, Version},
};
use crate::upgrade::reason;
use crate::{
    api::ApiError,
    controller::reconciler::Reconciler,
    upgrade::{
        archive,
        releases::{Release, Releases},
        rollout::Rollout,
    },
};
use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use std::{sync::Arc, time::Duration};
use tokio::task::JoinSet;
use tracing::Instrument;
use windlass_core::spec::{contract::Problem, document::PluginSpec};

/// How often a replica looks for what another has ruled.
const RECORD_POLL: Duration = Duration::from_secs(3);

/// The version on offer, when it waits for `windlass approve`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hold {
    pub version: String,
    pub digest: String,
    /// That of the first objection.
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "stage", rename_all = "kebab-case")]
pub enum Progress {
    Shadow,
    Rollout { admitted: usize, parents: usize },
}

/// What the work in the background has come to.
pub enum News {
    Assessed(Arc<Version>, Result<Box<Assessed>>),
    RolledOut(Arc<Version>, Result<(), Problem>),
    /// Another replica has held, approved or rolled back.
    Overruled,
}

#[derive(Default)]
pub struct Upgrading {
    /// Shadow runs and roll-outs are slow, and the runner must go on obeying meanwhile.
    tasks: JoinSet<News>,
    /// Set while parents are split between two versions.
    rollout: Option<Arc<Rollout>>,
    last_good: Option<Arc<Version>>,
    /// How a shadow run or roll-out of this release ended, until the record has it. No objection means good.
    unrecorded: Option<(Release, Vec<Problem>)>,
    /// The components that the record can go back to.
    kept: Vec<String>,
}

impl Upgrading {
    /// Never resolves while nothing is going on.
    pub async fn news(&mut self) -> News {
        match self.tasks.join_next().await {
            Some(Ok(news)) => news,
            // Starting over is right after a panic too.
            Some(Err(_)) => News::Overruled,
            None => std::future::pending().await,
        }
    }

    /// Whether parents are split between versions, or a ruling has yet to take effect.
    pub fn is_unfinished(&self) -> bool {
        self.rollout.is_some() || self.unrecorded.is_some()
    }

    pub fn govern(&self, reconcilers: &[Arc<Reconciler>]) {
        self.rollout.iter().for_each(|rollout| rollout.govern(reconcilers));
    }

    pub fn keep_components(&self) {
        self.kept.iter().for_each(|digest| archive::touch(digest));
    }

    fn spawn(&mut self, task: impl Future<Output = News> + Send + 'static) {
        self.tasks.spawn(task.in_current_span());
    }
}

/// What a replica must act on when it changes: whether the release is held, and what serves instead.
fn stance(releases: &Releases, id: &str) -> Option<Option<String>> {
    (!releases.objections(id).is_empty()).then(|| releases.last_good.as_ref().map(|release| release.id.clone()))
}

pub fn describe(objections: &[Problem]) -> String {
    objections.iter().map(|objection| &*objection.message).collect::<Vec<_>>().join("; ")
}

impl Runner {
    /// One that does not load changes nothing, except that after a restart the last good version stands in for it.
    pub async fn load(&mut self, offer: Offer) -> Option<Arc<Version>> {
        let (host, wasm, document) = (self.plugins.host.clone(), offer.wasm.clone(), offer.spec.clone());
        match Version::load(&host.sandbox, offer).await {
            Ok(version) => {
                if let Err(error) = archive::store(version.guest.digest(), wasm).await {
                    tracing::warn!("there will be no going back to this version after a restart: {error:#}");
                }
                Some(version.into())
            }
            Err(error) => {
                self.unloadable = Some(format!("{error:#}"));
                if self.latest.is_some() {
                    return None;
                }
                let release = Record::load(&host, &self.name).await.ok()?.releases.last_good?;
                self.restore(&release, &document).await.ok()
            }
        }
    }

    /// Access that the operator takes away is lost at once, by whichever version is serving or being tried.
    pub async fn follow_access(&mut self, document: &PluginSpec) {
        let is_behind = |version: &Version| {
            version.spec.grants != document.grants || version.spec.service_account != document.service_account
        };
        if let Some(latest) = self.latest.as_mut().filter(|latest| is_behind(latest)) {
            *latest = latest.with_access_of(document).into();
            if !self.upgrading.tasks.is_empty() {
                self.waiting = self.latest.clone();
                self.halt_upgrade();
            }
        }
        let Some(running) = self.running.as_ref().filter(|running| is_behind(&running.version)) else { return };
        // A roll-out has two versions at work. It resumes from the record.
        let regranted = running.regranted(&self.plugins.host, running.version.with_access_of(document));
        let is_served = match regranted.ok().filter(|_| self.upgrading.rollout.is_none()) {
            Some(resolved) => self.serve(resolved).await.is_ok(),
            None => false,
        };
        if !is_served {
            self.stop().await;
            self.show_loading();
        }
    }

    fn show_loading(&self) {
        let mut status = self.slot.status.lock();
        (status.state, status.version, status.digest, status.error) = (State::Loading, None, None, None);
    }

    pub async fn restore(&self, release: &Release, document: &PluginSpec) -> Result<Arc<Version>> {
        let loaded: Vec<_> =
            [&self.upgrading.last_good, &self.latest].into_iter().flatten().map(|one| &**one).collect();
        Ok(archive::restore(&self.plugins.host.sandbox, release, document, &loaded).await?.into())
    }

    /// The last good version under this document, or why it cannot run. The outer error may pass.
    async fn place_last_good(&mut self, record: &Record, document: &PluginSpec) -> Result<Result<ResolvedPlugin>> {
        let Some(release) = &record.releases.last_good else { return Ok(Err(anyhow!("there is no other version"))) };
        let context = || format!("the last good version, {release}, cannot run");
        let version = match self.restore(release, document).await {
            Ok(version) => version,
            Err(error) => return Ok(Err(error.context(context()))),
        };
        self.upgrading.last_good = Some(version.clone());
        match ResolvedPlugin::survey(&self.plugins.host, &self.name, &version, record).await {
            Err(error) if error.is::<ApiError>() => Err(error),
            placed => Ok(placed.with_context(context)),
        }
    }

    /// Abandons a shadow run, and admits no more parents to a roll-out.
    fn halt_upgrade(&mut self) {
        self.upgrading.tasks = JoinSet::new();
        self.slot.status.lock().upgrade = None;
    }

    /// Call once no controller is left, or all are about to be uninstalled.
    pub fn forget_upgrade(&mut self) {
        self.halt_upgrade();
        self.upgrading.rollout.take().inspect(|rollout| rollout.finish());
        self.slot.status.lock().hold = None;
    }

    /// Brings what is serving into line with the version on offer and the record.
    pub async fn activate(&mut self, version: &Arc<Version>) -> Result<()> {
        self.upgrading.tasks = JoinSet::new();
        let result = self.decide(version).await;
        self.slot.status.lock().upgrade = result.as_ref().ok().cloned().flatten();
        result.map(drop)
    }

    /// Returns the stage that it has begun, if any.
    async fn decide(&mut self, version: &Arc<Version>) -> Result<Option<Progress>> {
        let id = version.release_id();
        let mut record = self.updated_record().await?;
        if record.uninstalled == Some(version.fingerprint()) {
            self.slot.status.lock().state = State::Uninstalled;
            tracing::info!("not started, since this version was uninstalled; remove its file or replace it");
            return Ok(None);
        }
        let releases = record.releases.clone();
        let objections = releases.objections(&id);
        let is_checked = version.spec.upgrade.gate && !releases.is_last_good(&id);
        if objections.is_empty() {
            self.slot.status.lock().hold = None;
        }
        let mut stage = None;
        match releases.last_good.as_ref().filter(|_| is_checked) {
            _ if !objections.is_empty() => {
                let unserved = self.serve_last_good(&mut record, &version.spec).await?;
                self.report_hold(version, objections, unserved);
            }
            Some(last_good) => {
                // Going back first would undo the part of a roll-out that is done, only to do it again.
                let is_split = self.upgrading.rollout.is_some() || releases.rolling_out.as_ref() == Some(&id);
                if !is_split {
                    self.serve_last_good(&mut record, &version.spec).await?;
                }
                if let Err(error) = self.begin_shadow_run(version, &record, last_good.clone()).await {
                    self.serve_last_good(&mut record, &version.spec).await?;
                    return Err(error);
                }
                stage = Some(Progress::Shadow);
            }
            None => {
                // A CRD that a later version widened stays so after a rollback.
                let may_break_crds = !releases.is_last_good(&id);
                let resolved = ResolvedPlugin::survey(&self.plugins.host, &self.name, version, &record).await;
                let started = async { self.start(resolved?, &mut record, may_break_crds, true).await }.await;
                if started.is_err() && !releases.is_last_good(&id) {
                    self.serve_last_good(&mut record, &version.spec).await?;
                }
                started?;
                self.upgrading.last_good = Some(version.clone());
                self.report(None);
            }
        }
        self.follow_record(&record.releases, id);
        Ok(stage)
    }

    /// The record, with what only this runner knew.
    pub async fn updated_record(&mut self) -> Result<Record> {
        let host = &self.plugins.host;
        let mut record = Record::load(host, &self.name).await?;
        let serving = self.upgrading.last_good.as_deref().filter(|_| self.running.is_some());
        let update = |record: &mut Record| {
            // Deleting the ConfigMap is no way past the gate.
            if record.releases == Releases::default() && record.uninstalled.is_none() {
                record.releases.last_good = serving.map(Release::of);
            }
            match &self.upgrading.unrecorded {
                Some((release, objections)) if objections.is_empty() => record.releases.promote(release),
                Some((release, objections)) => record.releases.hold(&release.id, objections),
                None => {}
            }
        };
        record.update(host, &self.name, update).await?;
        self.upgrading.unrecorded = None;
        Ok(record)
    }

    fn follow_record(&mut self, releases: &Releases, id: String) {
        let kept = [&releases.last_good, &releases.previous].into_iter().flatten();
        self.upgrading.kept = kept.map(|release| release.digest.clone()).collect();
        self.upgrading.keep_components();
        if self.ticket.is_none() {
            return;
        }
        let (host, name, known) = (self.plugins.host.clone(), self.name.clone(), stance(releases, &id));
        self.upgrading.spawn(async move {
            loop {
                tokio::time::sleep(RECORD_POLL).await;
                if Record::load(&host, &name).await.is_ok_and(|record| stance(&record.releases, &id) != known) {
                    return News::Overruled;
                }
            }
        });
    }

    /// If it cannot run, nothing does, and the reason is returned.
    async fn serve_last_good(&mut self, record: &mut Record, document: &PluginSpec) -> Result<Option<anyhow::Error>> {
        match self.place_last_good(record, document).await? {
            Ok(resolved) => self.start(resolved, record, false, false).await.map(|()| None),
            Err(why) => {
                self.stop().await;
                Ok(Some(why))
            }
        }
    }

    /// Gives a version all parents at once. With `promote`, it becomes the last good one.
    async fn start(
        &mut self,
        mut resolved: ResolvedPlugin,
        record: &mut Record,
        may_break_crds: bool,
        promote: bool,
    ) -> Result<()> {
        let version = resolved.version.clone();
        let release = Release::of(&version);
        let note = |releases: &mut Releases| {
            if promote {
                releases.promote(&release);
            }
        };
        let is_running = self.running.as_ref().is_some_and(|now| now.version.fingerprint() == version.fingerprint());
        if is_running && self.upgrading.rollout.is_none() {
            self.claim_statuses(&version)?;
            return record.update(&self.plugins.host, &self.name, |record| note(&mut record.releases)).await;
        }
        self.prepare(&mut resolved, record, may_break_crds, note).await?;
        self.upgrading.rollout = None;
        self.serve(resolved).await?;
        tracing::info!(version = version.manifest.version, digest = version.guest.digest(), "plugin loaded");
        Ok(())
    }

    /// All that must be in the cluster before the version's first pass.
    async fn prepare(
        &mut self,
        resolved: &mut ResolvedPlugin,
        record: &mut Record,
        may_break_crds: bool,
        note: impl Fn(&mut Releases),
    ) -> Result<()> {
        let host = self.plugins.host.clone();
        self.claim_statuses(&resolved.version)?;
        resolved.install(&host, may_break_crds).await?;
        // While another version runs, it may still be creating children of a kind that this one drops.
        let mut spent = vec![];
        if self.running.is_none() && record.releases.is_last_good(&resolved.version.release_id()) {
            spent = resolved.record.spent_kinds(&host, &self.name, &resolved.kinds).await;
        }
        // Before the first child of a new kind exists, so that no later version can overlook it.
        let update = |record: &mut Record| {
            record.declare(&resolved.version.manifest);
            record.forget_kinds(&spent);
            record.uninstalled = None;
            note(&mut record.releases);
        };
        record.update(&host, &self.name, update).await?;
        resolved.record = record.clone();
        Ok(())
    }

    async fn begin_shadow_run(&mut self, version: &Arc<Version>, record: &Record, last_good: Release) -> Result<()> {
        let host = self.plugins.host.clone();
        let candidate = ResolvedPlugin::survey(&host, &self.name, version, record).await?;
        self.claim_statuses(version)?;
        let baseline = self.place_last_good(record, &version.spec).await?;
        if let Err(why) = &baseline {
            tracing::warn!("the new version is checked against the live objects alone, since {why:#}");
        }
        let (version, waived) = (version.clone(), record.releases.approved(&version.release_id()));
        self.upgrading.spawn(async move {
            News::Assessed(version, assess(&host, candidate, baseline.ok(), &last_good, waived).await.map(Box::new))
        });
        if self.running.is_some() {
            self.report(None);
        } else {
            self.show_loading();
        }
        Ok(())
    }

    pub async fn hear(&mut self, news: News) {
        let (version, objections) = match news {
            News::Assessed(version, Ok(assessed)) if !assessed.assessment.objections.is_empty() => {
                (version, assessed.assessment.objections)
            }
            News::Assessed(version, assessed) => {
                if let Err(error) = async { self.begin_rollout(&version, *assessed?).await }.await {
                    self.halt_upgrade();
                    if let Ok(mut record) = self.updated_record().await {
                        // If this fails too, so will the next attempt, which reports it.
                        let _ = self.serve_last_good(&mut record, &version.spec).await;
                    }
                    self.waiting = Some(version);
                    self.report(Some(error));
                }
                return;
            }
            News::RolledOut(version, Ok(())) => {
                self.upgrading.rollout.take().inspect(|rollout| rollout.finish());
                self.upgrading.last_good = Some(version.clone());
                tracing::info!(version = version.manifest.version, digest = version.guest.digest(), "rolled out");
                (version, vec![])
            }
            News::RolledOut(version, Err(objection)) => (version, vec![objection]),
            News::Overruled => return self.reconsider().await,
        };
        self.upgrading.unrecorded = Some((Release::of(&version), objections));
        self.reconsider().await;
    }

    pub async fn reconsider(&mut self) {
        self.waiting = self.latest.clone();
        self.try_waiting().await;
    }

    async fn begin_rollout(&mut self, version: &Arc<Version>, assessed: Assessed) -> Result<()> {
        let (host, id) = (self.plugins.host.clone(), version.release_id());
        let mut record = self.updated_record().await?;
        if !record.releases.objections(&id).is_empty() || record.releases.is_last_good(&id) {
            self.reconsider().await;
            return Ok(());
        }
        let (waived, buckets) = (record.releases.approved(&id), self.shards.buckets());
        let old = self.place_last_good(&record, &version.spec).await?.ok();
        let old = old.map(|old| ResolvedPlugin { buckets, ..old }.bind(&host)).transpose()?.unwrap_or_default();
        let mut new = ResolvedPlugin { buckets, ..ResolvedPlugin::survey(&host, &self.name, version, &record).await? };
        let begin = |releases: &mut Releases| releases.rolling_out = Some(id.clone());
        self.prepare(&mut new, &mut record, waived.contains(reason::BREAKS_CRD), begin).await?;

        let (policy, forced) = (version.spec.upgrade.clone(), waived.contains(reason::ROLLOUT_FAILED));
        let rollout = Arc::new(Rollout::new(&new.bind(&host)?, &old, assessed.assessment.members, policy, forced));
        self.upgrading.rollout = Some(rollout.clone());
        self.serve(new).await?;
        tracing::info!(version = version.manifest.version, digest = version.guest.digest(), "plugin loaded");
        self.report(None);
        let (slot, version) = (self.slot.clone(), version.clone());
        self.upgrading.spawn(async move {
            let show = |admitted, parents| slot.status.lock().upgrade = Some(Progress::Rollout { admitted, parents });
            News::RolledOut(version, rollout.run(show).await)
        });
        Ok(())
    }

    fn report_hold(&self, version: &Version, objections: &[Problem], unserved: Option<anyhow::Error>) {
        let hold = Hold {
            version: version.manifest.version.clone(),
            digest: version.guest.digest().into(),
            reason: objections.first().map(|first| first.reason.clone()).unwrap_or_default(),
            message: describe(objections),
        };
        let (release, name) = (Release::of(version), &self.name);
        let meanwhile = unserved.map(|why| format!(". Meanwhile {why:#}")).unwrap_or_default();
        let message = hold.message.replace(char::is_control, " ");
        let error = anyhow!("{release} is held until `windlass approve {name}`: {}: {message}{meanwhile}", hold.reason);
        self.slot.status.lock().hold = Some(hold);
        self.report(Some(error));
    }
}
