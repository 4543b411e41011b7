"""Checks a person's decision on a pause, records it, and applies it to the call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sayso import limits
from sayso.errors import Conflict, Forbidden, Invalid, quoted, suggest
from sayso.gate import endings, grants, masked_votes, reviews, screening
from sayso.gate.proposals import AgentScope
from sayso.ledger import Ledger, Tx, calls, pauses, runs, secrets, tables
from sayso.ledger.pauses import Ask
from sayso.ledger.runs import RunRow
from sayso.masking.edits import Unmasking
from sayso.masking.records import hide_error
from sayso.masking.secrets import Secrets
from sayso.policy import ThreadState, assess
from sayso.policy.allowances import check_patterns
from sayso.records import (
    Action,
    Approve,
    Call,
    Decision,
    Edit,
    Pause,
    Reviewer,
    ToolInfo,
    Vote,
)
from sayso.tools.arguments import unseen_in
from sayso.tools.decimals import keep_digits
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Tool

ScopeFinder = Callable[[RunRow, list[str]], AgentScope | None]
"""Finds the policies and tools behind a call, if this process has its agent."""

_NEED_AGREEMENT = ("approve", "respond", "retry")


class _Checked(NamedTuple):
    """A vote that is ready to be recorded. An edit's has the name and arguments that would run."""

    vote: Vote
    again: tuple[Ask, Vote | None] | None = None
    """For an edit that cannot run yet: what a new pause has to ask, and the vote that it starts with."""
    masks: Unmasking | None = None
    """For an edit in a thread that has secrets, the masks that its pause showed."""


async def decide(
    ledger: Ledger, pause_id: str, decision: Decision, by: Reviewer, find_scope: ScopeFinder, deps: Any = None
) -> tuple[Pause, RunRow]:
    """Record a decision and queue its run, in one transaction. Returns the pause as it is then, and its run."""
    checked = _Checked(_vote(decision, by))
    if decision.type == "edit":
        _, checked = await _check_edit(ledger, pause_id, checked.vote, find_scope, deps, decision.exact)

    def work(tx: Tx) -> tuple[Pause, RunRow]:
        pause = pauses.lock(tx, pause_id)
        run = runs.get(tx, pause.run)
        if not (known := masked_votes.secrets_for(tx, pause, checked.vote)):
            return _record(tx, pause, run, checked), run
        with _masking_refusals(known):
            vote = masked_votes.unmasked(checked.vote, pause, known)
            recorded = _record(tx, pause, run, checked._replace(vote=vote))
        if len(recorded.decisions) > len(pause.decisions):
            secrets.learn(tx, pause.thread, (), [vote.args, vote.result], pause.id)
        return recorded, run

    pause, run = await ledger.write(work, brief=True)
    if pause.status == "expired":  # raised here, so that the expiry itself is committed
        raise _expired(pause)
    return pause, run


async def preview(
    ledger: Ledger, pause_id: str, edit: Edit, by: Reviewer, find_scope: ScopeFinder, deps: Any = None
) -> Action:
    """What would run after this edit. It raises what `decide` would raise, and records nothing."""
    pause, checked = await _check_edit(ledger, pause_id, _vote(edit, by), find_scope, deps)
    if pause.status == "expired" or endings.is_overdue(pause, datetime.now(UTC)):
        raise _expired(pause)
    if pause.status != "open":
        raise await ledger.read(lambda tx: _too_late(tx, pause, runs.get(tx, pause.run)))
    args = checked.vote.args or {}
    args = checked.masks.mask_again(args) if checked.masks else args
    return Action(name=checked.vote.name or pause.shown.name, args=args)


async def reveal(ledger: Ledger, pause_id: str, by: Reviewer) -> None:
    """Put on record that this person sees the values behind a pause's masks. Raises unless they may decide it."""
    name = _vote(Approve(), by).by

    def work(tx: Tx) -> None:
        pause = pauses.lock(tx, pause_id)
        if why := reviews.bar(Ask.of(pause), pause.started_by, by):
            raise Forbidden(why)
        if pause.status != "open":
            raise Conflict(f"This pause is {pause.status}, and only an open one can be revealed.")
        if secrets.of_thread(tx, pause.thread):
            secrets.record_reveal(tx, pause, name, by.via)

    await ledger.write(work, brief=True)


