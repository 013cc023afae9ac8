//! Takes a plugin off a cluster: finalizers are released, and parents, CRDs and surviving children stay.

use super::{State, record::Record, resolved::confine, runner::Runner};
use crate::{cache::SyncState, controller::reconciler::Reconciler};
use anyhow::{Result, bail, ensure};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::kind::Kinds,
    spec::{
        document::{Grants, Rule},
        manifest::StatusOwner,
    },
};

impl Runner {
    pub async fn uninstall(&mut self, patience: Duration) -> Result<()> {
        let host = self.plugins.host.clone();
        let mut record = Record::load(&host, &self.name).await?;
        let (name, namespace) = (&self.name, &host.state_namespace);
        ensure!(
            !record.controllers.is_empty(),
            "no plugin named {name:?} has run with its state in namespace {namespace}"
        );
        // First, so that a restart half-way does not put the finalizers back.
        let version = self.latest.as_ref();
        if let Some(fingerprint) = version.map(|version| version.fingerprint()) {
            record.update(&host, name, |record| record.uninstalled = Some(fingerprint.clone())).await?;
        }

        self.forget_upgrade();
        let mut reconcilers: Vec<_> =
            self.slot.controllers.lock().iter().map(|controller| controller.reconciler()).collect();
        reconcilers.extend(self.stand_ins(&record, &reconcilers).await?);
        self.swap(reconcilers).await;
        self.slot.controllers.lock().iter().for_each(|controller| controller.begin_uninstall());
        let mut result = self.released(Instant::now() + patience).await;
        if result.is_ok() {
            // It has no children left to protect, so whatever comes next is a first install.
            result = record.update(&host, &self.name, |record| record.releases = Default::default()).await;
        }
        self.waiting = None;
        self.stop().await;
        let mut status = self.slot.status.lock();
        (status.state, status.error) = (State::Uninstalled, result.as_ref().err().map(ToString::to_string));
        result
    }

    /// Reconcilers with no guest, for controllers that once ran and now do not. They only let go.
    async fn stand_ins(&self, record: &Record, running: &[Arc<Reconciler>]) -> Result<Vec<Arc<Reconciler>>> {
        let host = &self.plugins.host;
        let any = || vec!["*".to_owned()];
        let grants = Grants {
            rules: vec![Rule { api_groups: any(), resources: any(), verbs: any() }],
            namespaces: any(),
            http: vec![],
        };
        let access = PluginAccess { plugin: self.name.clone(), grants: confine(grants, host), own_kinds: vec![] };
        let mut reconcilers = vec![];
        for spec in record
            .controllers
            .values()
            .filter(|spec| !running.iter().any(|reconciler| reconciler.controller.spec.name == spec.name))
        {
            let names: Vec<_> = spec.kinds().chain(record.retired_kinds()).collect();
            let kinds = host.api.discover(names, &Kinds::new()).await?;
            let mut spec = spec.clone();
            spec.status = Some(StatusOwner::None);
            // An earlier version may have set a finalizer, so parents that opted out must be seen too.
            spec.finalizer = true;
            let controller = ResolvedController::new(&access, &spec, record.retired_of(&spec.name), &kinds);
            reconcilers.extend(controller.map(|controller| Reconciler::new(controller, None, &host.cache)));
        }
        Ok(reconcilers)
    }

    async fn released(&self, deadline: Instant) -> Result<()> {
        loop {
            let controllers = self.slot.controllers.lock().clone();
            let mut obstacles = vec![];
            for controller in controllers {
                let reconciler = controller.reconciler();
                let idle = !controller.is_loading() && controller.load() == (0, 0);
                obstacles.extend(
                    controller
                        .still_held()
                        .iter()
                        .map(|key| format!("{} {key}", reconciler.controller.parent.name.kind)),
                );
                match reconciler.sync_state() {
                    SyncState::Failed(problem) => obstacles.push(problem.message),
                    _ if !idle => obstacles.push("passes in progress".into()),
                    _ => {}
                }
            }
            if obstacles.is_empty() {
                return Ok(());
            }
            if Instant::now() > deadline {
                let count = obstacles.len();
                obstacles.truncate(10);
                bail!(
                    "the plugin is stopped, but {count} not released in time: {}. See their Events; uninstall again to release them without the plugin",
                    obstacles.join(", ")
                );
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}
