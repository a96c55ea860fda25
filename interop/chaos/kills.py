"""Kills servers, and on PostgreSQL also pauses one and crashes the database."""

import random
import signal
import time

from postgres import Postgres
from trial import Trial

LEASE_SECONDS = 10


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
