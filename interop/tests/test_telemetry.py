"""Traces, metrics and logs."""

import json
import urllib.request
from pathlib import Path

from conftest import eventually, ratchetflow, write_pipeline
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_one_trace_joins_the_caller_the_run_and_the_run_that_it_calls(serve, web):
    exports = []
    receiver = web(lambda _, __, body: exports.append(ExportTraceServiceRequest.FromString(body)))
    model = web(lambda *_: {"choices": [{"message": {"content": "private"}}]})
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    inner = {
        "agents": [{"name": "a", "source": {"model": "m", "endpoint": model}}],
        "jobs": [{"name": "inner", "plan": [{"agent": "a", "prompt": "private"}]}],
    }
    Path("inner.yml").write_text(json.dumps(inner))
    server = {
        "name": "s",
        "command": "ratchetflow",
        "args": ["serve", "inner.yml", "--stdio"],
        "env": settings,
    }
    write_pipeline(
        [server], [{"mcp": "s", "tool": "run_inner", "name": "call", "arguments": {"a": "private"}}]
    )
    token = ratchetflow("token create")["token"]
    url = serve("pipeline.yml", "--log=info", "--log-format=json", **settings)
    headers = {"x-workflow-token": token, "traceparent": f"00-{TRACE}-{CALLER}-01"}
    urllib.request.urlopen(urllib.request.Request(f"{url}/api/v1/jobs/j/runs", b"{}", headers))

    def spans():
        scopes = [
            scope
            for export in exports
            for part in export.resource_spans
            for scope in part.scope_spans
        ]
        return {span.name: span for scope in scopes for span in scope.spans}

    eventually(lambda: len(spans()) == 6)
    parent = CALLER
    for name in ["run j", "step call", "tools/call run_inner", "run inner", "step a", "chat m"]:
        span = spans()[name]
        assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, parent)
        parent = span.span_id.hex()

    metrics = urllib.request.urlopen(f"{url}/metrics").read().decode()
    samples = {
        sample.name: sample
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    ended = samples["ratchetflow_run_duration_seconds_count"]
    assert (ended.value, ended.labels["status"]) == (1, "succeeded")
    log = Path("server.log").read_text()
    assert json.loads(log.splitlines()[-1])["status"] == "succeeded"
    assert all(json.loads(line) for line in log.splitlines())
    assert "private" not in f"{exports}{metrics}{log}"
