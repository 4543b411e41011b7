"""People who race to decide the same pauses, each through connections of their own."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import sayso
from soak import shop
from soak.checker import Receipt

T = TypeVar("T")


async def persistently(request: Callable[[], Awaitable[T]]) -> T:
    """What a client does in an outage: it makes the same request again."""
    while True:
        try:
            return await request()
        except sayso.LedgerError:
            await asyncio.sleep(0.5)


class Reviewers:
    def __init__(
        self, desks: Sequence[sayso.Runtime], folder: Path, seed: int, calm: Callable[[], Awaitable[None]]
    ) -> None:
        """`calm` returns once no frozen runner can still be about to pay."""
        self.receipts: list[Receipt] = []
        self.conflicts = 0
        self._desks = desks
        self._folder = folder
        self._seed = seed
        self._calm = calm
        self._to_hold: Counter[str] = Counter()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def holding(self, count: int) -> AsyncIterator[None]:
        """Leave `count` calls to `pay` of each agent undecided for the length of the block, then approve them."""
        self._to_hold, self._released = Counter(dict.fromkeys(shop.AGENTS, count)), asyncio.Event()
        while self._to_hold.total():
            await asyncio.sleep(0.1)
        yield
        self._released.set()

    async def work(self) -> None:
        seen: set[str] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                for pause in await persistently(self._desks[0].pauses):
                    if pause.id not in seen:
                        seen.add(pause.id)
                        tasks.create_task(self._race(pause))
                await asyncio.sleep(0.2)

    async def _race(self, pause: sayso.Pause) -> None:
        dice = random.Random(f"{self._seed} {pause.shown.args} {len(pause.decisions)}")
        if "retry" in pause.choices:
            await self._calm()
            happened = any(effect["call"] == pause.call.id for effect in shop.effects(self._folder))
            decisions = [sayso.Respond(result="seen") if happened else sayso.Retry()] * len(self._desks)
        elif not shop.is_payment(pause.call.name):  # a note only pauses as the repeat of one that timed out
            decisions = [sayso.Reject()] * len(self._desks)
        elif pause.call.name == "pay" and self._to_hold[pause.call.path[0]]:
            self._to_hold[pause.call.path[0]] -= 1
            await self._released.wait()
            decisions = [sayso.Approve()] * len(self._desks)
        else:
            edit = sayso.Edit(args=pause.shown.args | {"amount": dice.randint(1, 1000)})
            decisions = dice.choices([sayso.Approve(), edit, sayso.Reject()], [8, 1, 1], k=len(self._desks))
        racers = dice.sample(list(enumerate(decisions)), len(decisions))
        await asyncio.gather(*(self._decide(pause, *racer) for racer in racers))

    async def _decide(self, pause: sayso.Pause, number: int, decision: sayso.Decision) -> None:
        by = f"finance-{number + 1}"
        try:
            await persistently(lambda: self._desks[number].decide(pause.id, decision, by=by))
        except sayso.Conflict:
            self.conflicts += 1
        else:
            # Approving one's own edit repeats the vote that the edit has carried over.
            own = [vote.type for vote in pause.decisions if vote.by == by and decision.type == "approve"]
            self.receipts.append((pause.id, by, own[0] if own else decision.type))
