"""Wakes the tasks of this process that wait for events. A signal only tells them to read the ledger again."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import column, text

from sayso.records import TextEvent

BACKLOG = 10_000
"""How many signals are kept for a slow watcher. Dropping more loses only text, since events are read by `seq`."""
QUIET_SECONDS = 10
"""How long a waiter trusts the signals before it reads the ledger anyway. Frequent reads would slow the runs."""

EVENTS_AFTER = text(
    "SELECT seq, run, type, status FROM sayso_events WHERE seq > :after ORDER BY seq"
).columns(column("seq"), column("run"), column("type"), column("status"))
"""Finds what other processes have committed. A row has the fields of an `EventSignal`."""


class EventSignal(NamedTuple):
    """An event of a run was committed, at or before `seq`."""

    seq: int
    run: str
    type: str
    status: str | None
    heard: bool = False
    """It was found in the ledger, so another process may have made it."""


class Watch:
    """The signals that have come for one waiter."""

    def __init__(self, wants: Callable[[EventSignal], bool], text: bool) -> None:
        self.wants = wants
        self.text = text
        self._signals: deque[EventSignal | TextEvent] = deque(maxlen=BACKLOG)
        self._ready = asyncio.Event()

    def put(self, signal: EventSignal | TextEvent) -> None:
        self._signals.append(signal)
        self._ready.set()

    def wake(self) -> None:
        """End the current or the next `take`, as if its time had run out."""
        self._ready.set()

    async def take(self, timeout: float | None = None) -> list[EventSignal | TextEvent]:
        """What has come since the last call. Waits for the first, and is empty if the time runs out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._ready.wait()
        return self.take_now()

    def take_now(self) -> list[EventSignal | TextEvent]:
        signals = list(self._signals)
        self._signals.clear()
        self._ready.clear()
        return signals


class Signals:
    def __init__(self) -> None:
        self._watches: dict[str | None, set[Watch]] = {}
        self._writing: dict[str, dict[str | None, list[TextEvent]]] = {}
        """The pieces of each unfinished reply, by run and hand-over, for watchers who come in the middle."""

    @contextmanager
    def watch(
        self, run: str | None, wants: Callable[[EventSignal], bool] = lambda _: True, *, text: bool = False
    ) -> Iterator[Watch]:
        """Collect the signals of one run, or of all. Enter this before reading, so that none falls between."""
        watch = Watch(wants, text)
        if text:
            for replies in self._writing.values() if run is None else [self._writing.get(run, {})]:
                for pieces in replies.values():
                    watch.put(pieces[0].model_copy(update={"text": "".join(each.text for each in pieces)}))
        self._watches.setdefault(run, set()).add(watch)
        try:
            yield watch
        finally:
            self._watches[run].discard(watch)
            if not self._watches[run]:
                del self._watches[run]

    def publish(self, signal: EventSignal | TextEvent) -> None:
        """An empty text says that a reply is over. No watcher gets that."""
        if isinstance(signal, TextEvent):
            self._keep(signal)
            if not signal.text:
                return
        elif signal.type == "run" and signal.status in ("done", "aborted", "failed"):
            self._writing.pop(signal.run, None)  # the writer may have died
        for watch in self._of(signal.run):
            if watch.wants(signal) if isinstance(signal, EventSignal) else watch.text:
                watch.put(signal)

    def _keep(self, piece: TextEvent) -> None:
        replies = self._writing.setdefault(piece.run, {})
        if not piece.text:
            replies.pop(piece.parent, None)
        elif piece.first:
            replies[piece.parent] = [piece]
        elif piece.parent in replies:
            replies[piece.parent].append(piece)
        if not replies:
            del self._writing[piece.run]

    def wake_all(self) -> None:
        for watches in self._watches.values():
            for watch in watches:
                watch.wake()

    def wants_text(self, run: str) -> bool:
        return any(watch.text for watch in self._of(run))

    def _of(self, run: str) -> list[Watch]:
        return [*self._watches.get(run, ()), *self._watches.get(None, ())]
