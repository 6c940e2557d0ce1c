//! The OTLP exporters that the `OTEL_*` variables ask for.

use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter, WithTonicConfig};
use tonic::transport::ClientTlsConfig;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `signal` is `TRACES` or `METRICS`, here and below.
fn setting(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_exported(signal: &str) -> bool {
    let is_disabled =
        variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let exporters = variable(&format!("OTEL_{signal}_EXPORTER"));
    !is_disabled
        && exporters.map_or(setting(signal, "ENDPOINT").is_some(), |list| list.contains("otlp"))
}

/// Returns a TLS configuration if the signal goes over gRPC with TLS. Left to itself, the gRPC
/// exporter trusts no certificate at all.
fn grpc_tls(signal: &str) -> Option<ClientTlsConfig> {
    let is_needed = setting(signal, "PROTOCOL")? == "grpc"
        && !setting(signal, "ENDPOINT")?.starts_with("http://");
    is_needed.then(|| ClientTlsConfig::new().with_native_roots())
}

pub fn span_exporter() -> Result<Option<SpanExporter>, ExporterBuildError> {
    let build = || match grpc_tls("TRACES") {
        Some(tls) => SpanExporter::builder().with_tonic().with_tls_config(tls).build(),
        None => SpanExporter::builder().build(),
    };
    is_exported("TRACES").then(build).transpose()
}

pub fn metric_exporter() -> Result<Option<MetricExporter>, ExporterBuildError> {
    let build = || match grpc_tls("METRICS") {
        Some(tls) => MetricExporter::builder().with_tonic().with_tls_config(tls).build(),
        None => MetricExporter::builder().build(),
    };
    is_exported("METRICS").then(build).transpose()
}
