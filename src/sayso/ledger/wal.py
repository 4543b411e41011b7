"""Avoids SQLite's WAL-reset bug, which can corrupt a file: https://sqlite.org/wal.html#walresetbug.

A checkpoint copies the write-ahead log into the file. The bug strikes if one connection commits just as another
starts a checkpoint, and SQLite's automatic checkpoints start after the write lock has been released. So with an
affected SQLite they are turned off, and sayso makes its own while it holds that lock.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

LOG_BYTES = 4_000_000
"""The size of log at which it is copied into the file. SQLite's own default is about the same."""


def has_reset_bug(version: tuple[int, int, int]) -> bool:
    fixed_in = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))
    return version < fixed_in


AFFECTED = has_reset_bug(sqlite3.sqlite_version_info)


def prepare(connection: sqlite3.Connection) -> None:
    if AFFECTED:
        connection.execute("PRAGMA wal_autocheckpoint=0")
        # The log's file is cut back to this whenever the log starts over, so a longer file means a longer log.
        connection.execute(f"PRAGMA journal_size_limit={LOG_BYTES}")


def checkpoint_if_due(
    file: Path, writer: sqlite3.Connection, connect: Callable[[], sqlite3.Connection]
) -> None:
    """Call this after `writer` has committed. If it fails, as on a busy file, a later commit tries again."""
    with suppress(sqlite3.Error, OSError):
        if AFFECTED and Path(f"{file}-wal").stat().st_size > LOG_BYTES:
            # A connection cannot checkpoint inside its own transaction, so a second one does.
            with closing(connect()) as other:
                writer.execute("BEGIN IMMEDIATE")
                try:
                    other.execute("PRAGMA wal_checkpoint(PASSIVE)")
                finally:
                    writer.rollback()
