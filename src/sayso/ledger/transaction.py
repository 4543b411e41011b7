"""`Tx`: one transaction on the ledger, with the statements that all tables share."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ClauseElement, ColumnElement, Connection, Row, Select, Table, bindparam, func, select

from sayso.errors import Conflict, Invalid, NotFound, quoted
from sayso.ledger import tables
from sayso.ledger.database import Database
from sayso.ledger.prepared import Rows
from sayso.records import Page

if TYPE_CHECKING:
    from opentelemetry.trace import Span

T = TypeVar("T")
Where = Iterable[ColumnElement[bool]]

_ID = re.compile("[0-9a-f]{1,20}")
_LAST_EVENT = select(func.coalesce(func.max(tables.events.c.seq), 0).label("seq"))


def new_id() -> str:
    """Random from its first character, so that a short prefix tells it apart."""
    return secrets.token_hex(10)


def as_dict(row: Row[Any]) -> dict[str, Any]:
    return dict(zip(row._fields, row, strict=True))


# Building a statement costs more than running it, so the frequent ones are built once.
@cache
def _insert(table: Table) -> ClauseElement:
    return table.insert().inline()


@cache
def _update(table: Table) -> ClauseElement:
    return table.update().where(table.c.id == bindparam("the_id"))


@cache
def _select(table: Table) -> ClauseElement:
    return table.select().where(table.c.id == bindparam("id"))


@cache
def _thread_of(table: Table) -> ClauseElement:
    return select(table.c.thread).where(table.c.id == bindparam("id"))


class Tx:
    """A writer locks a thread before it reads what it is about to change there."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self.database = database
        self.connection = connection
        self.execute = connection.execute
        self.events: list[dict[str, Any]] = []
        self.written: list[tuple[Table, str | None, Mapping[str, Any]]] = []
        """Each insert, which has no id, and each update. `chain.store` puts them on the chain."""
        self.queued: dict[str, tuple[str, str]] = {}
        """The origin and agent of each run that this transaction has queued for a runner."""
        self.caller: Span | None = None
        """The span of the code that asked for this write."""
        self.after_commit: list[Callable[[], object]] = []
        self._prefetched: dict[tuple[Table, str], tuple[ClauseElement, Callable[[], Rows]]] = {}

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    def lock(self, thread: str) -> None:
        self._prefetched.clear()
        self.database.lock(self.connection, thread)

    def lock_thread_of(self, table: Table, id: str) -> None:
        if self.database.file is None:  # a file is locked whole, so the look-up would be wasted
            self.lock(self.one(table, _thread_of(table), id)["thread"])

    def lock_schema(self) -> None:
        """Lock out other migrations, and lift the server's timeouts, which are too short for one."""
        if self.database.file is None:
            self.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            self.connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        self.lock("migrations")

    def rows(self, statement: ClauseElement, /, **values: Any) -> Rows:
        """Run a statement that is a constant, and wait for its rows. `execute` runs any, but more slowly."""
        return self.database.send(self.connection, statement, values)()

    def send(self, statement: ClauseElement, /, **values: Any) -> Callable[[], Rows]:
        """Like `rows`, but without waiting. Call what it returns to get the rows, even after the commit.

        On PostgreSQL the statement travels with the next one that is waited for, and its error is raised there.
        """
        return self.database.send(self.connection, statement, values)

    def insert(self, table: Table, values: Mapping[str, Any] | list[dict[str, Any]]) -> None:
        for row in values if isinstance(values, list) else [values]:
            self._prefetched.pop((table, row.get("id", "")), None)
            self.send(_insert(table), **row)
            self.written.append((table, None, row))

    def update(self, table: Table, id: str, values: Mapping[str, Any]) -> None:
        self._prefetched.pop((table, id), None)
        self.send(_update(table), the_id=id, **values)
        self.written.append((table, id, values))

    def prefetch(self, table: Table, id: str, statement: ClauseElement | None = None) -> None:
        """Have a row come along with the next statement that is waited for, ready for one `get` or `one`.

        A lock, or an `insert` or `update` of the row, discards it. No other statement may change it meanwhile.
        """
        check_id(table, id)
        if self.database.file is None:  # a file has no round trips to save
            statement = _select(table) if statement is None else statement
            self._prefetched[table, id] = statement, self.send(statement, id=id)

    def get(self, table: Table, id: str) -> dict[str, Any]:
        return self.one(table, _select(table), id)

    def one(self, table: Table, statement: ClauseElement, id: str) -> dict[str, Any]:
        """The row that `statement` finds for `:id`, or `NotFound`."""
        check_id(table, id)
        sent, prefetched = self._prefetched.pop((table, id), (None, list))
        if rows := prefetched() if sent is statement else self.rows(statement, id=id):
            return rows[0]
        raise _not_found(table, id)

    def complete(self, table: Table, prefix: str) -> str:
        """The one id that starts with `prefix`."""
        start = prefix.strip().lower()
        query = select(table.c.id).where(table.c.id.between(start, start.ljust(20, "f"))).limit(4)
        found: list[str] = list(self.execute(query).scalars()) if _ID.fullmatch(start) else []
        if not found:
            raise _not_found(table, prefix)
        if len(found) > 1:
            raise Conflict(
                f"More than one {_noun(table)} starts with {quoted(prefix)}: {', '.join(found)}. Type more of it.",
                code="ambiguous",
            )
        return found[0]

    def page(
        self,
        query: Select[Any],
        table: Table,
        build: Callable[[list[dict[str, Any]]], list[T]],
        limit: int | None,
        cursor: str | None,
        *,
        newest_first: bool,
    ) -> Page[T]:
        """Up to `limit` rows past `cursor`. `query` has to select the table's `seq`."""
        seq = table.c.seq
        check_page(limit, cursor)
        if cursor is not None:
            query = query.where(seq < int(cursor) if newest_first else seq > int(cursor))
        query = query.order_by(seq.desc() if newest_first else seq).limit(limit and limit + 1)
        rows = [as_dict(row) for row in self.execute(query)]
        shown = rows[:limit]
        return Page(build(shown), str(shown[-1]["seq"]) if len(rows) > len(shown) else None)

    def emit(self, run: str, thread: str, type: str, subject: str | None, status: str | None) -> None:
        self.events.append(
            {"run": run, "thread": thread, "type": type, "subject": subject, "status": status, "at": self.now}
        )

    def last_event(self) -> int:
        return int(self.rows(_LAST_EVENT)[0]["seq"])


def check_page(limit: int | None, cursor: str | None) -> None:
    if limit is not None and not 1 <= limit <= 10**9:
        raise Invalid("limit must be between 1 and 1,000,000,000.", fields={"limit": "is out of range"})
    if cursor is not None and not re.fullmatch("[0-9]{1,18}", cursor):
        problem = "must be the `next` of an earlier page"
        raise Invalid(f"The cursor {problem}.", fields={"cursor": problem})


def check_id(table: Table, id: str) -> None:
    """Raise `NotFound` for what cannot be an id, which a database might refuse to compare."""
    if not (isinstance(id, str) and _ID.fullmatch(id)):
        raise _not_found(table, id)


def _noun(table: Table) -> str:
    return table.name.removeprefix("sayso_").removesuffix("s")


def _not_found(table: Table, id: str) -> NotFound:
    listing = "sayso inbox" if table is tables.pauses else "sayso runs"
    return NotFound(f"No {_noun(table)} has the id {quoted(id)} in this ledger. `{listing}` lists the ids.")