def _vote(decision: Decision, by: Reviewer) -> Vote:
    limits.check_name(by.name, "by")
    if by.via is not None:
        limits.check_name(by.via, "via")
    for group in by.groups:
        limits.check_name(group, "groups")
    fields = dict(decision)
    for name, size in (
        ("note", limits.NOTE_SIZE),
        ("message", limits.NOTE_SIZE),
        ("name", limits.NAME_SIZE),
        ("commands", limits.NOTE_SIZE),
        ("args", limits.ARGS_SIZE),
    ):
        limits.check_json(keep_digits(fields.get(name)), name, size)
    if "result" in fields:
        result = keep_digits(fields["result"])
        limits.check_json(result, "result", limits.RESULT_SIZE)
        fields["result"] = to_json(result)
    who = {"by": by.name.strip(), "via": by.via, "groups": by.groups, "toggle_only": by.toggle_only}
    return Vote.model_validate(fields | who | {"at": datetime.now(UTC)})


async def _check_edit(
    ledger: Ledger, pause_id: str, vote: Vote, find_scope: ScopeFinder, deps: Any, exact: bool = False
) -> tuple[Pause, _Checked]:
    """Convert an edit and put it to the policy. That may take a while, so it happens outside any transaction."""

    def look(tx: Tx) -> tuple[Pause, AgentScope | None, ThreadState | None, Secrets | None]:
        pause = pauses.get(tx, pause_id)
        run = runs.get(tx, pause.run)
        scope = find_scope(run, pause.call.path)
        state = screening.read_state(tx, run, scope) if scope else None
        return pause, scope, state, secrets.of_thread(tx, pause.thread)

    pause, scope, state, known = await ledger.read(look)
    if pause.status == "open":
        _require_allowed(pause, vote)
    if not known:
        return pause, await _judge_edit(pause, vote, scope, state, deps, exact)
    masks = Unmasking(pause.shown.args, known)
    try:
        # Where only the worker changes, the arguments count as sent back the way that they were shown.
        args = masks.restore(known.hide(pause.shown.args) if vote.args is None else vote.args)
        vote = vote if vote.args is None else vote.model_copy(update={"args": args})
    except Invalid:
        if pause.status == "open":  # otherwise the editor is told that they are too late
            raise
    with _masking_refusals(masks.with_restored()):
        checked = await _judge_edit(pause, vote, scope, state, deps, exact)
    return pause, checked._replace(masks=masks)


@contextmanager
def _masking_refusals(known: Secrets) -> Iterator[None]:
    try:
        yield
    except (Conflict, Forbidden, Invalid) as error:
        raise hide_error(error, known) from None


async def _judge_edit(
    pause: Pause, vote: Vote, scope: AgentScope | None, state: ThreadState | None, deps: Any, exact: bool
) -> _Checked:
    name = pause.shown.name if vote.name is None else vote.name
    tool = scope.tools.get(name) if scope and pause.call.kind in ("tool", "worker") else None
    if pause.call.external and name == pause.shown.name:
        tool = screening.described_tool(Ask.of(pause).tool)
    if pause.status != "open":  # all that is left is to tell a repeat from a conflict
        with suppress(Invalid):
            vote, _, _ = _convert(pause, vote, name, tool)
        return _Checked(vote)
    vote, offered, unseen = _convert(pause, vote, name, tool)
    if exact and unseen:
        raise Conflict(
            f"The tool would get another value for {', '.join(map(quoted, unseen[:20]))} than the one that you "
            "confirmed, so nothing was recorded. Check the edit again.",
            code="edit_changed",
            fields=dict.fromkeys(unseen[:20], "has changed since the preview"),
        )
    verdict = None  # without the agent, the policy is left to the check just before the call starts
    if scope and state and tool:
        context = Context(state.context, deps, pause.call.id, pause.run, pause.thread)
        edited = screening.candidate(scope, tool, vote.args or {}, pause.call.external)
        verdict = await assess(edited, scope.policies, state, context)
        if verdict.then == "deny":
            raise Forbidden(f"The policy denies the edited call. {screening.denial(verdict)}", code="denied")
        # An editor answers for the defaults in the schema that the pause shows, and not for those of another.
        if unseen and tool.schema != offered.schema:
            ask = screening.ask_about(
                unseen, pause, screening.new_ask(scope, tool, verdict), keep_reviews=True
            )
            return _Checked(vote, (ask, None))
    ask = replace(Ask.of(pause), tool=tool.info if tool else offered)
    return _Checked(vote, reviews.reopened(ask, verdict, pause, [vote], edited=True))


