//! OpenTelemetry traces: a span for each pass, sent over OTLP/HTTP. With no endpoint, none of this is set up.

use anyhow::{Context, Result, ensure};
use opentelemetry::{
    KeyValue,
    trace::{Status, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Level;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, Registry, filter::filter_fn};
use url::Url;

/// Sends what is still buffered when dropped.
pub struct Traces(SdkTracerProvider);

impl Traces {
    pub fn start(endpoint: &Url) -> Result<Self> {
        ensure!(matches!(endpoint.scheme(), "http" | "https"), "the OTLP endpoint must be an http or https URL");
        let url = format!("{}/v1/traces", endpoint.as_str().trim_end_matches('/'));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(url)
            .build()
            .context("cannot set up the OTLP exporter")?;
        let resource = Resource::builder()
            .with_service_name(std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "windlass".into()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .build();
        Ok(Self(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build()))
    }

    /// Passes, with the controller's events in them. What a guest logs is not exported.
    pub fn layer(&self) -> impl Layer<Registry> + use<> {
        let targets = ["windlass::controller", "windlass_core::pass::steps"];
        let of_pass = filter_fn(move |item| {
            targets.iter().any(|target| item.target().starts_with(target)) && *item.level() <= Level::DEBUG
        });
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("windlass"));
        layer.with_location(false).with_threads(false).with_filter(of_pass)
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!("cannot send the last traces: {error}");
        }
    }
}

pub fn mark_pass_failed() {
    tracing::Span::current().set_status(Status::error("the pass failed"));
}
