"""A ledger in PostgreSQL, shared by any number of machines."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError

from sayso.errors import ConfigError
from sayso.ledger import prepared

T = TypeVar("T")

WRITERS = READERS = 4

# Each end gives up on a silent other end. The URL can override the client's side.
_CLIENT: dict[str, Any] = {
    "fallback_application_name": "sayso",
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SESSION = """
    SET idle_in_transaction_session_timeout = '10s';
    SET statement_timeout = '60s';
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# A writer has to see what was committed while it waited for its lock.
_BEGIN = {
    True: "BEGIN ISOLATION LEVEL READ COMMITTED",
    False: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
}
_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(:key, 0))")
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
        self.dsn = make_conninfo(url, **{**_CLIENT, **given, "client_encoding": "utf8"})
        """What to connect with. It holds the password."""
        port = f":{given['port']}" if "port" in given else ""
        self.name = (
            f"postgresql://{given.get('host', os.environ.get('PGHOST', ''))}{port}/{given.get('dbname', '')}"
        )
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._open,
            pool_size=WRITERS + READERS,
            max_overflow=-1,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            use_native_hstore=False,
        )
        self._writers = ThreadPoolExecutor(WRITERS, "sayso-write")
        self._readers = ThreadPoolExecutor(READERS, "sayso-read")
        self._turns: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._turns_guard = threading.Lock()
        self._local = threading.local()

    def _open(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self.dsn, autocommit=True)
        connection.execute(_SESSION)
        return connection

    async def run(self, work: Callable[[], T], *, write: bool, brief: bool = False) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._writers if write else self._readers, work
        )

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with ExitStack() as turns, self._engine.connect() as connection:
            self._local.turns = turns
            try:
                connection.exec_driver_sql(_BEGIN[write])
            except DBAPIError:  # the server may have restarted since this connection was last used
                connection.rollback()
                connection.exec_driver_sql(_BEGIN[write])
            yield connection
            connection.commit()

    def session(self) -> Connection:
        """A connection outside the pool, whose locks last until it is closed. Each statement commits."""
        connection = self._engine.connect()
        connection.detach()
        return connection

    def evict(self, session: Connection, seconds: float) -> None:
        """Disconnect sayso's processes that hold a lock and have been silent in mid-statement for so long."""
        session.execute(_EVICT, {"seconds": seconds})

    def lock(self, connection: Connection, key: str) -> None:
        self._await_turn(key)
        prepared.run(connection, _LOCK, {"key": key})

    def _await_turn(self, key: str) -> None:
        """Let one thread at a time ask the server for this lock.

        If the process froze with several requests queued, each would hold the lock until it timed out.
        """
        with self._turns_guard:
            turn = self._turns.setdefault(key, threading.RLock())
        self._local.turns.enter_context(turn)

    def touch(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT txid_current()")

    def scrub(self) -> None:
        """Old row versions go with the server's next vacuum. Its log and backups are the operator's."""

    async def close(self) -> None:
        def close() -> None:
            self._readers.shutdown()
            self._writers.shutdown()
            self._engine.dispose()

        await asyncio.to_thread(close)
