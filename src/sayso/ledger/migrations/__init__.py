"""Alembic migrations. Alembic itself loads only when there is something to do."""

import threading
from pathlib import Path

from sqlalchemy import inspect, text

from sayso.errors import LedgerError, quoted
from sayso.ledger import chain, tables
from sayso.ledger.transaction import Tx

VERSION_TABLE = "sayso_version"
_HERE = Path(__file__).parent
_one_at_a_time = threading.Lock()  # Alembic keeps its context in module globals
# A migration's file name starts with its revision.
REVISIONS = sorted(file.name.partition("_")[0] for file in _HERE.glob("versions/[0-9]*.py"))


def is_current(tx: Tx) -> bool:
    if not inspect(tx.connection).has_table(VERSION_TABLE):
        return False
    revision = tx.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()
    if revision not in REVISIONS:
        raise LedgerError(
            f"The ledger {tx.database.name} has format {quoted(revision)}, from a newer sayso. "
            "It was left untouched. Upgrade sayso to open it.",
            code="ledger_too_new",
        )
    return bool(revision == REVISIONS[-1])


def upgrade(tx: Tx) -> None:
    """Of processes that start at once, one migrates and the others then find nothing to do."""
    tx.lock_schema()
    if not is_current(tx):
        from alembic import command
        from alembic.config import Config

        was_chained = inspect(tx.connection).has_table(tables.chain.name)
        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
        with _one_at_a_time:
            command.upgrade(config, "head")
        if not was_chained:  # last, because the chain covers the tables as they are today
            chain.adopt(tx)
