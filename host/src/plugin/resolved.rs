//! Fits a version to the cluster: which CRDs are its own, which kinds are served, and whether it may run.

use super::{crds, record::Record, secrets::CachedSecrets, version::Version};
use crate::{
    controller::reconciler::{Program, Reconciler},
    host::Host,
    sandbox::{Http, Outbound},
};
use anyhow::{Context, Result, ensure};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use windlass_core::{
    access::{
        buckets::Buckets,
        controller::{PluginAccess, ResolvedController},
    },
    k8s::{
        json,
        kind::{KindName, Kinds},
    },
    spec::{crd, document::Grants},
};

const CRD_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ResolvedPlugin {
    pub version: Arc<Version>,
    pub access: PluginAccess,
    /// What the cluster serves of the manifest's kinds and the retired ones.
    pub kinds: Kinds,
    /// What was asked about, served or not.
    pub wanted: Vec<KindName>,
    /// With the plugin's retired kinds as they are under this version.
    pub record: Record,
    /// Unset, reconcilers cover every parent.
    pub buckets: Option<Buckets>,
}

/// A host that is confined to some namespaces can grant no others.
pub fn confine(mut grants: Grants, host: &Host) -> Grants {
    let confined = host.cache.namespaces();
    if !confined.is_empty() {
        let granted =
            |namespace: &&String| grants.namespaces.iter().any(|granted| granted == "*" || granted == *namespace);
        grants.namespaces = confined.iter().filter(granted).cloned().collect();
    }
    grants
}

impl ResolvedPlugin {
    /// Writes nothing. Fails if the version asks for more than it is granted.
    pub async fn survey(host: &Host, plugin: &str, version: &Arc<Version>, record: &Record) -> Result<Self> {
        let definitions = crds::survey(&host.api, plugin, &version.manifest.crds).await?;
        let mut record = record.clone();
        record.declare(&version.manifest);
        let wanted: Vec<_> = version.manifest.kinds().into_iter().chain(record.retired_kinds()).collect();
        let kinds =
            host.api.discover(wanted.clone(), &Kinds::new()).await.context("cannot discover the cluster's kinds")?;

        // A CRD that is yet to be installed cannot stand for a kind that something else already serves.
        let taken = |own: &KindName| kinds.keys().any(|served| served.same_objects(own));
        let own = definitions
            .iter()
            .filter_map(|definition| definition.own_kind().filter(|own| definition.live.is_some() || !taken(own)));
        let access = PluginAccess {
            plugin: plugin.into(),
            grants: confine(version.spec.grants.clone(), host),
            own_kinds: own.collect(),
        };

        Self { version: version.clone(), access, kinds, wanted, record, buckets: None }.checked()
    }

    /// The same resolved plugin for a version that differs only in its access. It needs no answer from the cluster.
    pub fn regranted(&self, host: &Host, version: Version) -> Result<Self> {
        let access = PluginAccess { grants: confine(version.spec.grants.clone(), host), ..self.access.clone() };
        Self { version: version.into(), access, ..self.clone() }.checked()
    }

    /// Checked as if every kind were served, so that one that appears later finds its grant in place.
    fn checked(self) -> Result<Self> {
        let mut expected = self.version.assumed_kinds(&[]);
        expected.extend(self.kinds.clone());
        self.version.check(&self.access, &expected)?;
        Ok(self)
    }

    /// Its own kinds that will be served once its CRDs are installed.
    pub fn awaited(&self) -> Vec<&KindName> {
        let serves = |definition: &serde_json::Value, name: &KindName| {
            let version = name.api_version.rsplit('/').next().unwrap_or_default();
            let versions = json::items(&definition["spec"]["versions"]);
            crd::defines(definition, name)
                && versions.iter().any(|served| served["name"] == version && served["served"] == true)
        };
        let is_own = |name: &KindName| self.access.own_kinds.iter().any(|own| own.same_objects(name));
        let expected = |name: &&KindName| {
            is_own(name) && self.version.manifest.crds.iter().any(|definition| serves(definition, name))
        };
        self.wanted.iter().filter(expected).filter(|name| !self.kinds.contains_key(name)).collect()
    }

    /// Installs the plugin's own CRDs and waits until they are served.
    pub async fn install(&mut self, host: &Host, may_break: bool) -> Result<()> {
        for definition in crds::survey(&host.api, &self.access.plugin, &self.version.manifest.crds).await? {
            let kind = crd::defined_kind(definition.wanted);
            if self.access.own_kinds.iter().any(|own| own.same_objects(&kind)) {
                ensure!(definition.is_own(), "someone else created the CRD of {kind} meanwhile");
                match definition.breakage().filter(|_| !may_break) {
                    Some(how) => tracing::warn!("a CRD is left as it is, since in this version {how}"),
                    None => definition.install(&host.api).await?,
                }
            }
        }
        let deadline = Instant::now() + CRD_PATIENCE;
        loop {
            self.kinds = host.api.discover(self.wanted.clone(), &self.kinds).await?;
            let Some(awaited) = self.awaited().first().copied() else { return Ok(()) };
            ensure!(Instant::now() < deadline, "{awaited} is not served; see the status of its CRD");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// One for each controller whose parent kind is served. This starts their watches.
    pub fn bind(&self, host: &Host) -> Result<Vec<Arc<Reconciler>>> {
        let Version { guest, spec, config, manifest } = &*self.version;
        // Only origins that it both asked for and was granted.
        let mut origins = spec.grants.http.clone();
        origins.retain(|grant| manifest.http.iter().any(|origin| grant.covers(origin)));
        let program = Program {
            guest: guest.clone(),
            config: config.clone(),
            limits: spec.limits.clone(),
            http: if origins.is_empty() {
                Http::Off
            } else {
                Http::Live(Outbound::new(&origins, CachedSecrets::new(&host.cache))?)
            },
            service_account: spec.service_account.clone(),
        };
        let controllers = manifest.controllers.iter().filter_map(|spec| {
            ResolvedController::new(&self.access, spec, self.record.retired_of(&spec.name), &self.kinds)
        });
        let bind = |mut controller: ResolvedController| {
            controller.buckets = self.buckets;
            Reconciler::new(controller, Some(program.clone()), &host.cache)
        };
        Ok(controllers.map(bind).collect())
    }

    pub fn unserved_parents(&self) -> Vec<KindName> {
        self.version
            .manifest
            .controllers
            .iter()
            .map(|spec| spec.parent.kind_name())
            .filter(|name| !self.kinds.contains_key(name))
            .collect()
    }
}
