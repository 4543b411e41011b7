"""How a run or a pause ends other than by an answer. Each function expects its thread to be locked."""

from datetime import datetime

from sayso.ledger import Tx, calls, pauses, runs
from sayso.ledger.runs import RunRow
from sayso.limits import NOTE_SIZE, mend
from sayso.records import Failure, Pause


def abort(tx: Tx, run: RunRow, by: str | None, note: str | None = None) -> None:
    """Nothing of the run starts after this commits. A tool that is running finishes, and is recorded then."""
    cancel_calls(tx, run)
    runs.move(tx, run, "aborted", aborted_by=by, abort_note=note or None)


def fail(tx: Tx, run: RunRow, code: str, message: str) -> None:
    """Its pauses leave the inbox, but its calls keep their place, for `resume` to ask about again."""
    _cancel_pauses(tx, run)
    runs.move(tx, run, "failed", error=Failure(code=code, message=mend(message[:NOTE_SIZE])))


def cancel_calls(tx: Tx, run: RunRow) -> None:
    _cancel_pauses(tx, run)
    cancel_calls_under(tx, run.id, "")


def cancel_calls_under(tx: Tx, run: str, prefix: str) -> None:
    """Cancel the run's open calls whose keys start with `prefix`, and their pauses."""
    for call in calls.unsettled(tx, run):
        if not call.key.startswith(prefix):
            continue
        if (pause := pauses.latest(tx, call)) and pause.status == "open":
            pauses.close(tx, pause, "cancelled")
        cut_off = call.attempted and call.status == "running"
        calls.turn_down(tx, call, "cancelled", calls.CUT_OFF if cut_off else call.message)


def is_overdue(pause: Pause, now: datetime) -> bool:
    return pause.status == "open" and pause.expires_at is not None and pause.expires_at <= now


def expire(tx: Tx, pause: Pause) -> bool:
    """Close the pause if its deadline has passed, and say whether it had."""
    if not is_overdue(pause, tx.now):
        return False
    pauses.close(tx, pause, "expired")
    calls.turn_down(tx, calls.get(tx, pause.call.id), "expired", None)
    runs.wake(tx, runs.get(tx, pause.run))
    return True


def _cancel_pauses(tx: Tx, run: RunRow) -> None:
    for pause in pauses.open_in(tx, [run.id]):
        pauses.close(tx, pause, "cancelled")
