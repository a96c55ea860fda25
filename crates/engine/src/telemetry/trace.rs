//! Spans, through OpenTelemetry's global tracer and propagator.

use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use ratchetflow_plan::Code;
use std::collections::HashMap;
use std::sync::Arc;

/// `traceparent`, and any `tracestate`.
pub type TraceHeaders = HashMap<String, String>;

/// A span, which ends with its last clone. None where nothing is traced, which then costs nothing.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<Arc<Context>>);

impl Trace {
    pub(crate) fn continuing(headers: &TraceHeaders) -> Self {
        Self(Some(global::get_text_map_propagator(|propagator| propagator.extract(headers)).into()))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// The span is named `verb name`.
    pub(crate) fn child(
        &self,
        verb: &'static str,
        name: &str,
        attributes: &[(&'static str, &str)],
    ) -> Self {
        Self(self.0.as_ref().map(|parent| {
            let tracer = global::tracer("ratchetflow");
            let attributes =
                attributes.iter().map(|(key, value)| KeyValue::new(*key, value.to_string()));
            let kind =
                if ["run", "step"].contains(&verb) { SpanKind::Internal } else { SpanKind::Client };
            let span = tracer
                .span_builder(format!("{verb} {name}"))
                .with_kind(kind)
                .with_attributes(attributes)
                .start_with_context(&tracer, parent);
            parent.with_span(span).into()
        }))
    }

    /// An error's message may quote data, so only its code is given.
    pub(crate) fn fail(&self, code: Code) {
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(code.to_string()));
        }
    }

    pub(crate) fn headers(&self) -> TraceHeaders {
        let mut headers = TraceHeaders::new();
        if let Some(context) = &self.0 {
            global::get_text_map_propagator(|propagator| {
                propagator.inject_context(context, &mut headers)
            });
        }
        headers.retain(|_, value| !value.is_empty());
        headers
    }
}
