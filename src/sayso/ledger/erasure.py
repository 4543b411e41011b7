"""Erases a thread's content for `forget`, and keeps only who made which kind of decision, and when."""

from typing import Any

from sqlalchemy import select

from sayso.ledger import chain, tables, threads
from sayso.ledger.search import index
from sayso.ledger.transaction import Tx

_calls, _pauses, _runs = tables.calls.c, tables.pauses.c, tables.runs.c


def erase(tx: Tx, thread: str, by: str) -> None:
    """Erase a thread that has been locked. If it was erased before, the first erasure stays on record."""
    if not threads.get(tx, thread).forgotten:
        threads.change(tx, thread, forgotten=True, forgotten_by=by, forgotten_at=tx.now)
    with chain.erasing(tx, thread, by):
        _erase_content(tx, thread)
    for run in tx.execute(select(_runs.id).where(_runs.thread == thread)).scalars().all():
        tx.emit(run, thread, "forgotten", None, None)


def _erase_content(tx: Tx, thread: str) -> None:
    # Notices hold no content. They stay, so that their targets still learn that the pause has closed.
    for table in (tables.messages, tables.checkpoints, tables.subjects):
        tx.execute(table.delete().where(table.c.thread == thread))
    threads.change(tx, thread, title="", name=None, context={})
    if threads.get(tx, thread).secrets:
        threads.change(tx, thread, secrets={})
    threads.set_allowances(tx, thread, threads.get(tx, thread).remembered, commands=())
    emptied = dict.fromkeys(["input", "output", "error", "abort_note", "idempotency_key", "request_digest"])
    tx.execute(tables.runs.update().where(_runs.thread == thread).values(request="", **emptied))

    listed = select(_calls.id, _calls.name, _calls.pause, _calls.started_at).where(_calls.thread == thread)
    for call in tx.execute(listed).all():
        # A call that neither paused nor ran may bear a name that the model made up, which is content.
        action: dict[str, Any] = {"name": call.name if call.pause or call.started_at else "", "args": {}}
        blank = dict.fromkeys(["result", "message", "late", "artifact", "external"])
        blank |= dict.fromkeys(["said", "digest", "proposed_digest", "given"], "")
        tx.update(tables.calls, call.id, {**action, **blank, "proposed": action, "key": call.id})

    listed = select(_pauses.id, _pauses.shown, _pauses.reasons).where(_pauses.thread == thread)
    for pause in tx.execute(listed).all():
        kinds = [{"kind": reason["kind"], "message": ""} for reason in pause.reasons]
        tx.update(
            tables.pauses, pause.id, {"shown": pause.shown | {"args": {}}, "reasons": kinds, "facts": {}}
        )

    asked = select(_pauses.id).where(_pauses.thread == thread)
    tx.execute(tables.decisions.update().where(tables.decisions.c.pause.in_(asked)).values(content={}))
    index.rebuild(tx, thread)
