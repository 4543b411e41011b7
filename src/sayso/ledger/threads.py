"""Threads."""

from typing import Any

from sayso.ledger import tables
from sayso.ledger.transaction import Tx, Where
from sayso.records import Page, Thread


class ThreadRow(Thread):
    origin: str


def add(tx: Tx, thread: ThreadRow) -> None:
    tx.insert(tables.threads, dict(thread))


def get(tx: Tx, id: str) -> ThreadRow:
    return ThreadRow.model_validate(tx.get(tables.threads, id))


def lock(tx: Tx, id: str) -> ThreadRow:
    tx.lock(get(tx, id).id)
    return get(tx, id)


def change(tx: Tx, id: str, **values: Any) -> None:
    tx.update(tables.threads, id, values)


def page(tx: Tx, where: Where, limit: int | None = None, cursor: str | None = None) -> Page[Thread]:
    return tx.page(
        tables.threads.select().where(*where),
        tables.threads,
        lambda rows: [Thread.model_validate(row) for row in rows],
        limit,
        cursor,
        newest_first=True,
    )
