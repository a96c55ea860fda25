"""Reports what a server uses, each minute."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from product import Node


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
