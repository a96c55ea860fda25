//! What this process has done, for Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use ratchetflow_store::{Status, WaitKind};
use std::sync::LazyLock;
use std::time::Duration;

type Labels<const N: usize> = [(&'static str, String); N];
type Durations = Family<Labels<3>, Histogram, fn() -> Histogram>;

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) active_runs: Gauge,
    runs: Durations,
    calls: Durations,
    waits: Family<Labels<2>, Counter>,
    tokens: Family<Labels<2>, Counter>,
}

/// The metrics of every engine in this process, as OpenMetrics text.
pub fn metrics_text() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &METRICS.registry).ok();
    text
}

impl Metrics {
    fn new() -> Self {
        let durations = || {
            Durations::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 14)))
        };
        let mut all = Self {
            registry: Registry::with_prefix("ratchetflow"),
            active_runs: Gauge::default(),
            runs: durations(),
            calls: durations(),
            waits: Family::default(),
            tokens: Family::default(),
        };
        all.registry.register(
            "active_runs",
            "Runs that this process is walking",
            all.active_runs.clone(),
        );
        all.registry.register_with_unit(
            "run_duration",
            "Ended runs, waits included",
            Unit::Seconds,
            all.runs.clone(),
        );
        all.registry.register_with_unit(
            "tool_call_duration",
            "Tool calls that were sent",
            Unit::Seconds,
            all.calls.clone(),
        );
        all.registry.register("waits", "Waits that were opened", all.waits.clone());
        all.registry.register("model_tokens", "As the providers report them", all.tokens.clone());
        all
    }

    pub(crate) fn run_ended(&self, pipeline: &str, job: &str, status: Status, milliseconds: i64) {
        self.runs
            .get_or_create(&labels([
                ("pipeline", pipeline),
                ("job", job),
                ("status", status.into()),
            ]))
            .observe(milliseconds as f64 / 1000.0);
    }

    pub(crate) fn call_ended(&self, server: &str, tool: &str, has_failed: bool, took: Duration) {
        let outcome = if has_failed { "error" } else { "ok" };
        self.calls
            .get_or_create(&labels([("server", server), ("tool", tool), ("outcome", outcome)]))
            .observe(took.as_secs_f64());
    }

    pub(crate) fn wait_opened(&self, job: &str, kind: WaitKind) {
        self.waits.get_or_create(&labels([("job", job), ("kind", kind.into())])).inc();
    }

    pub(crate) fn tokens_used(&self, model: &str, tokens_in: u64, tokens_out: u64) {
        for (direction, count) in [("in", tokens_in), ("out", tokens_out)] {
            self.tokens
                .get_or_create(&labels([("model", model), ("direction", direction)]))
                .inc_by(count);
        }
    }
}

/// The library writes a value as it is, so what would end it is taken out.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels<N> {
    pairs.map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_")))
}
