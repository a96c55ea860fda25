import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from postgres import free_port

ROOT = Path(__file__).parents[2]
PEERS = ROOT / "interop/peers"


def eventually(probe):
    deadline = time.monotonic() + 90
    while not (found := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run(*command, exits=0, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert done.returncode == exits, done.stdout + done.stderr
    return done.stdout


def ratchetflow(command, *args, file="pipeline.yml", exits=0):
    return json.loads(
        run("ratchetflow", *command.split(), file, *args, "--json", exits=exits) or "null"
    )


def write_pipeline(servers, plan=(), **job):
    jobs = [{"name": "j", "plan": list(plan), **job}] if plan else []
    Path("pipeline.yml").write_text(json.dumps({"mcp_servers": servers, "jobs": jobs}))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test has a folder of its own, and peers stay on loopback and off the network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("NODE_OPTIONS", f"--require {PEERS}/loopback.cjs")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.setenv("FASTMCP_TELEMETRY_MODE", "off")


@pytest.fixture
def start():
    """Starts a process, waits until it listens on `port`, and ends its group after the test."""
    started = []

    def start(*command, port, stderr=None, **env):
        process = subprocess.Popen(
            list(map(str, command)), env=os.environ | env, process_group=0, stderr=stderr
        )
        started.append(process)
        eventually(lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def serve(start):
    """Starts the server, and returns its address. What it prints goes to server.log."""

    def serve(*args, **env):
        port = free_port()
        with open("server.log", "a") as log:
            command = ["ratchetflow", "serve", *args, "--listen", f"127.0.0.1:{port}"]
            start(*command, port=port, stderr=log, **env)
        eventually(
            lambda: f"listening on http://127.0.0.1:{port}" in Path("server.log").read_text()
        )
        return f"http://127.0.0.1:{port}"

    return serve


@pytest.fixture
def refund(serve):
    """The refund example, published and served: its address, and all that `token create` says."""
    run("ratchetflow", "init")
    ratchetflow("publish", file="refund.yml")
    url = serve("refund.yml", "--trigger-rate-limit=0")
    return url, ratchetflow("token create", "--public-url", url, file="refund.yml")


@pytest.fixture
def web():
    """Starts an HTTP server that answers each POST with `reply(path, headers, body)` as JSON."""
    servers = []

    def web(reply):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                self.send_response(200)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply(self.path, self.headers, body)).encode())

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield web
    for server in servers:
        server.shutdown()
