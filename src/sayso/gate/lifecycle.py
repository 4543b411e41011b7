"""The three operations that every call goes through, whoever runs it: propose, claim and report.

Each works inside one transaction of the ledger. A claim is the right to start a tool once. Its holder either
has the lock of the call's run, or has to renew the claim before its deadline. If the holder does neither, the
claim lapses.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sayso import limits
from sayso.gate.proposals import AgentScope
from sayso.gate.screening import Screened, unknown_outcome
from sayso.ledger import Tx, calls, pauses, runs, secrets, threads
from sayso.ledger.calls import CallRow, OnLapse
from sayso.ledger.pauses import Ask
from sayso.ledger.threads import ThreadRow
from sayso.records import CallStatus, ToolInfo
from sayso.tools.tool import Result, Tool, Unknown

UNCOLLECTED = "Its caller did not come back for it in time."


def propose(
    tx: Tx, screened: Screened, scope: AgentScope, thread: ThreadRow | None = None, given: Any = None
) -> None:
    """Store a new call with its verdict, and open its pause if it has to wait for a person.

    A caller that has read the call's `thread` passes it, which saves a read. `given` is what an external caller
    has sent along with the call, in which there may be secrets too.
    """
    call = screened.call
    calls.add(tx, call)
    if scope.sensitive or (thread and thread.secrets):
        facts = screened.ask.facts if screened.ask else None
        secrets.learn(tx, call.thread, scope.sensitive, [call.args, facts, given], call.id)
    if screened.ask:
        owner = thread.started_by if thread else pauses.owner_of(tx, screened.call.thread)
        pauses.add(tx, screened.call, screened.ask, owner)


def claim(
    tx: Tx, call: CallRow, name: str, seconds: float | None = None, on_lapse: OnLapse | None = None
) -> CallRow:
    """Put the call on record as running, under the claim `name`. The tool may start once this is committed."""
    deadline = None if seconds is None else tx.now + timedelta(seconds=seconds)
    held = {"claims": [*call.claims, name], "deadline": deadline, "on_lapse": on_lapse}
    # The name is written again, because the chain records it together with the start.
    return calls.move(tx, call, "running", started_at=tx.now, name=call.name, message=None, **held)


def renew(tx: Tx, call: CallRow, seconds: float) -> CallRow:
    return calls.change(tx, call, deadline=tx.now + timedelta(seconds=seconds))


def report(tx: Tx, call: CallRow, name: str, outcome: Result | Unknown, tool: Tool | None = None) -> CallRow:
    """Store what came of the claim `name`. The same report can be made again, and then changes nothing.

    A result is true even if its claim has lapsed, so it is then added to the call as `late`.
    """
    call = enforce_deadline(tx, call)
    if isinstance(outcome, Unknown):
        if not call.is_held_by(name):
            return call
        if outcome.ask_if_unreviewed or ((pause := pauses.latest(tx, call)) and pause.status == "decided"):
            return doubt(tx, call, outcome.cause, tool)
        return calls.turn_down(tx, call, "unknown", outcome.cause)
    status: CallStatus = "error" if outcome.error else "done"
    latest = call.claims[-1:] == [name]
    if (latest and call.status in ("done", "error")) or (
        call.ended_at and threads.get(tx, call.thread).forgotten
    ):
        return call
    # An abort called the outcome unknown only for want of this result.
    if call.is_held_by(name) or (latest and (call.status, call.message) == ("unknown", calls.CUT_OFF)):
        values = {"result": outcome.value, "artifact": outcome.artifact, "message": None}
        return calls.move(tx, call, status, ended_at=tx.now, **values)
    late = {"status": status, "result": outcome.value}
    if call.late == late:
        return call
    call = calls.change(tx, call, late=late)
    tx.emit(call.run, call.thread, "call", call.id, call.status)
    if call.status == "approved" and call.pause:  # a retry that has not begun, and may not be needed
        return doubt(tx, call, "The first attempt has reported its result since the retry was chosen.")
    return call


def enforce_deadline(tx: Tx, call: CallRow) -> CallRow:
    """Let the call's claim lapse, or its unclaimed approval expire, if the deadline for that has passed."""
    if call.deadline is None or tx.now < call.deadline:
        return call
    if not call.attempted:
        call = calls.turn_down(tx, call, "expired", UNCOLLECTED)
    elif call.status == "approved":
        call = doubt(tx, call, "This tool was started once, and its caller did not come back to retry it.")
    elif call.on_lapse == "release":
        message = "It was released to its caller, who reported no outcome."
        call = calls.move(tx, call, "released", message=message, ended_at=tx.now)
    elif call.on_lapse == "retry" and len(call.claims) < limits.ATTEMPTS:
        call = calls.move(tx, call, "approved")
    else:
        call = doubt(tx, call, "Its caller stopped answering while this tool was running.")
    runs.follow_call(tx, call)
    return call


def doubt(tx: Tx, call: CallRow, cause: str, tool: Tool | None = None) -> CallRow:
    """Tell a person that a call's outcome is unknown. Whoever had to review it has to decide this too."""
    pause = pauses.latest(tx, call)
    ask = Ask.of(pause) if pause else Ask(tool.info if tool else ToolInfo(name=call.name), ())
    return pauses.ask_again(tx, call, replace(ask, reasons=[unknown_outcome(cause)]), message=cause)
