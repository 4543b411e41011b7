"""The gate for an external agent, whose loop runs elsewhere and whose caller runs each tool itself.

Each call has a run of its own, and no runner takes that run. sayso cannot see the tool run, so what it promises
is that an approved call is released to one claimant, once.
"""

import asyncio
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
from sayso.gate.external_agent import ExternalTerms
from sayso.gate.proposals import AgentScope, Proposal
from sayso.gate.recognition import Recognition
from sayso.gate.screening import Screened
from sayso.ledger import Ledger, Tx, calls, pauses, runs, tables, threads
from sayso.ledger.calls import CallRow, OnLapse
from sayso.ledger.runs import RunRow
from sayso.ledger.signals import QUIET_SECONDS
from sayso.ledger.threads import ThreadRow
from sayso.policy import ThreadState, is_idempotent
from sayso.records import Action, External, Pause, ToolInfo
from sayso.tools.tool import Context, Result, Tool, Unknown

_TWIN_SECONDS = 0.05


@dataclass
class ExternalGate:
    """The operations on the calls of one caller of one agent. Other callers' calls do not exist for it."""

    ledger: Ledger
    agent: ExternalTerms
    caller: str | None
    tools: Mapping[str, Tool] | None = None
    """The tools as they are now, if they are known here. If not, a request's schema describes its tool."""
    place: Any = None
    """JSON that says where those tools are."""
    waits_until: datetime | None = None
    """When the caller will stop waiting for a decision, if that is known."""
    left: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the caller can no longer hear an answer, which is then kept for its next request."""

    async def propose(
        self,
        request: CallRequest,
        claim: str | None = None,
        seconds: float | None = None,
        report: bool = True,
    ) -> ExternalCall:
        """Put a call to the policy and store it, or find the earlier call that the request repeats.

        With a `claim`, a new call that the policy allows is also claimed, in the same commit.
        """
        request.check()
        agent = self.agent
        known = Recognition(request, agent.name, agent.origin, self.caller, self.place, agent.idle, claim)
        tool = self._tool(
            ToolInfo(name=request.name, description=request.description, schema=request.args_schema or {})
        )
        scope = self._scope(tool)
        alive: set[str] = set()

        def look(tx: Tx) -> CallRow | tuple[RunRow, ThreadRow | None, ThreadState]:
            if earlier := self._earlier(tx, known, alive):
                return earlier
            thread = known.thread(tx)
            run = self._draft_run(known, thread)
            if thread is None:
                return run, None, ThreadState(context=request.context or {})
            threads.check_context(thread, request.context)
            return run, thread, screening.read_state(tx, run, scope)

        def store(tx: Tx, run: RunRow, thread: ThreadRow | None, screened: Screened) -> ExternalCall | None:
            known.lock(tx)
            if thread:
                tx.lock(thread.id)
            now = known.thread(tx)
            if self._earlier(tx, known, alive) or (now and now.id) != (thread and thread.id):
                return None  # another request was quicker
            call, claimed = screened.call, claim and screened.call.status == "approved"
            if not (claimed or call.ended_at):
                self._check_room(tx)
            threads.take_run(tx, run, new=thread is None, context=request.context, name=request.thread)
            runs.add(tx, run)
            if claimed:
                run = runs.move(tx, run, "running")
            lifecycle.propose(tx, screened)
            if claim and claimed:
                call = self._claim(tx, run, call, scope, claim, seconds, report)
            return self._answer(tx, runs.follow_call(tx, call, run), call, claim, new=True)

        while True:
            found = await self.ledger.read(look, brief=True)
            if not isinstance(found, CallRow):
                run, thread, state = found
                screened = await self._screen(request, run, scope, state)
                storing = partial(store, run=run, thread=thread, screened=screened)
                answer = await self.ledger.write(storing, brief=True)
            elif self._may_overlap(found) and await self._is_alive(found):
                alive.add(found.id)
                continue
            else:
                answer = await self.ledger.write(partial(self._join, id=found.id, claim=claim), brief=True)
            if answer:
                return answer

    async def wait(self, id: str, seconds: float) -> ExternalCall:
        """The call, as soon as it does not wait for a person, or after `seconds` at the latest."""
        end = time.monotonic() + seconds
        run, _ = await self.ledger.patiently(partial(self._own, id=id), brief=True)
        with self.ledger.signals.watch(run.id) as changes:
            while (call := await self._current(id)).pause and (remaining := end - time.monotonic()) > 0:
                if expires_at := call.pause.expires_at:
                    remaining = min(remaining, (expires_at - datetime.now(UTC)).total_seconds())
                await changes.take(min(remaining, QUIET_SECONDS))
        return call

    async def claim(
        self,
        id: str,
        claim: str,
        seconds: float | None = None,
        report: bool = True,
        converted: dict[str, Any] | None = None,
    ) -> Action | None:
        """What to run, if the call is approved and this claim is the first. The same claim gets the same answer.

        Without `report`, a claim that lapses ends the call as released, and nobody is asked about it. If the
        tool would read the approved arguments as others, the `converted` ones, those go back to a person.
        """

        def look(tx: Tx) -> tuple[CallRow, Pause | None, ThreadState]:
            run, call = self._own(tx, id)
            return call, pauses.latest(tx, call), screening.read_state(tx, run, self._scope(None))

        def take(tx: Tx) -> CallRow:
            run, now = self._lock(tx, id)
            if now.version == call.version:
                now = (
                    instead(tx, now) if instead else self._claim(tx, run, now, scope, claim, seconds, report)
                )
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

    async def renew(self, id: str, claim: str, seconds: float | None = None) -> bool:
        """Move the claim's deadline, and say whether it still holds the call."""

        def work(tx: Tx) -> bool:
            tx.lock(self._own(tx, id)[0].thread)
            if held := (call := calls.get(tx, id)).is_held_by(claim):
                lifecycle.renew(tx, call, seconds or caller.CLAIM_SECONDS)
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
            return self._answer(tx, runs.follow_call(tx, call, run), call)

        return await self.ledger.patiently(work, write=True, brief=True)

    async def leave(self, id: str) -> None:
        """Put on record that the caller has stopped waiting for this call, and will have to come back."""
        self.waits_until = datetime.now(UTC)
        await self.ledger.write(lambda tx: self._note_caller(tx, self._lock(tx, id)[1]), brief=True)

    # Proposing

    def _earlier(self, tx: Tx, known: Recognition, alive: set[str]) -> CallRow | None:
        """The call that a request joins. Twins that are known to be `alive` are passed over."""
        for call in known.earlier(tx):
            if known.request.key:
                return call
            if call.ended_at and tx.now >= call.ended_at + self.agent.collect_within:
                continue
            if not (
                self._may_overlap(call) and (call.id in alive or caller.is_of_this_process(call.claims[-1]))
            ):
                return call
        return None

    def _may_overlap(self, call: CallRow) -> bool:
        return self.agent.overlap and call.status == "running" and call.pause is None and bool(call.claims)

    async def _is_alive(self, twin: CallRow) -> bool:
        """Whether another process is still running this call. It shows that by renewing or reporting."""
        while (call := await self._current(twin.id)).deadline == twin.deadline:
            await asyncio.sleep(_TWIN_SECONDS)
        return call.status in ("running", "done", "error")

    def _join(self, tx: Tx, id: str, claim: str | None) -> ExternalCall | None:
        """The earlier call, unless it turns out to have waited too long for this request."""
        self._note_caller(tx, calls.lock(tx, id))
        run, call = self._lock(tx, id)
        if (call.status, call.message) == ("expired", lifecycle.UNCOLLECTED) and recognition.has_ticket(run):
            recognition.give_up_ticket(tx, run)
            return None
        return self._answer(tx, run, call, claim)

    def _draft_run(self, known: Recognition, thread: ThreadRow | None) -> RunRow:
        request = known.request
        return runs.draft(
            agent=self.agent.name,
            origin=self.agent.origin,
            input=request.request or f"{self.caller or self.agent.name} calls {request.name}.",
            thread=thread.id if thread else None,
            started_by=self.caller,
            external=True,
            **known.marks(),
        )

    async def _screen(
        self, request: CallRequest, run: RunRow, scope: AgentScope, state: ThreadState
    ) -> Screened:
        args = request.args if request.converted is None else request.converted
        call = screening.draft(run, scope, Proposal(calls.EXTERNAL_KEY, request.name, args))
        call = call.model_copy(update={"external": self._external(request.cwd)})
        if call.ended_at and self.tools is None:  # the request does not fit its own schema, which is refused
            screening.validated(scope.tools[request.name], args)
        if call.ended_at:
            return Screened(call)
        tool = scope.tools[request.name]
        screened = await screening.screen(call, scope, tool, state, self._context(call, state), None)
        if screened.call.status != "approved":
            return screened
        return Screened(call.model_copy(update={"deadline": datetime.now(UTC) + self.agent.collect_within}))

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
            seen = _as_seen(tx, call)
            due = call.deadline or (seen.pause and seen.pause.expires_at)
            return (
                None if (due and due <= tx.now) or (call.ended_at and recognition.has_ticket(run)) else seen
            )

        def settle(tx: Tx) -> ExternalCall:
            return self._answer(tx, *self._lock(tx, id))

        seen = await self.ledger.patiently(look, brief=True)
        return seen or await self.ledger.patiently(settle, write=True, brief=True)

    def _claim(
        self,
        tx: Tx,
        run: RunRow,
        call: CallRow,
        scope: AgentScope,
        name: str,
        seconds: float | None,
        report: bool,
    ) -> CallRow:
        on_lapse: OnLapse = "ask"
        if not report:
            on_lapse = "release"
            recognition.give_up_ticket(tx, run)  # being released is all the answer that this caller needs
        elif is_idempotent(screening.candidate(scope, scope.tools[call.name], call.args), scope.policies):
            on_lapse = "retry"
        return lifecycle.claim(tx, call, name, seconds or caller.CLAIM_SECONDS, on_lapse)

    def _answer(
        self, tx: Tx, run: RunRow, call: CallRow, claim: str | None = None, *, new: bool = False
    ) -> ExternalCall:
        """The call for its caller. Once that has been told how it ended, the same request is a new call."""
        if call.ended_at and not (call.pause and self.left.is_set()):
            recognition.give_up_ticket(tx, run, None if new else claim)
        return _as_seen(tx, call, claim=claim if claim and call.is_held_by(claim) else None, new=new)

    def _note_caller(self, tx: Tx, call: CallRow) -> CallRow:
        """Store until when the caller waits, and for how long its settings now let an approval wait for it."""
        if (
            call.ended_at
            or not call.external
            or call.external == (external := self._external(call.external.cwd))
        ):
            return call
        deadline = call.deadline
        if deadline and call.status == "approved":
            deadline += timedelta(seconds=external.collect_within - call.external.collect_within)
        return calls.change(tx, call, external=external, deadline=deadline)

    def _external(self, cwd: str | None) -> External:
        seconds = self.agent.collect_within.total_seconds()
        return External(collect_within=seconds, waits_until=self.waits_until, cwd=cwd)

    def _tool(self, described: ToolInfo) -> Tool | None:
        return screening.described_tool(described) if self.tools is None else self.tools.get(described.name)

    def _scope(self, tool: Tool | None) -> AgentScope:
        return AgentScope((self.agent.name,), (self.agent.policy,), {tool.name: tool} if tool else {})

    def _context(self, call: CallRow, state: ThreadState) -> Context:
        return Context(state.context, self.agent.deps, call.id, call.run, call.thread)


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
    if call.on_lapse == "retry":
        return Result(f"{outcome.cause} It may have taken effect, and is safe to call again.", error=True)
    return Unknown(outcome.cause)


def _as_seen(tx: Tx, call: CallRow, **more: Any) -> ExternalCall:
    waiting = call.status in ("waiting", "unknown") and not call.ended_at
    return ExternalCall.model_validate(
        vars(call) | more | {"pause": pauses.latest(tx, call) if waiting else None}
    )
