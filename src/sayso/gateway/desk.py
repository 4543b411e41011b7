"""An open gateway: its servers, the requests that it is seeing to, and the sweep."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from mcp import MCPError, types

from sayso import limits
from sayso.errors import LedgerError, quoted, suggest
from sayso.gateway import answers
from sayso.gateway.catalog import Catalog
from sayso.gateway.gateway import Gateway, Link, OnPause
from sayso.gateway.locks import Locks
from sayso.gateway.sweep import sweep
from sayso.gateway.tickets import Request
from sayso.gateway.visit import Visit
from sayso.ledger import Ledger
from sayso.runtime import Runtime, ledger_of, upkeep
from sayso.tools.connection import Progress

logger = logging.getLogger("sayso")

SWEEP_SECONDS = 1.0


class Desk:
    def __init__(
        self, gateway: Gateway, ledger: Ledger, catalog: Catalog, link: Link, on_pause: OnPause | None
    ) -> None:
        self.catalog = catalog
        self._gateway = gateway
        self._ledger = ledger
        self._link = link
        self._on_pause = on_pause
        self._locks = Locks(ledger)
        self._tasks: dict[asyncio.Task[None], asyncio.Event] = {}
        self._closing = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls, gateway: Gateway, runtime: Runtime, link: Link, on_pause: OnPause | None = None
    ) -> AsyncIterator[Self]:
        """Leaving the block lets the tools that are running finish, and records them."""
        async with AsyncExitStack() as stack:
            servers = await stack.enter_async_context(AsyncExitStack())
            desk = cls(gateway, ledger_of(runtime), Catalog(gateway, servers), link, on_pause)
            stack.push_async_callback(desk._locks.close)
            await stack.enter_async_context(upkeep.draining_on_sigterm(desk._drain))
            stack.push_async_callback(desk._drain)
            stop = asyncio.Event()
            desk._begin(desk._keep_sweeping(stop), stop)
            yield desk

    async def call(
        self, caller: str, name: str, args: dict[str, Any], progress: Progress | None, left: asyncio.Event
    ) -> types.CallToolResult:
        """The answer to one request. Once `left` is set, or this is cancelled, nothing starts for it."""
        connection = self.catalog.home(name)
        if connection is None:
            hint = suggest(name, (each.name for each in self.catalog.offered()))
            raise MCPError(types.INVALID_PARAMS, f"There is no tool named {quoted(name)}.{hint}")
        limits.check_json(args, "args", limits.ARGS_SIZE)
        request = Request(self._gateway, caller, connection.server, name, args)
        visit = Visit(self._ledger, self._locks, request, connection, progress, left)
        # In a task of its own, so that a caller who leaves cuts no effect and no write short.
        self._begin(visit.attend(self._on_pause), left)
        try:
            run, call = await visit.outcome
        except asyncio.CancelledError:
            left.set()
            raise
        if run.ended_at or (call and call.ended_at):
            return answers.final(run, call, connection.listed.get(name))
        return answers.pending(call, self._link(call.pause) if call and call.pause else None)

    def _begin(self, work: Coroutine[Any, Any, None], stop: asyncio.Event) -> None:
        if self._closing:
            stop.set()
        task = asyncio.create_task(work)
        self._tasks[task] = stop
        task.add_done_callback(self._tasks.pop)

    async def _keep_sweeping(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await sweep(self._gateway, self._ledger, self._locks, self.catalog)
                await asyncio.wait_for(stop.wait(), SWEEP_SECONDS)
            except TimeoutError:
                pass
            except LedgerError as error:
                logger.warning("%s", error)
                await asyncio.sleep(SWEEP_SECONDS)

    async def _drain(self) -> None:
        self._closing = True
        for stop in self._tasks.values():
            stop.set()
        while self._tasks:
            await asyncio.wait(list(self._tasks))
