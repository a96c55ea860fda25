"""A real PostgreSQL on loopback, with its default durability."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Postgres:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.port = free_port()
        self.url = f"postgres://tester@127.0.0.1:{self.port}/postgres"
        # It refuses to run as root.
        self.user = "postgres" if os.getuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def run(self, program: str, *args: str) -> None:
        found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        command = [str(found), "-D", str(self.folder / "data"), *args]
        subprocess.run(
            command, user=self.user, cwd=self.folder, stdout=subprocess.DEVNULL, check=True
        )

    def start(self, *settings: str) -> None:
        fixed = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            f"unix_socket_directories={self.folder}",
            "max_connections=400",
        ]
        options = " ".join(f"-c {setting}" for setting in [*fixed, *settings])
        self.run("pg_ctl", "start", "--log", str(self.folder / "log"), "--options", options)

    def crash(self) -> None:
        self.run("pg_ctl", "stop", "--mode=immediate")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)
