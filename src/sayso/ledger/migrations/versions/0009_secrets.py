"""What is sensitive in each thread."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("sayso_threads", sa.Column("secrets", sa.Text()))
