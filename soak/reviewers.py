"""People who race to decide the same pauses, each through connections of their own."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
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
        self,
        desks: Sequence[sayso.Runtime],
        tally: shop.Tally,
        seed: int,
        raced: float,
        calm: Callable[[], Awaitable[None]],
    ) -> None:
        """They all decide the share `raced` of the pauses at once, and take turns at the others.

        `calm` returns once no runner that has lost its runs can still be about to pay.
        """
        self.receipts: list[Receipt] = []
        self.conflicts = 0
        self._desks = desks
        self._tally = tally
        self._raced = raced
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
                new = [pause for pause in await persistently(self._desks[0].pauses) if pause.id not in seen]
                seen.update(pause.id for pause in new)
                # Looking again before these are decided would mostly find the same pauses.
                races = [tasks.create_task(self._race(pause)) for pause in new]
                await asyncio.wait([tasks.create_task(asyncio.sleep(0.1)), *races], timeout=0.5)

    async def _race(self, pause: sayso.Pause) -> None:
        dice = random.Random(f"{self._seed} {pause.shown.args} {len(pause.decisions)}")
        if "retry" in pause.choices:
            await self._calm()
            happened = self._tally.has(pause.call.id)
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
        if dice.random() < self._raced:
            await asyncio.gather(*(self._decide(pause, *racer) for racer in racers))
        else:
            while racers and await self._decide(pause, *racers.pop()):
                pass

    async def _decide(self, pause: sayso.Pause, number: int, decision: sayso.Decision) -> bool:
        """Returns whether the pause may still be open."""
        by = f"finance-{number + 1}"
        try:
            decided = await persistently(lambda: self._desks[number].decide(pause.id, decision, by=by))
        except sayso.Conflict:
            self.conflicts += 1
            return True
        # Approving one's own edit repeats the vote that the edit has carried over.
        own = [vote.type for vote in pause.decisions if vote.by == by and decision.type == "approve"]
        self.receipts.append((pause.id, by, own[0] if own else decision.type))
        return decided.status == "open"
