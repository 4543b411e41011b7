"""The relay of a ledger in PostgreSQL, which tells other processes of events and text by `NOTIFY`.

A transaction that notifies holds one lock of the whole server until its commit is on disk. So writers never
notify. Each process sends its news afterwards, in batches, on a connection that writes nothing. If it dies in
between, the others find its events with their next poll.
"""

import asyncio
import json
import logging
import os
import secrets
import socket
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import column, text

from sayso.ledger import broadcast, events, tables
from sayso.ledger.postgres import Postgres
from sayso.ledger.relay import Numbers, Read, Relay, watched_events
from sayso.ledger.signals import EventSignal, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

logger = logging.getLogger("sayso")

GATHER_SECONDS = 0.02
"""The least time between two batches of notifications, unless a write waits for its text to go."""
ANSWER_SECONDS = 3.0
"""How long the server may take to answer before the connection is replaced. An idle one is tested this often."""

# The lock is shared, so nobody waits for it. It only shows `events.settled` that this write is under way.
# A writer that freezes from here on holds up the streams of all runs, so it is disconnected sooner.
_ADD_EVENTS = text(f"""
    WITH marked AS MATERIALIZED (
        SELECT pg_advisory_xact_lock_shared({events.MARK} + coalesce(max(seq), 0)),
            set_config('idle_in_transaction_session_timeout', '5s', true)
        FROM sayso_events
    )
    INSERT INTO sayso_events (run, thread, type, subject, status, at)
    SELECT run, thread, type, subject, status, at
    FROM marked, json_populate_recordset(CAST(NULL AS sayso_events), CAST(:events AS json))
    RETURNING seq
""").columns(column("seq"))
_NOTIFY = "SELECT pg_notify(channel, payload) FROM unnest(%s::text[], %s::text[]) AS n (channel, payload)"


class PostgresRelay(Relay):
    poll_seconds = 1.0
    _watched_events = watched_events("json_array_elements_text(CAST({} AS json))")

    def __init__(self, signals: Signals, read: Read, database: Postgres) -> None:
        super().__init__(signals, read)
        self._name = secrets.token_hex(8)
        self._database = database
        self._listener, self._sender = _Link(database.dsn), _Link(database.dsn)
        self._channel = broadcast.EVERYTHING
        self._unsent: deque[tuple[str, EventSignal | TextEvent]] = deque(maxlen=broadcast.BACKLOG)
        self._sending: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._next_batch = asyncio.Event()
        """Set once all that is in `_unsent` has gone."""
        self._batch_of_text: dict[str, asyncio.Event] = {}
        """For each run with text that has not gone yet, the batch with its latest piece."""

    async def start(self) -> None:
        await super().start()
        if dsn := self._database.find_listening_dsn():
            self._listener = _Link(dsn)
            self._tasks.append(asyncio.create_task(self._listen()))
        else:
            self.poll_seconds = Relay.poll_seconds

    async def close(self) -> None:
        if self._sending:  # a command that has queued a run exits at once, and the runners should still hear
            self._hurry.set()
            await asyncio.wait([self._sending], timeout=1)
            self._tasks.append(self._sending)
        self._listener.cut()
        self._sender.cut()
        await super().close()
        await self._listener.close()
        await self._sender.close()

    def store(self, tx: Tx) -> Numbers:
        rows = tx.send(_ADD_EVENTS, events=json.dumps(tx.events, default=tables.microseconds))
        return lambda: [row["seq"] for row in rows()]

    def wants_text(self, run: str) -> bool:
        return True  # nobody can tell who listens on other machines

    async def send_text(self, run: str) -> None:
        if sent := self._batch_of_text.get(run):
            self._hurry.set()
            # Text is not part of the record, so it may not hold up a write for long.
            with suppress(TimeoutError):
                await asyncio.wait_for(sent.wait(), 1)

    def listen_as_runner(self) -> None:
        self._channel = broadcast.FOR_RUNNERS
        self._listener.cut()

    async def _let_text_arrive(self) -> None:
        await asyncio.sleep(2 * GATHER_SECONDS)

    def _share(self, news: Sequence[EventSignal] | Sequence[TextEvent]) -> None:
        self._unsent.extend(broadcast.address(news))
        for each in news:
            if isinstance(each, TextEvent):
                self._batch_of_text[each.run] = self._next_batch
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._unsent:
            notifications = broadcast.pack(self._name, self._unsent)
            batch, self._next_batch = self._next_batch, asyncio.Event()
            self._unsent.clear()
            self._hurry.clear()
            await self._notify(notifications)
            batch.set()
            self._batch_of_text = {run: it for run, it in self._batch_of_text.items() if it is not batch}
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), GATHER_SECONDS)

    async def _notify(self, notifications: list[tuple[str, str]]) -> None:
        channels, payloads = [each[0] for each in notifications], [each[1] for each in notifications]
        for _ in range(2):  # the connection may have broken while it was idle
            try:
                async with self._sender.use() as connection:
                    await connection.execute(_NOTIFY, [channels, payloads])
                return
            except psycopg.Error as error:
                logger.debug("Other processes were not notified: %s", error)

    async def _listen(self) -> None:
        while True:
            channel = self._channel
            try:
                async with self._listener.use() as connection:
                    await connection.execute(f"LISTEN {channel}")  # repeating it only tests the connection
                if channel != self._channel:
                    await self._listener.close()
                    continue
                async for notification in connection.notifies(timeout=ANSWER_SECONDS):
                    if not notification.payload.startswith(self._name):
                        self._hear(notification.payload)
            except psycopg.Error as error:
                logger.debug("Not listening to other processes: %s", error)
                self._signals.drop_text()
                await self._listener.close()
                _keep_cancellation()
                await asyncio.sleep(self.poll_seconds if channel == self._channel else 0)

    def _hear(self, payload: str) -> None:
        for each in broadcast.unpack(payload):
            if isinstance(each, TextEvent):
                self._signals.publish(each)
            else:
                self._publish(each)


def _keep_cancellation() -> None:
    """If the connection fails while its task is being cancelled, psycopg raises the failure in place of that."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class _Link:
    """A connection that is opened when it is needed, and is dropped when it fails or does not answer in time."""

    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        self._connection: psycopg.AsyncConnection[Any] | None = None

    @asynccontextmanager
    async def use(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        if self._connection is None:
            self._connection = await psycopg.AsyncConnection.connect(
                self._dsn, autocommit=True, prepare_threshold=None
            )
        deadline = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self.cut)
        try:
            yield self._connection
        except psycopg.Error:
            await self.close()
            _keep_cancellation()
            raise
        finally:
            deadline.cancel()

    def cut(self) -> None:
        """Make whatever waits on the connection fail. If it were cancelled, psycopg would wait for the server."""
        if self._connection:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(self._connection.fileno())) as end,
            ):
                end.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
