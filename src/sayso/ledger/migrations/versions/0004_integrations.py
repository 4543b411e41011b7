"""The integration through which a decision came, and what a notice's target has been told so far."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("sayso_decisions", sa.Column("via", sa.Text()))
    op.add_column("sayso_notices", sa.Column("told", sa.Text(), nullable=False, server_default="{}"))
