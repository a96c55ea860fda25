"""The official conformance suite."""

import shutil
import subprocess

import pytest
from conftest import PEERS, ROOT, free_port, ratchetflow, run


@pytest.mark.parametrize(("revision", "required"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_every_required_client_scenario_passes(revision, required):
    def suite(*which):
        command = ["conformance", "client", "--command", f"python {PEERS}/conformance_client.py"]
        return subprocess.run(
            [*command, *which, "--timeout", "120000"], capture_output=True, text=True, check=False
        )

    report = suite("--requirements", revision).stdout
    scored, _, unscored = report.partition("Not scored")
    passed = scored.count("✓") - unscored.count("✓")
    # This one measures a delay, which all the others running beside it can stretch.
    if "✗ sse-retry" in scored:
        passed += any(suite("--scenario", "sse-retry").returncode == 0 for _ in range(3))
    assert passed == required, report[-6000:]


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_every_server_scenario_passes_or_has_its_reason(start, serve, revision):
    shutil.copy(PEERS / "conformance_jobs.yml", "pipeline.yml")
    jobs = [f"--job={job}" for job in ratchetflow("validate")["jobs"]]
    for job in jobs:
        ratchetflow("publish", job)
    token, proxy = ratchetflow("token create", *jobs)["token"], free_port()
    port = serve("pipeline.yml", "--trigger-rate-limit=0").rpartition(":")[2]
    start("node", PEERS / "token_proxy.ts", proxy, port, token, port=proxy)
    exceptions = ROOT / "interop/tests/conformance_exceptions.yml"
    suite = ["conformance", "server", "--url", f"http://127.0.0.1:{proxy}/mcp"]
    report = run(*suite, "--requirements", revision, "--expected-failures", exceptions)
    failed = [line.split()[1].rstrip(":") for line in report.splitlines() if line.startswith("✗ ")]
    assert "✓ tools-call-simple-text" in report
    assert [name for name in failed if f"- {name}" not in exceptions.read_text()] == []
