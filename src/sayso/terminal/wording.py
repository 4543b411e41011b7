"""Puts calls, votes and amounts into the words that a card, the inbox and the log share."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from sayso.gate import reviews
from sayso.ledger.pauses import Ask
from sayso.policy.breakpoints import dollars
from sayso.policy.durations import format_duration
from sayso.records import Action, Call, Escalation, Pause, Reveal, Thread, Usage, Vote
from sayso.terminal.text import counted, duration, label, literal, moment, one_line, relative, spell

RESULT_SHOWN = 300

_DID = {
    "approve": "approved",
    "edit": "edited",
    "reject": "rejected",
    "respond": "responded",
    "abort": "aborted",
}


def subject(pause: Pause) -> str:
    """What a pause asks about, in full and on one line."""
    if pause.call.forgotten:
        return f"{label(pause.shown.name)} (erased)"
    return (
        "the next request to the model"
        if pause.call.kind == "model"
        else spell(pause.shown.name, pause.shown.args)
    )


def outcome(call: Call) -> str:
    """How a call stands, with the start of its result."""
    if call.status == "done":
        return (
            "done"
            if call.kind in ("model", "plan") or call.forgotten
            else f"→ {literal(call.result, RESULT_SHOWN)}"
        )
    status = "confirmed as done" if call.status == "answered" and call.started_at else call.status
    if call.result is not None:
        return f"{status}: {literal(call.result, RESULT_SHOWN)}"
    return f"{status}: {one_line(call.message, RESULT_SHOWN)}" if call.message else status


def changes(before: Action, after: Action) -> Iterator[str]:
    if before.name != after.name:
        yield f"{label(before.name)} → {label(after.name)}"
    for key in before.args | after.args:
        old, new = (
            literal(each.args[key]) if key in each.args else "(not given)" for each in (before, after)
        )
        if old != new:
            yield f"{label(key)}: {old} → {new}"


def edit(vote: Vote) -> list[str]:
    """What this person changed. It is empty for another kind of decision, and in a thread that was erased."""
    if vote.before is None or vote.name is None or vote.args is None:
        return []
    return list(changes(vote.before, Action(name=vote.name, args=vote.args)))


def erasure(thread: Thread) -> str:
    if thread.forgotten_at is None:
        return "This thread was erased. Who erased it, and when, was not recorded."
    return one_line(f"This thread was erased by {thread.forgotten_by} on {moment(thread.forgotten_at)}.")


def vote(vote: Vote, pause: Pause) -> str:
    groups = f" ({', '.join(vote.groups)})" if vote.groups else ""
    details = edit(vote)
    if vote.message:
        details.append(literal(vote.message))
    if vote.result is not None:
        details.append(literal(vote.result, RESULT_SHOWN))
    if vote.remember:
        details.append(f"always allowed {reach(pause)}")
    if vote.commands:
        details.append(f"allowed {', '.join(map(literal, vote.commands))} {reach(pause)}")
    if vote.top_up:
        details.append(f"topped up by {amount(vote.top_up.tokens, vote.top_up.usd)}")
    if vote.note:
        details.append(f"note: {literal(vote.note)}")
    deed = reviews.deed(vote, pause, "it") if "retry" in pause.choices else _DID[vote.type]
    via = f" via {vote.via}" if vote.via else ""
    return one_line(f"{vote.by}{groups} {deed}{via}" + (f": {'; '.join(details)}" if details else ""))


def demand(approvals: int, reviewers: Sequence[str]) -> str:
    return counted(approvals, "approval") + (f" from {' or '.join(reviewers)}" if reviewers else "")


def needs(pause: Pause) -> str | None:
    """Who has to agree, if it takes more than any one person."""
    return (
        one_line(", and ".join(demand(each.approvals, each.reviewers) for each in Ask.of(pause).demands))
        or None
    )


def escalation(escalation: Escalation) -> str:
    groups = ", ".join(dict.fromkeys([*escalation.tell, *escalation.reviewers]))
    return one_line(f"goes to {groups} after {format_duration(timedelta(seconds=escalation.after))}")


def deadline(pause: Pause) -> str | None:
    return f"{relative(pause.expires_at)}, at {moment(pause.expires_at)}" if pause.expires_at else None


def reach(pause: Pause) -> str:
    """How far an allowance that is given on this pause reaches."""
    external = pause.call.external
    if external and external.thread_name:
        return f"in the thread {literal(external.thread_name)}"
    if external and external.idle:
        caller = one_line(pause.started_by or "this caller")
        return f"in all calls of {caller} that name no thread, until it has been idle for {duration(external.idle)}"
    return "in this thread"


def caller(call: Call) -> str | None:
    """What the caller of an external call still has to do, if anything."""
    if not (external := call.external) or call.ended_at or call.status == "running":
        return None
    until = external.waits_until
    by = f"within {duration(external.collect_within)} of an approval"
    if call.deadline:
        by = f"by {moment(call.deadline)} ({relative(call.deadline)})"
    if until and until <= datetime.now(UTC):
        return f"The client has stopped waiting. Nothing runs unless it calls again {by}."
    if until and call.status != "approved":
        return f"The client waits until {moment(until)}. After that it has to call again, {by}."
    return f"Its caller runs it, and has to take it up {by}."


def amount(tokens: int, usd: float) -> str:
    return " and ".join(
        [*([f"{tokens:,} tokens"] if tokens or not usd else []), *([dollars(usd)] if usd else [])]
    )


def usage(usage: Usage) -> str:
    return ("an estimated " if usage.estimated else "") + amount(usage.tokens, usage.usd)


def reveal(seen: Reveal) -> str:
    return f"{one_line(seen.by)} revealed the masked values on {moment(seen.at)}"
