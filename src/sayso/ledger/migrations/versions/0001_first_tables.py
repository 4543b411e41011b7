"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sayso_calls",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text()),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("epoch", sa.Integer()),
        sa.Column("pause", sa.Text()),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("proposed_digest", sa.Text(), nullable=False),
        sa.Column("given", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("args", sa.Text(), nullable=False),
        sa.Column("proposed", sa.Text(), nullable=False),
        sa.Column("said", sa.Text(), nullable=False),
        sa.Column("message", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.Column("late", sa.Text()),
        sa.Column("artifact", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_calls_id", "sayso_calls", ["id"], unique=True)
    op.create_index("sayso_calls_key", "sayso_calls", ["run", "key"], unique=True)
    op.create_index(
        "sayso_calls_refused",
        "sayso_calls",
        ["run"],
        sqlite_where=sa.text("status IN ('rejected', 'unknown')"),
        postgresql_where=sa.text("status IN ('rejected', 'unknown')"),
    )
    op.create_index("sayso_calls_thread", "sayso_calls", ["thread", "seq"])
    op.create_table(
        "sayso_checkpoints",
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("graph", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread", "graph", "key"),
    )
    op.create_table(
        "sayso_decisions",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("pause", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("toggle_only", sa.Boolean(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_decisions_pause", "sayso_decisions", ["pause"])
    op.create_table(
        "sayso_events",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text()),
        sa.Column("status", sa.Text()),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("sayso_events_run", "sayso_events", ["run", "seq"])
    op.create_table(
        "sayso_messages",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("native", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_messages_id", "sayso_messages", ["id"], unique=True)
    op.create_index("sayso_messages_position", "sayso_messages", ["thread", "lane", "position"], unique=True)
    op.create_table(
        "sayso_notices",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("pause", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_notices_due", "sayso_notices", ["due_at"])
    op.create_index("sayso_notices_target", "sayso_notices", ["pause", "target"], unique=True)
    op.create_table(
        "sayso_pauses",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("call", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("reason_kinds", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text()),
        sa.Column("supersedes", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("closed_at", sa.BigInteger()),
        sa.Column("choices", sa.Text(), nullable=False),
        sa.Column("reviews", sa.Text(), nullable=False),
        sa.Column("reasons", sa.Text(), nullable=False),
        sa.Column("shown", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("workers", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index(
        "sayso_pauses_deadline",
        "sayso_pauses",
        ["status", "expires_at"],
        sqlite_where=sa.text("expires_at IS NOT NULL"),
        postgresql_where=sa.text("expires_at IS NOT NULL"),
    )
    op.create_index("sayso_pauses_groups", "sayso_pauses", ["groups", "status", "seq"])
    op.create_index("sayso_pauses_id", "sayso_pauses", ["id"], unique=True)
    op.create_index("sayso_pauses_owner", "sayso_pauses", ["owner", "status", "seq"])
    op.create_index("sayso_pauses_run", "sayso_pauses", ["run", "status", "seq"])
    op.create_index("sayso_pauses_status", "sayso_pauses", ["status", "seq"])
    op.create_index("sayso_pauses_thread", "sayso_pauses", ["thread"])
    op.create_table(
        "sayso_runs",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("again", sa.Boolean(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=False),
        sa.Column("steps", sa.Text(), nullable=False),
        sa.Column("cleared", sa.Integer()),
        sa.Column("interrupt", sa.Text(), nullable=False),
        sa.Column("review_plan", sa.Boolean(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("started_by", sa.Text()),
        sa.Column("aborted_by", sa.Text()),
        sa.Column("idempotency_key", sa.Text()),
        sa.Column("request_digest", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("passed", sa.Boolean()),
        sa.Column("error", sa.Text()),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("input", sa.Text()),
        sa.Column("output", sa.Text()),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_runs_id", "sayso_runs", ["id"], unique=True)
    op.create_index("sayso_runs_idempotency_key", "sayso_runs", ["idempotency_key"], unique=True)
    op.create_index("sayso_runs_status", "sayso_runs", ["status", "seq"])
    op.create_index("sayso_runs_thread", "sayso_runs", ["thread", "seq"])
    op.create_table(
        "sayso_threads",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("started_by", sa.Text()),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=False),
        sa.Column("top_up", sa.Text(), nullable=False),
        sa.Column("remembered", sa.Text(), nullable=False),
        sa.Column("last_run", sa.Text(), nullable=False),
        sa.Column("forgotten", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_threads_id", "sayso_threads", ["id"], unique=True)
    op.create_index("sayso_threads_started_by", "sayso_threads", ["started_by", "seq"])
    op.create_table(
        "sayso_tokens",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("revoked_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("sayso_tokens_digest", "sayso_tokens", ["digest"], unique=True)
    op.create_index("sayso_tokens_id", "sayso_tokens", ["id"], unique=True)
