"""A `Gate`'s connection to its ledger or server, which opens on first use and again after a fork."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.adapters import background
from sayso.gate.caller import Calls
from sayso.gate.external_agent import ExternalTerms
from sayso.tools.tool import Tool

if TYPE_CHECKING:
    from sayso.notify import Notify

CallsTo = Callable[[Tool], Calls]
"""Gives the operations for a call to this tool."""
Opener = Callable[[], AbstractAsyncContextManager[CallsTo]]


@asynccontextmanager
async def on_ledger(db: str | Path, terms: ExternalTerms, notify: "Notify | None") -> AsyncIterator[CallsTo]:
    with _collector_paused():
        from sayso.gate.external import ExternalGate
        from sayso.ledger import Ledger

    async with AsyncExitStack() as stack:
        ledger = await stack.enter_async_context(Ledger.open(db))
        if notify:
            await stack.enter_async_context(notify.running(ledger))
        yield lambda tool: ExternalGate(ledger, terms, None, tools={tool.name: tool}, is_validated=True)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing SQLAlchemy makes many objects that live for good, and collecting them takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class GateConnection:
    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._users: list[int] = []
        """The process of each call that is under way. After a fork, some may be the parent's."""
        self._open: CallsTo | None
        self._process: int
        self._reset()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put off any `close` until the block has ended, so that its call is not cut off from the record."""
        self._users.append(process := os.getpid())
        try:
            yield
        finally:
            self._users.remove(process)
            if self._is_closing:
                self.close()

    async def calls_to(self, tool: Tool) -> Calls:
        """Await this on the background loop."""
        if self._process != os.getpid():
            background.keep_untouched(self._stack)
            self._reset()
        async with self._turn:
            self._open = self._open or await self._stack.enter_async_context(self._opener())
        return self._open(tool)

    def close(self) -> Future[None] | None:
        """Begin to close, if this process has opened it."""

        async def close() -> None:
            async with self._turn:
                if self._process not in self._users:
                    self._open, self._is_closing = None, False
                    await self._stack.aclose()

        if not (self._open and self._process == os.getpid()):
            return None
        self._is_closing = True
        return background.submit(close())

    def _reset(self) -> None:
        self._stack, self._turn = AsyncExitStack(), asyncio.Lock()
        self._open, self._is_closing, self._process = None, False, os.getpid()
