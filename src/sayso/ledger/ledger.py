"""`Ledger` runs transactions on the database, and tells this process about the events that they commit."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy.exc import SQLAlchemyError

from sayso.errors import LedgerError
from sayso.ledger.database import Database, connect
from sayso.ledger.late import LateReports
from sayso.ledger.migrations import is_current, upgrade
from sayso.ledger.signals import EVENTS_AFTER, EventSignal, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

T = TypeVar("T")
logger = logging.getLogger("sayso")

HOLD_SECONDS = 600.0
"""How long a write is tried again when giving up would lose a tool's result or a model's reply."""
PROBE_SECONDS = 1.0
"""How long a successful `check_ready` stands. Anyone may ask for one, and each costs a commit."""


class UncertainCommit(LedgerError):
    """The connection failed during the commit, so the write may have been stored."""


class DuplicateRow(LedgerError):
    """The write would repeat a unique value. Unlike an outage, that does not pass with time."""


class Ledger:
    """Runs plain functions of a `Tx`, each in a transaction of its own."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.signals = Signals()
        self.hooks: list[Callable[[Tx], None]] = []
        """Each runs last in every write, and may add rows for what it finds in `tx.events`."""
        self.late_reports = LateReports()
        self._held_writes: dict[object, LedgerError] = {}
        self._ready_until = 0.0

    @classmethod
    @asynccontextmanager
    async def open(cls, db: str | Path) -> AsyncIterator[Self]:
        """Create the ledger or bring it up to date. One from a newer version is refused untouched."""
        ledger = cls(connect(db))
        try:
            if not await ledger.read(is_current):
                await ledger.write(upgrade)
            listening = asyncio.create_task(ledger._listen(await ledger.read(Tx.last_event)))
            try:
                yield ledger
            finally:
                await ledger.late_reports.close()
                ledger.signals.wake_all()  # whoever still waits would hear nothing more
                listening.cancel()
                await asyncio.wait([listening])
        finally:
            await ledger.database.close()

    async def read(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """Run `work` on one snapshot. It is `brief` if it is a few statements by key, which need no thread."""

        def transact() -> T:
            with self.database.transaction(write=False) as connection:
                return work(Tx(self.database, connection))

        return await self._run(transact, write=False, brief=brief)

    async def write(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """All of `work` is on disk when this returns. If `work` raises, none of it is."""
        committing = False

        def transact() -> tuple[T, list[EventSignal]]:
            nonlocal committing
            with self.database.transaction(write=True) as connection:
                tx = Tx(self.database, connection)
                result = work(tx)
                for hook in self.hooks:
                    hook(tx)
                signals = tx.store_events()
                committing = True
                return result, signals

        try:
            result, signals = await self._run(transact, write=True, brief=brief)
        except LedgerError as error:
            self._ready_until = 0.0
            if committing and self.database.file is None:
                raise UncertainCommit(error.message) from None
            raise
        for signal in signals:
            self.signals.publish(signal)
        return result

    async def patiently(
        self,
        work: Callable[[Tx], T],
        *,
        write: bool = False,
        brief: bool = False,
        retry_if: Callable[[LedgerError], bool] = lambda _: True,
    ) -> T:
        """A read or a write that waits out an outage or a full disk, for as long as `retry_if` agrees.

        A write has to be safe to repeat, unless `retry_if` refuses an `UncertainCommit`.
        """
        give_up_at = time.monotonic() + (HOLD_SECONDS if write else self.database.patience)
        key, delay = object(), 0.05
        try:
            while True:
                try:
                    return await (self.write if write else self.read)(work, brief=brief)
                except LedgerError as error:
                    if (
                        time.monotonic() >= give_up_at
                        or isinstance(error, DuplicateRow)
                        or not retry_if(error)
                    ):
                        raise
                    if write:
                        if not self._held_writes:
                            logger.warning("%s The write is held, and will be tried again.", error)
                        self._held_writes[key] = error
                await asyncio.sleep(delay := min(2 * delay, 2))
        finally:
            self._held_writes.pop(key, None)

    async def check_ready(self) -> None:
        """Raise `LedgerError` unless the ledger takes writes. A full disk still answers reads."""
        if held := next(iter(self._held_writes.values()), None):
            raise LedgerError(held.message)  # a small write may fit where that one does not
        await self.read(Tx.last_event)
        if time.monotonic() >= self._ready_until:
            await self.write(lambda tx: self.database.touch(tx.connection))
            self._ready_until = time.monotonic() + PROBE_SECONDS

    async def scrub(self) -> None:
        await self._run(self.database.scrub, write=True)

    def say(self, text: TextEvent) -> None:
        self.signals.publish(text)
        self.database.share(text)

    def wants_text(self, run: str) -> bool:
        """Whether anyone may be listening to the run's text. On a server, nobody can tell who is."""
        return self.database.file is None or self.signals.wants_text(run)

    async def _run(self, work: Callable[[], T], *, write: bool, brief: bool = False) -> T:
        try:
            return await self.database.run(work, write=write, brief=brief)
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            # SQLAlchemy's own message would quote the statement's parameters.
            cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
            # What a trigger says, as in a file that has been copied to PostgreSQL, is its own way out.
            refused = isinstance(getattr(error, "orig", None), sqlite3.IntegrityError)
            advice = (
                ""
                if refused
                else " Check that it is a sayso ledger, that it can be reached and that it has room."
            )
            raise (DuplicateRow if _is_duplicate(getattr(error, "orig", None)) else LedgerError)(
                f"Cannot {'write' if write else 'read'} the ledger {self.database.name}: {cause}.{advice}"
            ) from None

    async def _listen(self, after: int) -> None:
        """Pass on what other processes commit. This process hears its own events again, which does no harm."""

        def changes(tx: Tx) -> list[EventSignal]:
            return [EventSignal(**row, heard=True) for row in tx.rows(EVENTS_AFTER, after=after)]

        while True:
            news = await self.database.news(after, self.signals.publish)
            try:
                for change in await self.read(changes, brief=True) if news is None else news:
                    self.signals.publish(change)
                    after = change.seq
            except LedgerError as error:
                logger.debug("%s", error)
                await asyncio.sleep(1)


def _is_duplicate(error: object) -> bool:
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", None)
    return code in ("23505", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY")
