"""The trace that each run belongs to, and which pauses have yet to get their span."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("sayso_runs", sa.Column("trace", sa.Text()))
    op.add_column("sayso_pauses", sa.Column("span", sa.Text()))
    due = sa.text("span = 'due' AND closed_at IS NOT NULL")
    op.create_index("sayso_pauses_span_due", "sayso_pauses", ["id"], sqlite_where=due, postgresql_where=due)
