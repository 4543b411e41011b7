"""Reads stored events, each together with the call, pause or message that it is about."""

from typing import Any

from sayso.ledger import calls, messages, pauses, tables
from sayso.ledger.transaction import Tx, Where, as_dict
from sayso.records import CallEvent, MessageEvent, PauseEvent, RunEvent

StoredEvent = RunEvent | CallEvent | PauseEvent | MessageEvent

BATCH = 200
_TYPES: dict[str, type[StoredEvent]] = {
    "run": RunEvent,
    "call": CallEvent,
    "pause": PauseEvent,
    "message": MessageEvent,
}


def read(tx: Tx, where: Where, after: int, until: int) -> tuple[list[StoredEvent], int]:
    """A batch of the events past `after` and up to `until`, and the `after` for the next batch."""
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
        if row["type"] == "run" or row["subject"] in subjects  # a forgotten thread has no messages
    ]
    return found, rows[-1]["seq"] if len(rows) == BATCH else until


def of_run(tx: Tx, run: str) -> list[StoredEvent]:
    found: list[StoredEvent] = []
    after, until = 0, tx.last_event()
    while after < until:
        batch, after = read(tx, [tables.events.c.run == run], after, until)
        found += batch
    return found
