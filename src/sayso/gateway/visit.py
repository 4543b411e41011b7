"""One request of one caller. Its call starts only while that caller is there to hear the result."""

import asyncio
import logging
import time
from dataclasses import replace
from functools import partial
from typing import Any

from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Proposal
from sayso.gateway import answers, tickets
from sayso.gateway.gateway import OnPause
from sayso.gateway.locks import Locks
from sayso.gateway.tickets import AGENT, KEY, Request, Ticket
from sayso.ledger import Ledger, Tx, runs, statuses
from sayso.ledger.calls import CallRow
from sayso.ledger.lease import Lease
from sayso.ledger.runs import RunRow
from sayso.runtime.advance import Answer, advance
from sayso.tools.connection import Connection, Progress
from sayso.tools.tool import Context, Result, Tool

logger = logging.getLogger("sayso")

_POLL_SECONDS = 0.25
"""How often to look again while waiting. Nothing signals that the holder of a lock has died."""
_TWIN_SECONDS = 0.02


class Visit:
    def __init__(
        self,
        ledger: Ledger,
        locks: Locks,
        request: Request,
        connection: Connection,
        progress: Progress | None,
        left: asyncio.Event,
    ) -> None:
        self.outcome: asyncio.Future[tuple[RunRow, CallRow | None]] = asyncio.Future()
        """The run and its call, once they are over or the hold is."""
        self._ledger = ledger
        self._locks = locks
        self._request = request
        self._connection = connection
        self._progress = progress
        self._left = left
        self._tools: dict[str, Tool] = {}

    async def attend(self, on_pause: OnPause | None) -> None:
        """Set `outcome`, and then finish the run's paperwork."""
        deadline = time.monotonic() + self._request.gateway.hold.total_seconds()
        try:
            id = await self._begin()
            if self.outcome.done():
                self._locks.discard(id)
            else:
                await self._hold(id, deadline, on_pause)
        except Exception as error:
            if self.outcome.done():
                logger.warning("%s", error)
            else:
                self.outcome.set_exception(error)

    async def _begin(self) -> str:
        """The request's run, advanced once if it is new."""
        draft = partial(tickets.draft, ledger=self._ledger, request=self._request)
        if lease := await self._ledger.read(draft, brief=True):
            await self._advance(lease.run.id, lease)
            if not lease.opening:
                return lease.run.id
            self._locks.discard(lease.run.id)
        ticket = await self._take_ticket()
        if ticket.kind == "new":
            await self._advance(ticket.run)
        return ticket.run

    async def _take_ticket(self) -> Ticket:
        abandoned = None
        while True:
            found = await self._ledger.write(
                partial(tickets.take, request=self._request, abandoned=abandoned)
            )
            if isinstance(found, list):
                abandoned = frozenset([id for id in found if await self._is_abandoned(id)])
            elif found.kind == "twin":
                await asyncio.sleep(_TWIN_SECONDS)
            else:
                return found

    async def _is_abandoned(self, id: str) -> bool:
        async with self._locks.hold(id) as held:
            status = await self._ledger.read(partial(runs.status, id=id), brief=True)
        if status == "done":
            self._locks.discard(id)
        return held and status == "running"

    async def _hold(self, id: str, deadline: float, on_pause: OnPause | None) -> None:
        with self._ledger.signals.watch(id) as changes:
            while True:
                changes.take_now()
                run, call = await self._ledger.read(partial(tickets.look, run=id), brief=True)
                if run.ended_at or self._left.is_set():
                    break
                if run.status in statuses.ACTIVE and await self._advance(id):
                    continue
                if on_pause and call and call.pause and run.status == "paused":
                    await on_pause(call.pause)
                if time.monotonic() >= deadline:
                    break
                await changes.take(min(_POLL_SECONDS, deadline - time.monotonic()))
        if run.ended_at:
            self._locks.discard(id)
        if (run.ended_at or (call and call.ended_at)) and run.idempotency_key and not self._left.is_set():
            await self._ledger.write(partial(tickets.give_up, run=id))
        self._answer(run, call)

    def _answer(self, run: RunRow, call: CallRow | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result((run, call))

    async def _advance(self, id: str, lease: Lease | None = None) -> str | None:
        """The run's status after one advance, or `None` if another request is in one."""
        async with self._locks.hold(id) as held:
            if held and not self._left.is_set():
                return await advance(self._ledger, id, self._submit, self._left, lease=lease)
        return None

    async def _submit(self, gate: RunGate) -> Answer:
        finished = []

        def finish(tx: Tx, call: CallRow) -> None:
            if tickets.finish(tx, call):
                finished.append(call)

        request, gate.with_result = self._request, finish
        self._look_up()
        scope = AgentScope((AGENT,), (request.gateway.policy,), self._tools)
        [call] = await gate.submit(scope, [Proposal(KEY, request.name, request.args)])
        if call in finished:
            gate.lease.release()
            self._answer(gate.run, call)
        elif call.pause is None:  # no retry will ask for it
            gate.lease.defer(partial(tickets.give_up, run=call.run))
        return None, None

    def _look_up(self) -> None:
        self._tools.clear()
        if tool := self._connection.tools.get(self._request.name):
            self._tools[tool.name] = replace(tool, run=self._relay, refresh=self._refresh)

    async def _refresh(self) -> None:
        await self._connection.refresh()
        self._look_up()

    async def _relay(self, args: dict[str, Any], context: Context) -> Result:
        return await answers.relay(self._connection, self._request.name, args, self._progress)
