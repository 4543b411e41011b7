"""The gate for an external agent, whose loop runs elsewhere and whose caller runs each tool itself.

Each call has a run of its own, and no runner takes that run. sayso cannot see the tool run, so what it promises
is that an approved call is released to one claimant, once.
"""

import asyncio
import math
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sayso import limits
from sayso.errors import Conflict, NotFound, TooMany, quoted
from sayso.gate import caller, endings, lifecycle, recognition, screening
from sayso.gate.caller import CallRequest, ExternalCall
from sayso.gate.execution import safe_to_repeat
from sayso.gate.external_agent import ExternalTerms
from sayso.gate.proposals import AgentScope, Proposal
from sayso.gate.recognition import Recognition
from sayso.gate.screening import Screened
from sayso.ledger import Ledger, Tx, calls, pauses, runs, secrets, tables, threads
from sayso.ledger.calls import CallRow, OnLapse
from sayso.ledger.runs import RunRow
from sayso.ledger.signals import QUIET_SECONDS
from sayso.policy import ThreadState, is_idempotent
from sayso.records import Action, External, Pause, ToolInfo
from sayso.tools.tool import Context, Result, Tool, Unknown
from sayso.tracing import content

_TWIN_SECONDS = 0.05


@dataclass
class ExternalGate:
    """The operations on the calls of one caller of one agent. Other callers' calls do not exist for it."""

    ledger: Ledger
    agent: ExternalTerms
    caller: str | None
    tools: Mapping[str, Tool] | None = None
    """The tools as they are now, if they are known here. If not, a request's schema describes its tool."""
    is_validated: bool = False
    """The caller has validated each request's arguments with these same tools, so that is not done again."""
    place: Any = None
    """JSON that says where those tools are."""
    waits_until: datetime | None = None
    """When the caller will stop waiting for a decision, if that is known."""
    left: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the caller can no longer hear an answer, which is then kept for its next request."""
    claim_seconds: float | None = None
    """How long a claim lasts from when it is made or renewed, if not for the usual time."""
    reports: bool = True
    """Whether the caller promises to report. If not, a claim that lapses ends its call as released."""

    async def propose(self, request: CallRequest, claim: str | None = None) -> ExternalCall:
        """Put a call to the policy and store it, or find the earlier call that the request repeats.

        With a `claim`, a new call that the policy allows is also claimed, in the same commit.
        """
        request.check()
        known = Recognition(request, self.agent, self.caller, self.place, claim)
        while True:
            found = await self.ledger.read(partial(self._look_up, known=known), brief=True)
            if not isinstance(found, CallRow):
                store = partial(
                    self._store, known=known, draft=found, screened=await self._screen(known, found)
                )
            elif known.is_twin(found) and await self._is_alive(found):
                known.passed_over.add(found.id)
                continue
            else:
                store = partial(self._join, id=found.id, known=known)
            if answer := await self.ledger.write(store, brief=True):
                return answer

    async def wait(self, id: str, seconds: float) -> ExternalCall:
        """The call, as soon as it does not wait for a person, or after `seconds` at the latest."""
        end = time.monotonic() + seconds
        run, _ = await self.ledger.patiently(partial(self._own, id=id), brief=True)
        with self.ledger.signals.watch(run.id) as changes:
            while (call := await self._current(id)).pause and (remaining := end - time.monotonic()) > 0:
                if expires_at := call.pause.expires_at:
                    remaining = min(remaining, (expires_at - datetime.now(UTC)).total_seconds())
                # Callers that began to wait together would otherwise all look at the ledger together.
                await changes.take(min(remaining, QUIET_SECONDS * random.uniform(0.5, 1.5)))
        return call

    async def claim(self, id: str, claim: str, converted: dict[str, Any] | None = None) -> Action | None:
        """What to run, if the call is approved and this claim is the first. The same claim gets the same answer.

        If the tool would read the approved arguments as others, the `converted` ones, those go back to a person.
        """

        def look(tx: Tx) -> tuple[CallRow, Pause | None, ThreadState]:
            run, call = self._own(tx, id)
            return call, pauses.latest(tx, call), screening.read_state(tx, run, self._scope(None))

        def take(tx: Tx) -> CallRow:
            run, now = self._lock(tx, id)
            if now.version == call.version:
                now = instead(tx, now) if instead else self._claim(tx, run, now, scope, claim)
                runs.follow_call(tx, now)
            return now

        await self._current(id)
        while True:
            call, pause, state = await self.ledger.read(look, brief=True)
            if call.status != "approved":
                break
            shown = pauses.Ask.of(pause).tool if pause else ToolInfo(name=call.name)
            if (tool := self._tool(shown)) and tool.refresh:
                await tool.refresh()
                tool = self._tool(shown)
            if tool and converted is not None:
                tool = replace(tool, validate=lambda _: converted)
            scope = self._scope(tool)
            instead = await screening.recheck(call, pause, scope, tool, state, self._context(call, state))
            if (call := await self.ledger.write(take, brief=True)).status != "approved":
                break
        return Action(name=call.name, args=call.args) if call.is_held_by(claim) else None

    async def renew(self, id: str, claim: str) -> bool:
        """Move the claim's deadline, and say whether it still holds the call."""

        def work(tx: Tx) -> bool:
            tx.lock(self._own(tx, id)[0].thread)
            if held := (call := calls.get(tx, id)).is_held_by(claim):
                lifecycle.renew(tx, call, self.claim_seconds or caller.CLAIM_SECONDS)
            return held

        return await self.ledger.write(work, brief=True)

    async def report(self, id: str, claim: str, outcome: Result | Unknown) -> ExternalCall:
        """Store what came of a claim. It waits out an outage of the database, and can safely be repeated."""

        def work(tx: Tx) -> ExternalCall:
            run, call = self._lock(tx, id)
            if claim not in call.claims:
                raise Conflict(
                    f"The call was not claimed as {quoted(claim)}, so nothing was recorded.",
                    code="not_claimed",
                )
            tool = self.tools.get(call.name) if self.tools else None
            call = lifecycle.report(tx, call, claim, _unless_timed_out(outcome, call), tool)
            if self.agent.policy.sensitive:
                secrets.learn_result(tx, call)
            return self._answer(tx, runs.follow_call(tx, call, run), call)

        return await self.ledger.patiently(work, write=True, brief=True)

    async def leave(self, id: str) -> None:
        """Put on record that the caller has stopped waiting for this call, and will have to come back."""
        self.waits_until = datetime.now(UTC)
        await self.ledger.write(lambda tx: self._note_caller(tx, self._lock(tx, id)[1]), brief=True)

    # Proposing

    def _look_up(self, tx: Tx, known: Recognition) -> "CallRow | _Draft":
        """The earlier call that the request repeats, or else all that the verdict on a new one needs."""
        if earlier := known.earlier(tx):
            return earlier
        request, thread = known.request, known.thread(tx)
        run = known.draft_run(thread)
        described = ToolInfo(
            name=request.name, description=request.description, schema=request.args_schema or {}
        )
        scope = self._scope(self._tool(described))
        if thread is None:
            return _Draft(run, True, scope, ThreadState(context=request.context or {}), [], None)
        threads.check_context(thread, request.context)
        state = screening.read_state(tx, run, scope)
        return _Draft(run, False, scope, state, known.in_doubt(tx, thread), known.rejected(tx, thread))

    async def _screen(self, known: Recognition, draft: "_Draft") -> Screened:
        request = known.request
        args = request.args if request.converted is None else request.converted
        trusting = replace(draft.scope.tools[request.name], validate=dict) if self.is_validated else None
        proposal = Proposal(calls.EXTERNAL_KEY, request.name, args, tool=trusting)
        call = screening.draft(draft.run, draft.scope, proposal)
        external = self._external(request.cwd, request.thread, request.turn)
        call = call.model_copy(update={"external": external, "given": known.given})
        if call.ended_at:
            if self.tools is None:  # a request that does not fit its own schema is refused, and not recorded
                screening.validated(draft.scope.tools[request.name], args)
            return Screened(call)
        tool, context = draft.scope.tools[request.name], self._context(call, draft.state)
        earlier = draft.rejected or await self._cut_short(call, draft.in_doubt)
        screened = await screening.screen(call, draft.scope, tool, draft.state, context, earlier)
        if screened.call.status != "approved":
            return screened
        return Screened(call.model_copy(update={"deadline": datetime.now(UTC) + self.agent.collect_within}))

    def _store(self, tx: Tx, known: Recognition, draft: "_Draft", screened: Screened) -> ExternalCall | None:
        """Store a new call with its run, unless another request has added the call or its thread meanwhile."""
        run, call, request = draft.run, screened.call, known.request
        known.lock(tx)
        if not draft.starts_thread:
            tx.lock(run.thread)
        if known.earlier(tx) or known.thread_id(tx) != (None if draft.starts_thread else run.thread):
            return None
        claim = known.claim if call.status == "approved" else None
        if not (claim or call.ended_at):
            self._check_room(tx)
        threads.take_run(tx, run, new=draft.starts_thread, context=request.context, name=request.thread)
        run = runs.add(tx, run)
        run = runs.move(tx, run, "running") if claim else run
        lifecycle.propose(tx, screened, draft.scope, given=[run.input, request.context])
        call = self._claim(tx, run, call, draft.scope, claim) if claim else call
        return self._answer(tx, runs.follow_call(tx, call, run), call, claim, new=True)

    async def _cut_short(self, call: CallRow, in_doubt: list[CallRow]) -> CallRow | None:
        """The same call from earlier, if its outcome is unknown or its caller gives no sign of life."""
        end = time.monotonic() + caller.CLAIM_SECONDS  # a longer claim must not hold this request for as long
        for each in in_doubt:
            is_same = call.digest in (each.digest, each.proposed_digest)
            if is_same and not (each.status == "running" and await self._is_alive(each, end)):
                return each
        return None

    async def _is_alive(self, twin: CallRow, end: float = math.inf) -> bool:
        """Whether another process is still running this call. It shows that by renewing or reporting before `end`."""
        while (call := await self._current(twin.id)).deadline == twin.deadline:
            if time.monotonic() > end:
                return False
            await asyncio.sleep(_TWIN_SECONDS)
        return call.status in ("running", "done", "error")

    def _join(self, tx: Tx, id: str, known: Recognition) -> ExternalCall | None:
        """The earlier call, unless it turns out to have waited too long for this request."""
        self._note_caller(tx, calls.lock(tx, id))
        run, call = self._lock(tx, id)
        if (call.status, call.message) == ("expired", lifecycle.UNCOLLECTED) and recognition.has_ticket(run):
            recognition.give_up_ticket(tx, run)
            return None
        if call.external and (turn := known.request.turn) not in (None, call.external.turn):
            call = calls.change(tx, call, external=call.external.model_copy(update={"turn": turn}))
        return self._answer(tx, run, call, known.claim)

    def _check_room(self, tx: Tx) -> None:
        if self.caller and runs.count_open_external(tx, self.caller) >= limits.OPEN_CALLS:
            raise TooMany(
                f"{self.caller} has {limits.OPEN_CALLS:,} unfinished calls, which is the limit. Nothing was "
                "recorded. Try again once some have been decided and run.",
                retry_after=30,
            )

    # Following a stored call

    def _own(self, tx: Tx, id: str) -> tuple[RunRow, CallRow]:
        run, call = find(tx, id)
        if (run.agent, run.origin, run.started_by) != (self.agent.name, self.agent.origin, self.caller):
            raise no_such_call(id)
        return run, call

    def _lock(self, tx: Tx, id: str) -> tuple[RunRow, CallRow]:
        """The call with its run, locked and with any deadline enforced."""
        tx.lock_thread_of(tables.calls, id)
        run, call = self._own(tx, id)
        if call.deadline and call.deadline <= tx.now:
            lifecycle.enforce_deadline(tx, call)
        elif not (call.status == "waiting" and endings.expire(tx, pauses.get(tx, str(call.pause)))):
            return run, call
        return self._own(tx, id)

    async def _current(self, id: str) -> ExternalCall:
        """The call as it stands. No other process may be up to enforce its deadlines, so this does."""

        def look(tx: Tx) -> ExternalCall | None:
            run, call = self._own(tx, id)
            seen = _as_seen(tx, run, call)
            due = call.deadline or (seen.pause and seen.pause.expires_at)
            must_write = (due and due <= tx.now) or (call.ended_at and recognition.has_ticket(run))
            return None if must_write else seen

        def settle(tx: Tx) -> ExternalCall:
            return self._answer(tx, *self._lock(tx, id))

        seen = await self.ledger.patiently(look, brief=True)
        return seen or await self.ledger.patiently(settle, write=True, brief=True)

    def _claim(self, tx: Tx, run: RunRow, call: CallRow, scope: AgentScope, name: str) -> CallRow:
        on_lapse: OnLapse = "ask"
        if not self.reports:
            on_lapse = "release"
            recognition.give_up_ticket(tx, run)  # being released is all the answer that this caller needs
        elif is_idempotent(screening.candidate(scope, scope.tools[call.name], call.args), scope.policies):
            on_lapse = "retry"
        return lifecycle.claim(tx, call, name, self.claim_seconds or caller.CLAIM_SECONDS, on_lapse)

    def _answer(
        self, tx: Tx, run: RunRow, call: CallRow, claim: str | None = None, *, new: bool = False
    ) -> ExternalCall:
        """The call for its caller. Once that has been told how it ended, the same request is a new call."""
        if call.ended_at and not (call.pause and self.left.is_set()):
            recognition.give_up_ticket(tx, run, None if new else claim)
        return _as_seen(tx, run, call, claim=claim if claim and call.is_held_by(claim) else None, new=new)

    def _note_caller(self, tx: Tx, call: CallRow) -> CallRow:
        """Store until when the caller waits, and for how long its settings now let an approval wait for it."""
        if call.ended_at or call.external is None:
            return call
        external = self._external(call.external.cwd, call.external.thread_name, call.external.turn)
        if external == call.external:
            return call
        tx.emit(call.run, call.thread, "call", call.id, call.status)  # an open card says whether it waits
        deadline = call.deadline
        if deadline and call.status == "approved":
            deadline += timedelta(seconds=external.collect_within - call.external.collect_within)
        return calls.change(tx, call, external=external, deadline=deadline)

    def _external(self, cwd: str | None, thread_name: str | None, turn: str | None) -> External:
        return External(
            collect_within=self.agent.collect_within.total_seconds(),
            waits_until=self.waits_until,
            cwd=cwd,
            thread_name=thread_name,
            turn=turn,
            idle=self.agent.idle.total_seconds() if self.agent.idle else None,
        )

    def _tool(self, described: ToolInfo) -> Tool | None:
        return screening.described_tool(described) if self.tools is None else self.tools.get(described.name)

    def _scope(self, tool: Tool | None) -> AgentScope:
        return AgentScope((self.agent.name,), (self.agent.policy,), {tool.name: tool} if tool else {})

    def _context(self, call: CallRow, state: ThreadState) -> Context:
        return Context(state.context, self.agent.deps, call.id, call.run, call.thread)


