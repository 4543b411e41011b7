"""Takes each call that a run's model proposes through the policy and any review, runs it, and records it."""

import asyncio
import copy
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from sayso import limits
from sayso.errors import SaysoError
from sayso.gate import lifecycle, screening
from sayso.gate.batch import side_by_side
from sayso.gate.drafts import Drafts
from sayso.gate.execution import Outcome, run_tool
from sayso.gate.meter import Meter
from sayso.gate.proposals import AgentScope, Paused, Proposal
from sayso.gate.screening import CallUpdate, Screened
from sayso.ledger import Tx, calls, pauses, runs, secrets
from sayso.ledger.calls import CallRow
from sayso.ledger.lease import Lease, Stopped
from sayso.ledger.pauses import Ask
from sayso.ledger.transaction import new_id
from sayso.policy import ThreadState, is_idempotent, overspent, time_limit
from sayso.records import Pause
from sayso.tools.tool import Context, Result, Tool
from sayso.tracing import content, spans

_STALE_SECONDS = 1
_ASKED_INSIDE = (
    "This tool paused halfway, and going on would run it again from its start. Declare it idempotent in the "
    "policy if that is safe, or move the question out of the tool."
)


async def _allow_request(args: dict[str, Any], context: Context) -> Result:
    return Result("allowed")


_MODEL = Tool(
    "model", "The next request to the model.", {"type": "object"}, dict, _allow_request, kind="model"
)
"""Stands in for a request to the model, so that a spent budget can pause it like any call."""


class RunningTool(NamedTuple):
    name: str
    time_limit: timedelta | None
    task: asyncio.Task[CallRow]
    """Ends once the tool's outcome is on record."""


class _Standing(NamedTuple):
    """What the ledger says of a run at the moment when a call is checked."""

    state: ThreadState
    any_precedent: bool


