"""An index of edited calls, so that each new call can be compared with the edits of its run."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    edited = sa.text("digest <> proposed_digest")
    op.create_index(
        "sayso_calls_edited", "sayso_calls", ["run"], sqlite_where=edited, postgresql_where=edited
    )
