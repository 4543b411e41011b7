"""Writes a backup of a ledger. On either database, a backup is one SQLite file."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.errors import Conflict, LedgerError, NotFound
from sayso.ledger import copy, sqlite_files
from sayso.ledger.database import connect
from sayso.ledger.ledger import Ledger
from sayso.ledger.migrations import is_current
from sayso.ledger.transaction import Tx


async def back_up(db: str | Path, to: Path) -> None:
    """Write one snapshot of the ledger to a new file. The ledger may be in use, and is not migrated."""
    if to.exists():
        raise Conflict(f"{to} exists, and a backup replaces nothing. Name a new file.", code="exists")
    with draft_in(to.parent, f"Cannot write the backup {to}") as draft:
        if file := connect(db).file:
            await asyncio.to_thread(_from_file, file, draft)
        else:
            await _from_postgres(db, draft)
        publish(draft, to)


@contextmanager
def draft_in(folder: Path, failure: str) -> Iterator[Path]:
    """An empty private file, which is gone after the block. `failure` starts the message of any error in it."""
    try:
        with TemporaryDirectory(prefix=".sayso-", dir=folder) as private:
            (draft := Path(private, "ledger.db")).touch(0o600)
            yield draft
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(f"{failure}: {getattr(error, 'strerror', None) or error}.") from None


def copy_pages(source: sqlite3.Connection, draft: Path) -> None:
    with closing(sqlite3.connect(draft)) as target:
        source.backup(target)


def publish(draft: Path, to: Path) -> None:
    """Mark a finished draft as a backup, and give it its name. Until then, nothing has that name."""
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
        connection.execute(f"PRAGMA application_id = {sqlite_files.BACKUP_MARK}")
    rename(draft, to)


def rename(draft: Path, to: Path) -> None:
    draft.rename(to)
    if os.name == "posix":  # the new name has to outlast a power cut
        folder = os.open(to.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@asynccontextmanager
async def untouched(db: str | Path) -> AsyncIterator[Ledger]:
    """A PostgreSQL ledger as it is, on one connection: it is not migrated, and nothing listens for its events."""
    ledger = Ledger(connect(db))
    try:
        yield ledger
    finally:
        await ledger.database.close()


def _from_file(file: Path, draft: Path) -> None:
    if not file.exists():
        raise NotFound(f"There is no ledger at {file}. Name one with --db.")
    sqlite_files.refuse_if_overwritten(file)
    sqlite_files.refuse_if_damaged(file, thorough=True)
    with sqlite_files.read_only(file) as source:
        copy_pages(source, draft)


async def _from_postgres(db: str | Path, draft: Path) -> None:
    def work(tx: Tx) -> None:
        if not is_current(tx):
            raise Conflict(
                f"{tx.database.name} holds no ledger, or one of an older sayso. Back that up with pg_dump.",
                code="not_current",
            )
        copy.lift_timeouts(tx)
        with target.database.transaction(write=True) as file:
            copy.copy_tables(tx.connection, Tx(target.database, file), {})

    async with untouched(db) as source, Ledger.open(draft) as target:
        await source.read(work)
