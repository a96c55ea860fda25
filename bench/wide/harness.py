"""What the measurements share: a scratch folder, the command, a server and a downstream."""

import http.client
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from postgres import free_port

CACHE = Path(os.environ.get("BENCH_CACHE", Path.home() / ".cache/workflow-bench"))
RIG = str(CACHE / "target/release/rig")


@contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, chdir(folder):
        yield


def write(plan: list[Any], **top: Any) -> None:
    Path("p.yml").write_text(json.dumps({"jobs": [{"name": "j", "plan": plan}], **top}, indent=1))


def cli(*words: str, stdin: str = "") -> str:
    done = subprocess.run(
        ["ratchetflow", *words], input=stdin, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout.strip()


def timed(work: Callable[[], object], times: int = 1) -> float:
    """The median, in milliseconds."""
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


@contextmanager
def process(*command: str, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, text=True, **options) as running:
        try:
            yield running
        finally:
            running.kill()


@contextmanager
def downstream(*flags: str) -> Iterator[dict[str, Any]]:
    """Yields its entry for `mcp_servers`."""
    port = free_port()
    with process(RIG, "downstream", "--port", str(port), *flags):
        time.sleep(0.1)
        yield {"name": "s", "endpoint": f"http://127.0.0.1:{port}/mcp", "concurrency": 64}


class Server:
    def __init__(self, running: "subprocess.Popen[str]", token: str) -> None:
        assert running.stderr
        self.url, self.pid = running.stderr.readline().split()[-1], running.pid
        self.connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        self.headers = {
            "x-workflow-token": token,
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
        }

    def send(self, method: str, path: str, body: str | None = None) -> str:
        self.connection.request(method, path, body and body.encode(), self.headers)
        reply = self.connection.getresponse()
        text = reply.read().decode()
        if (
            reply.status >= 400
            or '"isError":true' in text
            or path != "/sign-in"
            and reply.status == 303
        ):
            raise RuntimeError(f"{path}: {reply.status} {text[:500]}")
        if cookie := reply.getheader("set-cookie"):
            self.headers["cookie"] = cookie.split(";")[0]
        return text

    def rest(self, path: str, body: object) -> Any:
        return json.loads(self.send("POST", f"/api/v1{path}", json.dumps(body)))

    def tool(self, name: str, arguments: object) -> Any:
        return json.loads(self.send("POST", "/mcp", tool_call(name, arguments)))["result"][
            "structuredContent"
        ]

    def sign_in(self) -> None:
        cli("user", "add", "p.yml", "ada", "--role=admin", stdin="long enough")
        csrf = self.send("GET", "/sign-in").split('name="csrf" value="')[1].split('"')[0]
        self.send(
            "POST", "/sign-in", urlencode({"csrf": csrf, "name": "ada", "password": "long enough"})
        )

    def peak_mib(self) -> float:
        return (
            int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        )


def tool_call(name: str, arguments: object) -> str:
    return json.dumps(
        {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
    )


def publish() -> str:
    cli("publish", "p.yml")
    return cli("token", "create", "p.yml")


@contextmanager
def serve(token: str) -> Iterator[Server]:
    with process(
        "ratchetflow",
        "serve",
        "p.yml",
        "--listen=127.0.0.1:0",
        "--trigger-rate-limit=0",
        stderr=subprocess.PIPE,
    ) as running:
        yield Server(running, token)
