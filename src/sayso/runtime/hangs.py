"""Notices from another thread that a runner's event loop hangs, so that the runner can give up its runs."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

logger = logging.getLogger("sayso")

HUNG_SECONDS = 180.0
"""How long an event loop may be blocked before its runner loses its runs."""
CHECK_SECONDS = 1.0


class LoopCheck:
    """Make it on the event loop, and call `has_hung` regularly from a thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._asked_at: float | None = None
        self._hung = False

    def has_hung(self) -> bool:
        now, asked_at = time.monotonic(), self._asked_at
        if asked_at is None:
            self._asked_at = asked_at = now
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._answer)
        was_hung, self._hung = self._hung, now - asked_at > HUNG_SECONDS
        if self._hung and not was_hung:
            logger.error(
                "This runner's event loop has been blocked for %.0f seconds, so other runners may take its runs. "
                "Look for an async tool that blocks, and write it as a plain `def`.",
                HUNG_SECONDS,
            )
        return self._hung

    def _answer(self) -> None:
        self._asked_at = None


@contextmanager
def watching_for_hangs(on_change: Callable[[bool], None]) -> Iterator[None]:
    """Inside the block, a thread calls `on_change(True)` when the loop hangs, and with `False` when it recovers."""
    check, stopped = LoopCheck(), threading.Event()

    def watch() -> None:
        hung = False
        while not stopped.wait(CHECK_SECONDS):
            if check.has_hung() != hung:
                on_change(hung := not hung)

    threading.Thread(target=watch, name="sayso-hangs", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
