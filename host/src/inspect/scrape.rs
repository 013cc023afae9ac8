//! The gauges that are read off the host's state when metrics are scraped.

use crate::{metrics::Metrics, plugin::Plugins};
use windlass_core::{lifecycle::status::PluginState, pass::standing::Condition};

/// All metrics, as OpenMetrics text.
pub fn scrape(plugins: &Plugins) -> String {
    let metrics = &plugins.services.metrics;
    let (watches, failing, objects) = plugins.services.cache.size();
    metrics.watches.set(watches as i64);
    metrics.failing_watches.set(failing as i64);
    metrics.cached_objects.set(objects as i64);
    metrics.history_bytes.set(plugins.services.history.bytes() as i64);
    metrics.ready.set(plugins.readiness().is_ok().into());
    metrics.unauthorized.set(plugins.services.api.session().refusal().is_some().into());
    gauge_controllers(metrics, plugins);
    gauge_plugins(metrics, plugins);
    metrics.encode()
}

fn gauge_controllers(metrics: &Metrics, plugins: &Plugins) {
    for family in
        [&metrics.queue_depth, &metrics.in_progress, &metrics.concurrency, &metrics.failing_parents, &metrics.parents]
    {
        family.clear();
    }
    for controller in plugins.controllers() {
        let (queued, running) = controller.load();
        metrics.queue_depth.get_or_create(&controller.metrics().queue_labels).set(queued as i64);
        metrics.in_progress.get_or_create(&controller.metrics().labels).set(running as i64);
        let concurrency = controller.reconciler().controller.spec.concurrency;
        metrics.concurrency.get_or_create(&controller.metrics().labels).set(concurrency.into());
        let standings = controller.standings();
        for state in Condition::ALL {
            let labels = [&controller.metrics().labels[..], &[("state", state.to_string().into())]].concat();
            let count = standings.iter().filter(|(_, standing)| standing.condition == state).count();
            metrics.parents.get_or_create(&labels).set(count as i64);
        }
        for (reason, count) in controller.failing_parents() {
            let labels = [&controller.metrics().labels[..], &[("reason", reason.into())]].concat();
            metrics.failing_parents.get_or_create(&labels).set(count);
        }
    }
}

fn gauge_plugins(metrics: &Metrics, plugins: &Plugins) {
    for family in [&metrics.plugin_up, &metrics.plugin_refused, &metrics.plugin_held, &metrics.plugin_upgrading] {
        family.clear();
    }
    metrics.unmigrated.clear();
    metrics.plugin_throttled.clear();
    let reconcilers = plugins.controllers().into_iter().map(|controller| controller.reconciler());
    let throttled = Vec::from_iter(reconcilers.filter(|reconciler| reconciler.is_throttled()));
    for status in plugins.statuses() {
        let is_throttled = throttled.iter().any(|one| one.controller.identity.plugin == status.name);
        let labels = vec![("plugin", status.name.into())];
        metrics.plugin_throttled.get_or_create(&labels).set(is_throttled.into());
        metrics.plugin_up.get_or_create(&labels).set((status.state == PluginState::Running).into());
        metrics.plugin_refused.get_or_create(&labels).set(status.error.is_some().into());
        metrics.plugin_upgrading.get_or_create(&labels).set(status.upgrade.is_some().into());
        if let Some(migration) = status.migration {
            metrics.unmigrated.get_or_create(&labels).set((migration.objects - migration.migrated) as i64);
        }
        if let Some(hold) = status.hold {
            metrics.plugin_held.get_or_create(&[labels, vec![("reason", hold.reason.into())]].concat()).set(1);
        }
    }
}
