"""Checks a SQLite file for damage before it is used as a ledger, and keeps the marks by which a backup is known."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sayso.errors import LedgerError

BACKUP_MARK = int.from_bytes(b"SAYB")
"""The `application_id` in the header of a backup. A ledger that is in use has 0 there."""
OPENED_MARK = int.from_bytes(b"SAYO")
"""Takes its place from when a backup is first opened as a ledger until it has been recovered."""


def read_only(file: Path, *, without_log: bool = False) -> closing[sqlite3.Connection]:
    """A connection that neither changes the file nor creates it."""
    uri = f"{file.resolve().as_uri()}?mode=ro&immutable={without_log:d}"
    return closing(sqlite3.connect(uri, uri=True, timeout=30))


def damage(connection: sqlite3.Connection, *, thorough: bool = True) -> str | None:
    """The first thing that SQLite finds wrong. It reads the whole file, and if `thorough` compares the indexes."""
    try:
        [found] = connection.execute(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)").fetchone()
    except sqlite3.OperationalError:  # such as a lock or a permission, which says nothing of the content
        raise
    except sqlite3.DatabaseError as error:
        return str(error)
    return None if found == "ok" else str(found).splitlines()[-1]


def refuse_if_damaged(file: Path, *, thorough: bool = False) -> None:
    """This takes time in proportion to the file. One that cannot be opened is left for `Ledger.open` to report."""
    with suppress(sqlite3.OperationalError), read_only(file) as connection:
        if found := damage(connection, thorough=thorough):
            raise LedgerError(
                f"The ledger {file} is damaged: {found}. Copying a backup over a ledger whose -wal file is still "
                "there does that. Stop whatever uses it, and run `sayso ledger restore BACKUP --replace`.",
                code="ledger_damaged",
            )


def refuse_if_overwritten(file: Path) -> None:
    """Refuse a file that was copied over another, whose write-ahead log SQLite would now mix into it.

    Every write goes to the log first, so the file is seldom the newer of the two. Only then is all of it read.
    """
    try:
        own, log = file.stat(), Path(f"{file}-wal").stat()
    except OSError:
        return
    if not (own.st_size and log.st_size):
        return
    if _is_unopened_backup(file):
        raise LedgerError(
            f"The ledger {file} is a backup, but {file.name}-wal was left by the ledger that it replaced, and "
            "would damage it. Stop whatever uses it, and run `sayso ledger restore BACKUP --replace`.",
            code="ledger_damaged",
        )
    if own.st_ctime_ns > log.st_mtime_ns:
        refuse_if_damaged(file, thorough=True)


def mark_if_backup(file: Path) -> None:
    """Mark a backup as opened before it gets a log of its own, which another process would take for a stale one.

    A file that cannot be written is left for `Ledger.open` to report.
    """
    if not _is_unopened_backup(file):
        return
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as connection,
    ):
        connection.execute("BEGIN IMMEDIATE")
        if _has_backup_mark(connection):  # another process may have been first
            connection.execute(f"PRAGMA application_id = {OPENED_MARK}")
        connection.execute("COMMIT")


def _is_unopened_backup(file: Path) -> bool:
    with suppress(sqlite3.Error), read_only(file, without_log=True) as connection:
        return _has_backup_mark(connection)
    return False


def _has_backup_mark(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone() == (BACKUP_MARK,))
