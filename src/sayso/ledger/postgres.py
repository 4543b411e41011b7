"""A ledger in PostgreSQL, shared by any number of machines, directly or through a pooler."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import ClauseElement, Connection, NullPool, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util.concurrency import await_, greenlet_spawn, in_greenlet

from sayso.errors import ConfigError
from sayso.ledger.postgres_connection import PostgresConnection, off_the_loop
from sayso.ledger.postgres_pipeline import BEGIN_READ, BEGIN_WRITE, Pipeline
from sayso.ledger.prepared import Rows

T = TypeVar("T")
logger = logging.getLogger("sayso")

DIRECT_URL = "SAYSO_DB_DIRECT"
WRITERS = READERS = 4
"""How many transactions of each kind a process has open at once."""

# With these the client gives up on a machine that has gone. The URL can override them.
_CLIENT: dict[str, Any] = {
    "fallback_application_name": "sayso",
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SEARCH_PATH = re.compile(r"(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)", re.IGNORECASE)
_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(:key, 0))")
_PROCESS = select(func.pg_backend_pid().label("pid"))
_TOUCH = text("SELECT txid_current()")
# The server's own timeouts miss a client that stops halfway through sending a statement.
_EVICT = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS other
    WHERE (datname, usename, application_name) = (current_database(), current_user, current_setting('application_name'))
        AND (state, wait_event) = ('active', 'ClientRead') AND query_start < now() - make_interval(secs => :seconds)
        AND EXISTS (SELECT FROM pg_locks WHERE pid = other.pid AND locktype = 'advisory' AND granted)
""")


