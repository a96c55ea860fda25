//! Traces and metrics. They hold names, codes and counts, and never a run's data.

mod metrics;
mod trace;

pub(crate) use metrics::METRICS;
pub use metrics::metrics_text;
pub(crate) use trace::Trace;
pub use trace::TraceHeaders;
