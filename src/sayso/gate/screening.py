"""Validation and the policy, applied to a call: when it is proposed, and once more just before it starts."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn

from sayso import limits
from sayso.errors import Invalid, SaysoError, quoted, suggest
from sayso.gate import reviews
from sayso.gate.outcomes import spell
from sayso.gate.proposals import AgentScope, Proposal
from sayso.ledger import Tx, calls, pauses, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.pauses import Ask
from sayso.ledger.runs import RunRow
from sayso.ledger.transaction import new_id
from sayso.policy import RECENT, Candidate, ThreadState, Verdict, assess, is_idempotent, needs_history
from sayso.policy.digest import digest_of
from sayso.records import Action, CallStatus, External, Pause, Reason, ToolInfo, Vote
from sayso.tools.arguments import differences, unseen_in
from sayso.tools.schema import check_args, check_shape
from sayso.tools.tool import Context, Tool

CallUpdate = Callable[[Tx, CallRow], CallRow]
"""A change to a stored call, to be made inside a transaction."""
Decline = Callable[[CallRow], Awaitable[None]]
"""Leaves a call that cannot run here as it was shown to another runner, and raises. It returns if there is none."""


def read_state(tx: Tx, run: RunRow, scope: AgentScope) -> ThreadState:
    thread = threads.get(tx, run.thread)
    return ThreadState(
        usage=thread.usage,
        steps=run.usage.replies,
        recent=tuple(calls.recent(tx, thread.id, RECENT)) if needs_history(scope.policies) else (),
        context=thread.context,
        top_up=thread.top_up,
        allowed_commands=tuple(thread.allowed_commands),
        remembered=frozenset(map(tuple, thread.remembered)),
        interrupt=run.interrupt if isinstance(run.interrupt, bool) else tuple(run.interrupt),
        review_plan=run.review_plan,
    )


def candidate(
    scope: AgentScope, tool: Tool, args: dict[str, Any], external: External | None = None
) -> Candidate:
    cwd = external.cwd if external else None
    return Candidate(tool.name, args, tool.kind, scope.path, tool.server, tool.schema, cwd)


def tool_for(scope: AgentScope, proposal: Proposal, name: str) -> Tool | None:
    return proposal.tool if proposal.tool and name == proposal.name else scope.tools.get(name)


def described_tool(info: ToolInfo) -> Tool:
    """A tool of which only the description and the schema are known, because its caller runs it."""

    async def run(args: dict[str, Any], context: Context) -> NoReturn:
        raise AssertionError("Only its caller can run this tool.")

    validate = partial(check_args, info.schema) if info.schema else dict
    return Tool(info.name, info.description, info.schema, validate, run)


def validated(tool: Tool, args: Any) -> dict[str, Any]:
    if not isinstance(args, dict):
        raise Invalid("The arguments must be a JSON object.")
    limits.check_json(args, "The arguments", limits.ARGS_SIZE)
    return tool.validate(args)


def new_ask(scope: AgentScope, tool: Tool, verdict: Verdict) -> Ask:
    workers = [each.info for each in scope.tools.values() if each.kind == tool.kind == "worker"]
    return Ask(
        tool.info, verdict.reasons, verdict.reviews, dict(verdict.facts), workers, reviews.deadline(verdict)
    )


def denial(verdict: Verdict) -> str:
    return " ".join(reason.message for reason in verdict.reasons)


def draft(run: RunRow, scope: AgentScope, proposal: Proposal) -> CallRow:
    """The row of a new call, with its arguments validated. It is settled already if they cannot be."""
    name = limits.mend(str(proposal.name)[: limits.NAME_SIZE])
    tool = tool_for(scope, proposal, proposal.name)
    problem, args = proposal.defect, proposal.args
    if not problem and tool is None:
        problem = f"There is no tool named {quoted(name)}.{suggest(name, scope.tools)}"
    try:
        if tool and not problem:
            args = validated(tool, args)
    except Invalid as error:
        problem = error.message
    if problem and not _can_be_stored(args):
        args = {}
    now, digest = datetime.now(UTC), calls.digest(name, args)
    return CallRow(
        id=new_id(),
        run=run.id,
        thread=run.thread,
        key=proposal.key,
        kind=tool.kind if tool else "tool",
        parent=scope.parent,
        path=list(scope.path),
        round=scope.round,
        status="error" if problem else "approved",
        name=name,
        args=args,
        proposed=Action(name=name, args=args),
        digest=digest,
        proposed_digest=digest,
        given=given(proposal),
        said=limits.mend(proposal.said[: limits.NOTE_SIZE]),
        policy=None if problem else digest_of(scope.policies),
        message=problem and limits.mend(problem),
        created_at=now,
        ended_at=now if problem else None,
    )


def given(proposal: Proposal) -> str:
    """A digest of the call before validation. A default factory cannot make it differ from one time to the next."""
    args = proposal.args if _can_be_stored(proposal.args) else {}
    return calls.digest(str(proposal.name), args)


def confirm(call: CallRow, proposal: Proposal) -> None:
    """Raise if the graph has come back to a stored call with a different one."""
    if call.given != given(proposal):
        raise SaysoError(
            f"The graph came back to the call {quoted(spell(call.proposed))} with a different one, so nothing "
            "ran. Code that runs before the gate has to give the same call each time.",
            code="call_changed",
        )


def _can_be_stored(args: Any) -> bool:
    try:
        check_shape(args)
    except Invalid:
        return False
    return True


@dataclass(frozen=True)
class Screened:
    """A new call with its verdict applied. The verdict is stored, and never worked out again."""

    call: CallRow
    ask: Ask | None = None


async def screen(
    call: CallRow,
    scope: AgentScope,
    tool: Tool,
    state: ThreadState,
    context: Context,
    earlier: CallRow | None,
) -> Screened:
    """Put a valid new call to the policy. `earlier` is its precedent in this run, if it has one."""

    def settled(status: CallStatus, message: str | None) -> Screened:
        return Screened(
            call.model_copy(update={"status": status, "message": message, "ended_at": call.created_at})
        )

    if earlier and earlier.status == "rejected" and call.kind != "model":
        return settled("rejected", earlier.message)
    subject = candidate(scope, tool, call.args, call.external)
    if call.kind == "question":
        verdict = Verdict("ask", (Reason(kind="interrupt", message="The agent has a question."),))
    else:
        verdict = await assess(subject, scope.policies, state, context)
    if verdict.then == "deny":
        return settled("denied", denial(verdict))
    repeat = earlier and _repeat(call, earlier, is_idempotent(subject, scope.policies))
    if repeat and call.kind == "tool":
        verdict = replace(verdict, then="ask", reasons=(*verdict.reasons, repeat))
    if verdict.then == "allow":
        return Screened(call)
    return Screened(
        call.model_copy(update={"status": "waiting", "pause": new_id()}), new_ask(scope, tool, verdict)
    )


def _repeat(call: CallRow, earlier: CallRow, idempotent: bool) -> Reason | None:
    if earlier.edited and earlier.digest != call.digest:
        message = f"Earlier in this run, a reviewer changed {spell(earlier.proposed)[:500]} to {spell(earlier)[:500]}."
    elif idempotent:
        return None
    elif earlier.status in ("unknown", "running"):
        message = "The same call was started earlier, and its outcome is unknown."
    else:
        message = "The same call already took effect earlier in this run."
    return Reason(kind="progress", message=message, detail={"earlier": earlier.id})


def converted(call: CallRow, tool: Tool | None) -> dict[str, Any]:
    """A stored call's arguments as the tool reads them today. Raises `Invalid` if it cannot run the call."""
    if tool is None or tool.kind != call.kind:
        raise Invalid(f"The agent no longer has {quoted(call.name)}.")
    try:
        return validated(tool, call.args)
    except Invalid as error:
        raise Invalid(f"Its arguments are no longer valid. {error.message}") from None


