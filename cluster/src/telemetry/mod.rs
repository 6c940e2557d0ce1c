//! Logs, traces and metrics. OTLP is set by the standard `OTEL_*` variables, and off without them.

mod endpoint;
mod otlp;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;

use opentelemetry_prometheus_text_exporter::PrometheusExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

pub use endpoint::Health;
use otlp::variable;

const TRACEPARENT: &str = "traceparent";
/// The most time that a dead collector can add to a process's exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: SdkMeterProvider,
    prometheus: PrometheusExporter,
}

/// Logs Brink's events to standard error, and nothing else: for commands that export nothing.
pub fn log_only() {
    tracing_subscriber::registry().with(log_layer(false, Level::INFO)).init();
}

fn log_layer<S>(as_json: bool, level: Level) -> impl tracing_subscriber::Layer<S>
where
    S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>,
{
    // A line that cannot be written would be reported on the same stream, which panics.
    let layer = tracing_subscriber::fmt::layer().log_internal_errors(false);
    let layer = layer.with_writer(std::io::stderr).with_target(false);
    let layer = if as_json { layer.json().flatten_event(true).boxed() } else { layer.boxed() };
    // Libraries' own events may quote headers and URLs.
    let is_shown = move |metadata: &tracing::Metadata<'_>| {
        metadata.is_event() && metadata.target().starts_with("brink") && *metadata.level() <= level
    };
    layer.with_filter(filter_fn(is_shown))
}

impl Telemetry {
    /// Starts telemetry. Call it once in a process, inside a tokio runtime. `service` is the
    /// default of `OTEL_SERVICE_NAME`.
    pub fn start(
        service: &str,
        instance: &str,
        json_logs: bool,
        level: Level,
    ) -> anyhow::Result<Self> {
        #[allow(deprecated, reason = "the other provider takes minutes longer to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut resource = Resource::builder().with_attributes([
            KeyValue::new("service.instance.id", instance.to_string()),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        ]);
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES")
                .is_some_and(|value| value.contains("service.name="));
        if !is_named {
            resource = resource.with_service_name(service.to_string());
        }
        let resource = resource.build();

        let traces =
            otlp::span_exporter().context("cannot export traces as OTEL_* say")?.map(|exporter| {
                let provider = SdkTracerProvider::builder().with_resource(resource.clone());
                provider.with_batch_exporter(exporter).build()
            });
        let tracer = traces.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("brink"));
            layer
                .with_location(false)
                .with_filter(Targets::new().with_target("brink", Level::DEBUG))
        });
        tracing_subscriber::registry().with(log_layer(json_logs, level)).with(tracer).try_init()?;

        let prometheus = PrometheusExporter::builder().without_scope_info().build();
        let mut metrics =
            SdkMeterProvider::builder().with_resource(resource).with_reader(prometheus.clone());
        if let Some(exporter) =
            otlp::metric_exporter().context("cannot export metrics as OTEL_* say")?
        {
            metrics = metrics.with_periodic_exporter(exporter);
        }
        let metrics = metrics.build();
        opentelemetry::global::set_meter_provider(metrics.clone());
        Ok(Self { traces, metrics, prometheus })
    }

    /// Flushes the remaining spans and metrics, if the collector takes them at once.
    pub async fn finish(self) {
        let Self { traces, metrics, .. } = self;
        let traces = tokio::task::spawn_blocking(move || traces.map(|traces| traces.shutdown()));
        let metrics = tokio::task::spawn_blocking(move || metrics.shutdown());
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, async { tokio::join!(traces, metrics) }).await;
    }
}

/// Exports a level that can rise and fall.
pub(crate) fn gauge(
    name: &'static str,
    description: &'static str,
    read: impl Fn() -> usize + Send + Sync + 'static,
) {
    (opentelemetry::global::meter("brink").u64_observable_gauge(name))
        .with_description(description)
        .with_callback(move |observer| observer.observe(read() as u64, &[]))
        .build();
}

/// Returns the current span as W3C trace context, or "" when tracing is off.
pub(crate) fn traceparent() -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT).unwrap_or_default()
}

/// Makes a new span part of another process's trace.
pub(crate) fn join_trace(span: &Span, traceparent: &str) {
    let headers = HashMap::from([(TRACEPARENT.to_string(), traceparent.to_string())]);
    // This fails only when tracing is off.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
}
