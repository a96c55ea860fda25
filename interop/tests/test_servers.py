"""Real servers can be pinned, compared and called."""

import json
from pathlib import Path

import pytest
from conftest import PEERS, free_port, ratchetflow, run, write_pipeline


@pytest.fixture
def servers(start, tmp_path):
    def over_http(*command):
        port = free_port()
        start(*(str(word).format(port) for word in command), port=port, PORT=str(port))
        return {"endpoint": f"http://127.0.0.1:{port}/mcp"}

    def git():
        run("git", "init", "-q", "repo")
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        run("git", "-C", "repo", *author, "commit", "--allow-empty", "-m", "First commit")
        return {"command": "mcp-server-git", "args": ["--repository", "repo"]}

    Path("note.txt").write_text("héllo from a file")
    memory = {"MEMORY_FILE_PATH": str(tmp_path / "memory.json")}
    return {
        "everything": lambda: {"command": "mcp-server-everything", "args": ["stdio"]},
        "everything-http": lambda: over_http("mcp-server-everything", "streamableHttp"),
        "filesystem": lambda: {"command": "mcp-server-filesystem", "args": [str(tmp_path)]},
        "memory": lambda: {"command": "mcp-server-memory", "env": memory},
        "git": git,
        "time": lambda: {"command": "mcp-server-time", "args": ["--local-timezone", "UTC"]},
        "sdk": lambda: {"command": "python", "args": [str(PEERS / "sdk_server.py")]},
        "sdk-http": lambda: over_http("python", PEERS / "sdk_server.py", "{}"),
        "fastmcp-http": lambda: over_http("python", PEERS / "fastmcp_server.py", "{}"),
    }


CALLS = {
    "everything": ("get-structured-content", {"location": "Chicago"}, "temperature"),
    "everything-http": ("echo", {"message": "ping"}, "Echo: ping"),
    "filesystem": ("read_text_file", {"path": "note.txt"}, "héllo from a file"),
    "memory": ("read_graph", {}, '"entities": []'),
    "git": ("git_log", {"repo_path": "repo"}, "First commit"),
    "time": ("get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
    "sdk": ("lookup", {"reference": "r", "serial": 2**53 + 1}, str(2**53 + 1)),
    "sdk-http": ("lookup", {"reference": "r"}, "open:r"),
    "fastmcp-http": ("add", {"a": 2, "b": 3}, '{"result": 5}'),
}


@pytest.mark.parametrize("name", CALLS)
def test_pin_diff_call_and_run(servers, name):
    tool, arguments, expected = CALLS[name]
    server = {"name": "s", "catalog": "s.yaml", **servers[name]()}
    write_pipeline(
        [server], [{"mcp": "s", "tool": tool, "arguments": arguments, "writes": "allow"}]
    )
    ratchetflow("mcp pin", "s")
    assert ratchetflow("mcp diff") == []
    called = ratchetflow("mcp call", "s", tool, json.dumps(arguments), "--allow-writes")["result"]
    for result in (called, ratchetflow("run")["final_state"]):
        assert expected in json.dumps(result, ensure_ascii=False)


def test_one_job_reads_through_three_servers_of_both_eras(servers):
    declared = [{"name": name, **servers[name]()} for name in ("filesystem", "git", "sdk-http")]
    declared[1]["protocol"] = "2025-11-25"
    declared[2]["protocol"] = "2026-07-28"
    reference = '{{ .steps.file.result.content }}/{{ .steps.log.result | contains "First" }}'
    plan = [
        {
            "name": "file",
            "mcp": "filesystem",
            "tool": "read_text_file",
            "arguments": {"path": "note.txt"},
        },
        {"name": "log", "mcp": "git", "tool": "git_log", "arguments": {"repo_path": "repo"}},
        {"mcp": "sdk-http", "tool": "lookup", "arguments": {"reference": reference}},
    ]
    write_pipeline(declared, plan)
    assert ratchetflow("run")["final_state"]["status"] == "open:héllo from a file/true"


@pytest.mark.parametrize("name", ["everything", "everything-http"])
def test_a_legacy_servers_question_is_answered(servers, name):
    write_pipeline([{"name": "s", **servers[name]()}])
    call = ["ratchetflow", "mcp", "call", "pipeline.yml", "s", "trigger-elicitation-request"]
    assert "Name: Tester" in run(*call, input='{"name": "Tester"}\n')


def test_a_private_authority_is_trusted_only_when_named(start):
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    run(*new, "-subj", "/CN=test authority", "-keyout", "ca.key", "-out", "ca.pem")
    run(*new, "-subj", "/CN=server", "-keyout", "key.pem", "-out", "cert.pem", "-CA", "ca.pem",
        "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1",
        "-addext", "basicConstraints=CA:FALSE")  # fmt: skip
    port = free_port()
    start("python", PEERS / "fastmcp_server.py", port, "cert.pem", "key.pem", port=port)
    server = {"name": "s", "endpoint": f"https://127.0.0.1:{port}/mcp"}
    write_pipeline([server])
    assert "certificate" in ratchetflow("mcp tools", "s", exits=2)["error"]["message"]
    write_pipeline([server | {"ca_file": "ca.pem"}])
    assert ratchetflow("mcp tools", "s")[0]["name"] == "add"
