"""The right to write for a run during one advance."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar

from sqlalchemy import bindparam, select

from sayso.ledger import runs, statuses, tables, threads
from sayso.ledger.ledger import Ledger
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import Tx

T = TypeVar("T")

_FENCE = select(tables.runs.c.epoch, tables.runs.c.status).where(tables.runs.c.id == bindparam("id"))


class Stopped(Exception):
    """This advance is over: the run was aborted or taken over, or the process is shutting down."""


class Lease:
    """Each write first checks, in its own transaction, that the run is still this advance's to write."""

    def __init__(self, ledger: Ledger, run: RunRow, thread: ThreadRow) -> None:
        self.ledger = ledger
        self.run = run
        self.thread = thread
        """Like `run`, as it was when the advance began."""
        self.failure: Exception | None = None
        """What made a write fail. Deferred work was lost with it, so nothing may be written on top."""
        self._deferred: dict[Hashable, Callable[[Tx], object]] = {}
        self._order = asyncio.Lock()

    @classmethod
    async def take(cls, ledger: Ledger, run_id: str) -> "Lease | None":
        """Begin an advance, if the run has one coming. The caller holds the run's lock."""

        def begin(tx: Tx) -> "Lease | None":
            run = runs.lock(tx, run_id)
            if run.status not in statuses.ACTIVE:
                return None
            run = runs.move(tx, run, "running", epoch=run.epoch + 1, again=False)
            return cls(ledger, run, threads.get(tx, run.thread))

        return await ledger.write(begin)

    def defer(self, work: Callable[[Tx], object], key: Hashable | None = None) -> None:
        """Have `work` done first in the next write, which saves a commit. It replaces work of the same `key`.

        No later row can then exist without it. It runs in another thread, so it must not read live state.
        """
        self._deferred[object() if key is None else key] = work

    async def flush(self) -> None:
        await self.write(lambda tx: None)

    async def write(self, work: Callable[[Tx], T]) -> T:
        # Cancelled halfway, a write would leave nobody knowing whether the deferred work is stored.
        return await asyncio.shield(self._write(work))

    async def _write(self, work: Callable[[Tx], T]) -> T:
        def fenced(tx: Tx) -> T:
            tx.lock(self.run.thread)
            if tx.one(tables.runs, _FENCE, self.run.id) != {"epoch": self.run.epoch, "status": "running"}:
                raise Stopped
            for each in deferred.values():
                each(tx)
            return work(tx)

        async with self._order:
            if self.failure:
                raise self.failure
            deferred, self._deferred = self._deferred, {}
            try:
                return await self.ledger.write(fenced)
            except Exception as error:
                self.failure = error
                raise
