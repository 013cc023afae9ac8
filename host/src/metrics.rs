//! Prometheus metrics, under controller-runtime's names where it has one.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use std::{
    borrow::Cow,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};
use windlass_core::{
    access::ownership::Identity,
    api::failure::Class,
    pass::{
        outcome::ReconcileResult,
        result::{Effect, WriteResult},
        write::Action,
    },
    spec::{contract::Verb, webhooks::Export},
};

pub type Labels = Vec<(&'static str, Cow<'static, str>)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    passes: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    writes: Family<Labels, Counter>,
    pass_time: Histograms,
    queue_wait: Histograms,
    guest_time: Histograms,
    reused_calls: Family<Labels, Counter>,
    pub shadow_time: Family<Labels, Gauge<f64, AtomicU64>>,
    pub webhooks: Arc<WebhookMetrics>,
    // These are set at each scrape.
    pub unmigrated: Family<Labels, Gauge>,
    pub queue_depth: Family<Labels, Gauge>,
    pub in_progress: Family<Labels, Gauge>,
    pub concurrency: Family<Labels, Gauge>,
    pub failing_parents: Family<Labels, Gauge>,
    pub parents: Family<Labels, Gauge>,
    pub plugin_up: Family<Labels, Gauge>,
    pub plugin_refused: Family<Labels, Gauge>,
    pub plugin_throttled: Family<Labels, Gauge>,
    pub plugin_held: Family<Labels, Gauge>,
    pub plugin_upgrading: Family<Labels, Gauge>,
    pub ready: Gauge,
    pub unauthorized: Gauge,
    pub history_bytes: Gauge,
    pub watches: Gauge,
    pub failing_watches: Gauge,
    pub cached_objects: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 3.0, 12)));
        let mut registry = Registry::default();
        let r = &mut registry;
        Self {
            passes: add(r, "controller_runtime_reconcile", "Passes, by result", Family::default()),
            errors: add(r, "controller_runtime_reconcile_errors", "Passes that failed", Family::default()),
            writes: add(r, "windlass_writes", "Writes to parents, children and other objects", Family::default()),
            pass_time: add(r, "controller_runtime_reconcile_time_seconds", "Length of a pass", seconds()),
            queue_wait: add(r, "workqueue_queue_duration_seconds", "Wait between a trigger and its pass", seconds()),
            guest_time: add(r, "windlass_guest_time_seconds", "Length of a call into the sandbox", seconds()),
            reused_calls: add(r, "windlass_reused_calls", "Passes that needed no new call", Family::default()),
            queue_depth: add(r, "workqueue_depth", "Parents waiting for a pass", Family::default()),
            in_progress: add(r, "controller_runtime_active_workers", "Parents in a pass", Family::default()),
            concurrency: add(
                r,
                "controller_runtime_max_concurrent_reconciles",
                "Most parents in a pass",
                Family::default(),
            ),
            failing_parents: add(
                r,
                "windlass_failing_parents",
                "Parents whose last pass reported a failure",
                Family::default(),
            ),
            parents: add(r, "windlass_parents", "Parents, by how their last pass left them", Family::default()),
            plugin_up: add(r, "windlass_plugin_up", "Whether a version of the plugin is running", Family::default()),
            plugin_refused: add(
                r,
                "windlass_plugin_error",
                "Whether the plugin's status has an error",
                Family::default(),
            ),
            plugin_throttled: add(r, "windlass_plugin_throttled", "Whether its CPU budget is spent", Family::default()),
            plugin_held: add(r, "windlass_plugin_held", "A version that waits for approval", Family::default()),
            plugin_upgrading: add(
                r,
                "windlass_plugin_upgrading",
                "Whether a version is on its way in",
                Family::default(),
            ),
            shadow_time: add(r, "windlass_shadow_run_seconds", "Length of the last shadow run", Family::default()),
            webhooks: Arc::new(WebhookMetrics {
                requests: add(r, "windlass_webhook_requests", "Reviews that were answered", Family::default()),
                time: add(r, "windlass_webhook_time_seconds", "Length of the calls for one review", seconds()),
            }),
            unmigrated: add(r, "windlass_unmigrated_objects", "Objects that a migration has left", Family::default()),
            ready: add(r, "windlass_ready", "Whether /readyz answers 200", Gauge::default()),
            unauthorized: add(
                r,
                "windlass_unauthorized",
                "Whether the API server refuses the credentials",
                Gauge::default(),
            ),
            history_bytes: add(r, "windlass_history_bytes", "Size of the passes kept for explain", Gauge::default()),
            watches: add(r, "windlass_watches", "Open watches", Gauge::default()),
            failing_watches: add(r, "windlass_failing_watches", "Watches that keep failing", Gauge::default()),
            cached_objects: add(r, "windlass_cached_objects", "Objects held by all watches", Gauge::default()),
            registry,
        }
    }

    pub fn for_controller(&self, identity: &Identity) -> ControllerMetrics {
        let labels: Labels =
            vec![("plugin", identity.plugin.clone().into()), ("controller", identity.controller.clone().into())];
        let queue_labels = labels.iter().cloned().chain([("name", identity.controller.clone().into())]).collect();
        let result = |result: &'static str| self.passes.get_or_create_owned(&with(&labels, [("result", result)]));
        ControllerMetrics {
            results: ["success", "requeue_after", "requeue", "error"].map(result),
            errors: self.errors.get_or_create_owned(&labels),
            writes: self.writes.clone(),
            pass_time: self.pass_time.get_or_create_owned(&labels),
            queue_wait: self.queue_wait.get_or_create_owned(&queue_labels),
            guest_time: self.guest_time.get_or_create_owned(&labels),
            reused_calls: self.reused_calls.get_or_create_owned(&labels),
            labels,
            queue_labels,
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

fn with<const N: usize>(labels: &Labels, more: [(&'static str, &'static str); N]) -> Labels {
    labels.iter().cloned().chain(more.map(|(name, value)| (name, value.into()))).collect()
}

pub struct WebhookMetrics {
    requests: Family<Labels, Counter>,
    time: Histograms,
}

impl WebhookMetrics {
    pub fn count(&self, plugin: &str, export: Export, result: &'static str, time: Duration) {
        let labels = vec![("plugin", plugin.to_owned().into()), ("function", export.name().into())];
        self.time.get_or_create(&labels).observe(time.as_secs_f64());
        self.requests.get_or_create(&with(&labels, [("result", result)])).inc();
    }
}

pub struct ControllerMetrics {
    pub labels: Labels,
    /// Dashboards made for client-go select a queue by `name`.
    pub queue_labels: Labels,
    /// In the order of [`ReconcileResult`].
    results: [Counter; 4],
    errors: Counter,
    writes: Family<Labels, Counter>,
    pub pass_time: Histogram,
    pub queue_wait: Histogram,
    pub guest_time: Histogram,
    pub reused_calls: Counter,
}

impl ControllerMetrics {
    pub fn count_pass(&self, result: ReconcileResult) {
        self.results[result as usize].inc();
        self.errors.inc_by((result == ReconcileResult::Error).into());
    }

    pub fn count_error(&self) {
        self.errors.inc();
    }

    pub fn count_write(&self, done: &WriteResult) {
        let verb = match done.write.verb() {
            _ if done.write.action == Action::Status => "status",
            Verb::Apply => "apply",
            Verb::Merge => "merge",
            Verb::Create => "create",
            Verb::Delete => "delete",
        };
        let result = match &done.effect {
            Effect::NotSent(_) => return,
            Effect::Failed(failure) if failure.class == Class::Stale => "stale",
            Effect::Failed(_) => "error",
            _ => "success",
        };
        self.writes.get_or_create(&with(&self.labels, [("verb", verb), ("result", result)])).inc();
    }
}
