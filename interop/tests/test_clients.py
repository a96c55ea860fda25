"""Real clients take a served job through its wait, on the configurations that we print."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import PEERS, eventually, ratchetflow, run

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PYTHON = ("python", PEERS / "python_client.py")
TYPESCRIPT = ("node", PEERS / "typescript_client.ts")


def configuration(refund, client):
    return json.loads(refund[1]["clients"][client])["mcpServers"]["ratchetflow-refund"]


def check(seen):
    assert seen["tools"] == ["run_refund", "get_run", "resume_run"]
    assert seen["prompts"] == ["Refund 250 to Example Stores Ltd?"]
    assert seen["run"]["final_state"]["amount"] == 250
    assert seen["refused"]["error"]["code"] == "RUN_NOT_WAITING"


@pytest.mark.parametrize(
    ("client", "mode", "revision"),
    [
        (PYTHON, "legacy", LEGACY),
        (PYTHON, "auto", MODERN),
        (PYTHON, "form", MODERN),
        (TYPESCRIPT, "v1", LEGACY),
        (TYPESCRIPT, "legacy", LEGACY),
        (TYPESCRIPT, "auto", MODERN),
        (TYPESCRIPT, "form", MODERN),
    ],
)
def test_an_official_client(refund, client, mode, revision):
    seen = json.loads(run(*client, json.dumps(configuration(refund, "Cursor")), mode))
    assert seen["revision"] == revision
    check(seen)


@pytest.mark.parametrize(("mode", "extra"), [("v1", []), ("form", ["--protocol", "auto"])])
def test_mcp_remote(refund, mode, extra):
    bridge = configuration(refund, "Claude Desktop")
    # The pinned copy stands in for the one that npx would fetch.
    assert [bridge["command"], bridge["args"].pop(0)] == ["npx", "-y"]
    bridge["command"] = bridge["args"].pop(0)
    bridge["args"] += extra
    bridge["env"]["MCP_REMOTE_CONFIG_DIR"] = str(Path("bridge").resolve())
    check(json.loads(run(*TYPESCRIPT, json.dumps(bridge), mode)))


def inspector(refund, tool, arguments):
    *_, url, flag, header = shlex.split(refund[1]["clients"]["Claude Code"])
    call = [
        "--method",
        "tools/call",
        "--tool-name",
        tool,
        "--tool-args-json",
        json.dumps(arguments),
    ]
    return [
        "mcp-inspector",
        "--cli",
        url,
        "--format",
        "json",
        "--stored-auth-only",
        flag,
        header,
        *call,
    ]


def test_inspector(refund):
    def call(*request):
        return json.loads(run(*inspector(refund, *request)))["result"]["structuredContent"]

    waiting = call("run_refund", {"amount": 250})
    ended = call("resume_run", {"run_id": waiting["run_id"], "response": True})
    assert ended["final_state"]["amount"] == 250


def test_inspector_follows_a_task_while_finance_decides(refund):
    file = Path("refund.yml")
    file.write_text(
        file.read_text().replace("- approval:", "- approval:\n      approvers: [finance]")
    )
    ratchetflow("publish", file=file)
    eventually(
        lambda: (
            "approvers"
            in json.loads(run(*inspector(refund, "run_refund", {"amount": 101})))["result"][
                "structuredContent"
            ]["waiting"]
        )
    )
    command = [*inspector(refund, "run_refund", {"amount": 250}), "--protocol-era", "modern"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE) as polling:
        (wait,) = eventually(
            lambda: [wait for wait in ratchetflow("inbox", file=file) if "250" in wait["prompt"]]
        )
        ratchetflow("answer", wait["run_id"], "true", file=file)
        result = json.loads(polling.stdout.read())["result"]
    assert result["structuredContent"]["final_state"]["amount"] == 250
