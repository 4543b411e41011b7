"""The stored format. A change here needs a migration."""

from datetime import UTC, datetime, timedelta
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


class Json(TypeDecorator[Any]):
    """JSON as text. Unlike `jsonb` it keeps key order, large integers and NUL, so free text goes here too."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value, inf_nan_mode="strings").decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, which both databases compare and return alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


def _seq() -> Column[int]:
    # SQLite numbers rows by itself only where the type is exactly INTEGER.
    return Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: TextClause) -> Index:
    """Most rows stay out of it, which spares each of their commits a page.

    Its migration also has `postgresql_where`. Here, that would make every command import the dialect.
    """
    return Index(name, *columns, sqlite_where=where)


REFUSED = text("status IN ('rejected', 'unknown')")
OPEN_EXTERNAL = text("external AND ended_at IS NULL")

metadata = MetaData()

threads = Table(
    "sayso_threads",
    metadata,
    _seq(),
    _required("id"),
    _required("agent"),
    _required("origin"),
    _required("title", Json),
    Column("started_by", Text),
    _required("context", Json),
    _required("usage", Json),
    _required("top_up", Json),
    _required("remembered", Json),
    _required("last_run"),
    _required("forgotten", Boolean),
    _required("created_at", Instant),
    Column("name", Text),
    _partial("sayso_threads_name", "name", where=text("name IS NOT NULL")),
    Index("sayso_threads_id", "id", unique=True),
    Index("sayso_threads_started_by", "started_by", "seq"),
)

runs = Table(
    "sayso_runs",
    metadata,
    _seq(),
    _required("id"),
    _required("thread"),
    _required("agent"),
    _required("origin"),
    _required("status"),
    _required("epoch", Integer),
    _required("again", Boolean),
    _required("usage", Json),
    _required("steps", Json),
    Column("cleared", Integer),
    _required("interrupt", Json),
    _required("review_plan", Boolean),
    Column("model", Json),
    Column("started_by", Text),
    Column("aborted_by", Text),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    _required("created_at", Instant),
    Column("ended_at", Instant),
    Column("passed", Boolean),
    Column("error", Json),
    _required("request", Json),
    Column("input", Json),
    Column("output", Json),
    Column("external", Boolean, nullable=False, server_default=false()),
    _partial("sayso_runs_open_external", "started_by", where=OPEN_EXTERNAL),
    Index("sayso_runs_id", "id", unique=True),
    Index("sayso_runs_thread", "thread", "seq"),
    Index("sayso_runs_status", "status", "seq"),
    Index("sayso_runs_idempotency_key", "idempotency_key", unique=True),
)

calls = Table(
    "sayso_calls",
    metadata,
    _seq(),
    _required("id"),
    _required("run"),
    _required("thread"),
    _required("key"),
    _required("kind"),
    Column("parent", Text),
    _required("path", Json),
    _required("round", Integer),
    _required("status"),
    Column("epoch", Integer),  # unused, but runners of format 1 write it while they drain
    Column("pause", Text),
    _required("digest"),
    _required("proposed_digest"),
    _required("given"),
    _required("created_at", Instant),
    Column("started_at", Instant),
    Column("ended_at", Instant),
    _required("name", Json),
    _required("args", Json),
    _required("proposed", Json),
    _required("said", Json),
    Column("message", Json),
    Column("result", Json),
    Column("late", Json),
    Column("artifact", LargeBinary),
    Column("claims", Json, nullable=False, server_default="[]"),
    Column("on_lapse", Text),
    Column("deadline", Instant),
    Column("external", Json),
    _partial("sayso_calls_deadline", "deadline", where=text("deadline IS NOT NULL")),
    Index("sayso_calls_id", "id", unique=True),
    Index("sayso_calls_key", "run", "key", unique=True),
    Index("sayso_calls_thread", "thread", "seq"),
    _partial("sayso_calls_refused", "run", where=REFUSED),
)

pauses = Table(
    "sayso_pauses",
    metadata,
    _seq(),
    _required("id"),
    _required("run"),
    _required("thread"),
    _required("call"),
    _required("status"),
    # The two lists that the inbox filters by, each as a line to an entry: see `pauses.listing`.
    _required("groups"),
    _required("reason_kinds"),
    Column("owner", Text),  # who started its thread
    Column("supersedes", Text),
    _required("created_at", Instant),
    Column("expires_at", Instant),
    Column("closed_at", Instant),
    _required("choices", Json),
    _required("reviews", Json),
    _required("reasons", Json),
    _required("shown", Json),
    _required("facts", Json),
    _required("tool", Json),
    _required("workers", Json),
    Index("sayso_pauses_id", "id", unique=True),
    Index("sayso_pauses_run", "run", "status", "seq"),
    Index("sayso_pauses_thread", "thread"),
    Index("sayso_pauses_status", "status", "seq"),
    Index("sayso_pauses_groups", "groups", "status", "seq"),
    Index("sayso_pauses_owner", "owner", "status", "seq"),
    _partial("sayso_pauses_deadline", "status", "expires_at", where=text("expires_at IS NOT NULL")),
)

decisions = Table(
    "sayso_decisions",
    metadata,
    _seq(),
    _required("pause"),
    _required("type"),
    _required("by"),
    _required("groups", Json),
    _required("toggle_only", Boolean),
    _required("at", Instant),
    _required("content", Json),
    Index("sayso_decisions_pause", "pause"),
)

# An event holds no content, only the id of its subject. Its `seq` is a cursor, so none is ever reused.
events = Table(
    "sayso_events",
    metadata,
    _seq(),
    _required("run"),
    _required("thread"),
    _required("type"),
    Column("subject", Text),
    Column("status", Text),
    _required("at", Instant),
    Index("sayso_events_run", "run", "seq"),
    sqlite_autoincrement=True,
)

messages = Table(
    "sayso_messages",
    metadata,
    _seq(),
    _required("id"),
    _required("thread"),
    _required("lane"),
    _required("position", Integer),
    _required("message", Json),
    Column("native", LargeBinary),
    Index("sayso_messages_id", "id", unique=True),
    Index("sayso_messages_position", "thread", "lane", "position", unique=True),
)

checkpoints = Table(
    "sayso_checkpoints",
    metadata,
    Column("thread", Text, primary_key=True),
    Column("graph", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _required("value", LargeBinary),
)

tokens = Table(
    "sayso_tokens",
    metadata,
    _seq(),
    _required("id"),
    _required("name"),
    _required("digest"),
    _required("roles", Json),
    _required("groups", Json),
    _required("created_at", Instant),
    Column("expires_at", Instant),
    Column("revoked_at", Instant),
    Index("sayso_tokens_id", "id", unique=True),
    Index("sayso_tokens_digest", "digest", unique=True),
)

notices = Table(
    "sayso_notices",
    metadata,
    _seq(),
    _required("pause"),
    _required("thread"),
    _required("target"),
    _required("attempts", Integer),
    _required("due_at", Instant),
    Index("sayso_notices_target", "pause", "target", unique=True),
    Index("sayso_notices_due", "due_at"),
)
