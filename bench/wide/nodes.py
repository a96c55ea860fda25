"""Several nodes on PostgreSQL, and chain3 on one."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import RIG, downstream, process, publish, scratch, serve
from postgres import Postgres

BENCH = Path(__file__).parents[1]


def chain3(**environment: str) -> None:
    """Beside the peer, in one run. The first subject reads and the second writes."""
    with scratch():
        token = Path("token").resolve()
        subjects = [
            f"--subject=./subject {shutil.which('ratchetflow')} {effect} {token} {{port}} {{downstream}} {{data}}"
            for effect in ("read", "write")
        ]
        subprocess.run(
            ["./run", "--peers=floor,restate-bare", f"--token-file={token}", *subjects],
            cwd=BENCH,
            env=os.environ | environment,
            check=True,
        )


def chain3_on_postgres() -> None:
    with Postgres() as database:
        # The benchmark has a network of its own, which a socket in a folder reaches into.
        chain3(
            RATCHETFLOW_STATE=f"postgres://tester@/postgres?host={database.folder}&port={database.port}"
        )


def scaling() -> None:
    """The downstream takes 50 ms, and each node may have 16 calls in flight."""
    with (
        scratch(),
        Postgres() as database,
        downstream("--delay-ms", "50") as entry,
        ExitStack() as stack,
    ):
        os.environ["RATCHETFLOW_STATE"] = database.url
        stack.callback(os.environ.pop, "RATCHETFLOW_STATE")
        text = (BENCH / "chain.yml").read_text().replace("concurrency: 256", "concurrency: 16")
        Path("p.yml").write_text(
            text.replace(": DOWNSTREAM", f": {entry['endpoint']}").replace(": EFFECT", ": write")
        )
        token, urls = publish(), []
        for _ in range(3):
            urls.append(stack.enter_context(serve(token)).url)
            load = [
                RIG,
                "load",
                "--tool",
                "run_chain",
                "--concurrency",
                "32",
                "--seconds",
                "8",
                "--token",
                token,
                "--url",
            ]
            loads = [
                stack.enter_context(process(*load, f"{url}/mcp", stdout=subprocess.PIPE))
                for url in urls
            ]
            reports = [json.loads(running.communicate()[0]) for running in loads]
            rate, errors = (
                sum(report[key] for report in reports) for key in ("runs_per_s", "errors")
            )
            print(f"{len(urls)} nodes: {rate:.0f} runs/s, {errors} errors")
