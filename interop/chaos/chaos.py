"""Kills the real server under a mixed load, and judges by the other side's own ledger.

chaos.py --kills 1000             one server on SQLite
chaos.py --kills 30 --nodes 3     on PostgreSQL, with a paused node and a database crash as well
chaos.py --soak 600               no faults, and the server's resources each minute
"""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from audit import Audit
from kills import kill_at_random
from postgres import Postgres
from product import Node, command
from soak import soak
from trial import Trial
from world import World

PATIENCE_SECONDS = 120


def drain(trial: Trial) -> None:
    """Waits until no work is left, for as long as it keeps shrinking."""
    least, deadline = math.inf, time.monotonic() + PATIENCE_SECONDS
    while (left := trial.work_left()) and time.monotonic() < deadline:
        if left < least:
            least, deadline = left, time.monotonic() + PATIENCE_SECONDS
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
    for work in [trial.attend, trial.resume_runs, trial.feed_trigger, *[trial.start_runs] * 4]:
        threading.Thread(target=work, daemon=True).start()
    kill_at_random(trial, args.kills, database)
    if args.soak:
        soak(nodes[0], args.soak)
    trial.is_loaded = False
    time.sleep(1)
    drain(trial)
    trial.is_attended = False
    audit = Audit(trial, is_pruned=args.soak > 0)
    faults = audit.faults()
    faults += [line for line in Path("server.log").read_text().splitlines() if "panicked" in line]
    counts = {
        "kills": args.kills,
        "acknowledged runs": len(trial.acknowledged),
        "writes": len(world.ledger),
        "uncertain": trial.uncertain,
        "repeated attempts": audit.recoveries("attempted"),
        "resumes": audit.recoveries("resumed"),
        "triggers": world.items,
        "faults": len(faults),
    }
    print(*faults[:20], json.dumps(counts), sep="\n")
    return int(bool(faults))


with ExitStack() as stack:
    sys.exit(main(stack))