@dataclass(frozen=True)
class _Draft:
    """The run of a new call, which is not stored yet, with what the policy needs to judge that call."""

    run: RunRow
    starts_thread: bool
    scope: AgentScope
    state: ThreadState
    in_doubt: list[CallRow]
    rejected: CallRow | None


def find(tx: Tx, id: str) -> tuple[RunRow, CallRow]:
    """An external call with its run, whoever its caller is."""
    try:
        call = calls.get(tx, id)
    except NotFound:
        raise no_such_call(id) from None
    if not (run := runs.get(tx, call.run)).external:
        raise no_such_call(id)
    return run, call


def no_such_call(id: str) -> NotFound:
    """The same for a call that does not exist and for one of another caller."""
    return NotFound(f"You have no call with the id {quoted(id)}.")


def _unless_timed_out(outcome: Result | Unknown, call: CallRow) -> Result | Unknown:
    """An external call has no model that sayso could warn of a timeout, so a person is always asked."""
    if isinstance(outcome, Result) or outcome.ask_if_unreviewed:
        return outcome
    return safe_to_repeat(outcome.cause) if call.on_lapse == "retry" else Unknown(outcome.cause)


def _as_seen(tx: Tx, run: RunRow, call: CallRow, **more: Any) -> ExternalCall:
    waiting = call.status in ("waiting", "unknown") and not call.ended_at
    if content.is_wanted():
        more["masker"] = content.Masker(secrets.of_thread(tx, call.thread))
    return ExternalCall.model_validate(
        vars(call) | more | {"trace": run.trace, "pause": pauses.latest(tx, call) if waiting else None}
    )
