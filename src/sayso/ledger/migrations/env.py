"""Alembic's entry point. It joins the caller's transaction, so a migration is whole or absent."""

from alembic import context

from sayso.ledger.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
