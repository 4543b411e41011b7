"""Who erased a thread and when, and the note that was given with an abort."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sayso_threads", sa.Column("forgotten_by", sa.Text()))
    op.add_column("sayso_threads", sa.Column("forgotten_at", sa.BigInteger()))
    op.add_column("sayso_runs", sa.Column("abort_note", sa.Text()))
