"""The official conformance suite."""

import subprocess

import pytest
from conftest import PEERS


@pytest.mark.parametrize(("revision", "required"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_every_required_client_scenario_passes(revision, required):
    driver = f"python {PEERS}/conformance_client.py"
    suite = ["conformance", "client", "--command", driver, "--requirements", revision]
    done = subprocess.run(
        [*suite, "--timeout", "120000"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:]
    scored = done.stdout.partition("Not scored")
    assert scored[0].count("✓") - scored[2].count("✓") == required
