"""Takes each request of an MCP client through the gate, and runs it on its server once it is claimed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self

from mcp import MCPError, types

from sayso.errors import quoted, suggest
from sayso.gate.caller import CallRequest, Claim, ExternalCall, obtain
from sayso.gate.execution import run_tool
from sayso.gate.external import ExternalAgent, ExternalGate
from sayso.gateway import answers
from sayso.gateway.catalog import Catalog
from sayso.gateway.gateway import Gateway, Link, OnPause
from sayso.ledger import Ledger
from sayso.runtime import Runtime, ledger_of, upkeep
from sayso.tools.connection import Progress
from sayso.tools.tool import Context, Result


class Desk:
    def __init__(
        self, gateway: Gateway, ledger: Ledger, catalog: Catalog, link: Link, on_pause: OnPause | None
    ) -> None:
        self.catalog = catalog
        self._agent = ExternalAgent(
            "gateway", gateway.origin, gateway.policy, gateway.collect_within, gateway.idle, overlap=True
        )
        self._hold = gateway.hold
        self._ledger = ledger
        self._link = link
        self._on_pause = on_pause
        self._tasks: dict[asyncio.Task[ExternalCall], asyncio.Event] = {}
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
            await stack.enter_async_context(upkeep.draining_on_sigterm(desk._drain))
            stack.push_async_callback(desk._drain)
            yield desk

    async def call(
        self, caller: str, name: str, args: dict[str, Any], progress: Progress | None, left: asyncio.Event
    ) -> types.CallToolResult:
        """The answer to one request. Once `left` is set, or this is cancelled, nothing starts for it."""
        connection = self.catalog.home(name)
        if connection is None:
            hint = suggest(name, (each.name for each in self.catalog.offered()))
            raise MCPError(types.INVALID_PARAMS, f"There is no tool named {quoted(name)}.{hint}")
        server = connection.server
        gate = ExternalGate(
            self._ledger,
            self._agent,
            caller,
            tools=connection.tools,
            place=[server.name, server.url, server.command, server.args, server.cwd],
            waits_until=datetime.now(UTC) + self._hold,
            left=left,
        )

        async def relay(args: dict[str, Any], context: Context) -> Result:
            return await answers.relay(connection, name, args, progress)

        request = CallRequest(name=name, args=args, request=f"{caller} calls {name} over MCP.")
        tool = replace(connection.tools[name], run=relay)

        async def attend() -> ExternalCall:
            got = await obtain(gate, request, self._hold.total_seconds(), left, self._on_pause)
            if isinstance(got, Claim):
                return await got.report(await run_tool(tool, got.action.args, Context(call_id=got.call.id)))
            if left.is_set() and not got.ended_at:
                await gate.leave(got.id)
            return got

        if self._closing:
            left.set()
        # In a task of its own, so that a caller who leaves cuts no effect and no write short.
        task = asyncio.create_task(attend())
        self._tasks[task] = left
        task.add_done_callback(self._tasks.pop)
        try:
            call = await asyncio.shield(task)
        except asyncio.CancelledError:
            left.set()
            raise
        if call.ended_at:
            return answers.final(call, connection.listed.get(name))
        return answers.pending(call, self._link(call.pause.id) if call.pause else None)

    async def _drain(self) -> None:
        self._closing = True
        for left in self._tasks.values():
            left.set()
        while self._tasks:
            await asyncio.wait(list(self._tasks))
