"""The outbox. A notice is a row for one pause and one target, which stays while there may be more to tell."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam, select

from sayso.ledger import pauses, tables
from sayso.ledger.transaction import Tx
from sayso.records import Pause

ABANDONED = timedelta(days=7)
"""A notice that is overdue by this much has a target which no process knows any more."""
LONGEST_WAIT = timedelta(hours=1)
"""A change to a pause makes its notices due at once. This covers a change by an older sayso, which does not."""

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
    told: Mapping[str, str]
    """The news that needs no more telling, each with the service's id for the message, if it gave one."""


def new_pauses(tx: Tx) -> list[Pause]:
    """The pauses that this transaction has opened."""
    opened = [each["subject"] for each in tx.events if (each["type"], each["status"]) == ("pause", "open")]
    # A vote that leaves a pause open has the same event, but only a new pause also moves its call.
    moved = [each["subject"] for each in tx.events if each["type"] == "call"]
    if not (opened and moved):
        return []
    new = select(_pauses.id).where(_pauses.id.in_(opened), _pauses.call.in_(moved))
    return [pauses.get(tx, id) for id in tx.execute(new).scalars().all()]


def add(tx: Tx, pause: Pause, target: str, told: Mapping[str, str]) -> None:
    row = {"pause": pause.id, "thread": pause.thread, "target": target, "told": told}
    tx.insert(tables.notices, row | {"attempts": 0, "due_at": tx.now})


def any_due(tx: Tx, target: str) -> bool:
    return tx.execute(_DUE, {"target": target, "now": tx.now}).first() is not None


def next_due(tx: Tx, target: str) -> Notice | None:
    """The notice stays due until this transaction postpones or removes it. Meanwhile its pause is locked."""
    tx.lock(f"notices {target}")
    if (row := tx.execute(_DUE, {"target": target, "now": tx.now}).first()) is None:
        return None
    return Notice(pauses.escalate(tx, pauses.lock(tx, row.pause)), target, row.attempts + 1, row.told)


def postpone(tx: Tx, notice: Notice, delay: timedelta) -> None:
    """Count an attempt. No process takes the notice before the delay is over, whatever becomes of its pause."""
    _update(tx, notice, attempts=notice.attempt, due_at=tx.now + delay)


def mark_told(tx: Tx, notice: Notice, news: str, message: str) -> None:
    """The notice is due again at once, since its pause may have changed during the delivery."""
    _update(tx, notice, attempts=0, due_at=tx.now, told={**notice.told, news: message})


def wait_for_change(tx: Tx, notice: Notice) -> None:
    latest = tx.now + LONGEST_WAIT
    _update(tx, notice, attempts=0, due_at=min(notice.pause.escalates_at or latest, latest))


def _update(tx: Tx, notice: Notice, **values: Any) -> None:
    row = tables.notices.update().where(_notices.pause == notice.pause.id, _notices.target == notice.target)
    tx.execute(row.values(**values))


def remove(tx: Tx, notice: Notice) -> None:
    tx.execute(
        tables.notices.delete().where(_notices.pause == notice.pause.id, _notices.target == notice.target)
    )


def drop_abandoned(tx: Tx, known: Collection[str]) -> None:
    old = _notices.due_at < tx.now - ABANDONED
    tx.execute(tables.notices.delete().where(old, _notices.target.not_in(known)))
