"""Counts how long decided pauses have waited, for `/metrics`. A stored total spares reading every pause each time."""

from sqlalchemy import BigInteger, func, select, type_coerce

from sayso.ledger import summaries, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.summaries import Summary
from sayso.ledger.transaction import Tx

BUCKETS = (1, 5, 15, 60, 300, 900, 3_600, 14_400, 86_400, 604_800)
"""In seconds, from a script's answer to a week. They are stored, so other buckets need another `_SUMMARY`."""
MICROSECONDS = 1_000_000

_SUMMARY = "waits"
_events, _pauses = tables.events.c, tables.pauses.c
_TOOK = type_coerce(_pauses.closed_at, BigInteger) - type_coerce(_pauses.created_at, BigInteger)
_COUNTS = select(
    func.coalesce(func.sum(_TOOK), 0),
    *(func.count().filter(seconds * MICROSECONDS >= _TOOK) for seconds in BUCKETS),
    func.count(),
)


def count(tx: Tx) -> list[int]:
    """The microseconds waited in all, then the pauses decided within each bucket, then all decided pauses."""
    return _up_to(tx, tx.last_event())


async def catch_up(ledger: Ledger, *, always: bool = False) -> None:
    """Store the counts, if they have fallen behind or `always`."""

    def write(tx: Tx) -> None:
        if summaries.lock(tx, _SUMMARY).position < goal:
            summaries.put(tx, _SUMMARY, Summary(goal, totals))

    if goal := await summaries.goal(ledger, _SUMMARY, always=always):
        totals = await ledger.read(lambda tx: _up_to(tx, goal))
        await ledger.write(write)


def _up_to(tx: Tx, last: int) -> list[int]:
    stored = summaries.get(tx, _SUMMARY)
    later = _events.seq.between(stored.position + 1, last)
    decided = select(_events.subject).where(later, _events.type == "pause", _events.status == "decided")
    more = tx.execute(_COUNTS.where(_pauses.id.in_(decided))).one()
    return [int(each) + before for each, before in zip(more, stored.value or [0] * len(more), strict=True)]
