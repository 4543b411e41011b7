"""`Ledger` runs transactions on the database, and tells this process about the events that they commit."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self, TypeVar, cast

from sqlalchemy.exc import SQLAlchemyError

from sayso.errors import LedgerError
from sayso.ledger import chain, pause_spans, recovery
from sayso.ledger.database import Database, connect
from sayso.ledger.late import LateReports
from sayso.ledger.migrations import is_current, upgrade
from sayso.ledger.relay import Numbers, Read, Relay
from sayso.ledger.signals import Signals
from sayso.ledger.transaction import Tx
from sayso.tracing import sdk
from sayso.tracing.context import current_span

T = TypeVar("T")
logger = logging.getLogger("sayso")

HOLD_SECONDS = 600.0
"""How long a write is tried again when giving up would lose a tool's result or a model's reply."""
PROBE_SECONDS = 1.0
"""How long a successful `check_ready` stands. Anyone may ask for one, and each costs a commit."""
PROBE_TIMEOUT_SECONDS = 5.0
_INTERRUPTIONS = ("08", "25P03", "40", "57")
"""How PostgreSQL's codes begin for a broken connection, an idle timeout, a deadlock and a cancelled statement."""


class Interrupted(LedgerError):
    """PostgreSQL was reached, and then the connection or the transaction was ended. Another try may work."""


class UncertainCommit(Interrupted):
    """The connection failed during the commit, so the write may have been stored."""


class DuplicateRow(LedgerError):
    """The write would repeat a unique value. Unlike an outage, that does not pass with time."""


class Ledger:
    """Runs plain functions of a `Tx`, each in a transaction of its own."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.signals = Signals()
        self.relay = _relay_for(database, self.signals, self.read)
        self.hooks: list[Callable[[Tx], None]] = []
        """Each runs last in every write, and may add rows for what it finds in `tx.events`."""
        self.late_reports = LateReports()
        self._held_writes: dict[object, LedgerError] = {}
        self._ready_until = 0.0

    @classmethod
    @asynccontextmanager
    async def open(cls, db: str | Path) -> AsyncIterator[Self]:
        """Create the ledger or bring it up to date. One from a newer version is refused untouched.

        A backup that was copied into place is recovered, before anything can run from it.
        """
        sdk.start()
        ledger = cls(connect(db))
        try:
            await ledger._run(ledger.database.start, write=False)
            if not await ledger.read(is_current):
                await ledger.write(upgrade)
            await ledger.relay.start()
            try:
                if ledger.database.file is not None and await ledger.read(recovery.is_backup):
                    await ledger.write(recovery.recover_if_backup)
                async with pause_spans.catching_up(ledger.read, ledger.write):
                    yield ledger
            finally:
                await ledger.late_reports.close()
                await ledger.relay.close()
        finally:
            await ledger.database.close()

    async def read(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """Run `work` on one snapshot. It is `brief` if it is a few statements by key, which need no thread."""

        def transact() -> T:
            with self.database.transaction(write=False) as connection:
                return work(Tx(self.database, connection))

        return await self._run(transact, write=False, brief=brief)

    async def look_up(self, work: Callable[[Tx], T]) -> T:
        """A brief read that takes one round trip less. Only statements that travel together see one snapshot."""

        def transact() -> T:
            with self.database.without_snapshot() as connection:
                return work(Tx(self.database, connection))

        return await self._run(transact, write=False, brief=True)

    async def write(self, work: Callable[[Tx], T], *, brief: bool = False) -> T:
        """All of `work` is on disk when this returns. If `work` raises, none of it is."""
        caller = current_span()

        def transact() -> tuple[T, Tx, Numbers | None]:
            with self.database.transaction(write=True) as connection:
                tx = Tx(self.database, connection)
                tx.caller = caller
                result = work(tx)
                pause_spans.take_closed(tx)
                for hook in self.hooks:
                    hook(tx)
                chain.store(tx)
                stored = self.relay.store(tx) if tx.events else None
                return result, tx, stored

        try:
            result, tx, stored = await self._run(transact, write=True, brief=brief)
        except LedgerError:
            self._ready_until = 0.0
            raise
        if stored:
            self.relay.committed(tx.events, stored)
        for follow_up in tx.after_commit:
            follow_up()
        return result

    async def patiently(
        self,
        work: Callable[[Tx], T],
        *,
        write: bool = False,
        brief: bool = False,
        look_up: bool = False,
        retry_if: Callable[[LedgerError], bool] = lambda _: True,
    ) -> T:
        """A read, a `look_up` or a write that waits out an outage or a full disk, for as long as `retry_if` agrees.

        A write has to be safe to repeat, unless `retry_if` refuses an `UncertainCommit`.
        """
        give_up_at = time.monotonic() + (HOLD_SECONDS if write else self.database.patience)
        key, delay = object(), 0.05
        try:
            while True:
                try:
                    if look_up:
                        return await self.look_up(work)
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
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
                await self.read(Tx.last_event)
                if time.monotonic() >= self._ready_until:
                    await self.write(lambda tx: self.database.touch(tx.connection))
                    self._ready_until = time.monotonic() + PROBE_SECONDS
        except TimeoutError:
            raise LedgerError(
                f"The ledger {self.database.name} has not answered for {PROBE_TIMEOUT_SECONDS:.0f} seconds."
            ) from None

    async def scrub(self) -> None:
        await self._run(self.database.scrub, write=True)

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
            raise _kind_of(error, write)(
                f"Cannot {'write' if write else 'read'} the ledger {self.database.name}: {cause}.{advice}"
            ) from None


def _relay_for(database: Database, signals: Signals, read: Read) -> Relay:
    if database.file is not None:
        return Relay(signals, read)
    from sayso.ledger.postgres import Postgres
    from sayso.ledger.postgres_relay import PostgresRelay

    return PostgresRelay(signals, read, cast(Postgres, database))


def _kind_of(error: Exception, write: bool) -> type[LedgerError]:
    cause, statement = getattr(error, "orig", None), getattr(error, "statement", None)
    code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
    if write and statement == "COMMIT":
        return UncertainCommit
    if code in ("23505", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
        return DuplicateRow
    # A failure to connect has no statement, and a connection that is lost has no code.
    if statement and hasattr(cause, "sqlstate") and (code is None or code.startswith(_INTERRUPTIONS)):
        return Interrupted
    return LedgerError
