"""Wakes the tasks of this process that wait for events. A signal tells them that the ledger has changed."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sayso.records import TextEvent

BACKLOG = 10_000
"""How many signals are kept for a slow watcher. Dropping more loses only text, since events are read by `seq`."""
QUIET_SECONDS = 10
"""How long a waiter trusts the signals before it reads the ledger anyway. Frequent reads would slow the runs."""

# Besides the id of one run, or `None` for all runs, a watch can name one of these topics.
QUEUED = "queued"
"""Any run has been queued."""
ENDED = "ended"
"""Any run has ended."""
OWN = "own"
"""This process has committed an event."""

_STATUSES = {QUEUED: ["queued"], ENDED: ["done", "aborted", "failed"]}
_TOPICS = {status: topic for topic, statuses in _STATUSES.items() for status in statuses}


class EventSignal(NamedTuple):
    """An event of a run was committed."""

    seq: int
    run: str
    type: str
    status: str | None
    heard: bool = False
    """It came in a notification or was found in the ledger, so another process may have made it."""


class Interest(NamedTuple):
    """Which events of other processes the watches of this one are for."""

    everything: bool
    runs: list[str]
    statuses: list[str]
    """Any run's change to one of these."""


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
                await self.wait()
        return self.take_now()

    async def wait(self) -> None:
        await self._ready.wait()

    def take_now(self) -> list[EventSignal | TextEvent]:
        signals = list(self._signals)
        self._signals.clear()
        self._ready.clear()
        return signals


class Signals:
    def __init__(self) -> None:
        self.closed = False
        self._watches: dict[str | None, set[Watch]] = {}
        self._writing: dict[str, dict[str | None, list[TextEvent]]] = {}
        """The pieces of each unfinished reply, by run and hand-over, for watchers who come in the middle."""

    @contextmanager
    def watch(
        self, topic: str | None, wants: Callable[[EventSignal], bool] = lambda _: True, *, text: bool = False
    ) -> Iterator[Watch]:
        """Collect the signals of a run or topic. Enter this before reading, so that none falls between."""
        watch = Watch(wants, text)
        for reply in self.text_so_far(topic) if text else ():
            watch.put(reply)
        self._watches.setdefault(topic, set()).add(watch)
        try:
            yield watch
        finally:
            self._watches[topic].discard(watch)
            if not self._watches[topic]:
                del self._watches[topic]

    def text_so_far(self, run: str | None) -> list[TextEvent]:
        """Each unfinished reply of the run, or of all runs, as one piece."""
        return [
            pieces[0].model_copy(update={"text": "".join(each.text for each in pieces)})
            for replies in (self._writing.values() if run is None else [self._writing.get(run, {})])
            for pieces in replies.values()
        ]

    def drop_text(self) -> None:
        """Forget the unfinished replies. Call this when pieces may be missed, since their ends may be too."""
        self._writing.clear()

    def interest(self) -> Interest:
        runs = [each for each in self._watches if each and each not in (QUEUED, ENDED, OWN)]
        statuses = [status for status, topic in _TOPICS.items() if topic in self._watches]
        return Interest(None in self._watches, runs, statuses)

    def publish(self, signal: EventSignal | TextEvent) -> None:
        """An empty text says that a reply is over. No watcher gets that."""
        topics = [signal.run, None]
        if isinstance(signal, TextEvent):
            self._keep(signal)
            if not signal.text:
                return
        else:
            if not signal.heard:
                topics.append(OWN)
            if signal.type == "run" and signal.status in _TOPICS:
                topics.append(_TOPICS[signal.status])
            if ENDED in topics:
                self._writing.pop(signal.run, None)  # the writer may have died
        for watch in self._of(*topics):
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
        return any(watch.text for watch in self._of(run, None))

    def _of(self, *topics: str | None) -> list[Watch]:
        return [watch for topic in topics for watch in self._watches.get(topic, ())]
