"""The stored format. A change here needs a migration."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TextClause,
    TypeDecorator,
    false,
    text,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def instant(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def json_text(value: Any) -> str:
    return to_json(value, inf_nan_mode="strings").decode()


class Json(TypeDecorator[Any]):
    """JSON as text. Unlike `jsonb` it keeps key order, large integers and NUL, so free text goes here too."""

    impl = Text
    cache_ok = True
    dump, load = staticmethod(json_text), staticmethod(from_json)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json_text(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, which both databases compare and return alike."""

    impl = BigInteger
    cache_ok = True
    dump, load = staticmethod(microseconds), staticmethod(instant)

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else instant(value)


metadata = MetaData(naming_convention={"ix": "%(table_name)s_%(column_0_name)s"})


def _table(name: str, *parts: Column[Any] | Index, **options: Any) -> Table:
    """A table whose rows are numbered in `seq`. SQLite numbers them only where the type is exactly INTEGER."""
    seq = Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    return Table(f"sayso_{name}", metadata, seq, *parts, **options)


def _unique(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, index=True, unique=True)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _partial(name: str, *columns: str, where: TextClause) -> Index:
    """Most rows stay out of it, which spares each of their commits a page.

    Its migration also has `postgresql_where`. Here, that would make every command import the dialect.
    """
    return Index(name, *columns, sqlite_where=where)


@cache
def as_stored(table: Table) -> Table:
    """The same table, with JSON left as its text and instants as numbers."""
    kinds = {
        each.name: each.type.impl if isinstance(each.type, TypeDecorator) else each.type for each in table.c
    }
    return Table(table.name, MetaData(), *(Column(name, kind) for name, kind in kinds.items()))


REFUSED = text("status IN ('rejected', 'unknown')")
EDITED = text("digest <> proposed_digest")
SPAN_DUE = text("span = 'due' AND closed_at IS NOT NULL")
OPEN_EXTERNAL = text("external AND ended_at IS NULL")

threads = _table(
    "threads",
    _unique("id"),
    *_required(Text, "agent", "origin", "last_run"),
    *_optional(Text, "name", "started_by", "forgotten_by"),
    *_required(Json, "title", "context", "usage", "top_up", "remembered"),
    *_required(Boolean, "forgotten"),
    *_required(Instant, "created_at"),
    *_optional(Instant, "forgotten_at"),
    *_optional(Json, "secrets"),  # see `ledger/secrets.py`
    _partial("sayso_threads_name", "name", where=text("name IS NOT NULL")),
    Index("sayso_threads_started_by", "started_by", "seq"),
)

runs = _table(
    "runs",
    _unique("id"),
    *_required(Text, "thread", "agent", "origin", "status"),
    *_optional(Text, "started_by", "aborted_by", "idempotency_key", "request_digest"),
    *_required(Json, "request", "interrupt", "usage", "steps"),
    *_optional(Json, "input", "model", "output", "error", "abort_note"),
    *_required(Integer, "epoch"),
    *_optional(Integer, "cleared"),
    *_required(Boolean, "again", "review_plan"),
    *_optional(Boolean, "passed"),
    *_required(Instant, "created_at"),
    *_optional(Instant, "ended_at"),
    Column("external", Boolean, nullable=False, server_default=false()),
    *_optional(Json, "trace"),
    _partial("sayso_runs_open_external", "started_by", where=OPEN_EXTERNAL),
    Index("sayso_runs_thread", "thread", "seq"),
    Index("sayso_runs_status", "status", "seq"),
    Index("sayso_runs_idempotency_key", "idempotency_key", unique=True),
)

calls = _table(
    "calls",
    _unique("id"),
    *_required(Text, "run", "thread", "key", "kind", "status", "digest", "proposed_digest", "given"),
    *_optional(Text, "parent", "pause", "on_lapse", "policy"),
    *_required(Json, "path", "name", "args", "proposed", "said"),
    *_optional(Json, "message", "result", "late", "external"),
    *_optional(LargeBinary, "artifact"),
    *_required(Integer, "round"),
    *_optional(Integer, "epoch"),  # unused, but runners of format 1 write it while they drain
    *_required(Instant, "created_at"),
    *_optional(Instant, "started_at", "ended_at", "deadline"),
    Column("claims", Json, nullable=False, server_default="[]"),
    _partial("sayso_calls_deadline", "deadline", where=text("deadline IS NOT NULL")),
    Index("sayso_calls_key", "run", "key", unique=True),
    Index("sayso_calls_thread", "thread", "seq"),
    Index("sayso_calls_digest", "thread", "digest", "seq"),
    _partial("sayso_calls_refused", "run", where=REFUSED),
    _partial("sayso_calls_edited", "run", where=EDITED),
)

