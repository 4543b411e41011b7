"""A run's lock, held while a gateway advances it and dropped if that gateway dies."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from sayso.errors import LedgerError
from sayso.ledger import Ledger
from sayso.runtime.locks import RunLocks

_NAMESPACE = 0x5A50


class Locks:
    """A file lock beside a SQLite ledger, and an advisory lock of one session on PostgreSQL."""

    def __init__(self, ledger: Ledger) -> None:
        self._database: Any = ledger.database
        self._files = RunLocks(ledger.database.file) if ledger.database.file else None
        self._session: Any = None
        self._turn = asyncio.Lock()
        self._held: set[str] = set()

    @asynccontextmanager
    async def hold(self, run: str) -> AsyncIterator[bool]:
        """Says whether the lock was free. It never waits."""
        if run in self._held:  # a session can take its own advisory lock twice
            yield False
            return
        self._held.add(run)
        try:
            if self._files:
                with self._files.hold(run) as held:
                    yield held
            elif await self._advisory("pg_try_advisory_lock", run):
                try:
                    yield True
                finally:
                    with suppress(LedgerError):  # a session that is lost has dropped its locks
                        await self._advisory("pg_advisory_unlock", run)
            else:
                yield False
        finally:
            self._held.remove(run)

    def discard(self, run: str) -> None:
        """Only for a run that has ended."""
        if self._files:
            self._files.discard(run)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _advisory(self, function: str, run: str) -> bool:
        import psycopg

        async with self._turn:
            try:
                if self._session is None or self._session.closed:
                    self._session = await psycopg.AsyncConnection.connect(self._database.dsn, autocommit=True)
                key = [_NAMESPACE, zlib.crc32(run.encode()) >> 1]
                answer = await self._session.execute(f"SELECT {function}(%s::int, %s::int)", key)
                return bool((await answer.fetchone())[0])
            except psycopg.Error as error:
                raise LedgerError(f"Cannot lock a run in the ledger {self._database.name}: {error}") from None
