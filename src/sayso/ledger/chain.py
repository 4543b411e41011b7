"""Writes the chain, by which `sayso ledger verify` can tell that the ledger's rows are as sayso wrote them.

Each thread has a chain of its own, so writers share no lock. A transaction adds one *entry* to the chain of each
thread that it changes. The entry's body says what was written, and its digest is the SHA-256 of the previous
entry's digest followed by that body. Content is only ever in a body as a salted digest. The salt is kept beside the
body, where `forget` can destroy it without breaking the chain.
"""

import json
import os
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice, pairwise
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ClauseElement, ColumnElement, Table, Text, bindparam, func, select

from sayso.ledger import coverage, tables
from sayso.ledger.coverage import Covered, Values
from sayso.ledger.transaction import Tx

LEDGER = ""
"""Stands in for a thread, to name the chain of what concerns the whole ledger."""
WRITTEN, ADOPTED, ERASED, PRUNED, SEALED = "written", "adopted", "erased", "pruned", "sealed"
"""The kinds of entry that `verify` reads. Any other kind is a note."""
SALT_SIZE = 16
PAGE = 200
"""How many rows are read at a time, and the most that an adopted or erased thread has in one entry."""

Change = tuple[str, str, dict[str, Any]]
"""A row's noun, its id, and a summary of each part that was written. A new row also names its parent."""

_chain, _pauses = tables.chain.c, tables.pauses.c


def _append_statement(is_sqlite: bool) -> ClauseElement:
    """The database finds the previous entry and makes the digest, so that a writer has nothing to read first."""
    thread, body = bindparam("the_thread", type_=Text), bindparam("the_body", type_=Text)

    def previous(column: ColumnElement[Any]) -> ColumnElement[Any]:
        return (
            select(column)
            .where(_chain.thread == thread)
            .order_by(_chain.position.desc())
            .limit(1)
            .scalar_subquery()
        )

    text = func.coalesce(previous(_chain.digest), thread, type_=Text) + body
    digest = (
        func.sayso_sha256(text)
        if is_sqlite
        else func.encode(func.sha256(func.convert_to(text, "UTF8")), "hex")
    )
    position = func.coalesce(previous(_chain.position), 0) + 1
    row = {
        "thread": thread,
        "position": position,
        "digest": digest,
        "body": body,
        "salt": bindparam("the_salt"),
    }
    return tables.chain.insert().inline().values(row)


_APPEND = {is_sqlite: _append_statement(is_sqlite) for is_sqlite in (True, False)}


def _append(tx: Tx, thread: str, kind: str, fields: Values, salt: str | None = None) -> int:
    at = time.time_ns() // 1_000
    body = to_json({**fields, "kind": kind, "at": at}).decode()
    tx.send(_APPEND[tx.database.file is not None], the_thread=thread, the_body=body, the_salt=salt)
    return at


def note(tx: Tx, thread: str, kind: str, /, **facts: str | int | bool | None) -> int:
    """Put something that happened on the record of a thread, or of the whole `LEDGER`. Returns the time that it adds.

    As in `note(tx, thread, "revealed", by=name, pause=id)`. `forget` keeps notes, so they must hold no content.
    """
    tx.lock(thread)
    store(tx)
    return _append(tx, thread, kind, facts)


def entries(tx: Tx, thread: str) -> Iterator[dict[str, Any]]:
    """A thread's entries, oldest first. Each has the fields of its body, and its `seq` and `digest`."""
    for row in stored_rows(tx, tables.chain, thread):
        yield {**json.loads(row["body"]), "seq": row["seq"], "digest": row["digest"]}


def store(tx: Tx) -> None:
    """Add an entry for each thread whose covered columns this transaction has written."""
    if not tx.written:
        return
    known = {event["subject"] or event["run"]: event["thread"] for event in tx.events}
    pending: dict[str, tuple[str, list[Change]]] = {}
    for table, id, values in tx.written:
        if (covered := coverage.BY_TABLE.get(table)) and not covered.parts.keys().isdisjoint(values):
            thread = _thread_of(tx, covered, id, values, known)
            salt, rows = pending.get(thread) or pending.setdefault(thread, (os.urandom(SALT_SIZE).hex(), []))
            rows.append(_change(covered, id, values, salt))
    tx.written.clear()
    for thread, (salt, rows) in pending.items():
        _append(tx, thread, WRITTEN, {"rows": rows}, salt)


