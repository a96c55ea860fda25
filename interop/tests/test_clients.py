"""Real clients take a served job through its wait."""

import json

import pytest
from conftest import PEERS, run

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PYTHON = ("python", PEERS / "python_client.py")
TYPESCRIPT = ("node", PEERS / "typescript_client.ts")


@pytest.mark.parametrize(
    ("client", "mode", "revision"),
    [
        (PYTHON, "legacy", LEGACY),
        (PYTHON, "auto", MODERN),
        (TYPESCRIPT, "v1", LEGACY),
        (TYPESCRIPT, "legacy", LEGACY),
        (TYPESCRIPT, "auto", MODERN),
    ],
)
def test_an_official_client_starts_and_resumes_a_run(refund, client, mode, revision):
    seen = json.loads(run(*client, *refund, mode))
    assert seen["revision"] == revision
    assert seen["tools"] == ["run_refund", "get_run", "resume_run"]
    assert seen["started"]["status"] == "waiting"
    assert seen["started"]["waiting"]["prompt"].startswith("Refund 250")
    assert seen["ended"]["final_state"]["amount"] == 250
    assert seen["refused"]["error"]["code"] == "RUN_NOT_WAITING"
