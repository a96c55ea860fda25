"""Prints the figures of the manual's page on performance. Name parts to run only those."""

import os
import subprocess
import sys
from collections.abc import Callable

import features
import nodes
import scale

PARTS: dict[str, Callable[[], object]] = {
    "chain3": nodes.chain3,
    "postgres": nodes.chain3_on_postgres,
    "nodes": nodes.scaling,
    "features": lambda: features.measure(os.environ.get("ONLY", "")),
    "scale": scale.measure,
    "crates": lambda: subprocess.run(
        ["cargo", "bench", "--quiet", "--bench", "gate", "--bench", "library"], check=True
    ),
}

for part in sys.argv[1:] or PARTS:
    print(f"\n# {part}", flush=True)
    PARTS[part]()
