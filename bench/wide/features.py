"""Each feature at a usual size and at ten times it. A function returns milliseconds."""

import json
import subprocess
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import cli, downstream, process, publish, scratch, serve, timed, tool_call, write

FEATURES: list[tuple[str, int, Callable[[int], float]]] = []
LOOKUP = {"mcp": "s", "tool": "lookup", "arguments": {"reference": "Ω-{{ .metadata.run_id }}"}}
CELLS = {"across": [{"var": "n", "from": {"pointer": "/payload/list"}}], "max_in_flight": 16}


def feature(label: str, size: int) -> Callable[[Callable[[int], float]], None]:
    return lambda measure: FEATURES.append((label, size, measure))


def run(payload: object = None, times: int = 3) -> float:
    return timed(lambda: cli("run", "p.yml", "--input=-", stdin=json.dumps(payload or {})), times)


def records(count: int) -> dict[str, Any]:
    return {"list": [{"id": 2**60 + n, "note": f"Grüße, 注文 {n}"} for n in range(count)]}


def echo() -> None:
    Path("p.yml").write_text("jobs: [{name: j, output: {pointer: /payload}}]")


@feature("`validate`: steps", 1000)
def _(size: int) -> float:
    steps = [
        LOOKUP | {"name": f"s{n}", "when": {"pointer": "/payload/go", "equals": n}}
        for n in range(size)
    ]
    write(steps, mcp_servers=[{"name": "s", "endpoint": "https://records.example"}])
    return timed(lambda: cli("validate", "p.yml", "--syntax-only"), 3)


@feature("`validate`: the refund example, and ten of it", 1)
def _(size: int) -> float:
    cli("init")
    head, job = Path("refund.yml").read_text().split("jobs:\n")
    Path("p.yml").write_text(
        head + "jobs:\n" + "".join(job.replace("name: refund", f"name: r{n}") for n in range(size))
    )
    return timed(lambda: cli("validate", "p.yml"), 9)


@feature("`validate`: a project's flows", 10)
def _(size: int) -> float:
    flows = {
        f"f{n}": {"transition": {"flow": f"f{n + 1}"} if n + 1 < size else {"outcome": "completed"}}
        for n in range(size)
    }
    for flow in flows:
        Path(f"config/w/{flow}").mkdir(parents=True)
        Path(f"config/w/{flow}/flow.yaml").write_text("steps: [a]")
        Path(f"config/w/{flow}/a.step.yaml").write_text("{type: handler, handler: h}")
    Path("config/w/workflow.yaml").write_text(json.dumps({"start": "f0", "flows": flows}))
    Path("config/settings.yaml").touch()
    return timed(lambda: cli("validate"), 3)


@feature("`run`: `mcp` steps", 100)
def _(size: int) -> float:
    with downstream() as server:
        write([LOOKUP] * size, mcp_servers=[server])
        return run()


@feature("`run`: `mcp` cells", 1000)
def _(size: int) -> float:
    with downstream() as server:
        write([LOOKUP | CELLS], mcp_servers=[server])
        return run(records(size))


@feature("`run`: tasks that run `true`", 100)
def _(size: int) -> float:
    write([{"task": "t", "run": "true"}] * size)
    return run()


@feature("for comparison, bare `sh -c true`", 100)
def _(size: int) -> float:
    return timed(
        lambda: [subprocess.run(["/bin/sh", "-c", "true"], check=True) for _ in range(size)], 3
    )


@feature("`run`: MiB of an artifact, saved and restored", 102)
def _(size: int) -> float:
    write(
        [
            {"task": "a", "outputs": ["box"], "run": f"head -c {size}M /dev/zero > box/f"},
            {"task": "b", "inputs": ["box"], "run": "true"},
        ]
    )
    return run(times=1)


@feature("`poll`: versions in a check", 10_000)
def _(size: int) -> float:
    Path("versions").write_text(json.dumps([{"id": str(n)} for n in range(size)]))
    kind = {"name": "k", "config": {"check": f"cat {Path.cwd()}/versions", "in": "true"}}
    write(
        [{"get": "r", "trigger": True, "version": "every"}],
        resource_types=[kind],
        resources=[{"name": "r", "type": "k"}],
    )
    return timed(lambda: cli("poll", "p.yml"))


