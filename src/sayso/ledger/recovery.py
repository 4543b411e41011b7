"""Makes a ledger safe after it has gone back in time, as it does when a backup is restored.

Such a ledger does not know what happened after its backup. Any call that it shows as open may have been approved
and run since, and any unfinished run may have gone on to calls that it has never heard of.
"""

from dataclasses import dataclass, replace

from sqlalchemy import select, text

from sayso.ledger import calls, chain, jobs, pauses, runs, sqlite_files, statuses, tables, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.pauses import Ask
from sayso.ledger.runs import RunRow
from sayso.ledger.transaction import Tx
from sayso.records import Failure, Reason, ToolInfo

_MAY_HAVE_RUN = (
    "The ledger was restored from a backup, and this call may have run after that backup was made."
)
_MAY_HAVE_GONE_ON = "The ledger was restored from a backup, and this run may have gone on after it was made."
_STOPPED = Failure(
    code="restored", message=f"{_MAY_HAVE_GONE_ON} Check what it did, then resume or abort it."
)

_EVERY_CALL = ["*"]
"""The toggle that pauses the calls of workers too, which `True` does not."""

_runs, _threads = tables.runs.c, tables.threads.c
_CAN_BE_RESUMED = (_runs.status == "failed") & _runs.id.in_(
    select(_threads.last_run).where(~_threads.forgotten)
)
_COULD_GO_ON = (
    select(_runs.id).where(_runs.status.in_(statuses.UNFINISHED) | _CAN_BE_RESUMED).order_by(_runs.seq)
)
_WITH_ALLOWANCES = select(_threads.id).where(_threads.remembered != [], ~_threads.forgotten)
# A lock for each thread would fill PostgreSQL's table of locks, which has room for some thousands.
_LOCK_ALL = text("LOCK TABLE sayso_threads, sayso_runs, sayso_calls, sayso_pauses IN ACCESS EXCLUSIVE MODE")


@dataclass(frozen=True)
class Recovered:
    """What is left for people to do."""

    pauses: int
    """How many pauses are open. Their runs go on once they are decided."""
    stopped: list[str]
    """The runs that had no call to ask about. They have failed, and go on if they are resumed."""


def recover(tx: Tx, by: str | None) -> Recovered:
    """Put every open call to a person, stop every unfinished run, and withdraw every allowance.

    An allowance may have been withdrawn after the backup, and would also let a repeated call pass the toggle.
    """
    tx.lock_schema()
    if tx.database.file is None:
        tx.execute(_LOCK_ALL)
    chain.note(tx, chain.LEDGER, "restored", by=by)
    for id in tx.execute(_WITH_ALLOWANCES).scalars().all():
        threads.set_allowances(tx, id, (), ())
    asked, stopped = 0, []
    for id in tx.execute(_COULD_GO_ON).scalars().all():
        run = runs.get(tx, id)
        for call in calls.unsettled(tx, id):
            _ask_about(tx, call)
        waiting = pauses.open_in(tx, [id])
        if _stop(tx, run, has_pauses=bool(waiting)).error == _STOPPED:
            stopped.append(id)
        if run.status == "failed":  # its calls are asked about when it is resumed
            for pause in waiting:
                pauses.close(tx, pause, "cancelled")
        else:
            asked += len(waiting)
    if tx.database.file:
        tx.connection.exec_driver_sql("PRAGMA application_id = 0")
    elif jobs.is_installed(tx):
        jobs.follow_runs(tx)
    return Recovered(asked, stopped)


def is_backup(tx: Tx) -> bool:
    """Whether this is a file that `sayso ledger backup` wrote, and that has not been recovered since."""
    mark = tx.connection.exec_driver_sql("PRAGMA application_id").scalar()
    return mark in (sqlite_files.BACKUP_MARK, sqlite_files.OPENED_MARK)


def recover_if_backup(tx: Tx) -> None:
    if is_backup(tx):  # another process may have been first
        recover(tx, None)


def _ask_about(tx: Tx, call: CallRow) -> None:
    """Open a new pause, which needs the same reviews as the call's last one, and has no votes and no deadline."""
    if call.kind != "tool" and call.status != "waiting":
        return  # a worker, a plan or a model request has no effect of its own
    pause = pauses.latest(tx, call)
    if pause and pause.status == "open":
        pauses.close(tx, pause, "superseded")
    ask = Ask.of(pause) if pause else Ask(ToolInfo(name=call.name), ())
    cause = _MAY_HAVE_RUN if call.kind == "tool" else _MAY_HAVE_GONE_ON
    reasons = [each for each in ask.reasons if each.kind != "unknown_outcome"]
    ask = replace(ask, reasons=[Reason(kind="unknown_outcome", message=cause), *reasons], expires_at=None)
    if call.kind == "tool":  # with a start on record, nothing will later say that it did not run
        call = calls.change(tx, call, started_at=call.started_at or tx.now, name=call.name, message=cause)
    pauses.ask_again(tx, call, ask)


def _stop(tx: Tx, run: RunRow, *, has_pauses: bool) -> RunRow:
    """Take the run out of the queue. Its next calls may be repeats too, so it is set to pause at each of them."""
    if not run.external:
        tx.update(tables.runs, run.id, {"interrupt": _EVERY_CALL, "again": False})
    if run.status not in statuses.ACTIVE:
        return run
    return runs.move(tx, run, "paused") if has_pauses else runs.move(tx, run, "failed", error=_STOPPED)
