"""Keeps track of tools that nothing waits for any more, so that their results still reach the ledger."""

import asyncio
from collections.abc import Awaitable
from typing import Any

CLOSING_SECONDS = 10.0
"""How long a shutdown waits for a tool whose run has been let go."""


class LateReports:
    """Each task here ends when its tool has finished and is on record, which may be never."""

    def __init__(self) -> None:
        self._tasks: dict[asyncio.Future[Any], bool] = {}

    def add(self, reporting: Awaitable[object], *, delays_shutdown: bool = False) -> None:
        task = asyncio.ensure_future(reporting)
        self._tasks[task] = delays_shutdown
        task.add_done_callback(self._remove)

    async def close(self) -> None:
        """Give the tools that delay a shutdown their last seconds, and then cancel all that remain."""
        if awaited := [task for task, delays_shutdown in self._tasks.items() if delays_shutdown]:
            await asyncio.wait(awaited, timeout=CLOSING_SECONDS)
        for task in self._tasks:
            self._tasks[task] = False
            task.cancel()

    def _remove(self, task: asyncio.Future[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled():
            task.exception()  # a write that failed was logged by the ledger, and the call stays unknown
