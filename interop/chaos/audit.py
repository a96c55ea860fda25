"""Judges a trial by the other side's ledger."""

from typing import Any

from product import runs
from trial import Trial, payload


class Audit:
    def __init__(self, trial: Trial, is_pruned: bool) -> None:
        self.trial, self.is_pruned = trial, is_pruned
        self.ledger = trial.world.ledger.copy()
        self.runs = {run["run_id"]: run for run in runs("mixed") or []}

    def faults(self) -> list[str]:
        found = [f"sent {count} times: {key}" for key, count in self.ledger.items() if count > 1]
        found += [
            f"trigger missed: {item}"
            for item in range(self.trial.world.items)
            if f"item {item}" not in self.ledger
        ]
        found += [
            f"approval skipped: {number}"
            for number in range(next(self.trial.numbers))
            if self.is_rejected(number) and f"{number} last" in self.ledger
        ]
        for run_id, number in self.trial.acknowledged.items():
            found += self.faults_of_run(run_id, number)
        if not self.trial.acknowledged:
            found.append("no run was acknowledged")
        return found

    def faults_of_run(self, run_id: str, number: int) -> list[str]:
        missing = [write for write in self.writes(number) if f"{number} {write}" not in self.ledger]
        run = self.last_of_lineage(run_id)
        expected = "failed" if self.is_rejected(number) else "succeeded"
        has_ended_well = run["status"] == expected if run else self.is_pruned
        if has_ended_well and not missing:
            return []
        return [
            f"run {run_id} is {run.get('status', 'lost')}, without {missing}: {run.get('error')}"
        ]

    def writes(self, number: int) -> list[str]:
        """Those that the run must have made."""
        writes = ["left", "right", "agent"]
        if payload(number)["is_attempted"]:
            writes += ["kept", "attempted"]
        if payload(number)["is_resumed"]:
            writes.append("resumed")
        if not self.is_rejected(number):
            writes.append("last")
        return writes

    def is_rejected(self, number: int) -> bool:
        return payload(number)["is_gated"] and number not in self.trial.approved

    def last_of_lineage(self, run_id: str) -> dict[str, Any]:
        run = self.runs.get(run_id, {})
        return self.last_of_lineage(run["resumed_as"]) if run.get("resumed_as") else run

    def recoveries(self, write: str) -> int:
        """How many such writes were declined, and then made without a person's `retry`."""
        recovered = (self.trial.world.declined & self.ledger.keys()) - self.trial.retried
        return sum(key.endswith(f" {write}") for key in recovered)
