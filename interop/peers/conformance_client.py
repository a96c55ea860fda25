"""The client that the conformance suite drives: `ratchetflow mcp …`, with a scripted person."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT: dict[str, Any] = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
LOGIN_LIMIT = 3
# A form that turns the first answer down gets the second.
ANSWERS = '{}\n{"confirmed": true}\n' * 8


def declare_server(url: str) -> dict[str, Any]:
    server: dict[str, Any] = {"name": "s", "endpoint": url}
    if SCENARIO.startswith("auth/client-credentials"):
        server["auth"] = {"type": "client_credentials"}
    elif SCENARIO.startswith("auth/"):
        document = "https://conformance-test.local/client-metadata.json"
        server["auth"] = {"type": "oauth", "client_metadata_url": document}
    if "client_secret" in CONTEXT:
        os.environ["CLIENT_SECRET"] = CONTEXT["client_secret"]
        server["auth"] |= {"client_id": CONTEXT["client_id"], "client_secret_env": "CLIENT_SECRET"}
    return server


def log_in() -> None:
    command = ["ratchetflow", "mcp", "login", "pipeline.yml", "s", "--no-browser"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True
    ) as login:
        for line in login.stderr or []:
            print(line, end="", file=sys.stderr)
            if line.strip().startswith("http"):
                urllib.request.urlopen(line.strip()).close()


def mcp(command: str, *arguments: str) -> Any:
    for logins in range(LOGIN_LIMIT):
        if logins:
            log_in()
        line = ["ratchetflow", "mcp", command, "pipeline.yml", "s", *arguments, "--json"]
        done = subprocess.run(line, input=ANSWERS, stdout=subprocess.PIPE, text=True, check=False)
        if "LOGIN_REQUIRED" not in done.stdout:
            return json.loads(done.stdout) if done.returncode == 0 else []
    return []


def sample(schema: dict[str, Any]) -> dict[str, Any]:
    values = {"number": 2, "integer": 2, "boolean": True}
    required = schema.get("required", [])
    return {name: values.get(schema["properties"][name].get("type"), "x") for name in required}


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["XDG_CONFIG_HOME"] = folder
    Path("pipeline.yml").write_text(json.dumps({"mcp_servers": [declare_server(sys.argv[-1])]}))
    listed = [{"name": t["name"], "arguments": sample(t["input_schema"])} for t in mcp("tools")]
    for call in CONTEXT.get("toolCalls", listed):
        # One scenario passes null where its own schema forbids it, and takes "left out" as the same.
        given = {name: value for name, value in call["arguments"].items() if value is not None}
        mcp("call", call["name"], json.dumps(given))
