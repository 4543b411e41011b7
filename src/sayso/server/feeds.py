"""Reads new events once, and hands them to all of the server's open streams that follow the same runs."""

import asyncio
import contextvars
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from functools import partial

from cachetools import TTLCache

from sayso.errors import LedgerError
from sayso.ledger import Ledger, Tx, events, secrets, tables
from sayso.ledger.signals import EventSignal, Watch
from sayso.ledger.transaction import Where
from sayso.records import PauseEvent, TextEvent
from sayso.server import bounds
from sayso.server.scope import AccessScope, Audience, audiences

GATHER_SECONDS_PER_STREAM = 0.001
LONGEST_GATHER_SECONDS = 0.25
"""A write to a socket costs more than the events in it. So with more streams, events are gathered for longer."""
BACKLOG = 2_000
"""How many events may wait for a slow stream. Past that, it reads the ledger by itself until it has caught up."""

_Stored = events.StoredEvent | events.ForgottenEvent


@dataclass
class Item:
    """An event on its way to the streams."""

    event: _Stored | TextEvent
    audience: Audience | None = None
    """Who may see it, or `None` if each stream that gets it may."""
    frames: dict[str | None, bytes] = field(default_factory=dict)
    """The forms in which it has been sent, so that each is made only once."""


def _read_masked(tx: Tx, where: Where, after: int, until: int) -> tuple[list[_Stored], int]:
    batch, position = events.read_with_erasures(tx, where, after, until)
    return secrets.masked_in(tx, batch), position


class _Follower:
    """A stream's place in a feed."""

    def __init__(self, scope: AccessScope) -> None:
        self.scope = scope
        self.joined_at: int | None = None
        """The feed gives it the events past this `seq`."""
        self.waiting: list[Item] = []
        self.fell_behind = False
        self.error: Exception | None = None
        self.ready = asyncio.Event()

    def put(self, items: list[Item]) -> None:
        if len(self.waiting) > BACKLOG:
            self.fell_behind = True
        elif visible := [it for it in items if it.audience is None or self.scope.is_among(it.audience)]:
            self.waiting += visible
            self.ready.set()

    async def wait(self) -> None:
        await self.ready.wait()
        if self.error:
            raise self.error