def _convert(pause: Pause, vote: Vote, name: str, tool: Tool | None) -> tuple[Vote, ToolInfo, list[str]]:
    """The edit as it would run, its tool as the pause describes it, and the paths that the editor did not write."""
    offered = {each.name: each for each in pause.workers} or {pause.shown.name: Ask.of(pause).tool}
    if vote.args is None and vote.name is None:
        raise Invalid("An edit needs args, the whole object.", fields={"args": "is required"})
    if name not in offered:
        problem = f"is not one of this agent's workers.{suggest(name, offered)}"
        problem = problem if pause.workers else "cannot be picked: only a hand-over can change its name."
        raise Invalid(f"{quoted(name)} {problem}", fields={"name": problem})
    tool = tool or screening.described_tool(offered[name])
    given = pause.shown.args if vote.args is None else vote.args
    args = screening.validated(tool, plain := keep_digits(given, tool.schema))
    if (written := keep_digits(given, tool.schema, args)) != plain:
        args = screening.validated(tool, written)
    return vote.model_copy(update={"name": name, "args": args}), offered[name], list(unseen_in(args, written))


def _require_allowed(pause: Pause, vote: Vote) -> None:
    """Raise unless this person may make this kind of decision on this pause."""
    if why := reviews.bar(Ask.of(pause), pause.started_by, reviews.voter(vote)):
        raise Forbidden(why)
    if vote.type not in pause.choices:
        doubt = "This call may already have run, so" if "retry" in pause.choices else "For this pause,"
        raise Invalid(
            f"{doubt} {vote.type} is not a choice. Choose from: {', '.join(pause.choices)}.",
            code="not_a_choice",
            fields={"type": f"must be one of {', '.join(pause.choices)}"},
        )
    if (vote.remember or vote.commands) and vote.toggle_only:
        raise Forbidden("Always allowing a tool or a command loosens the policy, so it takes a reviewer.")
    if vote.remember and pause.call.kind not in ("tool", "worker"):
        raise Invalid("Only a tool or a worker can be always allowed.", fields={"remember": "does not apply"})
    if vote.commands:
        check_patterns(vote.commands, pause)
    if vote.top_up and (problem := grants.top_up_problem(vote.top_up, pause)):
        raise Invalid(problem, fields={"top_up": problem})


def _record(tx: Tx, pause: Pause, run: RunRow, checked: _Checked) -> Pause:
    vote = checked.vote
    own = [each for each in pause.decisions if reviews.same_person(vote.by, each.by)]
    is_repeat = pause.status != "cancelled" and any(_repeats(vote, each, pause) for each in own)
    if is_repeat and not _is_enough_since_escalation(pause):
        return pause
    if pause.status == "expired" or endings.expire(tx, pause):
        return pauses.get(tx, pause.id)
    if pause.status != "open":
        raise _too_late(tx, pause, run)
    _require_allowed(pause, vote)
    if vote.type in _NEED_AGREEMENT:
        for other in pause.decisions:
            if (other in own and not is_repeat) or not _agrees(vote, other):
                raise Conflict(
                    f"{other.by} has already {reviews.deed(other, pause, 'this')}. Agree with that, or reject it."
                )
    if not is_repeat:
        pauses.add_vote(tx, pause.id, vote)
    approved = _apply(tx, pause, run, checked)
    if approved and not is_repeat:  # the most frequent decision by far, so the pause is not read again
        return approved.model_copy(update={"decisions": [*pause.decisions, vote]})
    return pauses.get(tx, pause.id)