class RunGate:
    """Handles the calls of one run during one advance.

    A graph that goes on after a pause or a crash submits its calls again. The gate finds each by its key and
    carries on from what the ledger says, so none is repeated.
    """

    def __init__(self, lease: Lease, deps: Any, decline: screening.Decline) -> None:
        self.lease = lease
        self.ledger = lease.ledger
        self.run = lease.run
        self.meter = Meter(lease)
        self.drafts = Drafts(lease, self.meter)
        self.kept: defaultdict[Hashable, dict[str, Any]] = defaultdict(dict)
        """A place for agents to cache things for the length of this advance, each under a key of its own."""
        self._decline = decline
        self._deps = deps
        self._running: dict[str, RunningTool] = {}
        self._closed = False
        self._masker = (
            content.Masker(secrets.from_stored(lease.thread.secrets)) if content.is_wanted() else None
        )

    async def submit(
        self, scope: AgentScope, proposals: Sequence[Proposal], *, parallel: bool = True
    ) -> list[CallRow]:
        """Bring each call of one reply to its end, and return them in order. Raises `Paused` if any has to wait."""
        if len(proposals) > limits.CALLS_PER_REPLY:
            raise SaysoError(
                f"The model proposed {len(proposals):,} calls in one reply, and the limit is "
                f"{limits.CALLS_PER_REPLY}. None ran. Ask for less at a time.",
                code="too_large",
            )
        if not parallel:
            return [call for each in proposals for call in await self.submit(scope, [each])]
        rows = await self._propose(scope, proposals)

        async def settle(index: int, again: bool) -> CallRow:
            call, is_new = rows[index]
            if again:
                call, is_new = await self.lease.read(partial(calls.get, id=call.id)), False
            return await self._settle(scope, proposals[index], call, is_new)

        return await side_by_side(settle, len(rows), self.ledger.signals, self.run.id)

    async def step(self, scope: AgentScope, key: str) -> None:
        """Await this before each model request. It enforces `max_steps`, and pauses on a spent budget."""
        if self._closed:
            raise Stopped
        self.meter.check_steps(scope)
        if not any(policy.budget for policy in scope.policies):
            return

        def needs_review(tx: Tx) -> bool:
            if calls.with_key(tx, self.run.id, key):
                return True
            just_reviewed = runs.get(tx, self.run.id).cleared == self.meter.run.replies
            return not just_reviewed and bool(overspent(scope.policies, self._standing(tx, scope).state))

        if await self.lease.read(needs_review):
            [call] = await self.submit(scope, [Proposal(key, _MODEL.name, {}, tool=_MODEL)])
            if call.status != "done":
                raise SaysoError("The budget is spent, and nobody allowed another step.", code="budget")

    def masker(self, scope: AgentScope) -> content.Masker | None:
        """What masks the content of this agent's spans, or `None` if spans are to hold no content."""
        if self._masker:
            for each in scope.sensitive:
                self._masker.include(each.arguments, each.patterns)
        return self._masker

    def close(self) -> list[RunningTool]:
        """Start nothing more. Returns the tools that are still running."""
        self._closed = True
        return list(self._running.values())

    # From a proposal to a row

    async def _propose(self, scope: AgentScope, proposals: Sequence[Proposal]) -> list[tuple[CallRow, bool]]:
        """Find or make each proposal's row, and say whether it is new. A new one needs no second check."""

        def look(tx: Tx) -> tuple[dict[str, CallRow], _Standing | None]:
            runs.prefetch_before_a_call(tx, self.run)
            found = calls.with_keys(tx, self.run.id, keys := {each.key for each in proposals})
            return found, None if len(found) == len(keys) else self._standing(tx, scope)

        known, standing = await self.lease.read(look)
        for each in proposals:
            if each.key in known:
                screening.confirm(known[each.key], each)
        new = [
            await self._screen(scope, each, standing)
            for each in proposals
            if standing and each.key not in known
        ]
        for screened in new:  # the next write stores them, be it a claim or the end of the advance
            self.lease.defer_and_flush_soon(
                partial(lifecycle.propose, screened=screened, scope=scope, thread=self.lease.thread)
            )
        rows = known | {each.call.key: each.call for each in new}
        return [(rows[each.key], each.key not in known) for each in proposals]

    async def _screen(self, scope: AgentScope, proposal: Proposal, standing: _Standing) -> Screened:
        call = screening.draft(self.run, scope, proposal)
        tool = screening.tool_for(scope, proposal, proposal.name)
        if call.ended_at or tool is None:
            return Screened(call)
        earlier = None
        if standing.any_precedent or call.round:
            earlier = await self.lease.read(partial(calls.precedent, call=call))
        return await screening.screen(call, scope, tool, standing.state, self._context(call), earlier)

    # From a row to its result

    async def _settle(self, scope: AgentScope, proposal: Proposal, call: CallRow, is_new: bool) -> CallRow:
        """Move the call on, one change at a time, until it has ended or has to wait for a person."""
        while not call.ended_at:
            if running := self._running.get(call.id):
                call = await asyncio.shield(running.task)
            elif is_new and call.status == "waiting":
                raise Paused
            elif not is_new and (change := await self._check_stored(scope, proposal, call)):
                call = await self._change(call, change)
            elif tool := screening.tool_for(scope, proposal, call.name):
                call = await self._start(scope, tool, call)
            is_new = False
        return call

    async def _check_stored(self, scope: AgentScope, proposal: Proposal, call: CallRow) -> CallUpdate | None:
        """The change that a stored call needs instead of starting, if any. Raises `Paused` if its pause is open."""
        tool = screening.tool_for(scope, proposal, call.name)
        if tool and call.status == "running" and call.kind != "tool":
            return None  # a worker goes on where it was

        def look(tx: Tx) -> tuple[Pause | None, ThreadState]:
            runs.prefetch_before_a_call(tx, self.run)
            return pauses.latest(tx, call), self._standing(tx, scope).state

        pause, state = await self.lease.read(look)
        if call.status in ("waiting", "unknown") and pause:
            if pause.status == "open":
                raise Paused
            # Either it was decided this instant, and `_change` will find that, or its run failed and was resumed.
            return lambda tx, call: pauses.ask_again(tx, call, Ask.of(pause))
        if call.attempted and call.status != "approved":
            if not (tool and self._is_idempotent(scope, tool, call)):
                return partial(
                    lifecycle.doubt, cause="The process stopped while this tool was running.", tool=tool
                )
            if len(call.claims) >= limits.ATTEMPTS:
                cause = f"This tool was started {len(call.claims)} times, and its process stopped before it finished."
                return partial(lifecycle.doubt, cause=f"{cause} The tool itself may be the cause.", tool=tool)
        if pause and tool and tool.refresh:
            await tool.refresh()
            tool = screening.tool_for(scope, proposal, call.name)
        return await screening.recheck(call, pause, scope, tool, state, self._context(call), self._decline)

    async def _change(self, call: CallRow, change: CallUpdate) -> CallRow:
        """Apply `change`, unless the call has moved on since it was read."""

        def work(tx: Tx) -> CallRow:
            now = calls.get(tx, call.id)
            return change(tx, now) if now.version == call.version else now

        return await self.lease.write(work, call.id)

    async def _start(self, scope: AgentScope, tool: Tool, call: CallRow) -> CallRow:
        if self._closed:
            raise Stopped
        if call.kind != "tool":
            return await self._enter(tool, call)
        # In a task of its own, so that nothing that happens to the graph can cut an effect short.
        if call.id not in self._running:
            limit = time_limit(screening.candidate(scope, tool, call.args), scope.policies)
            task = asyncio.create_task(self._execute(scope, tool, call, limit))
            task.add_done_callback(lambda _: self._running.pop(call.id))
            self._running[call.id] = RunningTool(call.name, limit, task)
        return await asyncio.shield(self._running[call.id].task)

    async def _claim(self, call: CallRow, claim: str) -> CallRow:
        """This claim needs no deadline of its own: it lasts for as long as this advance holds the run."""
        return await self._change(call, lambda tx, call: lifecycle.claim(tx, call, claim))

    async def _enter(self, tool: Tool, call: CallRow) -> CallRow:
        """A worker, a plan or a request has no effect of its own, so it can be left and entered again."""
        claim = call.claims[-1] if call.claims else new_id()
        if not call.is_held_by(claim):
            call = await self._claim(call, claim)
        if not call.is_held_by(claim):
            return call
        with spans.worker(call) if call.kind == "worker" else spans.NO_SPAN:
            result = await tool.run(copy.deepcopy(call.args), self._context(call))
        return await self._change(call, lambda tx, call: lifecycle.report(tx, call, claim, result))

    async def _execute(
        self, scope: AgentScope, tool: Tool, call: CallRow, limit: timedelta | None
    ) -> CallRow:
        began, claim = time.monotonic(), new_id()
        call = await self._claim(call, claim)
        if not call.is_held_by(claim):
            return call
        if time.monotonic() - began > _STALE_SECONDS:
            await self.lease.flush()  # raises if this process was frozen, and has lost the run meanwhile

        async def report_late(running: asyncio.Task[Outcome]) -> None:
            await self._report(scope, call, claim, await running, tool)

        idempotent, masker = self._is_idempotent(scope, tool, call), self.masker(scope)
        try:
            with spans.tool(call, call.args, masker) as span:
                outcome = await run_tool(
                    tool,
                    call.args,
                    self._context(call),
                    idempotent=idempotent,
                    time_limit=limit,
                    on_overrun=lambda running: self.ledger.late_reports.add(report_late(running)),
                )
                spans.note_outcome(span, outcome, masker)
        except Paused:
            if idempotent:
                # It has not killed its process, so the tries that led here do not count against it.
                self.lease.defer(lambda tx: calls.change(tx, call, claims=[]))
                raise
            outcome = Result(_ASKED_INSIDE, error=True)
        return await self._report(scope, call, claim, outcome, tool)

    async def _report(
        self, scope: AgentScope, call: CallRow, claim: str, outcome: Outcome, tool: Tool
    ) -> CallRow:
        """Store the outcome. It is true even if this advance has lost the run, so the lease is not checked."""

        def work(tx: Tx) -> CallRow:
            tx.lock(call.thread)
            reported = lifecycle.report(tx, calls.get(tx, call.id), claim, outcome, tool)
            if self.lease.thread.secrets or scope.sensitive:
                secrets.learn_result(tx, reported)
            return reported

        return await self.ledger.patiently(work, write=True, brief=True)

    def _is_idempotent(self, scope: AgentScope, tool: Tool, call: CallRow) -> bool:
        return is_idempotent(screening.candidate(scope, tool, call.args), scope.policies)

    def _standing(self, tx: Tx, scope: AgentScope) -> _Standing:
        now = runs.before_a_call(tx, self.run.id)
        any_precedent = now.pop("any_precedent")
        stored = screening.read_state(tx, self.run.model_copy(update=now), scope)
        return _Standing(
            replace(stored, usage=self.meter.thread, steps=self.meter.run.replies), any_precedent
        )

    def _context(self, call: CallRow) -> Context:
        return Context(copy.deepcopy(self.lease.thread.context), self._deps, call.id, call.run, call.thread)
