"""Stores how far each summary of the ledger has followed the events. The search index is one such summary."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from sayso.ledger import events, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.transaction import Tx

BEHIND = 200
"""Events by which a summary may be behind. Whoever uses it reads those for themselves, which spares many commits."""

_summaries = tables.summaries.c
_GET = select(_summaries.position, _summaries.value).where(_summaries.name == bindparam("name"))


class Summary(NamedTuple):
    position: int = 0
    """The `seq` of the last event that it covers."""
    value: Any = None


def get(tx: Tx, name: str) -> Summary:
    return next((Summary(**row) for row in tx.rows(_GET, name=name)), Summary())


async def goal(ledger: Ledger, name: str, *, always: bool = False) -> int:
    """The event to bring the summary up to, or 0 if it can wait. With `always`, not even one event waits."""

    def read(tx: Tx) -> int:
        waiting = tx.last_event() - get(tx, name).position
        return events.settled(tx) if waiting > (0 if always else BEHIND) else 0

    return await ledger.read(read, brief=True)


def lock(tx: Tx, name: str) -> Summary:
    tx.lock(f"summary {name}")
    return get(tx, name)


def put(tx: Tx, name: str, summary: Summary) -> None:
    """The summary has to be locked."""
    tx.execute(tables.summaries.delete().where(_summaries.name == name))
    tx.insert(tables.summaries, {"name": name, **summary._asdict()})