class _Feed:
    """Follows one run, or all runs, for as long as any stream does."""

    def __init__(self, ledger: Ledger, run: str | None) -> None:
        self._ledger, self._run = ledger, run
        self.where = [tables.events.c.run == run] if run else []
        self.followers: set[_Follower] = set()
        self._position = 0
        self._watch: Watch | None = None
        self._audiences: TTLCache[str, Audience] = TTLCache(10_000, bounds.RECHECK_SECONDS)
        self.task = asyncio.create_task(self._serve(), context=contextvars.Context())

    def add(self, follower: _Follower) -> None:
        self.followers.add(follower)
        if self._watch:
            self._watch.wake()

    async def _serve(self) -> None:
        signals = self._ledger.signals
        try:
            with signals.watch(self._run, text=True) as self._watch:
                self._position, last = await self._ledger.patiently(self._ends, brief=True)
                self._watch.put(EventSignal(last, "", "", None))  # for the events from before the watch began
                while not signals.closed:
                    joining = [each for each in self.followers if each.joined_at is None]
                    unfinished = signals.text_so_far(self._run) if joining else []
                    await self._pass_on(self._watch.take_now())
                    items = await self._items(unfinished)
                    for each in joining:
                        each.joined_at = self._position
                        each.put(items)
                        each.ready.set()
                    await self._watch.wait()
                    if all(each.joined_at is not None for each in self.followers):
                        others = len(self.followers) - 1
                        await asyncio.sleep(min(others * GATHER_SECONDS_PER_STREAM, LONGEST_GATHER_SECONDS))
            raise LedgerError("The ledger has been closed.")
        except Exception as error:
            for each in self.followers:
                each.error = error
                each.ready.set()

    def _ends(self, tx: Tx) -> tuple[int, int]:
        """How far it is safe to read, and the last event that has been committed."""
        last = events.last_of(tx, self._run) if self._run else tx.last_event()
        return last if self._run else events.settled(tx), last

    async def _pass_on(self, signals: list[EventSignal | TextEvent]) -> None:
        """Read the events that were signalled, and put each piece of text between those that it came between."""
        target = self._position
        texts: deque[tuple[int, TextEvent]] = deque()
        for signal in signals:
            if isinstance(signal, TextEvent):
                texts.append((target, signal))
            else:
                target = max(target, signal.seq)
        while texts or self._position < target:
            merged: list[_Stored | TextEvent] = []
            for event in await self._read_towards(target):
                while texts and texts[0][0] < event.seq:
                    merged.append(texts.popleft()[1])
                merged.append(event)
            while texts and texts[0][0] <= self._position:
                merged.append(texts.popleft()[1])
            items = await self._items(merged)
            for each in self.followers:
                if each.joined_at is not None:
                    each.put(items)

    async def _read_towards(self, target: int) -> list[_Stored]:
        """The next batch of events. If an earlier one is still being committed, this waits for it."""
        if self._position >= target:
            return []
        until, delay = target, 0.001
        while not self._run:
            settled, last = await self._ledger.patiently(self._ends, brief=True)
            if settled >= min(target, last):  # the target is past the last event if that has been pruned
                break
            if settled > self._position:
                until = settled
                break
            await asyncio.sleep(delay := min(2 * delay, LONGEST_GATHER_SECONDS))
        read = partial(_read_masked, where=self.where, after=self._position, until=until)
        batch, self._position = await self._ledger.patiently(read)
        return batch

    async def _items(self, found: Sequence[_Stored | TextEvent]) -> list[Item]:
        if self._run or all(each.scope.everything for each in self.followers):
            self._audiences.clear()  # they would go stale
            return [Item(event) for event in found]
        known = {event.thread: self._audiences.get(event.thread) for event in found}
        asked = [event for event in found if isinstance(event, PauseEvent)]
        # A pause can bring its thread into someone's sight.
        threads = {id for id, audience in known.items() if audience is None} | {it.thread for it in asked}
        by_pause: dict[str, Audience] = {}
        if threads:
            look = partial(audiences, threads=threads, pauses={it.pause.id for it in asked})
            by_thread, by_pause = await self._ledger.patiently(look, brief=True)
            self._audiences.update(by_thread)
            known |= by_thread
        return [
            Item(
                it,
                (by_pause.get(it.pause.id) if isinstance(it, PauseEvent) else known[it.thread]) or Audience(),
            )
            for it in found
        ]


class Feeds:
    def __init__(self) -> None:
        self._feeds: dict[str | None, _Feed] = {}

    async def follow(
        self, ledger: Ledger, run: str | None, after: int, scope: AccessScope
    ) -> AsyncGenerator[list[Item]]:
        """The events past `after` that `scope` may see, in batches, without end.

        The caller has to have checked that `scope` may see `run`.
        """
        while True:
            feed = self._feeds.get(run)
            if feed is None or feed.task.done():
                feed = self._feeds[run] = _Feed(ledger, run)
            feed.add(follower := _Follower(scope))
            try:
                while follower.joined_at is None:
                    await follower.wait()
                where = feed.where if run else scope.events()
                while after < follower.joined_at:
                    read = partial(_read_masked, where=where, after=after, until=follower.joined_at)
                    batch, after = await ledger.patiently(read)
                    yield [Item(event) for event in batch]
                while not follower.fell_behind:
                    await follower.wait()
                    follower.ready.clear()
                    items = [it for it in follower.waiting if it.event.seq is None or it.event.seq > after]
                    follower.waiting = []
                    after = next((it.event.seq for it in reversed(items) if it.event.seq), after)
                    yield items
            finally:
                feed.followers.discard(follower)
                if not feed.followers:
                    feed.task.cancel()
                    if self._feeds.get(run) is feed:
                        del self._feeds[run]
