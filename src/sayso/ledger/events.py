"""Reads stored events, each together with the call, pause or message that it is about.

On PostgreSQL, writers do not wait for each other, so an event can commit after one with a higher `seq`. Whoever
follows all runs by `seq` therefore reads only as far as `settled`. The events of one run do commit in order,
because their writers hold the lock of its thread.
"""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import bindparam, column, func, select, text

from sayso.ledger import calls, messages, pauses, tables
from sayso.ledger.transaction import Tx, Where, as_dict
from sayso.records import CallEvent, MessageEvent, PauseEvent, Record, RunEvent

StoredEvent = RunEvent | CallEvent | PauseEvent | MessageEvent


class ForgottenEvent(Record):
    """The run's thread was erased. Only the server's streams have it, and only those that ask for it."""

    type: Literal["forgotten"] = "forgotten"
    seq: int
    run: str
    thread: str
    at: datetime


BATCH = 200
_TYPES: dict[str, type[StoredEvent | ForgottenEvent]] = {
    "run": RunEvent,
    "call": CallEvent,
    "pause": PauseEvent,
    "message": MessageEvent,
    "forgotten": ForgottenEvent,
}

MARK = "((16384 + CAST(CAST(CAST('sayso_events' AS regclass) AS oid) AS bigint) % 16384) << 48)"
"""Before a writer draws numbers for its events, it takes a shared advisory lock, which any session can see.

The lock's key is this value, which tells ledgers in one database apart, plus the highest `seq` committed so far.
"""
_SETTLED = text(f"""
    SELECT least((SELECT coalesce(max(seq), 0) FROM sayso_events), min(key - {MARK})) AS seq
    FROM (
        SELECT CAST(classid AS bigint) << 32 | CAST(objid AS bigint) AS key FROM pg_locks
        WHERE (locktype, mode, objsubid) = ('advisory', 'ShareLock', 1)
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) AS locks WHERE key >> 48 = {MARK} >> 48
""").columns(column("seq"))
_HIGHEST_ON_POSTGRES = text(
    "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence('sayso_events', 'seq') AS regclass)) AS seq"
).columns(column("seq"))
_HIGHEST_ON_SQLITE = text("SELECT seq FROM sqlite_sequence WHERE name = 'sayso_events'").columns(
    column("seq")
)
_LAST_OF_RUN = select(func.coalesce(func.max(tables.events.c.seq), 0).label("seq")).where(
    tables.events.c.run == bindparam("run")
)


def settled(tx: Tx) -> int:
    """A `seq` up to which each event has been committed, or never will be.

    Read those events in a later snapshot: some of them may have committed since this one was taken.
    """
    return tx.last_event() if tx.database.file else int(tx.rows(_SETTLED)[0]["seq"])


def highest(tx: Tx) -> int:
    """The highest `seq` that this ledger has given out, even if that event has been pruned."""
    rows = tx.rows(_HIGHEST_ON_SQLITE if tx.database.file else _HIGHEST_ON_POSTGRES)
    return max((row["seq"] or 0 for row in rows), default=0)


def past_the_end(after: int) -> str:
    """What to tell a reader whose cursor is above `highest`."""
    return (
        f"This ledger has no event {after} yet. It may have been restored from a backup, or be another ledger. "
        "Drop what you have kept of its events, and start over."
    )


def last_of(tx: Tx, run: str) -> int:
    return int(tx.rows(_LAST_OF_RUN, run=run)[0]["seq"])


def read(tx: Tx, where: Where, after: int, until: int) -> tuple[list[StoredEvent], int]:
    """A batch of the events past `after` and up to `until`, and the `after` for the next batch."""
    found, after = read_with_erasures(tx, where, after, until)
    return [each for each in found if not isinstance(each, ForgottenEvent)], after


def read_with_erasures(
    tx: Tx, where: Where, after: int, until: int
) -> tuple[list[StoredEvent | ForgottenEvent], int]:
    seq = tables.events.c.seq
    query = tables.events.select().where(*where, seq > after, seq <= until).order_by(seq).limit(BATCH)
    rows = [as_dict(row) for row in tx.execute(query)]
    ids = {kind: {row["subject"] for row in rows if row["type"] == kind} for kind in _TYPES}
    subjects: dict[str, Any] = {}
    if ids["call"]:
        subjects |= calls.by_id(tx, ids["call"])
    if ids["message"]:
        subjects |= messages.by_id(tx, ids["message"])
    if ids["pause"]:
        subjects |= {each.id: each for each in pauses.page(tx, [tables.pauses.c.id.in_(ids["pause"])])}
    found = [
        _TYPES[row["type"]].model_validate(row | {row["type"]: subjects.get(row["subject"], row["run"])})
        for row in rows
        if row["type"] in ("run", "forgotten") or row["subject"] in subjects  # erased messages are gone
    ]
    return found, rows[-1]["seq"] if len(rows) == BATCH else until


def of_run(tx: Tx, run: str) -> list[StoredEvent]:
    found: list[StoredEvent] = []
    after, until = 0, tx.last_event()
    while after < until:
        batch, after = read(tx, [tables.events.c.run == run], after, until)
        found += batch
    return found
