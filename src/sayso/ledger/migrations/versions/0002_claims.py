"""Claims with deadlines, calls that their own callers run, and threads that callers name."""

import json
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SECOND = 1_000_000
_COLLECT_WITHIN = int(timedelta(days=7).total_seconds())
"""The gateway's own setting is not known here. It takes the place of this one when a caller comes back."""


def upgrade() -> None:
    op.add_column("sayso_calls", sa.Column("claims", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("sayso_calls", sa.Column("on_lapse", sa.Text()))
    op.add_column("sayso_calls", sa.Column("deadline", sa.BigInteger()))
    op.add_column("sayso_calls", sa.Column("external", sa.Text()))
    op.add_column(
        "sayso_runs", sa.Column("external", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("sayso_threads", sa.Column("name", sa.Text()))
    _partial_index("sayso_calls", "deadline", ["deadline"], "deadline IS NOT NULL")
    _partial_index("sayso_runs", "open_external", ["started_by"], "external AND ended_at IS NULL")
    _partial_index("sayso_threads", "name", ["name"], "name IS NOT NULL")
    _adopt_gateway_calls()


def _partial_index(table: str, name: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(f"{table}_{name}", table, columns, sqlite_where=condition, postgresql_where=condition)


def _adopt_gateway_calls() -> None:
    """Mark the gateway's runs as external, and give each unfinished one the status and deadline of its call."""
    op.execute("UPDATE sayso_runs SET external = true WHERE agent = 'gateway' AND origin LIKE 'gateway:%'")
    statements = [
        "UPDATE sayso_calls SET external = :external WHERE run IN (SELECT id FROM sayso_runs WHERE external)",
        "UPDATE sayso_calls SET deadline = :now WHERE external IS NOT NULL AND status = 'running'",
        """UPDATE sayso_calls SET deadline = :collect_within + coalesce(
            (SELECT closed_at FROM sayso_pauses WHERE id = sayso_calls.pause), created_at
        ) WHERE external IS NOT NULL AND status = 'approved'""",
        """UPDATE sayso_runs SET status = 'done', ended_at = :now WHERE external AND ended_at IS NULL
        AND NOT EXISTS (SELECT 1 FROM sayso_calls WHERE run = sayso_runs.id AND ended_at IS NULL)""",
    ]
    now = int(datetime.now(UTC).timestamp() * _SECOND)
    values = {
        "external": json.dumps({"collect_within": _COLLECT_WITHIN}),
        "collect_within": _COLLECT_WITHIN * _SECOND,
        "now": now,
    }
    for statement in statements:
        op.get_bind().execute(sa.text(statement), values)
