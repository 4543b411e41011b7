"""From a caller's request to its answer. A call starts only while its caller is there to hear the result."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from mcp import MCPError, types

from sayso import limits
from sayso.errors import LedgerError, quoted, suggest
from sayso.gate import Gate
from sayso.gateway import answers, tickets
from sayso.gateway.catalog import Catalog
from sayso.gateway.gateway import Gateway, Link, OnPause
from sayso.gateway.locks import Locks
from sayso.gateway.tickets import AGENT, KEY, Request, Ticket
from sayso.ledger import Ledger, Tx, runs, statuses
from sayso.ledger.calls import CallRow
from sayso.policy.names import matches
from sayso.proposals import Proposal, Seat
from sayso.runtime import Runtime, upkeep
from sayso.runtime.advance import Answer, advance
from sayso.runtime.runtime import ledger_of
from sayso.tools.connection import Connection, Progress
from sayso.tools.tool import Context, Result, Tool

T = TypeVar("T")
logger = logging.getLogger("sayso")

SWEEP_SECONDS = 1.0
_POLL_SECONDS = 0.25
"""How often to try a lock that another gateway holds. Nothing signals that its holder has died."""


class Desk:
    def __init__(
        self, gateway: Gateway, ledger: Ledger, catalog: Catalog, link: Link, on_pause: OnPause | None
    ) -> None:
        self.gateway = gateway
        self.catalog = catalog
        self._ledger = ledger
        self._link = link
        self._on_pause = on_pause
        self._locks = Locks(ledger)
        self._visits: dict[asyncio.Task[Any], asyncio.Event] = {}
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
            stack.callback(asyncio.create_task(desk._keep_sweeping()).cancel)
            yield desk

    async def call(
        self, caller: str, name: str, args: dict[str, Any], progress: Progress | None, left: asyncio.Event
    ) -> types.CallToolResult:
        """The answer to one request. Once `left` is set, or this is cancelled, nothing starts for it."""
        connection = self.catalog.home(name)
        if connection is None:
            known = (each.name for each in self.catalog.offered())
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool named {quoted(name)}.{suggest(name, known)}"
            )
        limits.check_json(args, "args", limits.ARGS_SIZE)
        request = Request(self.gateway, caller, connection.server, name, args)
        try:
            return await self._apart(self._attend(request, connection, progress, left), left)
        except asyncio.CancelledError:
            left.set()
            raise

    async def _apart(self, work: Coroutine[Any, Any, T], left: asyncio.Event) -> T:
        """In a task of its own, so that a caller who leaves cuts no effect and no write short."""
        task = self._begin(work, left)
        return await asyncio.shield(task)

    def _begin(self, work: Coroutine[Any, Any, T], left: asyncio.Event) -> asyncio.Task[T]:
        if self._closing:
            left.set()
        task = asyncio.create_task(work)
        self._visits[task] = left
        task.add_done_callback(self._visits.pop)
        return task

    async def _attend(
        self, request: Request, connection: Connection, progress: Progress | None, left: asyncio.Event
    ) -> types.CallToolResult:
        deadline = time.monotonic() + self.gateway.hold.total_seconds()
        ticket = await self._ticket(request)
        id, announced = ticket.run, None
        with self._ledger.signals.watch(id) as changes:
            if ticket.kind == "new" and not left.is_set():
                await self._advance(id, request, connection, progress, left)
            while True:
                await changes.take(0)
                run, call = await self._ledger.read(partial(tickets.look, run=id))
                if left.is_set() or run.ended_at:
                    break
                if run.status in statuses.ACTIVE and await self._advance(
                    id, request, connection, progress, left
                ):
                    continue
                if call and call.pause != announced and run.status == "paused" and self._on_pause:
                    announced = call.pause
                    await self._on_pause(str(announced))
                if time.monotonic() >= deadline:
                    break
                await changes.take(min(_POLL_SECONDS, deadline - time.monotonic()))
        if not (run.ended_at or (call and call.ended_at)):
            return answers.pending(call, self._link(call.pause) if call and call.pause else None)
        if run.ended_at:
            self._locks.discard(id)
        if run.idempotency_key and not left.is_set():
            await self._ledger.write(partial(tickets.give_up, run=id))
        return answers.final(run, call, connection.listed.get(request.name))

    async def _ticket(self, request: Request) -> Ticket:
        abandoned = None
        while True:
            found = await self._ledger.write(partial(tickets.take, request=request, abandoned=abandoned))
            if isinstance(found, list):
                abandoned = frozenset([id for id in found if await self._is_abandoned(id)])
            elif found.kind == "twin":
                await asyncio.sleep(0.02)
            else:
                return found

    async def _is_abandoned(self, id: str) -> bool:
        async with self._locks.hold(id) as held:
            return held and await self._ledger.read(partial(runs.status, id=id)) == "running"

    async def _advance(
        self,
        id: str,
        request: Request,
        connection: Connection,
        progress: Progress | None,
        left: asyncio.Event,
    ) -> bool:
        """One advance of the run, unless another request is in one."""

        async def relay(args: dict[str, Any], context: Context) -> Result:
            return await answers.relay(connection, request.name, args, progress)

        async def refresh() -> None:
            await connection.refresh()
            tools.clear()
            tools.update(current())

        def current() -> dict[str, Tool]:
            tool = connection.tools.get(request.name)
            return {request.name: replace(tool, run=relay, refresh=refresh)} if tool else {}

        async def work(gate: Gate) -> Answer:
            seat = Seat((AGENT,), (self.gateway.policy,), tools)
            [call] = await gate.submit(seat, [Proposal(KEY, request.name, request.args)])
            if call.pause is None:
                gate.lease.defer(partial(tickets.give_up, run=id))
            return None, None

        tools = current()
        async with self._locks.hold(id) as held:
            if held:
                await advance(self._ledger, id, work, left)
            return held

    async def _keep_sweeping(self) -> None:
        while True:
            try:
                await self._apart(self._sweep(), asyncio.Event())
            except LedgerError as error:
                logger.warning("%s", error)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _sweep(self) -> None:
        """See to the runs that no caller is attending. No tool runs here."""
        gateway = self.gateway

        def survey(tx: Tx) -> tuple[list[str], list[CallRow]]:
            found = [tickets.look(tx, id) for id in runs.active(tx, gateway.origin, [AGENT])]
            untidy = [run.id for run, call in found if tickets.is_untidy(tx, gateway, run, call)]
            return untidy, [call for _, call in found if call and call.status == "running"]

        untidy, running = await self._ledger.read(survey)
        for id in untidy:
            if (await self._ledger.write(partial(tickets.tidy, gateway=gateway, id=id)))[0].ended_at:
                self._locks.discard(id)
        for call in running:
            home = self.catalog.home(call.name)
            tool = home.tools[call.name] if home else None
            if self._is_left_for_retry(call, tool):
                continue
            async with self._locks.hold(call.run) as held:
                if held:
                    await self._ledger.write(partial(tickets.raise_doubt, id=call.run, tool=tool))

    def _is_left_for_retry(self, call: CallRow, tool: Tool | None) -> bool:
        """A tool declared idempotent runs again unasked, if its caller is back in time."""
        idempotent = self.gateway.policy.idempotent
        is_recent = (
            time.time() < ((call.started_at or call.created_at) + self.gateway.collect_within).timestamp()
        )
        if tool is None:  # its server has not been started, so its policy cannot be told yet
            return is_recent and bool(idempotent) and not self.catalog.connections
        return is_recent and matches(idempotent, tool)

    async def _drain(self) -> None:
        self._closing = True
        for left in self._visits.values():
            left.set()
        if self._visits:
            await asyncio.wait(list(self._visits))