def _is_enough_since_escalation(pause: Pause) -> bool:
    """Whether an open pause has the votes that it needs. Time alone runs no call, so a voter has to confirm."""
    has_escalated = pause.status == "open" and bool(pause.escalated)
    return has_escalated and reviews.is_met(Ask.of(pause), pause.started_by, pause.decisions)


def _apply(tx: Tx, pause: Pause, run: RunRow, checked: _Checked) -> Pause | None:
    """If the vote has approved the call, returns the pause as it is then, but without that vote."""
    vote, votes = checked.vote, [*pause.decisions, checked.vote]
    call = calls.get(tx, pause.call.id)
    if checked.again:
        pauses.close(tx, pause, "superseded")
        pauses.ask_again(tx, call, *checked.again, name=vote.name, args=vote.args)
        return None
    if vote.type in _NEED_AGREEMENT and not reviews.is_met(Ask.of(pause), pause.started_by, votes):
        pauses.report_change(tx, pause)
        return None

    closed, approved = pauses.close(tx, pause, "decided"), None
    match vote.type:
        case "reject":
            calls.turn_down(tx, call, "rejected", vote.message)
        case "respond":
            calls.move(tx, call, "answered", result=vote.result, message=None, ended_at=tx.now)
        case "edit":
            calls.move(tx, call, "approved", name=vote.name, args=vote.args)
        case "approve" | "retry":
            shown = Call.model_validate(vars(calls.move(tx, call, "approved")))
            approved = closed.model_copy(update={"call": shown})
            grants.apply(tx, call, votes)
    # Without its next model request, a run has no way to go on.
    if vote.type == "abort" or (vote.type, call.kind) == ("reject", "model"):
        endings.abort(tx, run, vote.by, vote.note)
        return None
    if grants.is_over_budget(pause):
        tx.update(tables.runs, run.id, {"cleared": run.usage.replies})
    runs.wake(tx, run)
    return approved


def _agrees(vote: Vote, other: Vote) -> bool:
    """An editor's vote, carried to the pause that shows the edit, is an approval of it."""
    return (vote.type, vote.result) == ("approve" if other.type == "edit" else other.type, other.result)


def _repeats(vote: Vote, earlier: Vote, pause: Pause) -> bool:
    if earlier.type == "edit" and vote.type == "approve":
        return (earlier.name, earlier.args) == (pause.shown.name, pause.shown.args) and not (
            vote.remember or vote.commands or vote.top_up
        )
    content = {"type", "name", "args", "message", "result", "remember", "commands", "top_up"}
    return vote.model_dump(include=content) == earlier.model_dump(include=content)


def _too_late(tx: Tx, pause: Pause, run: RunRow) -> Conflict:
    last = pause.decisions[-1] if pause.decisions else None
    if pause.status == "cancelled":
        cause = f"{run.aborted_by} aborted its run" if run.aborted_by else "its run failed"
        return Conflict(f"This pause was cancelled, because {cause}.", code="cancelled")
    if pause.status == "decided" and last:
        who = " and ".join(vote.by for vote in pause.decisions if _agrees(last, vote) or vote is last)
        return Conflict(f"{who} already {reviews.deed(last, pause, 'this call')}, at {_when(last.at)}.")
    cause = f"{last.by} edited the call" if last and last.type == "edit" else "The budget was topped up"
    newer = calls.get(tx, pause.call.id).pause
    instead = f" Pause {newer} took its place." if newer != pause.id else ""
    return Conflict(f"{cause}, which superseded this pause.{instead}")


def _expired(pause: Pause) -> Conflict:
    return Conflict(
        f"This pause expired at {_when(pause.expires_at)}, so its call will not run.", code="expired"
    )


def _when(instant: datetime | None) -> str:
    return f"{instant:%Y-%m-%d %H:%M:%S} UTC"
