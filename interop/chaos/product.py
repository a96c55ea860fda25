"""The real binary, as a command and as a server."""

import json
import subprocess
from typing import Any

from postgres import free_port


def command(*words: str) -> Any:
    """What a command prints as JSON, or None."""
    done = subprocess.run(
        ["ratchetflow", *words, "--json"], capture_output=True, text=True, timeout=120, check=False
    )
    return json.loads(done.stdout or "null")


def runs(job: str, *filters: str) -> list[dict[str, Any]] | None:
    """None while the state cannot be reached."""
    listed = command("runs", "pipeline.yml", "--job", job, "--limit=9999999", *filters)
    return listed if isinstance(listed, list) else None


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
