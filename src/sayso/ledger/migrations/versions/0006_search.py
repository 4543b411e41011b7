"""The search index and the totals of the metrics. They start empty, and fill from the events."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sayso_summaries",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Text()),
    )
    op.create_table(
        "sayso_search_terms",
        sa.Column("block", sa.BigInteger(), primary_key=True),
        sa.Column("term", sa.LargeBinary(), primary_key=True),
        sa.Column("runs", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sayso_search_added",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
    )
    op.create_index("sayso_search_added_run", "sayso_search_added", ["run"])
    op.create_table(
        "sayso_search_spans",
        sa.Column("span", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("earliest", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
