"""How sayso keeps clear of SQLite's WAL-reset bug."""

import sqlite3
from contextlib import closing

import pytest

from sayso.ledger import Ledger, tables, wal


def test_the_versions_that_sqlite_names_are_taken_to_have_the_bug():
    affected = [(3, 7, 0), (3, 44, 5), (3, 45, 9), (3, 50, 6), (3, 51, 2)]
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    assert [version for version in affected + fixed if wal.has_reset_bug(version)] == affected


async def test_the_log_is_checkpointed_only_while_nobody_can_commit_and_stays_short(tmp_path, monkeypatch):
    file, prepare, checkpoints = tmp_path / "ledger.db", wal.prepare, []
    monkeypatch.setattr(wal, "AFFECTED", True)
    monkeypatch.setattr(wal, "LOG_BYTES", 200_000)

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(file, timeout=0)) as rival:
                with pytest.raises(sqlite3.OperationalError, match="locked"):
                    rival.execute("BEGIN IMMEDIATE")
                checkpoints.append("locked")

    def watch(connection):
        prepare(connection)
        connection.set_trace_callback(try_to_write)

    monkeypatch.setattr(wal, "prepare", watch)
    async with Ledger.open(file) as ledger:
        for key in range(30):
            row = {"thread": "t", "graph": "", "key": str(key), "value": bytes(50_000)}
            await ledger.write(lambda tx, row=row: tx.insert(tables.checkpoints, row), brief=key % 2 == 0)
        assert (tmp_path / "ledger.db-wal").stat().st_size < 500_000
        automatic = await ledger.read(
            lambda tx: tx.connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar()
        )
    assert automatic == 0
    assert len(checkpoints) > 3
