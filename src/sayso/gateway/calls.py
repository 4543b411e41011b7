"""Takes tool calls, resource reads and sampling requests through the gate, and sends each on once it is claimed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from mcp import types

from sayso.errors import UnknownOutcome
from sayso.gate.caller import CallRequest, Claim, ExternalCall, obtain
from sayso.gate.execution import run_tool
from sayso.gate.external import ExternalGate
from sayso.gate.external_agent import ExternalTerms
from sayso.gateway import answers
from sayso.gateway.exchange import Exchange, is_stateless
from sayso.gateway.reads_and_sampling import READ, SAMPLE, policy_for, request_tool
from sayso.gateway.settings import GatewaySettings, Link, OnPause
from sayso.gateway.upstream import Cancelled, Upstream
from sayso.ledger import Ledger
from sayso.policy import Candidate, is_idempotent, time_limit
from sayso.tools.connection import to_wire
from sayso.tools.tool import Context, Result, Tool

PROGRESS_SECONDS = 2.0
"""How often a client that asked for progress is told that its call is still held."""


class GatedCalls:
    """Each method returns the answer to a call that is over, or raises `answers.NoResult` or the server's error."""

    def __init__(
        self, settings: GatewaySettings, ledger: Ledger, link: Link, on_pause: OnPause | None
    ) -> None:
        self._agent = ExternalTerms(
            "gateway", settings.origin, settings.policy, settings.collect_within, settings.idle, overlap=True
        )
        self.read_agent = replace(self._agent, policy=policy_for(READ, settings.policy))
        self._sampling_agent = replace(self._agent, policy=policy_for(SAMPLE, settings.policy))
        self._hold = settings.hold
        self._ledger = ledger
        self._link = link
        self._on_pause = on_pause

    async def call_tool(
        self, upstream: Upstream, exchange: Exchange, name: str, args: dict[str, Any]
    ) -> types.CallToolResult:
        async def run(args: dict[str, Any], context: Context) -> Result:
            request = partial(upstream.tool_request, upstream.tools.get(name), name, args)
            return await answers.to_stored(upstream.forward(exchange, request))

        call = await self._through_gate(
            self._agent,
            upstream,
            exchange,
            replace(upstream.tools[name], run=run),
            args,
            summary=f"{exchange.caller.name} calls {name} over MCP.",
            again="call this tool again with exactly the same arguments",
            tools=upstream.tools,
        )
        return answers.tool_result(call, upstream.listed.get(name), any_output=is_stateless(exchange.context))

    async def read(self, upstream: Upstream, exchange: Exchange, uri: str) -> types.ReadResourceResult:
        async def run(args: dict[str, Any], context: Context) -> Result:
            request = types.ReadResourceRequest(params=types.ReadResourceRequestParams(uri=args["uri"]))
            try:
                return await answers.to_stored(upstream.forward(exchange, request.model_copy))
            except UnknownOutcome as error:  # a read has no effect for a person to find out about
                return Result(answers.public(error), error=True)

        call = await self._through_gate(
            self.read_agent,
            upstream,
            exchange,
            request_tool(READ, upstream.server.name, run),
            {"uri": uri},
            summary=f"{exchange.caller.name} reads a resource of {upstream.server.name} over MCP.",
            again="read this resource again",
        )
        return answers.read_result(call)

    async def sample(
        self, upstream: Upstream, request: types.CreateMessageRequest, left: asyncio.Event, exchange: Exchange
    ) -> types.CreateMessageResultWithTools:
        """Here the server makes the request and the client runs it. `left` is set when either stops waiting."""

        async def run(args: dict[str, Any], context: Context) -> Result:
            approved = types.CreateMessageRequest(
                params=types.CreateMessageRequestParams.model_validate(args)
            )
            return await answers.to_stored(upstream.ask_client(exchange, approved))

        call = await self._through_gate(
            self._sampling_agent,
            upstream,
            exchange,
            request_tool(SAMPLE, upstream.server.name, run),
            to_wire(request.params.model_copy(update={"meta": None, "task": None})),
            summary=f"{upstream.server.name} asks to use the model of {exchange.caller.name}.",
            again="repeat the request that led to this sampling request",
            left=left,
        )
        return answers.sampling_result(call)

    async def _through_gate(
        self,
        agent: ExternalTerms,
        upstream: Upstream,
        exchange: Exchange,
        tool: Tool,
        args: dict[str, Any],
        *,
        summary: str,
        again: str,
        tools: Mapping[str, Tool] | None = None,
        left: asyncio.Event | None = None,
    ) -> ExternalCall:
        """Propose a call, hold it while a person decides, and run it if it is approved in that time."""
        server, caller = upstream.server, exchange.caller
        gate = ExternalGate(
            self._ledger,
            agent,
            caller.name,
            tools={tool.name: tool} if tools is None else tools,
            place=[server.name, server.url, server.command, server.args, server.cwd],
            waits_until=datetime.now(UTC) + self._hold,
            left=left or exchange.left,
        )
        request = CallRequest(name=tool.name, args=args, thread=caller.thread, request=summary)
        got = await self._obtain(gate, request, exchange)
        if isinstance(got, Claim):
            if got.call.claim:  # the policy allowed it, so it was claimed as it was proposed
                tool = replace(tool, run=partial(_settle_if_cancelled, tool.run))
            subject, policies = Candidate(tool.name, got.action.args, server=tool.server), [agent.policy]
            outcome = await run_tool(
                tool,
                got.action.args,
                Context(call_id=got.call.id),
                idempotent=is_idempotent(subject, policies),
                time_limit=time_limit(subject, policies),
            )
            got = await got.report(outcome)
        elif gate.left.is_set() and not got.ended_at:
            await gate.leave(got.id)
        if got.ended_at:
            return got
        raise answers.pending(
            got, self._link(got.pause.id) if got.pause else None, again, agent.collect_within
        )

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
            if self._on_pause:
                await self._on_pause(pause)

        try:
            return await obtain(gate, request, self._hold.total_seconds(), gate.left, on_pause)
        finally:
            for task in reporting:
                task.cancel()


async def _settle_if_cancelled(
    run: Callable[[dict[str, Any], Context], Awaitable[Result]], args: dict[str, Any], context: Context
) -> Result:
    """A call that needed nobody's approval needs nobody's attention when its own client cancels it."""
    try:
        return await run(args, context)
    except Cancelled as error:
        return Result(f"{error.message} It may have taken effect, in whole or in part.", error=True)
