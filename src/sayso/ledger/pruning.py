"""Deletes old threads with all their rows, for `sayso ledger prune`. Each leaves a tombstone on the chain."""

from datetime import datetime
from functools import partial

from sqlalchemy import Select, exists, or_, select

from sayso.ledger import chain, tables, waits
from sayso.ledger.ledger import Ledger
from sayso.ledger.search import index
from sayso.ledger.transaction import Tx

BATCH = 50
"""Threads to a transaction, so that no other writer waits long."""

_threads, _runs, _pauses = tables.threads.c, tables.runs.c, tables.pauses.c


def _ended(before: datetime) -> Select[str]:
    later = or_(_runs.ended_at.is_(None), _runs.ended_at >= before)
    return select(_threads.id).where(~exists().where(_runs.thread == _threads.id, later))


async def prune(ledger: Ledger, before: datetime, *, by: str | None = None, dry_run: bool = False) -> int:
    """Delete, and count, the threads whose runs had all ended by `before`. Safe while others use the ledger."""
    ids = await ledger.read(lambda tx: sorted(tx.execute(_ended(before)).scalars()))
    if dry_run:
        return len(ids)
    await waits.catch_up(ledger, always=True)  # a total that fell would look like a restart to Prometheus
    deleted = 0
    for start in range(0, len(ids), BATCH):
        deleted += await ledger.write(partial(_delete, ids=ids[start : start + BATCH], before=before, by=by))
    return deleted


def _delete(tx: Tx, ids: list[str], before: datetime, by: str | None) -> int:
    for id in ids:
        tx.lock(id)
    # One of them may have been continued since it was listed.
    ids = list(tx.execute(_ended(before).where(_threads.id.in_(ids))).scalars())
    index.remove(tx, ids)
    runs = select(_runs.id).where(_runs.thread.in_(ids))
    pauses = select(_pauses.id).where(_pauses.thread.in_(ids))
    tx.execute(tables.events.delete().where(tables.events.c.run.in_(runs)))
    tx.execute(tables.decisions.delete().where(tables.decisions.c.pause.in_(pauses)))
    for table in (
        tables.notices,
        tables.subjects,
        tables.checkpoints,
        tables.messages,
        tables.pauses,
        tables.calls,
        tables.runs,
    ):
        tx.execute(table.delete().where(table.c.thread.in_(ids)))
    tx.execute(tables.threads.delete().where(_threads.id.in_(ids)))
    seals = chain.seal_points(tx)
    for id in ids:
        chain.leave_tombstone(tx, id, by, seals)
    return len(ids)
