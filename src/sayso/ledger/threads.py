"""Reads and writes threads, with their context and what reviewers have allowed in them."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, select

from sayso.errors import Conflict
from sayso.ledger import tables
from sayso.ledger.runs import RunRow
from sayso.ledger.transaction import Tx, Where
from sayso.records import AllowedCommand, Page, Thread, TopUp

_threads = tables.threads.c
_NAMED = select(_threads.id).where(
    _threads.name == bindparam("name"),
    _threads.origin == bindparam("origin"),
    _threads.agent == bindparam("agent"),
    _threads.started_by.is_not_distinct_from(bindparam("started_by")),
)

_OF_RUN = (
    tables.threads.select()
    .join(tables.runs, tables.runs.c.thread == tables.threads.c.id)
    .where(tables.runs.c.id == bindparam("run"))
)


class ThreadRow(Thread):
    origin: str
    secrets: dict[str, Any] | None = Field(default=None, repr=False)
    """See `ledger/secrets.py`."""


def take_run(
    tx: Tx, run: RunRow, *, new: bool, context: dict[str, Any] | None = None, name: str | None = None
) -> None:
    """Make the run the latest of its thread. A `new` thread is stored first, with this context and name."""
    if not new:
        return change(tx, run.thread, last_run=run.id)
    shared = {key: getattr(run, key) for key in ("agent", "origin", "started_by", "usage", "created_at")}
    own = {"id": run.thread, "name": name, "title": run.request[:200], "context": context or {}}
    blank = {"top_up": TopUp(), "remembered": [], "forgotten": False}
    return tx.insert(tables.threads, shared | own | blank | {"last_run": run.id})


def named(tx: Tx, name: str, *, agent: str, origin: str, started_by: str | None) -> str | None:
    """The id of the thread that this person or program has given this name. Others' names do not count."""
    found = tx.rows(_NAMED, name=name, agent=agent, origin=origin, started_by=started_by)
    return found[0]["id"] if found else None


def check_context(thread: ThreadRow, context: dict[str, Any] | None) -> None:
    if context is not None and context != thread.context:
        raise Conflict(
            "A thread's context is fixed when it starts. Leave it out, or start a new thread.",
            code="context_fixed",
        )


def get(tx: Tx, id: str) -> ThreadRow:
    return ThreadRow.model_validate(_fields(tx.get(tables.threads, id)))


def of_run(tx: Tx, run: str) -> ThreadRow | None:
    return next((ThreadRow.model_validate(_fields(row)) for row in tx.rows(_OF_RUN, run=run)), None)


def lock(tx: Tx, id: str) -> ThreadRow:
    tx.lock(get(tx, id).id)
    return get(tx, id)


def change(tx: Tx, id: str, **values: Any) -> None:
    tx.update(tables.threads, id, values)


def set_allowances(tx: Tx, id: str, tools: Iterable[list[str]], commands: Iterable[AllowedCommand]) -> None:
    """Both are kept in one column: a list for each tool, and an object for each pattern of commands."""
    change(tx, id, remembered=[*tools, *(each.to_json() for each in commands)])


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    tools = [each for each in row["remembered"] if isinstance(each, list)]
    commands = [each for each in row["remembered"] if isinstance(each, dict)]
    return {**row, "remembered": tools, "allowed_commands": commands}


def page(tx: Tx, where: Where, limit: int | None = None, cursor: str | None = None) -> Page[Thread]:
    return tx.page(
        tables.threads.select().where(*where),
        tables.threads,
        lambda rows: [Thread.model_validate(_fields(row)) for row in rows],
        limit,
        cursor,
        newest_first=True,
    )
