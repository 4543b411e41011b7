"""Tells PostgreSQL that this runner is alive, and queues again the runs of runners that are not."""

import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from sayso.ledger import jobs
from sayso.ledger.postgres import Postgres
from sayso.runtime.hangs import LoopCheck

logger = logging.getLogger("sayso")

BEAT_SECONDS = 0.5
SILENT_SECONDS = 10.0
"""After this long without a heartbeat, a frozen or cut-off runner loses its runs."""
GONE_SECONDS = 3.0
"""The same for a runner whose connection has closed. It is the time that a live one has to reconnect."""


class Heartbeat(threading.Thread):
    """Has a thread and a connection of its own, so that a busy runner is not taken for a dead one.

    Make it on the runner's event loop. It stays silent while that loop hangs.
    """

    def __init__(
        self, database: Postgres, worker: int, queues: list[str], on_revival: Callable[[], object]
    ) -> None:
        super().__init__(name="sayso-heartbeat", daemon=True)
        self._database = database
        self._worker = worker
        self._queues = queues
        self._on_revival = on_revival
        self._stopped = threading.Event()
        self._loop = LoopCheck()

    def stop(self) -> None:
        self._stopped.set()
        self.join()

    def run(self) -> None:
        while not self._stopped.is_set():
            try:
                with self._database.session() as session:
                    self._beat(session)
            except SQLAlchemyError:  # the runner reports the outage
                self._stopped.wait(BEAT_SECONDS)

    def _beat(self, session: Connection) -> None:
        steady_since = last = time.monotonic()
        while not self._stopped.is_set():
            if self._loop.has_hung():
                self._stopped.wait(BEAT_SECONDS)
                continue
            jobs.beat(session, self._worker, self._queues, lock=self._database.keeps_sessions)
            now = time.monotonic()
            # What kept this runner from the database may have kept the others too, so they get time to return.
            if now - last > SILENT_SECONDS / 2:
                steady_since = now
            last = now
            if now - steady_since >= GONE_SECONDS:
                self._database.evict(session, SILENT_SECONDS)
                for run in jobs.revive(session, self._worker, silent=SILENT_SECONDS, gone=GONE_SECONDS):
                    logger.warning("Run %s lost its runner and is queued again.", run, extra={"run": run})
                    self._on_revival()
            self._stopped.wait(BEAT_SECONDS)
