"""The notices that wait to be delivered. There is a row for each pause and target, until it has been sent."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, select

from sayso.ledger import pauses, tables
from sayso.ledger.transaction import Tx
from sayso.records import Pause

ABANDONED = timedelta(days=7)
"""A notice that is overdue by this much has a target which no process knows any more."""

_notices, _pauses = tables.notices.c, tables.pauses.c
_DUE = (
    tables.notices.select()
    .where(_notices.target == bindparam("target"), _notices.due_at <= bindparam("now"))
    .order_by(_notices.due_at)
    .limit(1)
)


@dataclass(frozen=True)
class Notice:
    pause: Pause
    target: str
    attempt: int


def add(tx: Tx, targets: Collection[str]) -> None:
    """Queue a notice for each pause that this transaction has opened."""
    opened = [each["subject"] for each in tx.events if (each["type"], each["status"]) == ("pause", "open")]
    # A vote that leaves a pause open has the same event, but only a new pause also moves its call.
    moved = [each["subject"] for each in tx.events if each["type"] == "call"]
    if not (opened and moved):
        return
    new = select(_pauses.id, _pauses.thread).where(_pauses.id.in_(opened), _pauses.call.in_(moved))
    for pause, thread in tx.execute(new).all():
        row = {"pause": pause, "thread": thread, "attempts": 0, "due_at": tx.now}
        tx.insert(tables.notices, [row | {"target": target} for target in targets])


def any_due(tx: Tx, target: str) -> bool:
    return tx.execute(_DUE, {"target": target, "now": tx.now}).first() is not None


def claim(tx: Tx, target: str, lease: timedelta) -> Notice | None:
    """The next notice that is due, which no other process takes for `lease`. One of a closed pause is dropped."""
    tx.lock(f"notices {target}")
    if (row := tx.execute(_DUE, {"target": target, "now": tx.now}).first()) is None:
        return None
    notice = Notice(pauses.get(tx, row.pause), target, row.attempts + 1)
    if notice.pause.status != "open":
        remove(tx, notice)
        return None
    postpone(tx, notice, lease)
    return notice


def postpone(tx: Tx, notice: Notice, delay: timedelta) -> None:
    row = tables.notices.update().where(_notices.pause == notice.pause.id, _notices.target == notice.target)
    tx.execute(row.values(attempts=notice.attempt, due_at=tx.now + delay))


def remove(tx: Tx, notice: Notice) -> None:
    tx.execute(
        tables.notices.delete().where(_notices.pause == notice.pause.id, _notices.target == notice.target)
    )


def drop_abandoned(tx: Tx, known: Collection[str]) -> None:
    old = _notices.due_at < tx.now - ABANDONED
    tx.execute(tables.notices.delete().where(old, _notices.target.not_in(known)))