async def recheck(
    call: CallRow,
    pause: Pause | None,
    scope: AgentScope,
    tool: Tool | None,
    state: ThreadState,
    context: Context,
    decline: Decline | None = None,
) -> CallUpdate | None:
    """Check an approved call just before it starts. Returns what to do instead, or `None` if it may start."""
    try:
        args = converted(call, tool)
    except Invalid as error:
        if decline:
            await decline(call)
        return partial(calls.turn_down, status="error", message=limits.mend(error.message))
    assert tool is not None
    if call.policy != (policy := digest_of(scope.policies)):  # the caller stores this, and then checks again
        return partial(calls.change, policy=policy)
    decided = pause if pause and pause.status != "superseded" else None  # a top-up is no decision on the call
    unseen = list(unseen_in(args, call.args))
    if unseen and decline:
        await decline(call)
    verdict = await assess(candidate(scope, tool, args, call.external), scope.policies, state, context)
    if verdict.then == "deny":
        return partial(calls.turn_down, status="denied", message=limits.mend(denial(verdict)))
    if decided and unseen:
        ask = ask_about(unseen, decided, new_ask(scope, tool, verdict), call.edited or call.attempted)
        return partial(_ask_again, ask=ask, args=args)
    if decided:
        ask = replace(Ask.of(decided), tool=tool.info)
        if again := reviews.reopened(ask, verdict, decided, decided.decisions, edited=call.edited):
            return partial(_ask_again, ask=again[0], carry=again[1], args=args)
    elif any(reason.kind not in ("cost", "progress") for reason in verdict.reasons):
        return partial(_ask_again, ask=new_ask(scope, tool, verdict), args=args)
    return partial(calls.convert, args=args) if any(differences(args, call.args)) else None


def ask_about(unseen: list[str], earlier: Pause, today: Ask, keep_reviews: bool) -> Ask:
    """The question about arguments that nobody has seen, under today's rules.

    An edit or a second attempt has to `keep_reviews`: it never needs less review than the call did at first.
    """
    names = ", ".join(map(quoted, unseen[:10])) + (", …" if len(unseen) > 10 else "")
    only_toggled = all(reason.kind == "interrupt" for reason in earlier.reasons)
    reason = Reason(
        kind="interrupt" if only_toggled else "action",  # whoever could decide the toggle's pause still can
        message=f"The tool would get a value for {names} that was not shown when this call was decided.",
        detail={"unseen": unseen[:100]},
    )
    kept = earlier.reviews if keep_reviews else []
    today = replace(today, escalated=earlier.escalated if keep_reviews else [])
    return replace(today, reasons=[reason, *today.reasons], reviews=[*dict.fromkeys([*kept, *today.reviews])])


def _ask_again(tx: Tx, call: CallRow, ask: Ask, args: dict[str, Any], carry: Vote | None = None) -> CallRow:
    if call.attempted and not any(reason.kind == "unknown_outcome" for reason in ask.reasons):
        ask = replace(ask, reasons=[unknown_outcome("This call was started before."), *ask.reasons])
    return pauses.ask_again(tx, calls.convert(tx, call, args), ask, carry)


def unknown_outcome(cause: str) -> Reason:
    return Reason(kind="unknown_outcome", message=f"{cause} It may or may not have taken effect.")
