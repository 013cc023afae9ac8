//! Makes a CRD that exists a plugin's own, and exchanges the old operator's finalizers for the plugin's.

use super::helm_release;
use crate::{
    plugin::{Plugins, bounds, crds, version::Version},
    services::Services,
    show::line,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use tokio::time::{Instant, sleep};
use windlass_core::{
    access::{
        controller::{PluginAccess, ResolvedController},
        ownership::is_hosts_finalizer,
    },
    api::request::{Method, Selection, object_path},
    k8s::{json, kind::KindName, object::Object, selector::LabelSelector},
    spec::crd,
};

const MAX_ATTEMPTS: usize = 5;
const GATE_PATIENCE: Duration = Duration::from_secs(60);

/// What became of a finalizer, and its name.
type Fate = (&'static str, Box<str>);

pub async fn adopt(plugins: &Plugins, name: &str, finalizers: &[String], dry_run: bool) -> Result<String> {
    let is_named = |definition: &&Value| {
        let names = &definition["spec"]["names"];
        let all = [&definition["metadata"]["name"], &names["kind"], &names["plural"], &names["singular"]];
        all.into_iter()
            .chain(json::items(&names["shortNames"]))
            .filter_map(Value::as_str)
            .any(|one| one.eq_ignore_ascii_case(name))
    };
    let offered = plugins.offered();
    let found = offered.iter().flat_map(|(plugin, version)| {
        version.manifest.crds.iter().filter(is_named).map(move |one| (plugin, version, one))
    });
    let (plugin, version, wanted) = match found.collect::<Vec<_>>()[..] {
        [only] => only,
        [] => bail!("no plugin on this host brings a CRD named {name:?}"),
        ref all => {
            let all: Vec<_> = all.iter().map(|(plugin, _, one)| format!("{} of {plugin}", crd::name(one))).collect();
            bail!("{name:?} could be {}", all.join(" or "))
        }
    };
    let (services, name) = (&*plugins.services, crd::name(wanted));
    let definition = crds::Definition::read(&services.api, plugin, &version.manifest, wanted).await?;
    let live = definition
        .live
        .as_ref()
        .with_context(|| format!("the cluster has no CRD {name}, so the plugin installs its own"))?;
    definition.check_adoptable().context("nothing was adopted")?;
    if let Some(invalid) = bounds::objection(services, &definition).await?.filter(|_| !definition.is_own()) {
        bail!("nothing was adopted: {}. Change them, or widen the plugin's schema", invalid.message);
    }

    let mut text = helm_release::spare(&services.api, vec![(&crds::kind(), live)], dry_run).await?;
    let verb = if dry_run { "would take" } else { "takes" };
    text += &format!("{}\n", line(&format!("{plugin} {verb} over the CRD {name}")));
    text.extend(definition.changed_rules().iter().map(|rule| format!("{}\n", line(rule))));
    if !dry_run {
        definition.adopt(&services.api).await?;
    }
    let exchange =
        Exchange { services, plugin, version, group: json::text(&wanted["spec"]["group"]), finalizers, dry_run };
    for ((what, finalizer), count) in exchange.run(wanted).await? {
        text += &format!("{}\n", line(&format!("Finalizer {finalizer} on {count}: {what}")));
    }
    if !dry_run {
        plugins.reconsider(plugin).await?;
        // The next command is usually to adopt a parent's children, which needs its controller.
        let deadline = Instant::now() + GATE_PATIENCE;
        while plugins.statuses().iter().any(|one| one.name == *plugin && one.upgrade.is_some())
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(text)
}

struct Exchange<'a> {
    services: &'a Services,
    plugin: &'a str,
    version: &'a Version,
    group: &'a str,
    /// As the operator named them.
    finalizers: &'a [String],
    dry_run: bool,
}

impl Exchange<'_> {
    fn is_old_operators(&self, finalizer: &str) -> bool {
        let is_named = self.finalizers.iter().any(|name| name == finalizer);
        is_named || (self.finalizers.is_empty() && finalizer.contains(self.group))
    }

    /// Counts the objects by what became of each finalizer.
    async fn run(&self, definition: &Value) -> Result<BTreeMap<Fate, usize>> {
        let (api, mut counts) = (&self.services.api, BTreeMap::new());
        let specs =
            self.version.manifest.controllers.iter().filter(|spec| crd::defines(definition, &spec.parent.kind_name()));
        let (kinds, access) =
            (self.version.assumed_kinds(&[]), PluginAccess { plugin: self.plugin.into(), ..Default::default() });
        let controllers: Vec<_> =
            specs.filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds)).collect();
        let live = api.get(&crds::kind(), &windlass_core::k8s::key::Key::new("", crd::name(definition))).await?;
        let live = live.map(|live| live.value()).unwrap_or_default();
        let served = json::items(&live["spec"]["versions"]).iter().find(|version| version["served"] == true);
        let Some(served) = served.filter(|_| !controllers.is_empty()) else { return Ok(counts) };
        let name = KindName::new(
            &format!("{}/{}", self.group, json::text(&served["name"])),
            json::text(&live["spec"]["names"]["kind"]),
        );
        let kind = api.discover_one(&name).await?.with_context(|| format!("the cluster does not serve {name}"))?;

        let mut keys = BTreeSet::new();
        for namespace in self.services.cache.scopes(&kind) {
            let all = Selection::new(&kind, namespace, LabelSelector::default());
            api.scan_metadata(&all, |parent| keys.extend((!parent.finalizers.is_empty()).then(|| parent.key.clone())))
                .await?;
        }
        for key in keys {
            for attempt in 1.. {
                let Some(parent) = api.get(&kind, &key).await? else { break };
                let (next, fates) = self.finalizers_for(&parent, &controllers);
                if !self.dry_run && *next != *parent.finalizers {
                    let mut patch = json!({"metadata": parent.pin()});
                    patch["metadata"]["finalizers"] = json!(next);
                    if let Err(error) =
                        api.write(Method::MergePatch, &object_path(&kind, &key), "windlass-adopt", &patch).await
                    {
                        let is_stale = matches!(error.code(), Some(404 | 409));
                        ensure!(is_stale && attempt < MAX_ATTEMPTS, "cannot change the finalizers of {key}: {error}");
                        continue;
                    }
                }
                fates.into_iter().for_each(|fate| *counts.entry(fate).or_default() += 1);
                break;
            }
        }
        Ok(counts)
    }

    /// One write swaps them, so that the parent is never without.
    fn finalizers_for(&self, parent: &Object, controllers: &[ResolvedController]) -> (Vec<Box<str>>, Vec<Fate>) {
        let selecting: Vec<_> = controllers.iter().filter(|controller| controller.selects(parent)).collect();
        let ours = selecting.iter().filter(|controller| controller.wants_finalizer());
        let ours: Vec<_> = ours.map(|controller| &*controller.identity.finalizer).collect();
        let missing: Vec<_> = ours.iter().filter(|name| !parent.has_finalizer(name)).collect();
        let (mut next, mut fates) = (parent.finalizers.to_vec(), vec![]);
        for finalizer in parent.finalizers.iter().filter(|name| !is_hosts_finalizer(name)) {
            let (goes, fate) = match () {
                () if !self.is_old_operators(finalizer) => {
                    (false, "left; name it with --finalizers if it is the old operator's")
                }
                () if selecting.is_empty() => (false, "left, since the plugin does not select them"),
                () if ours.is_empty() => (true, "removed, since the plugin has no clean-up"),
                () if parent.terminating && !missing.is_empty() => {
                    (false, "left, since their deletion has begun; clean up after them, and remove it by hand")
                }
                () => (true, "exchanged for the plugin's"),
            };
            next.retain(|name| !goes || name != finalizer);
            fates.push((fate, finalizer.clone()));
        }
        if next.len() < parent.finalizers.len() {
            next.extend(missing.into_iter().map(|name| Box::from(*name)));
        }
        (next, fates)
    }
}
