"""The load, and the people who attend to it."""

import http.client
import itertools
import json
import math
import random
import threading
import time
from typing import Any

from product import Node, command, runs
from world import World


class Trial:
    def __init__(self, world: World, nodes: list[Node]) -> None:
        self.world, self.nodes = world, nodes
        self.token = command("token", "create", "pipeline.yml", "--job=mixed")["token"]
        self.numbers = itertools.count()
        self.acknowledged: dict[str, int] = {}
        self.approved: set[int] = set()
        self.uncertain = 0
        self.retried: set[str] = set()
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
            body = {"input": payload(number), "mode": random.choice(["sync", "async"])}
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
            key = wait["details"]["arguments"]["key"]
            decision = "done" if key in self.world.ledger else "retry"
            if decision == "retry":
                self.retried.add(key)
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

    def resume_runs(self) -> None:
        while self.is_attended:
            for run in filter(needs_resume, runs("mixed", "--status=failed") or []):
                command("run", "pipeline.yml", "--resume", run["run_id"])
            time.sleep(0.5)

    def work_left(self) -> float:
        """The unfinished runs and unwritten items. Infinite while the state cannot be reached."""
        left = sum(f"item {item}" not in self.world.ledger for item in range(self.world.items))
        for job in ("mixed", "triggered"):
            listed = runs(job)
            if listed is None:
                return math.inf
            left += sum(map(is_unfinished, listed))
        return left


def payload(number: int) -> dict[str, Any]:
    """Which parts of the job this run takes. Some runs take several."""
    return {
        "n": number,
        "is_gated": number % 4 == 0,
        "is_attempted": number % 3 == 2,
        "is_resumed": number % 7 == 1,
    }


def needs_resume(run: dict[str, Any]) -> bool:
    is_declined = run["status"] == "failed" and run["error"]["code"] == "TOOL_ERROR"
    return is_declined and not run["resumed_as"]


def is_unfinished(run: dict[str, Any]) -> bool:
    return run["status"] in ("running", "waiting") or needs_resume(run)
