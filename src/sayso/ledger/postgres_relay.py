"""The relay of a ledger in PostgreSQL, which tells other processes by `NOTIFY`."""

import asyncio
import json
import secrets
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from sqlalchemy import column, text

from sayso.ledger import broadcast, tables
from sayso.ledger.relay import Read, Relay
from sayso.ledger.signals import EventSignal, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

POLL_SECONDS = 1.0
"""How often to look for events that no notification has told of."""
TEXT_SECONDS = 0.05
"""How long text deltas are gathered before they are sent."""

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
_EVENTS_AFTER = "SELECT seq, run, type, status FROM sayso_events WHERE seq > %(after)s ORDER BY seq"
_NOTIFY = "SELECT pg_notify('sayso', payload) FROM unnest(CAST(%s AS text[])) AS payload"


class PostgresRelay(Relay):
    def __init__(self, signals: Signals, read: Read, dsn: str) -> None:
        super().__init__(signals, read)
        self._dsn = dsn
        self._sender = secrets.token_hex(8)
        self._listener: psycopg.AsyncConnection[Any] | None = None
        self._behind = False
        """A notification has come since the listener last read the events."""
        self._unsent: deque[TextEvent] = deque(maxlen=broadcast.BACKLOG)
        self._sending: asyncio.Task[None] | None = None

    def store(self, tx: Tx) -> Sequence[Mapping[str, Any]]:
        events = json.dumps(tx.events, default=tables.microseconds)
        # Text that is still unsent goes first, so that it arrives before the message that it is part of.
        # Unescaped, because only a database in UTF-8 can read every escape.
        return tx.rows(_ADD_EVENTS, events=events, payloads=json.dumps(self._payloads(), ensure_ascii=False))

    def _payloads(self) -> list[str]:
        return broadcast.pack(self._sender, [self._unsent.popleft() for _ in range(len(self._unsent))])

    async def _news(self, after: int) -> list[EventSignal] | None:
        async def hear(listener: psycopg.AsyncConnection[Any], timeout: float, at_least: int | None) -> bool:
            """Whether another process has committed anything."""
            heard = listener.notifies(timeout=timeout, stop_after=at_least)
            payloads = [each.payload async for each in heard if not each.payload.startswith(self._sender)]
            for each in filter(None, map(broadcast.unpack, payloads)):
                self._signals.publish(each)
            return bool(payloads)

        try:
            if self._listener is None:
                self._listener = await psycopg.AsyncConnection.connect(self._dsn, autocommit=True)
                await self._listener.execute("LISTEN sayso")
            else:
                poll = time.monotonic() + POLL_SECONDS
                while not self._behind and (left := poll - time.monotonic()) > 0:
                    self._behind = await hear(self._listener, left, 1)
            # Once this returns, all text that was sent before these events has arrived, and is passed on first.
            rows = await (await self._listener.execute(_EVENTS_AFTER, {"after": after})).fetchall()
            self._behind = await hear(self._listener, 0, None)
        except psycopg.Error:
            await self._stop_listening()
            await asyncio.sleep(POLL_SECONDS)
            return None
        return [EventSignal(seq, run, type, status, heard=True) for seq, run, type, status in rows]

    def say(self, text: TextEvent) -> None:
        super().say(text)
        self._unsent.append(text)
        # The empty text that ends a reply needs no transaction of its own: it goes with the reply's message.
        if text.text and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send())

    def wants_text(self, run: str) -> bool:
        return True  # nobody can tell who listens on other machines

    async def _send(self) -> None:
        with suppress(psycopg.Error):  # deltas are not part of the record
            async with await psycopg.AsyncConnection.connect(self._dsn, autocommit=True) as connection:
                while self._unsent:
                    await connection.execute(_NOTIFY, [self._payloads()])
                    await asyncio.sleep(TEXT_SECONDS)

    async def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.close()

    async def close(self) -> None:
        await super().close()
        if self._sending:
            self._sending.cancel()
        await self._stop_listening()
