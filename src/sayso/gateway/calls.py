"""Takes tool calls, and the requests that count as such, through the gate, and sends each on once it is claimed."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from mcp import types

from sayso.errors import UnknownOutcome
from sayso.gate.caller import CallRequest, Claim, ExternalCall, obtain
from sayso.gate.execution import Outcome, run_tool
from sayso.gate.external import ExternalGate
from sayso.gate.external_agent import ExternalTerms
from sayso.gateway import answers
from sayso.gateway.exchange import Exchange
from sayso.gateway.policies import Policies
from sayso.gateway.request_tools import PROMPT, READ, SAMPLE
from sayso.gateway.upstream import Cancelled, Upstream
from sayso.ledger import Ledger
from sayso.policy import Candidate, is_idempotent, time_limit
from sayso.tools.tool import Context, Result, Tool
from sayso.tracing import spans

PROGRESS_SECONDS = 2.0
"""How often a client that asked for progress is told that its call is still held."""

Link = Callable[[str], str | None]
"""Gives the console's address for a pause, with no credential in it, if there is a console."""
OnPause = Callable[[str], Awaitable[None]]
"""Awaited with a pause's id, again and again while a caller waits for it."""
Send = Callable[[dict[str, Any]], Awaitable[types.Result]]
"""Sends a call on, with the arguments that were approved."""

_SUMMARIES = {
    READ: "{caller} reads a resource of {server} over MCP.",
    PROMPT: "{caller} gets a prompt of {server} over MCP.",
    SAMPLE: "{server} asks to use the model of {caller}.",
}
_HOW_TO_COLLECT = {
    "tools/call": "call this tool again with exactly the same arguments",
    READ: "read this resource again",
    PROMPT: "get this prompt again",
}


@dataclass(frozen=True)
class GatedCalls:
    ledger: Ledger
    terms: ExternalTerms
    policies: Policies
    hold: timedelta
    link: Link
    on_pause: OnPause | None

    async def make(
        self,
        upstream: Upstream,
        exchange: Exchange,
        name: str,
        args: dict[str, Any],
        send: Send,
        left: asyncio.Event | None = None,
    ) -> ExternalCall:
        """Propose a call, hold it while a person decides, and `send` it if it is approved in that time.

        Returns the call if it is over, and otherwise raises `answers.NoResult`. The hold also ends when `left`
        is set, which by default is when the client stops waiting.
        """
        server, caller = upstream.server, exchange.caller
        tools = upstream.request_tools if name in upstream.request_tools else upstream.tools
        tool = tools[name]
        gate = ExternalGate(
            self.ledger,
            replace(self.terms, policy=self.policies.of(tool)),
            caller.name,
            tools=tools,
            place=[server.name, server.url, server.command, server.args, server.cwd],
            waits_until=datetime.now(UTC) + self.hold,
            left=left or exchange.left,
        )
        wording = _SUMMARIES.get(name, "{caller} calls {name} over MCP.")
        summary = wording.format(caller=caller.name, name=name, server=server.name)
        request = CallRequest(name=name, args=args, thread=caller.thread, request=summary)
        got = await self._obtain(gate, request, exchange)
        if isinstance(got, Claim):
            got = await self._run(got, tool, send)
        elif gate.left.is_set() and not got.ended_at:
            await gate.leave(got.id)
        if got.ended_at:
            return got
        link = self.link(got.pause.id) if got.pause else None
        again = _HOW_TO_COLLECT.get(exchange.context.method, "repeat the request that led to this one")
        raise answers.pending(got, link, again, self.terms.collect_within)

    async def _obtain(
        self, gate: ExternalGate, request: CallRequest, exchange: Exchange
    ) -> Claim | ExternalCall:
        """Clients that start their timeout anew at each report of progress can then wait for the whole hold."""
        reporting: list[asyncio.Task[None]] = []

        async def report_progress() -> None:
            while True:
                await exchange.progress(0, None, "Waiting for a person's decision.")
                await asyncio.sleep(PROGRESS_SECONDS)

        async def on_pause(pause: str) -> None:
            if exchange.wants_progress and not reporting:
                reporting.append(asyncio.create_task(report_progress()))
            if self.on_pause:
                await self.on_pause(pause)

        try:
            return await obtain(gate, request, self.hold.total_seconds(), gate.left, on_pause)
        finally:
            for task in reporting:
                task.cancel()

    async def _run(self, claim: Claim, tool: Tool, send: Send) -> ExternalCall:
        async def run(args: dict[str, Any], context: Context) -> Result:
            try:
                return await answers.to_stored(send(args))
            except UnknownOutcome as error:
                if tool.name in (READ, PROMPT):  # these have no effect for a person to find out about
                    return Result(answers.public(error), error=True)
                # A call that was claimed as it was proposed needed no approval, so its client may cancel it.
                if isinstance(error, Cancelled) and claim.call.claim:
                    return Result(f"{error} It may have taken effect, in whole or in part.", error=True)
                raise

        async def report_late(running: asyncio.Task[Outcome]) -> None:
            await claim.report(await running)

        subject, policies = Candidate(tool.name, claim.action.args, server=tool.server), [self.terms.policy]
        with spans.external_tool(claim.call, claim.action.args) as span:
            outcome = await run_tool(
                replace(tool, run=run),
                claim.action.args,
                Context(call_id=claim.call.id),
                idempotent=is_idempotent(subject, policies),
                time_limit=time_limit(subject, policies),
                on_overrun=lambda running: self.ledger.late_reports.add(report_late(running)),
            )
            spans.note_outcome(span, outcome, claim.call.masker)
        return await claim.report(outcome)
