"""The index behind a pause's evidence, escalations, and the inbox in the order of deadlines."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sayso_subjects",
        sa.Column("thread", sa.Text(), primary_key=True),
        sa.Column("subject", sa.BigInteger(), primary_key=True),
        sa.Column("at", sa.BigInteger(), primary_key=True),
        sa.Column("call", sa.Text(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("sayso_calls_digest", "sayso_calls", ["thread", "digest", "seq"])

    op.add_column("sayso_pauses", sa.Column("escalated", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("sayso_pauses", sa.Column("escalates_at", sa.BigInteger()))
    due = sa.text("escalates_at IS NOT NULL")
    op.create_index(
        "sayso_pauses_escalation", "sayso_pauses", ["escalates_at"], sqlite_where=due, postgresql_where=due
    )

    op.drop_index("sayso_pauses_deadline", "sayso_pauses")
    op.create_index("sayso_pauses_deadline", "sayso_pauses", ["status", "expires_at", "seq"])
    for column in ("groups", "owner"):
        op.create_index(
            f"sayso_pauses_{column}_deadline", "sayso_pauses", [column, "status", "expires_at", "seq"]
        )
