"""Reads and writes runs, and moves them from one status to the next."""

import json
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import bindparam, func, select

from sayso.ledger import calls, pauses, statuses, tables
from sayso.ledger.calls import CallRow
from sayso.ledger.transaction import Tx, Where, as_dict, new_id
from sayso.records import Page, Pause, Run, RunStatus, Usage
from sayso.tracing import spans

REQUEST_SIZE = 1_000
"""Characters of a run's input that its pauses repeat."""

_runs = tables.runs.c
IN_QUEUE = _runs.status.in_(statuses.ACTIVE) & ~_runs.external
"""The runs that wait for a runner or are with one."""
_STATUS = select(_runs.status).where(_runs.id == bindparam("id"))
_BEFORE_A_CALL = select(_runs.interrupt, _runs.review_plan, calls.any_precedent(_runs.id)).where(
    _runs.id == bindparam("id")
)
_OPEN_EXTERNAL = select(func.count().label("open")).where(
    tables.OPEN_EXTERNAL, _runs.started_by == bindparam("caller")
)
_FOLLOWS: dict[str, RunStatus] = {
    "waiting": "paused",
    "unknown": "paused",
    "approved": "queued",
    "running": "running",
}


class RunRow(Run):
    """A run as it is stored, without its pauses."""

    origin: str
    request: str
    epoch: int = 0
    """Rises with each advance, which fences off the one before."""
    again: bool = False
    """A decision came in that the current advance may not have seen."""
    steps: dict[str, int] = {}
    """Model replies at and below each agent, by its path."""
    cleared: int | None = None
    """`usage.replies` when a person last let the run go on over budget."""
    idempotency_key: str | None = None
    request_digest: str | None = None
    external: bool = False
    """The run is one call that its own caller runs. No runner takes it, and its status follows that call."""
    trace: dict[str, str] | None = None
    """The span under which the run's spans go, in whichever process."""


def draft(*, input: Any, thread: str | None, **values: Any) -> RunRow:
    """The row of a queued run, on a new thread if it names none. Nothing is stored."""
    text = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
    fresh = {"id": new_id(), "status": "queued", "usage": Usage(), "created_at": datetime.now(UTC)}
    given = {"input": input, "request": text[:REQUEST_SIZE], "thread": thread or new_id()}
    return RunRow.model_validate(fresh | given | values)


def add(tx: Tx, run: RunRow) -> RunRow:
    trace, span = spans.begin_run(run, tx.caller)
    run = run.model_copy(update={"trace": trace}) if trace else run
    if span:
        tx.after_commit.append(span.end)
    tx.insert(tables.runs, {name: value for name, value in vars(run).items() if name != "pauses"})
    _report(tx, run, run.status)
    return run


def _report(tx: Tx, run: RunRow, status: RunStatus) -> None:
    tx.emit(run.id, run.thread, "run", None, status)
    if status == "queued" and not run.external:
        tx.queued[run.id] = run.origin, run.agent


def get(tx: Tx, id: str) -> RunRow:
    return RunRow.model_validate(tx.get(tables.runs, id))


def status(tx: Tx, id: str) -> RunStatus:
    found: RunStatus = tx.one(tables.runs, _STATUS, id)["status"]
    return found


def before_a_call(tx: Tx, id: str) -> dict[str, Any]:
    """What another process may have changed: the run's `interrupt` and `review_plan`, and `any_precedent`."""
    return tx.one(tables.runs, _BEFORE_A_CALL, id)


def prefetch_before_a_call(tx: Tx, run: RunRow) -> None:
    tx.prefetch(tables.runs, run.id, _BEFORE_A_CALL)
    tx.prefetch(tables.threads, run.thread)


def lock(tx: Tx, id: str) -> RunRow:
    tx.lock_thread_of(tables.runs, id)
    return get(tx, id)


def with_key(tx: Tx, key: str) -> RunRow | None:
    row = tx.execute(tables.runs.select().where(_runs.idempotency_key == key)).first()
    return None if row is None else RunRow.model_validate(as_dict(row))


def move(tx: Tx, run: RunRow, status: RunStatus, **values: Any) -> RunRow:
    statuses.check("run", run.status, status)
    values["status"] = status
    if run.ended_at or status not in statuses.UNFINISHED:  # any other move then needs no entry on the chain
        values["ended_at"] = None if status in statuses.UNFINISHED else tx.now
    tx.update(tables.runs, run.id, values)
    _report(tx, run, status)
    return run.model_copy(update=values)


def wake(tx: Tx, run: RunRow) -> None:
    """See to it that the run goes on after this transaction."""
    if run.external and (call := calls.with_key(tx, run.id, calls.EXTERNAL_KEY)):
        follow_call(tx, call, run)
    elif run.status == "paused":
        move(tx, run, "queued")
    elif run.status in statuses.ACTIVE:  # the advance of a queued run may have begun to read
        tx.update(tables.runs, run.id, {"again": True})


def follow_call(tx: Tx, call: CallRow, run: RunRow | None = None) -> RunRow:
    """Give the run of an external call the status that matches the call's."""
    run = run or get(tx, call.run)
    status = "done" if call.ended_at else _FOLLOWS[call.status]
    return run if run.ended_at or run.status == status else move(tx, run, status)


def record(tx: Tx, id: str) -> Run:
    """The run as callers see it, with its open pauses."""
    tx.prefetch(tables.runs, id)
    waiting = pauses.open_in(tx, [id])
    return Run.model_validate(tx.get(tables.runs, id) | {"pauses": waiting})


def record_if_stopped(tx: Tx, id: str) -> Run:
    """The same as `record`, but a `RunRow` while the run is queued or running."""
    tx.prefetch(tables.runs, id)
    waiting, row = pauses.open_in(tx, [id]), tx.get(tables.runs, id)
    if row["status"] in statuses.ACTIVE:
        return RunRow.model_validate(row)
    return Run.model_validate(row | {"pauses": waiting})


def page(
    tx: Tx, where: Where, limit: int | None = None, cursor: str | None = None, *, newest_first: bool = True
) -> Page[Run]:
    def build(rows: list[dict[str, Any]]) -> list[Run]:
        waiting: dict[str, list[Pause]] = {row["id"]: [] for row in rows}
        for pause in pauses.open_in(tx, [row["id"] for row in rows if row["status"] in statuses.UNFINISHED]):
            waiting[pause.run].append(pause)
        return [Run.model_validate(row | {"pauses": waiting[row["id"]]}) for row in rows]

    return tx.page(
        tables.runs.select().where(*where), tables.runs, build, limit, cursor, newest_first=newest_first
    )


def count_open_external(tx: Tx, caller: str) -> int:
    return int(tx.rows(_OPEN_EXTERNAL, caller=caller)[0]["open"])


def active(tx: Tx, origin: str, agents: Collection[str]) -> list[str]:
    """The runs of these agents that wait for an advance or are in one, oldest first."""
    mine = IN_QUEUE, _runs.origin == origin, _runs.agent.in_(agents)
    return [id for _, id in sorted(tx.execute(select(_runs.seq, _runs.id).where(*mine)))]
