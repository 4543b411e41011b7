"""`Relay` stores a write's events, and passes events and streamed text to the tasks that wait for them."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from sqlalchemy import ClauseElement, column, func, select, text

from sayso.errors import LedgerError
from sayso.ledger import events, tables
from sayso.ledger.signals import EventSignal, Interest, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

T = TypeVar("T")
Numbers = Callable[[], list[int]]
"""Gives the `seq` of each event of a write, once that is committed."""

logger = logging.getLogger("sayso")

_ADD_EVENT = tables.events.insert().inline()
_LAST_ADDED = select(func.last_insert_rowid().label("seq"))


class Read(Protocol):
    """`Ledger.read`."""

    async def __call__(self, work: Callable[[Tx], T], *, brief: bool = False) -> T: ...


def watched_events(json_array: str) -> ClauseElement:
    """The query for the events that an `Interest` covers. `json_array` is the SQL function that lists one."""
    return text(f"""
        SELECT seq, run, type, status FROM sayso_events WHERE seq > :after AND (
            CAST(:everything AS boolean)
            OR run IN (SELECT value FROM {json_array.format(":runs")})
            OR type = 'run' AND status IN (SELECT value FROM {json_array.format(":statuses")})
        ) ORDER BY seq
    """).columns(column("seq"), column("run"), column("type"), column("status"))


class Relay:
    """The relay of a SQLite file. It learns of other processes' events by polling the events table."""

    poll_seconds = 0.1
    _watched_events = watched_events("json_each({})")

    def __init__(self, signals: Signals, read: Read) -> None:
        self._signals = signals
        self._read = read
        self._tasks: list[asyncio.Task[None]] = []
        self._published: set[int] = set()
        """The recent events that watchers have been told of, so that a poll does not tell them again."""

    async def start(self) -> None:
        self._tasks.append(asyncio.create_task(self._poll(await self._read(events.settled))))

    async def close(self) -> None:
        self._signals.closed = True
        self._signals.wake_all()  # whoever still waits would hear nothing more
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def store(self, tx: Tx) -> Numbers:
        """Insert `tx.events`, as the last step before the commit. The result is for `committed`."""
        for event in tx.events:
            tx.rows(_ADD_EVENT, **event)
        end = tx.rows(_LAST_ADDED)[0]["seq"] + 1
        return lambda: list(range(end - len(tx.events), end))

    def committed(self, stored: Sequence[Mapping[str, Any]], numbers: Numbers) -> None:
        """Tell those who wait that these events are in the ledger."""
        signals = [
            EventSignal(seq, event["run"], event["type"], event["status"])
            for event, seq in zip(stored, numbers(), strict=True)
        ]
        for signal in signals:
            self._publish(signal)
        self._share(signals)

    def say(self, piece: TextEvent) -> None:
        """Pass on a piece of a reply that a model is writing."""
        self._signals.publish(piece)
        self._share([piece])

    def wants_text(self, run: str) -> bool:
        """Whether anyone may be listening to the run's text."""
        return self._signals.wants_text(run)

    async def send_text(self, run: str) -> None:
        """Wait until the run's text has gone to other processes. Its message must not reach them first."""

    def listen_as_runner(self) -> None:
        """Say that this process only advances runs, so that it need not hear of others' events and text."""

    def _share(self, news: Sequence[EventSignal] | Sequence[TextEvent]) -> None:
        """Tell other processes, without waiting. A file offers no way to, so they poll and get no text."""

    async def _let_text_arrive(self) -> None:
        """Wait for the text that was sent ahead of the events that a poll has found."""

    def _publish(self, signal: EventSignal) -> None:
        if not (signal.heard and signal.seq in self._published):
            self._published.add(signal.seq)
            self._signals.publish(signal)

    async def _poll(self, settled: int) -> None:
        """Publish the watched events that nothing has told of.

        Each poll starts from what was settled two polls before. That covers an event that committed while
        the last poll ran, and one of a watch that began during it.
        """

        def look(tx: Tx, after: int, interest: Interest) -> tuple[list[dict[str, Any]], int]:
            rows = tx.rows(
                self._watched_events,
                after=after,
                everything=interest.everything,
                runs=json.dumps(interest.runs),
                statuses=json.dumps(interest.statuses),
            )
            return rows, events.settled(tx)

        after = settled
        while True:
            await asyncio.sleep(self.poll_seconds)
            try:
                work = partial(look, after=after, interest=self._signals.interest())
                rows, latest = await self._read(work, brief=True)
            except LedgerError as error:
                logger.debug("%s", error)
                await asyncio.sleep(1)
                continue
            if any(row["seq"] not in self._published for row in rows):
                await self._let_text_arrive()
                for row in rows:
                    self._publish(EventSignal(**row, heard=True))
            if latest < settled:  # if the ledger was put back to an earlier state, numbers recur
                self._published.clear()
            after, settled = min(settled, latest), latest
            self._published = {seq for seq in self._published if seq > after}