class Postgres:
    patience = 600.0
    file: Path | None = None

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # its message can quote the password
            raise ConfigError(
                "The ledger's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with special characters percent-encoded."
            ) from None
        if "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
            raise ConfigError(
                "The ledger's URL has a bare @ or / in its password. Write them as %40 and %2F."
            )
        # A pooler would refuse or drop this option, so each connection or transaction sets it instead.
        options = str(given.get("options", os.environ.get("PGOPTIONS", "")))
        paths = [re.sub(r"\\(.)", r"\1", each) for each in _SEARCH_PATH.findall(options)]
        self._search_path = paths[-1] if paths else None
        if paths:
            given["options"] = _SEARCH_PATH.sub("", options).strip()
        self.dsn = make_conninfo(**{**_CLIENT, **given, "client_encoding": "utf8"})
        """What to connect with. It holds the password."""
        port = f":{given['port']}" if "port" in given else ""
        self.name = (
            f"postgresql://{given.get('host', os.environ.get('PGHOST', ''))}{port}/{given.get('dbname', '')}"
        )
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=partial(PostgresConnection.open, self.dsn),
            poolclass=NullPool,
            pool_reset_on_return=None,
            use_native_hstore=False,
        )
        self.keeps_sessions = True
        """A connection stays with one of the server's processes. It is known once `start` has returned."""
        self._idle: list[Pipeline] = []
        self._slots = {True: asyncio.Semaphore(WRITERS), False: asyncio.Semaphore(READERS)}
        self._threads = ThreadPoolExecutor(WRITERS + READERS, "sayso-ledger")
        self._running: set[asyncio.Future[Any]] = set()
        self._turns = _Turns()

    def start(self) -> None:
        with self.without_snapshot() as one:
            if not cast(Pipeline, one).driver.is_direct:
                # A pooler in transaction mode lets two clients share a process, or moves one to another.
                with self.without_snapshot() as other:
                    seen = {
                        (each, self.send(each, _PROCESS, {})()[0]["pid"])
                        for each in (one, one, other, other, one)
                    }
                self.keeps_sessions = len(seen) == len({process for _, process in seen}) == 2

    async def run(self, work: Callable[[], T], *, write: bool, brief: bool = False) -> T:
        """Brief work runs on the event loop, which does other things whenever the work waits for the server."""

        def finished(running: asyncio.Future[T]) -> None:
            self._slots[write].release()
            self._running.discard(running)
            if not running.cancelled():
                running.exception()  # so that it is not logged if the caller has gone

        await self._slots[write].acquire()
        loop = asyncio.get_running_loop()
        running = (
            loop.create_task(greenlet_spawn(work)) if brief else loop.run_in_executor(self._threads, work)
        )
        self._running.add(running)
        running.add_done_callback(finished)
        return await asyncio.shield(running)  # a transaction that has begun goes on to its end

    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        return self._borrow(BEGIN_WRITE if write else BEGIN_READ)

    def without_snapshot(self) -> AbstractContextManager[Connection]:
        return self._borrow(None)

    @contextmanager
    def _borrow(self, opening: ClauseElement | None) -> Iterator[Connection]:
        try:
            pipeline = self._idle.pop()
        except IndexError:
            pipeline = off_the_loop(self.session)
        driver = pipeline.driver
        try:
            pipeline.start(opening)
            yield pipeline
            pipeline.commit()
        finally:
            try:
                if driver.closed:  # what broke this one has probably broken the others
                    self._close_idle()
                is_reusable = pipeline.reset_for_reuse()
            finally:
                self._turns.leave(pipeline)
            # Only after its turns are over. Another thread may take it at once, and would skip those locks.
            if is_reusable:
                self._idle.append(pipeline)

    def session(self) -> Pipeline:
        """A connection outside the pool, on which each statement commits."""
        try:
            return Pipeline(self._engine, self._search_path)
        except psycopg.Error as error:
            raise DBAPIError(None, None, error) from None

    def find_listening_dsn(self) -> str | None:
        """What to connect with for `LISTEN`, or `None` if a pooler would lose it and there is no other way."""
        if self.keeps_sessions:
            return self.dsn
        if direct := os.environ.get(DIRECT_URL):
            return Postgres(direct.strip()).dsn
        logger.warning(
            "The ledger %s is behind a pooler in transaction mode, such as PgBouncer. That works, but this process "
            "has to poll for what others do, and gets no streamed text from them. Set %s to a URL that "
            "bypasses the pooler, which is then used only to listen.",
            self.name,
            DIRECT_URL,
        )
        return None

    def send(
        self, connection: Connection, statement: ClauseElement, values: Mapping[str, Any]
    ) -> Callable[[], Rows]:
        return cast(Pipeline, connection).send(statement, values)

    def evict(self, session: Connection, seconds: float) -> None:
        """Disconnect sayso's processes that hold a lock and have been silent in mid-statement for so long."""
        session.execute(_EVICT, {"seconds": seconds})

    def lock(self, connection: Connection, key: str) -> None:
        if self._turns.wait(connection, key):
            self.send(connection, _LOCK, {"key": key})

    def touch(self, connection: Connection) -> None:
        self.send(connection, _TOUCH, {})

    def scrub(self) -> None:
        """Old row versions go with the server's next vacuum. Its log and backups are the operator's."""

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().discard()

    async def close(self) -> None:
        while self._running:
            await asyncio.wait(self._running)
        self._threads.shutdown()
        self._close_idle()


class _Turns:
    """Lets one transaction of this process at a time ask the server for a lock.

    If the process froze with several requests queued there, each would hold the lock until it timed out.
    """

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._last: dict[str, Future[None]] = {}
        self._taken: dict[Connection, dict[str, Future[None]]] = {}

    def wait(self, connection: Connection, key: str) -> bool:
        """Wait until the earlier transactions have left. Returns false if this one has asked for `key` before."""
        with self._guard:
            if key in (taken := self._taken.setdefault(connection, {})):
                return False
            before, taken[key] = self._last.get(key), Future()
            self._last[key] = taken[key]
        if before and in_greenlet():
            await_(asyncio.shield(asyncio.wrap_future(before)))
        elif before:
            before.result()
        return True

    def leave(self, connection: Connection) -> None:
        with self._guard:
            for key, turn in self._taken.pop(connection, {}).items():
                turn.set_result(None)
                if self._last.get(key) is turn:
                    del self._last[key]
