"""A state with a million finished runs and 100,000 waiting ones, beside one with almost none."""

import sqlite3
import time
from functools import partial

from harness import Server, publish, scratch, serve, timed, write

PAGES = [
    "/",
    "/jobs/p.yml/j",
    "/jobs/p.yml/j?status=failed",
    "/jobs/p.yml/j?source=CLI",
    "/jobs/p.yml/j/api",
    "/jobs/p.yml/j/versions",
    "/jobs/p.yml/j/edit",
    "/inbox",
    "/servers",
    "/users",
]


def start(server: Server) -> str:
    return str(server.rest("/jobs/j/runs", {})["run_id"])


def multiply(run_id: str, count: int, mark: str) -> None:
    """Copies a real run's rows under new ids, which sort just before its own."""
    with sqlite3.connect(".ratchetflow/state.db") as state:
        new_id = f"printf('{int(run_id[:8], 16) - 1:08x}-0000-7000-8{mark}00-%012x', n)"
        for table, key in [("runs", "id"), ("journal", "run_id"), ("waits", "run_id")]:
            columns = [column[1] for column in state.execute(f"PRAGMA table_info({table})")]
            copied = ", ".join(
                new_id if column in ("id", "run_id") else column for column in columns
            )
            numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
            state.execute(
                f"{numbers} INSERT INTO {table} SELECT {copied} FROM numbers CROSS JOIN {table} WHERE {key} = ?",
                [run_id],
            )
    state.close()


def figures(token: str) -> dict[str, float]:
    began = time.perf_counter()
    with serve(token) as server:
        server.send("GET", "/readyz")
        found = {"start, ms": (time.perf_counter() - began) * 1000}
        runs = [start(server) for _ in range(201)]
        found["`get_run`, ms"] = timed(lambda: server.tool("get_run", {"run_id": runs[0]}), 200)
        found["`resume_run`, ms"] = timed(
            lambda: server.tool("resume_run", {"run_id": runs.pop(), "response": True}), 200
        )
        time.sleep(2)
        found["peak memory, MiB"] = server.peak_mib()
        server.sign_in()
        pages = {
            page: timed(partial(server.send, "GET", page), 21)
            for page in [*PAGES, f"/runs/{runs[0]}"]
        }
        return found | {
            "a page of history, ms": pages["/jobs/p.yml/j"],
            "the slowest page, ms": max(pages.values()),
        }


def measure() -> None:
    with scratch():
        write([{"approval": {"message": "Go on?"}}])
        token = publish()
        empty = figures(token)
        with serve(token) as server:
            finished, waiting = start(server), start(server)
            server.tool("resume_run", {"run_id": finished, "response": True})
        multiply(finished, 1_000_000, "0")
        multiply(waiting, 100_000, "1")
        full = figures(token)
    print("| | Empty | Full |\n|---|--:|--:|")
    for name in empty:
        print(f"| {name} | {empty[name]:.2f} | {full[name]:.2f} |")