@feature("`run`: an agent's turns, each with a tool call", 20)
def _(size: int) -> float:
    class Model(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            turn = self.rfile.read(int(self.headers["content-length"])).count(b"tool_call_id")
            call = {
                "id": "c",
                "function": {"name": "s__lookup", "arguments": f'{{"reference": "{turn}"}}'},
            }
            body = json.dumps(
                {
                    "choices": [
                        {"message": {"tool_calls": [call]} if turn < size else {"content": "done"}}
                    ]
                }
            )
            self.wfile.write(
                f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\ncontent-type: application/json\r\n\r\n{body}".encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model, downstream() as server:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        source = {"model": "m", "endpoint": f"http://127.0.0.1:{model.server_port}"}
        write(
            [{"agent": "a", "prompt": "Go."}],
            mcp_servers=[server],
            agents=[{"name": "a", "source": source, "max_turns": 0, "tools": [{"mcp": "s"}]}],
        )
        took = run()
        model.shutdown()
    transcript = cli(
        "runs", "p.yml", json.loads(cli("runs", "p.yml", "--json"))[0]["run_id"], "--json"
    )
    print(f"  the transcript of {size} turns has {len(transcript) // 1024} KiB")
    return took


@feature("`test`: offline cases", 100)
def _(size: int) -> float:
    cli("init")
    tools = {
        "get_order": {"result": {"final_state": {"customer": "Ada"}}},
        "refund": {"result": {"final_state": {"refund_id": "R"}}},
    }
    cases = [
        {
            "name": f"c{n}",
            "input": {"amount": 200 + n},
            "tools": {"shop": tools},
            "answers": [{"response": True}],
        }
        for n in range(size)
    ]
    Path("cases.json").write_text(json.dumps({"cases": cases}))
    return timed(lambda: cli("test", "refund.yml", "--cases=cases.json"), 3)


@feature("MCP over HTTP: records in the input", 1000)
def _(size: int) -> float:
    echo()
    call = tool_call("run_j", records(size))
    with serve(publish()) as server:
        return timed(lambda: server.send("POST", "/mcp", call), 9)


@feature("REST: records in the input", 1000)
def _(size: int) -> float:
    echo()
    body = json.dumps({"input": records(size)})
    with serve(publish()) as server:
        return timed(lambda: server.send("POST", "/api/v1/jobs/j/runs", body), 9)


@feature("MCP over stdio: calls, one after another", 100)
def _(size: int) -> float:
    echo()
    with process(
        "ratchetflow", "serve", "p.yml", "--stdio", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:

        def ask(line: str) -> None:
            assert server.stdin and server.stdout
            print(line, file=server.stdin, flush=True)
            assert '"result"' in server.stdout.readline()

        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "b", "version": "1"},
        }
        ask(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
        return timed(lambda: ask(tool_call("run_j", {"n": 1})), size) * size


@feature("REST: one answer among open waits of a run", 100)
def _(size: int) -> float:
    write(
        [{"approval": {"message": "Is {{ .vars.n.id }} right?"}} | CELLS | {"max_in_flight": size}]
    )
    with serve(publish()) as server:
        started = server.rest("/jobs/j/runs", {"input": records(size)})
        waits = iter(started["waits"])
        return timed(
            lambda: server.rest(
                f"/runs/{started['run_id']}/resume",
                {"response": True, "wait_id": next(waits)["wait_id"]},
            ),
            5,
        )


@feature("studio: the page of a run of cells", 1000)
def _(size: int) -> float:
    with downstream() as entry:
        write([LOOKUP | CELLS], mcp_servers=[entry])
        with serve(publish()) as server:
            server.sign_in()
            run_id = server.rest("/jobs/j/runs", {"input": records(size)})["run_id"]
            return timed(lambda: server.send("GET", f"/runs/{run_id}"), 5)


def measure(only: str) -> None:
    print("| Interface and work | Size | ms | At ten times | Ratio |\n|---|--:|--:|--:|--:|")
    for label, size, work in [entry for entry in FEATURES if only in entry[0]]:
        times = []
        for factor in (1, 10):
            with scratch():
                times.append(work(size * factor))
        print(
            f"| {label} | {size:,} | {times[0]:.1f} | {times[1]:.0f} | {times[1] / times[0]:.1f} |",
            flush=True,
        )
