"""The chain, and the digest of the policy behind each call. `migrations.upgrade` chains the rows that exist."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "sayso_chain",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("salt", sa.Text()),
    )
    op.create_index("sayso_chain_position", "sayso_chain", ["thread", "position"], unique=True)
    op.add_column("sayso_calls", sa.Column("policy", sa.Text()))
