"""A ledger in PostgreSQL, shared by any number of machines."""

import asyncio
import json
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, column, create_engine, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from sayso.errors import ConfigError
from sayso.ledger import broadcast, prepared, tables
from sayso.ledger.signals import EVENTS_AFTER, EventSignal
from sayso.records import TextEvent

T = TypeVar("T")

WRITERS = READERS = 4
POLL_SECONDS = 1.0
"""How often to look for events that no notification has told of."""
TEXT_SECONDS = 0.05
"""How long text deltas are gathered before they are sent."""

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
# Every writer queues for this lock. So all that needs it is one statement, and a frozen holder gets less time.
_ADD_EVENTS = text("""
    WITH turn AS MATERIALIZED (
        SELECT pg_advisory_xact_lock(hashtextextended('sayso events', 0)),
            set_config('idle_in_transaction_session_timeout', '5s', true)
    ), added AS (
        INSERT INTO sayso_events (run, thread, type, subject, status, at)
        SELECT run, thread, type, subject, status, at
        FROM turn, json_populate_recordset(CAST(NULL AS sayso_events), CAST(:events AS json))
        RETURNING seq
    )
    SELECT (SELECT coalesce(max(seq), 0) FROM added), count(pg_notify('sayso', payload))
    FROM turn, json_array_elements_text(CAST(:payloads AS json)) AS payload
""").columns(column("seq"), column("sent"))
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
        self._sender = secrets.token_hex(8)
        self._listener: psycopg.AsyncConnection[Any] | None = None
        self._events_after = str(EVENTS_AFTER.compile(self._engine))
        self._behind = False
        """A notification has come since the listener last read the events."""
        self._unsent: deque[TextEvent] = deque(maxlen=broadcast.BACKLOG)
        self._sending: asyncio.Task[None] | None = None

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

    def add_events(self, connection: Connection, events: Sequence[Mapping[str, Any]]) -> int:
        values = {"events": json.dumps(events, default=tables.microseconds)}
        self._await_turn("sayso events")
        # Text that is still unsent goes first, so that it arrives before the message that it is part of.
        texts = [self._unsent.popleft() for _ in range(len(self._unsent))]
        # Unescaped, because only a database in UTF-8 can read every escape.
        values["payloads"] = json.dumps(broadcast.pack(self._sender, texts), ensure_ascii=False)
        return int(prepared.run(connection, _ADD_EVENTS, values)[0]["seq"])

    async def news(self, after: int, on_text: Callable[[TextEvent], None]) -> list[EventSignal] | None:
        async def hear(listener: psycopg.AsyncConnection[Any], timeout: float, at_least: int | None) -> bool:
            """Whether another process has committed anything."""
            heard = listener.notifies(timeout=timeout, stop_after=at_least)
            payloads = [each.payload async for each in heard if not each.payload.startswith(self._sender)]
            for each in filter(None, map(broadcast.unpack, payloads)):
                on_text(each)
            return bool(payloads)

        try:
            if self._listener is None:
                self._listener = await psycopg.AsyncConnection.connect(self.dsn, autocommit=True)
                await self._listener.execute("LISTEN sayso")
            else:
                poll = time.monotonic() + POLL_SECONDS
                while not self._behind and (left := poll - time.monotonic()) > 0:
                    self._behind = await hear(self._listener, left, 1)
            # Once this returns, all text that was sent before these events has arrived, and is passed on first.
            rows = await (await self._listener.execute(self._events_after, {"after": after})).fetchall()
            self._behind = await hear(self._listener, 0, None)
        except psycopg.Error:
            await self._stop_listening()
            await asyncio.sleep(POLL_SECONDS)
            return None
        return [EventSignal(seq, run, type, status, heard=True) for seq, run, type, status in rows]

    def share(self, text: TextEvent) -> None:
        self._unsent.append(text)
        # The empty text that ends a reply needs no transaction of its own: it goes with the reply's message.
        if text.text and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        def send() -> None:
            with self.transaction(write=True) as connection:
                self.add_events(connection, [])

        with suppress(SQLAlchemyError):  # deltas are not part of the record
            while self._unsent:
                await asyncio.sleep(TEXT_SECONDS)
                if self._unsent:
                    await self.run(send, write=True)

    def scrub(self) -> None:
        """Old row versions go with the server's next vacuum. Its log and backups are the operator's."""

    async def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.close()

    async def close(self) -> None:
        def close() -> None:
            self._readers.shutdown()
            self._writers.shutdown()
            self._engine.dispose()

        if self._sending:
            self._sending.cancel()
        await self._stop_listening()
        await asyncio.to_thread(close)
