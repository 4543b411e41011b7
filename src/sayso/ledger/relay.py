"""`Relay` stores a write's events, and passes events and streamed text to the tasks that wait for them."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from sqlalchemy import func, select

from sayso.errors import LedgerError
from sayso.ledger import tables
from sayso.ledger.signals import EVENTS_AFTER, EventSignal, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

T = TypeVar("T")
logger = logging.getLogger("sayso")

POLL_SECONDS = 0.1

_ADD_EVENT = tables.events.insert().inline()
_LAST_ADDED = select(func.last_insert_rowid().label("seq"))


class Read(Protocol):
    """`Ledger.read`."""

    async def __call__(self, work: Callable[[Tx], T], *, brief: bool = False) -> T: ...


class Relay:
    """The relay of a SQLite file. It polls the file for the events of other processes."""

    def __init__(self, signals: Signals, read: Read) -> None:
        self._signals = signals
        self._read = read
        self._listening: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._listening = asyncio.create_task(self._listen(await self._read(Tx.last_event)))

    async def close(self) -> None:
        self._signals.wake_all()  # whoever still waits would hear nothing more
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    def store(self, tx: Tx) -> Sequence[Mapping[str, Any]]:
        """Insert `tx.events`, as the last step before the commit. The result is for `committed`."""
        for event in tx.events:
            tx.rows(_ADD_EVENT, **event)
        return tx.rows(_LAST_ADDED)

    def committed(self, events: Sequence[Mapping[str, Any]], stored: Sequence[Mapping[str, Any]]) -> None:
        """Tell those who wait that these events are in the ledger."""
        for event in events:
            self._signals.publish(EventSignal(stored[0]["seq"], event["run"], event["type"], event["status"]))

    def say(self, text: TextEvent) -> None:
        """Pass on a piece of a reply that a model is writing."""
        self._signals.publish(text)

    def wants_text(self, run: str) -> bool:
        """Whether anyone may be listening to the run's text."""
        return self._signals.wants_text(run)

    async def _news(self, after: int) -> list[EventSignal] | None:
        await asyncio.sleep(POLL_SECONDS)
        return None

    async def _listen(self, after: int) -> None:
        """Pass on what other processes commit. This process hears its own events again, which does no harm."""

        def changes(tx: Tx) -> list[EventSignal]:
            return [EventSignal(**row, heard=True) for row in tx.rows(EVENTS_AFTER, after=after)]

        while True:
            news = await self._news(after)
            try:
                for change in await self._read(changes, brief=True) if news is None else news:
                    self._signals.publish(change)
                    after = change.seq
            except LedgerError as error:
                logger.debug("%s", error)
                await asyncio.sleep(1)
