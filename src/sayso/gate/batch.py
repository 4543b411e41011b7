"""Runs the calls of one reply in parallel, and lets a paused one go on as soon as it is decided."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sayso.gate.proposals import Paused
from sayso.ledger.signals import Signals

T = TypeVar("T")


async def side_by_side(
    settle: Callable[[int, bool], Coroutine[Any, Any, T]], count: int, signals: Signals, run: str
) -> list[T]:
    """The result of `settle(index, again)` for each index, in order. Raises `Paused` once none can go on.

    While any call is running, each decision makes the paused ones try again, with `again` true. So an approved
    call does not wait for a slow one.
    """
    if count == 1:
        return [await settle(0, False)]
    with signals.watch(run, lambda change: change.type == "pause" and change.status != "open") as decisions:
        tasks = [asyncio.create_task(settle(index, False)) for index in range(count)]
        decided = asyncio.create_task(decisions.take())
        due: set[int] = set()  # the calls that may not have seen the latest decision
        try:
            while working := [task for task in tasks if not task.done()]:
                await asyncio.wait([decided, *working], return_when=asyncio.FIRST_COMPLETED)
                if decided.done():
                    due = set(range(count))
                    decided = asyncio.create_task(decisions.take())
                for index, task in enumerate(tasks):
                    if task.done() and not isinstance(task.exception(), Paused):
                        task.result()  # any other error ends the batch
                    elif task.done() and index in due:
                        due.discard(index)
                        tasks[index] = asyncio.create_task(settle(index, True))
            return [task.result() for task in tasks]
        finally:
            for each in (decided, *tasks):
                each.cancel()
            await asyncio.gather(decided, *tasks, return_exceptions=True)
