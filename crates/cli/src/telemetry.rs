//! Where logs and traces go.

use opentelemetry::global;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use ratchetflow::{Error, Result};
use std::sync::OnceLock;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// Set if each line on stderr is to be JSON.
pub static JSON_LOGS: OnceLock<()> = OnceLock::new();

pub fn start_logs(level: Level, as_json: bool) {
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| crate::stderr::Stderr).with_target(false);
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    // Libraries may log whole messages and tokens, so only our own lines get through.
    let ours = Targets::new().with_target("ratchetflow", level).with_target("note", Level::INFO);
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    as_json.then(|| JSON_LOGS.set(()));
}

pub fn exports_traces() -> bool {
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .iter()
        .any(|name| std::env::var_os(name).is_some())
}

/// Shutting the provider down sends the spans that are left.
pub fn start_traces() -> Result<Option<SdkTracerProvider>> {
    global::set_text_map_propagator(TraceContextPropagator::new());
    if !exports_traces() {
        return Ok(None);
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let exporter =
        exporter.map_err(|error| Error::configuration(format!("cannot export traces: {error}")))?;
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("ratchetflow".into());
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(Resource::builder().with_service_name(name).build())
        .build();
    global::set_tracer_provider(provider.clone());
    Ok(Some(provider))
}
