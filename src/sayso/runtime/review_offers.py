"""Offers each pause to the user's `review` function before it is left to a person."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial

from sayso.errors import Conflict, Forbidden
from sayso.ledger import Ledger, runs, statuses
from sayso.ledger.signals import ENDED, QUIET_SECONDS, EventSignal
from sayso.records import Decision, Pause

logger = logging.getLogger("sayso")

ReviewFunction = Callable[[Pause], Decision | Awaitable[Decision | None] | None]
Decide = Callable[[str, Decision, str], Awaitable[object]]

REMEMBERED = 10_000
"""How many pauses that were left to a person are kept from being offered twice."""


async def offer(review: ReviewFunction, pause: Pause, decide: Decide) -> None:
    """Put one pause to `review`, and record any decision under the function's name."""
    answer = review(pause) if inspect.iscoroutinefunction(review) else await asyncio.to_thread(review, pause)
    decision = await answer if inspect.isawaitable(answer) else answer
    if decision is not None:
        try:
            await decide(pause.id, decision, getattr(review, "__name__", type(review).__name__))
        except (Conflict, Forbidden) as error:  # a person was first, or has to be the one
            logger.info(
                "The review function's decision on pause %s did not count (%s).", pause.id, error.code
            )


class ReviewOffers:
    """Follows each run that has a `review` function, and offers each of its pauses once."""

    def __init__(self, ledger: Ledger, decide: Decide, review: ReviewFunction | None) -> None:
        self._ledger = ledger
        self._decide = decide
        self._review = review
        self._own: dict[str, ReviewFunction] = {}
        self._listening = ExitStack()
        self._offered: dict[str, None] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._nudged: set[str] = set()

    def follow(self, run_id: str, review: ReviewFunction | None = None) -> None:
        """Offer the run's pauses until it ends, or waits only for people."""
        if review:
            if not self._own:
                self._listening.close()
                self._listening.enter_context(self._ledger.signals.watch(ENDED, self._note_end))
            self._own[run_id] = review
        if review := self._own.get(run_id, self._review):
            self._nudged.add(run_id)
            if run_id not in self._tasks:
                self._tasks[run_id] = asyncio.create_task(self._follow(run_id, review))

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        return self._tasks.get(run_id)

    async def close(self) -> None:
        self._listening.close()
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _follow(self, run_id: str, review: ReviewFunction) -> None:
        try:
            with self._ledger.signals.watch(run_id, lambda event: event.type in ("run", "pause")) as watch:
                while True:
                    self._nudged.discard(run_id)
                    run = await self._ledger.patiently(partial(runs.record, id=run_id))
                    if pause := next((each for each in run.pauses if each.id not in self._offered), None):
                        await self._offer(review, pause)
                    elif run.status in statuses.ACTIVE:
                        await watch.take(QUIET_SECONDS)
                    elif run_id not in self._nudged:
                        if run.status != "paused":
                            self._own.pop(run_id, None)
                        return
        finally:
            del self._tasks[run_id]

    def _note_end(self, event: EventSignal) -> bool:
        """Forget a run's own review function when the run ends, which may happen in another process."""
        self._own.pop(event.run, None)
        return False  # so that the watch, which nobody reads, keeps nothing

    async def _offer(self, review: ReviewFunction, pause: Pause) -> None:
        self._offered[pause.id] = None
        if len(self._offered) > REMEMBERED:
            del self._offered[next(iter(self._offered))]
        try:
            await offer(review, pause, self._decide)
        except Exception:
            logger.exception("The review function failed on pause %s, which is left to a person.", pause.id)
