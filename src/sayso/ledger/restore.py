"""Puts a backup in the place of a ledger.

The backup is copied, brought up to date and recovered in a private folder. Only the result takes the ledger's
place, in one step, so there is no moment at which a runner could find the calls as the backup has them.
"""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import text

from sayso.errors import Conflict, Invalid, NotFound
from sayso.ledger import backup, copy, jobs, sqlite_files, tables
from sayso.ledger.database import connect
from sayso.ledger.ledger import Ledger
from sayso.ledger.migrations import VERSION_TABLE, upgrade
from sayso.ledger.recovery import Recovered, recover
from sayso.ledger.sqlite import make_folder
from sayso.ledger.transaction import Tx

PATIENCE_SECONDS = 1.0
"""How long a process that has just been stopped is given to let go of the ledger."""

_OTHERS = text("""
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND application_name IN ('sayso', current_setting('application_name'))
""")


@dataclass(frozen=True)
class Restored:
    recovered: Recovered
    kept: Path | None
    """The file that holds the ledger which was replaced, if there was one."""


async def restore(source: Path, db: str | Path, *, by: str, replace: bool) -> Restored:
    """Restore the backup `source`, which is left as it is. A ledger that is there already needs `replace`."""
    file = connect(db).file
    if not source.is_file():
        raise NotFound(f"There is no backup at {source}.")
    if file == source.resolve():
        raise Invalid(f"{source} is the ledger itself. If it is a backup, run `sayso ledger recover`.")
    # PostgreSQL has no folder of its own, so the draft and the old ledger go in the current one.
    beside = file or Path("sayso.db").resolve()
    kept = beside.with_name(f"{beside.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
    with backup.draft_in(make_folder(beside), f"Cannot restore {source} in {beside.parent}") as draft:
        await asyncio.to_thread(_read_backup, source, draft)
        async with Ledger.open(draft) as ready:
            recovered = await ready.write(partial(recover, by=by))
            if file is None:
                return Restored(recovered, await _into_postgres(ready, db, kept, replace))
        return Restored(recovered, await asyncio.to_thread(_into_file, draft, file, kept, replace))


def _read_backup(source: Path, draft: Path) -> None:
    with sqlite_files.read_only(source) as connection:
        found = sqlite_files.damage(connection)
        if found or not connection.execute(f"PRAGMA table_info({VERSION_TABLE})").fetchall():
            raise Invalid(
                f"{source} is not a whole backup of a ledger ({found or 'it has no tables of sayso'}), so nothing "
                "was changed. Restore a dump of PostgreSQL with pg_restore, and then run `sayso ledger recover`."
            )
        backup.copy_pages(connection, draft)
    with closing(sqlite3.connect(draft)) as connection:  # or opening it would recover it, in nobody's name
        connection.execute("PRAGMA application_id = 0")


def _into_file(draft: Path, file: Path, kept: Path, replace: bool) -> Path | None:
    is_taken = file.exists()
    if is_taken:
        if not replace:
            raise _taken(str(file))
        if _overwrite(draft, file, kept):
            return kept
    # A damaged ledger is moved aside as it is. So is a log without its ledger, which would damage the new one.
    for suffix in ("-wal", "-shm", "-journal", ""):
        if (part := Path(f"{file}{suffix}")).exists():
            part.rename(f"{kept}{suffix}")
    backup.rename(draft, file)
    return kept if is_taken else None


def _overwrite(draft: Path, file: Path, kept: Path) -> bool:
    """Back up the ledger and write the draft over it, under one lock. Returns false if the ledger is damaged."""
    with closing(sqlite3.connect(file, timeout=PATIENCE_SECONDS, isolation_level=None)) as ledger:
        try:
            ledger.execute("PRAGMA locking_mode = EXCLUSIVE")
            # Any other connection prevents this, even an idle one.
            ledger.executescript("BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise _in_use(str(file)) from None
        if sqlite_files.damage(ledger):
            return False
        with backup.draft_in(kept.parent, f"Cannot keep {file}, so it was not replaced") as old:
            backup.copy_pages(ledger, old)
            backup.publish(old, kept)
        with closing(sqlite3.connect(draft)) as new:
            new.backup(ledger)
    return True


async def _into_postgres(ready: Ledger, db: str | Path, kept: Path, replace: bool) -> Path | None:
    def prepare(tx: Tx) -> bool:
        upgrade(tx)
        jobs.install(tx)
        if (is_taken := not copy.is_empty(tx)) and not replace:
            raise _taken(tx.database.name)
        return is_taken

    def fill(tx: Tx) -> None:
        copy.lift_timeouts(tx)
        names = ", ".join(each.name for each in tables.metadata.sorted_tables)
        tx.execute(text(f"TRUNCATE {names} RESTART IDENTITY"))
        tx.execute(text("DELETE FROM procrastinate_jobs WHERE task_name = 'sayso.advance'"))
        with ready.database.transaction(write=False) as file:
            copy.copy_tables(file, tx, {})
        if _has_others(tx):  # one that started meanwhile may have written what was not kept
            raise _in_use(tx.database.name)

    async with backup.untouched(db) as ledger:
        await _wait_until_unused(ledger)
        if is_taken := await ledger.write(prepare):
            await backup.back_up(db, kept)
            await _wait_until_unused(ledger)
        await ledger.write(fill)
    return kept if is_taken else None


def _has_others(tx: Tx) -> bool:
    return bool(tx.execute(_OTHERS).scalar())


async def _wait_until_unused(ledger: Ledger) -> None:
    for _ in range(10):
        if not await ledger.read(_has_others):
            return
        await asyncio.sleep(PATIENCE_SECONDS / 10)
    raise _in_use(ledger.database.name)


def _in_use(name: str) -> Conflict:
    return Conflict(
        f"The ledger {name} is in use, so nothing was restored. Stop every server, runner, gateway and program "
        "that has it open, and any pooler in front of it.",
        code="in_use",
    )


def _taken(name: str) -> Conflict:
    return Conflict(
        f"There is a ledger at {name}, so nothing was restored. Add --replace, which keeps a backup of it.",
        code="not_empty",
    )