# Which results were about which things: see `ledger/subjects.py`. A subject is stored as a digest.
subjects = Table(
    "sayso_subjects",
    metadata,
    Column("thread", Text, primary_key=True),
    Column("subject", BigInteger, primary_key=True),
    Column("at", Instant, primary_key=True),
    Column("call", Text, primary_key=True),
    sqlite_with_rowid=False,
)

pauses = _table(
    "pauses",
    _unique("id"),
    *_required(Text, "run", "thread", "call", "status"),
    *_required(Text, "groups", "reason_kinds"),  # the lists that the inbox filters by: see `pauses.listing`
    *_optional(Text, "owner", "supersedes"),  # the owner is who started its thread
    *_required(Json, "choices", "reviews", "reasons", "shown", "facts", "tool", "workers"),
    *_required(Instant, "created_at"),
    *_optional(Instant, "expires_at", "escalates_at", "closed_at"),
    Column("escalated", Json, nullable=False, server_default="[]"),
    *_optional(Text, "span"),  # see `ledger/pause_spans.py`
    _partial("sayso_pauses_span_due", "id", where=SPAN_DUE),
    Index("sayso_pauses_run", "run", "status", "seq"),
    Index("sayso_pauses_thread", "thread"),
    Index("sayso_pauses_status", "status", "seq"),
    Index("sayso_pauses_groups", "groups", "status", "seq"),
    Index("sayso_pauses_owner", "owner", "status", "seq"),
    Index("sayso_pauses_deadline", "status", "expires_at", "seq"),
    Index("sayso_pauses_groups_deadline", "groups", "status", "expires_at", "seq"),
    Index("sayso_pauses_owner_deadline", "owner", "status", "expires_at", "seq"),
    _partial("sayso_pauses_escalation", "escalates_at", where=text("escalates_at IS NOT NULL")),
)

decisions = _table(
    "decisions",
    *_required(Text, "pause", "type", "by"),
    *_required(Json, "groups", "content"),
    *_required(Boolean, "toggle_only"),
    *_required(Instant, "at"),
    *_optional(Text, "via"),
    Index("sayso_decisions_pause", "pause"),
)

# An event holds no content, only the id of its subject. Its `seq` is a cursor, so none is ever reused.
events = _table(
    "events",
    *_required(Text, "run", "thread", "type"),
    *_optional(Text, "subject", "status"),
    *_required(Instant, "at"),
    Index("sayso_events_run", "run", "seq"),
    sqlite_autoincrement=True,
)

# What was written to each thread, in entries that are linked by their digests: see `ledger/chain.py`.
chain = _table(
    "chain",
    *_required(Text, "thread", "digest", "body"),
    *_required(Integer, "position"),
    *_optional(Text, "salt"),
    Index("sayso_chain_position", "thread", "position", unique=True),
)

messages = _table(
    "messages",
    _unique("id"),
    *_required(Text, "thread", "lane"),
    *_required(Integer, "position"),
    *_required(Json, "message"),
    *_optional(LargeBinary, "native"),
    Index("sayso_messages_position", "thread", "lane", "position", unique=True),
)

checkpoints = Table(
    "sayso_checkpoints",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("thread", "graph", "key")),
    *_required(LargeBinary, "value"),
)

tokens = _table(
    "tokens",
    _unique("id"),
    _unique("digest"),
    *_required(Text, "name"),
    *_required(Json, "roles", "groups"),
    *_required(Instant, "created_at"),
    *_optional(Instant, "expires_at", "revoked_at"),
)

notices = _table(
    "notices",
    *_required(Text, "pause", "thread", "target"),
    *_required(Integer, "attempts"),
    *_required(Instant, "due_at"),
    Column("told", Json, nullable=False, server_default="{}"),
    Index("sayso_notices_target", "pause", "target", unique=True),
    Index("sayso_notices_due", "due_at"),
)

# The tables below are worked out from the others, behind the writers. Emptied together, they fill again.
summaries = Table(
    "sayso_summaries",
    metadata,
    Column("name", Text, primary_key=True),
    *_required(BigInteger, "position"),
    *_optional(Json, "value"),
)

# The search index: see `ledger/search/index.py`. It names a run by its `seq`.
search_terms = Table(
    "sayso_search_terms",
    metadata,
    Column("block", BigInteger, primary_key=True),
    Column("term", LargeBinary, primary_key=True),
    *_required(LargeBinary, "runs"),
    sqlite_with_rowid=False,
)

# The terms that each batch has added to a run, by which `forget` and `prune` find what to take out.
search_added = _table(
    "search_added",
    Column("run", BigInteger, nullable=False, index=True),
    *_required(LargeBinary, "terms"),
)

search_spans = Table(
    "sayso_search_spans",
    metadata,
    Column("span", BigInteger, primary_key=True, autoincrement=False),
    *_required(BigInteger, "earliest", "latest"),
    sqlite_with_rowid=False,
)

DERIVED = (summaries, search_terms, search_added, search_spans)