def _thread_of(tx: Tx, covered: Covered, id: str | None, values: Values, known: Values) -> str:
    """The thread of a row that was written. Nearly every write has an event that tells, which saves a read."""
    if covered is coverage.THREADS:
        return str(id or values["id"])
    if covered is coverage.DECISIONS:
        covered, id = coverage.PAUSES, values["pause"]
    return str(values["thread"] if id is None else known.get(id) or tx.get(covered.table, id)["thread"])


def _change(covered: Covered, id: str | None, values: Values, salt: str) -> Change:
    """What an entry says of an insert, which has no `id`, or of an update."""
    stored = covered.as_stored(values)
    if id is None:
        return _new_row(covered, covered.empty | stored, salt)
    parts = covered.parts
    return covered.noun, id, {name: parts[name].summary(stored, salt) for name in values if name in parts}


def _new_row(covered: Covered, stored: Values, salt: str) -> Change:
    parts = {
        name: part.summary(stored, salt) for name, part in covered.parts.items() if stored[name] is not None
    }
    return (
        covered.noun,
        covered.id_of(stored),
        parts | {"in": stored[covered.parent] if covered.parent else None},
    )


@cache
def _page_statement(table: Table, of_thread: bool, is_first: bool) -> ClauseElement:
    stored, thread = tables.as_stored(table), bindparam("thread", type_=Text)
    order = stored.c.position if table is tables.chain and of_thread else stored.c.seq
    query = select(stored, order.label("place")).order_by(order).limit(bindparam("count"))
    if of_thread and table is tables.decisions:
        query = query.where(stored.c.pause.in_(select(_pauses.id).where(_pauses.thread == thread)))
    elif of_thread:
        query = query.where(stored.c["id" if table is tables.threads else "thread"] == thread)
    return query if is_first else query.where(order > bindparam("after"))


def stored_rows(tx: Tx, table: Table, thread: str | None = None) -> Iterator[dict[str, Any]]:
    """The rows of a table as they are stored, in order, a page at a time. With a `thread`, only its own."""
    values: dict[str, Any] = {"count": PAGE} | ({} if thread is None else {"thread": thread})
    while page := tx.rows(_page_statement(table, thread is not None, "after" not in values), **values):
        yield from page
        if len(page) < PAGE:
            return
        values["after"] = page[-1]["place"]
        del page  # or two would be held at once


def _restate(tx: Tx, thread: str, kind: str, **facts: str) -> None:
    """Put a thread's rows on its chain as they are now: all of each if `ADOPTED`, and its content if `ERASED`."""
    salt = os.urandom(SALT_SIZE).hex()

    def changes() -> Iterator[Change]:
        for covered in coverage.BY_TABLE.values():
            for row in map(covered.as_read, stored_rows(tx, covered.table, thread)):
                if kind == ADOPTED:
                    yield _new_row(covered, row, salt)
                else:
                    content = (part for part in covered.parts.values() if part.is_content)
                    yield (
                        covered.noun,
                        covered.id_of(row),
                        {part.name: part.summary(row, salt) for part in content},
                    )

    remaining = changes()
    while rows := list(islice(remaining, PAGE)):
        _append(tx, thread, kind, {**facts, "rows": rows}, salt)


def adopt(tx: Tx) -> None:
    """Begin a chain for each thread of a ledger that had none. It vouches for their rows from this moment on."""
    for thread in stored_rows(tx, tables.threads):
        _restate(tx, thread["id"], ADOPTED)


@contextmanager
def erasing(tx: Tx, thread: str, by: str) -> Iterator[None]:
    """Erase a thread's content inside this block. Its salts are then destroyed, so no guess at it can be tested."""
    store(tx)
    yield
    tx.written.clear()
    tx.execute(tables.chain.update().where(_chain.thread == thread).values(salt=None))
    _restate(tx, thread, ERASED, by=by)


def seal_points(tx: Tx) -> list[int]:
    """The `seq` of each seal's own entry. A seal covers the entries up to that one."""
    return [entry["seq"] for entry in entries(tx, LEDGER) if entry["kind"] == SEALED]


def leave_tombstone(tx: Tx, thread: str, by: str | None, seals: list[int]) -> None:
    """Replace a deleted thread's chain with one entry, which keeps its last digest and each that a seal covers."""
    mine = _chain.thread == thread
    links = [
        list(row)
        for row in tx.execute(select(_chain.seq, _chain.digest).where(mine).order_by(_chain.position))
    ]
    sealed = [
        link for link, after in pairwise(links) if bisect_left(seals, link[0]) < bisect_left(seals, after[0])
    ]
    _append(tx, thread, PRUNED, {"by": by, "heads": sealed + links[-1:]})
    if links:
        tx.execute(tables.chain.delete().where(mine, _chain.seq <= links[-1][0]))
