"""Kills the real server under a mixed load, and judges by the other side's own ledger.

chaos.py --kills 1000             one server on SQLite
chaos.py --kills 30 --nodes 3     on PostgreSQL, with a paused node and a database crash as well
chaos.py --soak 600               no faults, and the server's resources each minute
"""

import argparse
import http.client
import itertools
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from postgres import Postgres, free_port
from world import World

WRITES = ("left", "right", "agent", "last")
LEASE_SECONDS = 10


def command(*words: str) -> Any:
    """What a command prints as JSON, or None."""
    done = subprocess.run(
        ["ratchetflow", *words, "--json"], capture_output=True, text=True, timeout=120, check=False
    )
    return json.loads(done.stdout or "null")


class Node:
    def __init__(self, *args: str) -> None:
        self.port, self.args = free_port(), args
        self.start()

    def start(self) -> None:
        listen = [
            f"--listen=127.0.0.1:{self.port}",
            "--trigger-rate-limit=0",
            "--sync-wait-max=0.3",
        ]
        with open("server.log", "a") as log:
            self.process = subprocess.Popen(
                ["ratchetflow", "serve", *self.args, *listen], stderr=log
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Trial:
    def __init__(self, world: World, nodes: list[Node]) -> None:
        self.world, self.nodes = world, nodes
        self.token = command("token", "create", "pipeline.yml", "--job=mixed")["token"]
        self.numbers = itertools.count()
        self.acknowledged: dict[str, int] = {}
        self.approved: set[int] = set()
        self.uncertain = 0
        self.is_loaded = self.is_attended = True
        # Nobody can know what a paused process is about to send, so nothing is settled meanwhile.
        self.settling = threading.Lock()

    def request(self, method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPConnection(
            "127.0.0.1", random.choice(self.nodes).port, timeout=2
        )
        try:
            connection.request(
                method, f"/api/v1{path}", json.dumps(body or {}), {"x-workflow-token": self.token}
            )
            return json.load(connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException):
            return {}
        finally:
            connection.close()

    def start_runs(self) -> None:
        while self.is_loaded:
            number = next(self.numbers)
            body = {
                "input": {"n": number, "is_gated": is_gated(number)},
                "mode": random.choice(["sync", "async"]),
            }
            if run_id := self.request("POST", "/jobs/mixed/runs", body).get("run_id"):
                self.acknowledged[run_id] = number
            time.sleep(0.1)

    def feed_trigger(self) -> None:
        while self.is_loaded:
            # What the first poll finds is backlog.
            self.world.items += "item 0" in self.world.ledger
            time.sleep(0.5)

    def attend(self) -> None:
        """Answers as a person would who looks into the ledger."""
        while self.is_attended:
            with self.settling:
                waits = command("inbox", "pipeline.yml")
                time.sleep(0.2)
                for wait in waits if isinstance(waits, list) else []:
                    self.answer(wait)

    def answer(self, wait: dict[str, Any]) -> None:
        if wait["kind"] == "uncertain":
            self.uncertain += 1
            decision = (
                "done" if wait["details"]["arguments"]["key"] in self.world.ledger else "retry"
            )
            command(
                "answer", "pipeline.yml", wait["run_id"], decision, "--wait-id", wait["wait_id"]
            )
            return
        number = int(wait["prompt"])
        if number % 3:
            self.approved.add(number)
        self.request(
            "POST",
            f"/runs/{wait['run_id']}/resume",
            {"response": bool(number % 3), "wait_id": wait["wait_id"]},
        )

    def is_quiet(self) -> bool:
        unfinished = [
            command("runs", "pipeline.yml", f"--status={status}", "--job", job)
            for job in ("mixed", "triggered")
            for status in ("running", "waiting")
        ]
        return not any(unfinished) and f"item {self.world.items - 1}" in self.world.ledger

    def faults(self, is_pruned: bool) -> list[str]:
        ledger = self.world.ledger.copy()
        found = [f"sent {count} times: {key}" for key, count in ledger.items() if count > 1]
        found += [
            f"trigger missed: {item}"
            for item in range(self.world.items)
            if f"item {item}" not in ledger
        ]
        ended = {
            run["run_id"]: run
            for run in command("runs", "pipeline.yml", "--job=mixed", "--limit=9999999")
        }
        for number in range(next(self.numbers)):
            if is_gated(number) and number not in self.approved and f"{number} last" in ledger:
                found.append(f"approval skipped: {number}")
        for run_id, number in self.acknowledged.items():
            is_rejected = is_gated(number) and number not in self.approved
            missing = [
                write
                for write in WRITES[: 3 if is_rejected else 4]
                if f"{number} {write}" not in ledger
            ]
            status = ended.get(run_id, {}).get("status")
            if missing or status not in (
                "failed" if is_rejected else "succeeded",
                None if is_pruned else "",
            ):
                found.append(
                    f"run {run_id} is {status or 'lost'}, without {missing}: {ended.get(run_id, {}).get('error')}"
                )
        return found


def is_gated(number: int) -> bool:
    return number % 4 == 0


def kill_at_random(trial: Trial, kills: int, database: Postgres | None) -> None:
    for kill in range(kills):
        time.sleep(random.uniform(0.5, 1.5) if database else random.uniform(0.02, 0.5))
        node = random.choice(trial.nodes)
        node.kill()
        node.start()
        if database and kill == kills // 3:
            time.sleep(1)
            with trial.settling:
                node.process.send_signal(signal.SIGSTOP)
                time.sleep(LEASE_SECONDS + 3)
                node.process.send_signal(signal.SIGCONT)
                time.sleep(2)
        if database and kill == 2 * kills // 3:
            time.sleep(1)
            database.crash()
            time.sleep(2)
            database.start()


def soak(node: Node, seconds: int) -> None:
    print("seconds  RSS MiB  descriptors  threads  children  state MiB  in use")
    process = Path(f"/proc/{node.process.pid}")
    for elapsed in range(60, seconds + 1, 60):
        time.sleep(60)
        resident = (
            int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        )
        threads = list((process / "task").iterdir())
        children = sum(len((thread / "children").read_text().split()) for thread in threads)
        with closing(sqlite3.connect(".ratchetflow/state.db")) as database:
            page, pages, free = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_size", "page_count", "freelist_count")
            )
        state, used = pages * page / 2**20, (pages - free) * page / 2**20
        descriptors = len(os.listdir(process / "fd"))
        print(
            f"{elapsed:7} {resident:8.1f} {descriptors:12} {len(threads):8} {children:9}",
            f"{state:10.1f} {used:7.1f}",
            flush=True,
        )


def wait_until(holds: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.5)


def main(cleanup: ExitStack) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for flag, default in [("--kills", 0), ("--nodes", 1), ("--soak", 0)]:
        parser.add_argument(flag, type=int, default=default)
    args, world = parser.parse_args(), World()
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    shutil.copy(Path(__file__).with_name("pipeline.yml"), folder)
    os.chdir(folder)
    database = cleanup.enter_context(Postgres()) if args.nodes > 1 else None
    os.environ |= {"WORLD": world.url, "TMPDIR": folder} | (
        {"RATCHETFLOW_STATE": database.url} if database else {}
    )
    if database:
        command("deploy", "pipeline.yml")
    files = [] if database else ["pipeline.yml"]
    nodes = [Node(*files, f"--keep-runs={'30s' if args.soak else '1d'}") for _ in range(args.nodes)]
    for node in nodes:
        cleanup.callback(node.kill)

    trial = Trial(world, nodes)
    for work in [trial.attend, trial.feed_trigger, *[trial.start_runs] * 4]:
        threading.Thread(target=work, daemon=True).start()
    kill_at_random(trial, args.kills, database)
    if args.soak:
        soak(nodes[0], args.soak)
    trial.is_loaded = False
    time.sleep(1)
    wait_until(trial.is_quiet, 180)
    trial.is_attended = False
    faults = trial.faults(is_pruned=args.soak > 0) + ["no run was acknowledged"] * (
        not trial.acknowledged
    )
    faults += [line for line in Path("server.log").read_text().splitlines() if "panicked" in line]
    counts = {
        "kills": args.kills,
        "acknowledged runs": len(trial.acknowledged),
        "writes": len(world.ledger),
        "uncertain": trial.uncertain,
        "triggers": world.items,
        "faults": len(faults),
    }
    print(*faults[:20], json.dumps(counts), sep="\n")
    return int(bool(faults))


with ExitStack() as stack:
    sys.exit(main(stack))
