"""The ledger's door: transactions in, signals out."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy import bindparam, select
from sqlalchemy.exc import SQLAlchemyError

from sayso.errors import LedgerError
from sayso.ledger import tables
from sayso.ledger.database import Database, connect
from sayso.ledger.migrations import is_current, upgrade
from sayso.ledger.signals import EventSignal, Signals
from sayso.ledger.transaction import Tx
from sayso.records import TextEvent

T = TypeVar("T")
logger = logging.getLogger("sayso")

_events = tables.events.c
_CHANGES = (
    select(_events.seq, _events.run, _events.type, _events.status)
    .where(_events.seq > bindparam("after"))
    .order_by(_events.seq)
)


class Ledger:
    """Runs plain functions of a `Tx`, each in a transaction of its own."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.signals = Signals()
        self.hooks: list[Callable[[Tx], None]] = []
        """Each runs last in every write, and may add rows for what it finds in `tx.events`."""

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
                ledger.signals.wake_all()  # whoever still waits would hear nothing more
                listening.cancel()
                await asyncio.wait([listening])
        finally:
            await ledger.database.close()

    async def read(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """One snapshot. Work is `brief` if it is a few statements by key."""

        def transact() -> T:
            with self.database.transaction(write=False) as connection:
                return work(Tx(self.database, connection))

        return await self._run(transact, write=False, brief=brief)

    async def write(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """All of `work` is on disk when this returns. If `work` raises, none of it is."""

        def transact() -> tuple[T, list[EventSignal]]:
            with self.database.transaction(write=True) as connection:
                tx = Tx(self.database, connection)
                result = work(tx)
                for hook in self.hooks:
                    hook(tx)
                return result, tx.store_events()

        result, changes = await self._run(transact, write=True, brief=brief)
        for change in changes:
            self.signals.publish(change)
        return result

    async def patiently(self, work: Callable[[Tx], T], *, write: bool = False, brief: bool = False) -> T:
        """A read, or a write that is safe to repeat, which waits out an outage of the database."""
        attempt: Callable[..., Awaitable[T]] = partial(self.write if write else self.read, brief=brief)
        try:
            return await attempt(work)
        except LedgerError:
            from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_exponential

            again = AsyncRetrying(
                retry=retry_if_exception_type(LedgerError),
                stop=stop_after_delay(self.database.patience),
                wait=wait_exponential(0.1, max=2),
                reraise=True,
            )
            return await again(attempt, work)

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
            raise LedgerError(
                f"Cannot {'write' if write else 'read'} the ledger {self.database.name}: {cause}.{advice}"
            ) from None

    async def _listen(self, after: int) -> None:
        """Pass on what other processes commit. This process's own changes come round once more, harmlessly."""

        def changes(tx: Tx) -> list[EventSignal]:
            return [EventSignal(**row, heard=True) for row in tx.rows(_CHANGES, after=after)]

        while True:
            news = await self.database.news(after, self.signals.publish)
            try:
                for change in await self.read(changes, brief=True) if news is None else news:
                    self.signals.publish(change)
                    after = change.seq
            except LedgerError as error:
                logger.debug("%s", error)
                await asyncio.sleep(1)
