"""Applies what an approval gives beyond its one call: an allowance for the thread, or a top-up of its budget."""

from dataclasses import replace

from sayso import limits
from sayso.errors import Invalid
from sayso.gate import endings
from sayso.ledger import Tx, calls, pauses, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.pauses import Ask
from sayso.records import AllowedCommand, Pause, TopUp, Vote


def top_up_problem(top_up: TopUp, pause: Pause) -> str | None:
    """A top-up also releases the run's other calls that wait on the budget, so it has to raise every spent limit."""
    reached = [
        unit
        for reason in pause.reasons
        if reason.kind == "cost"
        for unit, limit in reason.detail["limit"].items()
        if limit is not None and reason.detail["spent"][unit] >= limit
    ]
    if not reached:
        return "No budget is spent here, so there is none to top up. Approve without a top-up."
    if missing := [unit for unit in reached if not getattr(top_up, unit)]:
        return f"The budget is spent in {' and '.join(reached)}. Top up {' and '.join(missing)}."
    return None


def apply(tx: Tx, call: CallRow, votes: list[Vote]) -> None:
    """Store what the `votes` that approved this call have granted. Its thread has to be locked."""
    if any(vote.remember or vote.commands for vote in votes):
        _allow_for_thread(tx, call, votes)
    if top_ups := [vote.top_up for vote in votes if vote.top_up]:
        before = threads.get(tx, call.thread).top_up
        total = TopUp(
            tokens=before.tokens + max(each.tokens for each in top_ups),
            usd=before.usd + max(each.usd for each in top_ups),
        )
        threads.change(tx, call.thread, top_up=total)
        for sibling in filter(is_over_budget, pauses.open_in(tx, [call.run])):
            _clear_cost(tx, sibling)


def _allow_for_thread(tx: Tx, call: CallRow, votes: list[Vote]) -> None:
    thread, tool = threads.get(tx, call.thread), [*call.path, call.name]
    tools, commands = list(thread.remembered), list(thread.allowed_commands)
    if any(vote.remember for vote in votes) and tool not in tools:
        tools.append(tool)
    for pattern in (pattern.strip() for vote in votes for pattern in vote.commands):
        if (command := AllowedCommand(tool=tool, pattern=pattern)) not in commands:
            commands.append(command)
    if len(commands) > limits.ALLOWED_COMMANDS:
        problem = (
            f"A thread can allow {limits.ALLOWED_COMMANDS} patterns. Approve without one, and write a rule."
        )
        raise Invalid(problem, code="too_large", fields={"commands": problem})
    threads.set_allowances(tx, thread.id, tools, commands)


def _clear_cost(tx: Tx, pause: Pause) -> None:
    """After a top-up, approve this pause's call, or ask again if the budget was not its only reason."""
    if endings.expire(tx, pause):
        return
    pauses.close(tx, pause, "superseded")
    call = calls.get(tx, pause.call.id)
    if rest := [reason for reason in pause.reasons if reason.kind != "cost"]:
        moved = pauses.ask_again(tx, call, replace(Ask.of(pause), reasons=rest))
        for vote in pause.decisions:  # the question has only become easier
            pauses.add_vote(tx, str(moved.pause), vote.model_copy(update={"top_up": None}))
    else:
        calls.move(tx, call, "approved")


def is_over_budget(pause: Pause) -> bool:
    return any(reason.kind == "cost" for reason in pause.reasons)
