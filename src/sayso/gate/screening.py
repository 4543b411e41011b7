"""Validation and the policy, applied to a call: when it is proposed, and once more just before it starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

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
from sayso.records import Action, CallStatus, Pause, Reason, ToolInfo, Vote
from sayso.tools.tool import Context, Tool

Change = Callable[[Tx, CallRow], CallRow]


def read_state(tx: Tx, run: RunRow, scope: AgentScope) -> ThreadState:
    thread = threads.get(tx, run.thread)
    return ThreadState(
        usage=thread.usage,
        steps=run.usage.replies,
        recent=tuple(calls.recent(tx, thread.id, RECENT)) if needs_history(scope.policies) else (),
        context=thread.context,
        top_up=thread.top_up,
        remembered=frozenset(map(tuple, thread.remembered)),
        interrupt=run.interrupt if isinstance(run.interrupt, bool) else tuple(run.interrupt),
        review_plan=run.review_plan,
    )


def candidate(scope: AgentScope, tool: Tool, args: dict[str, Any]) -> Candidate:
    return Candidate(tool.name, args, tool.kind, scope.path, tool.server, tool.schema)


def tool_for(scope: AgentScope, proposal: Proposal, name: str) -> Tool | None:
    return proposal.tool if proposal.tool and name == proposal.name else scope.tools.get(name)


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
        message=problem and limits.mend(problem),
        created_at=now,
        ended_at=now if problem else None,
    )


def given(proposal: Proposal) -> str:
    """A digest of the call as it came, which unlike its defaults is the same each time."""
    args = proposal.args if _can_be_stored(proposal.args) else {}
    return calls.digest(str(proposal.name), args)


def confirm(call: CallRow, proposal: Proposal) -> None:
    """Fail closed if the graph has come back to a stored call with a different one."""
    if call.given != given(proposal):
        raise SaysoError(
            f"The graph came back to the call {quoted(spell(call.proposed))} with a different one, so nothing "
            "ran. Code that runs before the gate has to give the same call each time.",
            code="call_changed",
        )


def _can_be_stored(args: Any) -> bool:
    try:
        limits.check_json(args, "", limits.ARGS_SIZE)
    except Invalid:
        return False
    return isinstance(args, dict)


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
    """Give a valid draft its verdict. `earlier` is its precedent in this run."""

    def settled(status: CallStatus, message: str | None) -> Screened:
        return Screened(
            call.model_copy(update={"status": status, "message": message, "ended_at": call.created_at})
        )

    if earlier and earlier.status == "rejected" and call.kind != "model":
        return settled("rejected", earlier.message)
    subject = candidate(scope, tool, call.args)
    if call.kind == "question":
        verdict = Verdict("ask", (Reason(kind="interrupt", message="The agent has a question."),))
    else:
        verdict = await assess(subject, scope.policies, state, context)
    if verdict.then == "deny":
        return settled("denied", denial(verdict))
    if (
        earlier
        and call.kind == "tool"
        and (repeat := _repeat(call, earlier, is_idempotent(subject, scope.policies)))
    ):
        verdict = replace(verdict, then="ask", reasons=(*verdict.reasons, repeat))
    if verdict.then == "allow":
        return Screened(call)
    return Screened(
        call.model_copy(update={"status": "waiting", "pause": new_id()}), new_ask(scope, tool, verdict)
    )


def _repeat(call: CallRow, earlier: CallRow, idempotent: bool) -> Reason | None:
    if earlier.edited and earlier.digest != call.digest:
        message = f"A reviewer changed this same call earlier in the run, to {spell(earlier)[:500]}."
    elif idempotent:
        return None
    elif earlier.status == "unknown":
        message = "The same call was started earlier in this run, and its outcome is unknown."
    else:
        message = "The same call already took effect in an earlier round of this run."
    return Reason(kind="progress", message=message, detail={"earlier": earlier.id})


async def recheck(
    call: CallRow,
    pause: Pause | None,
    scope: AgentScope,
    tool: Tool | None,
    state: ThreadState,
    context: Context,
) -> Change | None:
    """What to do in place of starting an approved call, if it is no longer what was approved."""

    def turn_down(status: CallStatus, message: str) -> Change:
        return lambda tx, call: calls.turn_down(tx, call, status, limits.mend(message))

    def ask_again(ask: Ask, carry: Vote | None = None, **changes: Any) -> Change:
        return lambda tx, call: pauses.ask_again(tx, call, ask, carry, **changes)

    if tool is None or tool.kind != call.kind:
        return turn_down("error", f"The agent no longer has {quoted(call.name)}.")
    try:
        args = validated(tool, call.args)
    except Invalid as error:
        return turn_down("error", f"Its arguments are no longer valid. {error.message}")
    verdict = await assess(candidate(scope, tool, args), scope.policies, state, context)
    if verdict.then == "deny":
        return turn_down("denied", denial(verdict))
    if pause is None or pause.status == "superseded":  # the policy or a top-up let it go, and no person
        if any(reason.kind not in ("cost", "progress") for reason in verdict.reasons):
            return ask_again(new_ask(scope, tool, verdict), args=args)
    else:
        ask = replace(Ask.of(pause), tool=tool.info)
        if not _keeps(args, call.args):
            converted = Reason(kind="action", message="The tool reads the approved arguments as these.")
            return ask_again(replace(ask, reasons=[converted, *ask.reasons]), args=args)
        if again := reviews.reopened(ask, verdict, pause, pause.decisions, edited=call.edited):
            return ask_again(*again)
    return None if args == call.args else partial(_complete, args=args)


def _complete(tx: Tx, call: CallRow, args: dict[str, Any]) -> CallRow:
    """Put the defaults that a tool has gained on record, without making them look like a reviewer's edit."""
    proposed = {
        "proposed": Action(name=call.name, args=args),
        "proposed_digest": calls.digest(call.name, args),
    }
    return calls.move(tx, call, call.status, args=args, **({} if call.edited else proposed))


def _keeps(converted: Any, shown: Any) -> bool:
    """Whether every value that was shown is unchanged. A tool may have gained defaults since."""
    if isinstance(converted, dict) and isinstance(shown, dict):
        return all(key in converted and _keeps(converted[key], value) for key, value in shown.items())
    if isinstance(converted, list) and isinstance(shown, list):
        return len(converted) == len(shown) and all(map(_keeps, converted, shown))
    return bool(converted == shown)


def doubt(pause: Pause | None, tool: Tool | None, cause: str) -> Change:
    """Tell a person that a call's outcome is unknown. Whoever had to review it has to decide this too."""

    def change(tx: Tx, call: CallRow) -> CallRow:
        ask = Ask.of(pause) if pause else Ask(tool.info if tool else ToolInfo(name=call.name), ())
        reason = Reason(kind="unknown_outcome", message=f"{cause} It may or may not have taken effect.")
        return pauses.ask_again(tx, call, replace(ask, reasons=[reason]), message=cause)

    return change
