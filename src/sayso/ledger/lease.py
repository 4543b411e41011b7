"""A `Lease` makes the writes of one advance, and refuses them once the run was aborted or taken over."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar

from sqlalchemy import bindparam, select

from sayso.errors import LedgerError
from sayso.ledger import runs, statuses, tables, threads
from sayso.ledger.ledger import Ledger, UncertainCommit
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import Tx

T = TypeVar("T")

_FLUSH_SECONDS = 0.1
_FENCE = select(tables.runs.c.epoch, tables.runs.c.status).where(tables.runs.c.id == bindparam("id"))


class Stopped(Exception):
    """This advance is over: the run was aborted or taken over, or the process is shutting down."""


class Lease:
    """Each write first checks, in its own transaction, that the run is still this advance's to write."""

    def __init__(self, ledger: Ledger, run: RunRow, thread: ThreadRow) -> None:
        self.ledger = ledger
        self.run = run
        self.thread = thread
        """`run` and `thread` are as they were when the advance began."""
        self.failure: Exception | None = None
        """What made a write fail. Deferred work was lost with it, so nothing may be written on top."""
        self.is_patient: Callable[[], bool] = lambda: False
        """Whether to wait out a failing ledger, rather than lose the deferred work and leave the run as it is."""
        self._deferred: dict[Hashable, Callable[[Tx], object]] = {}
        self._one_write_at_a_time = asyncio.Lock()
        self._unstored = 0
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Task[None] | None = None

    @classmethod
    async def take(cls, ledger: Ledger, run_id: str) -> "Lease | None":
        """Begin an advance, if the run is queued or was left running. The caller holds the run's lock."""

        def begin(tx: Tx) -> "Lease | None":
            run = runs.lock(tx, run_id)
            if run.status not in statuses.ACTIVE:
                return None
            run = runs.move(tx, run, "running", epoch=run.epoch + 1, again=False)
            return cls(ledger, run, threads.get(tx, run.thread))

        return await ledger.write(begin, brief=True)

    def defer(self, work: Callable[[Tx], object], key: Hashable | None = None) -> None:
        """Have `work` done first in the next write, which saves a commit. It replaces work of the same `key`.

        No later row can then exist without it. It may run in another thread, and more than once, so it must
        not read or change anything outside the transaction.
        """
        self._deferred[object() if key is None else key] = work

    def defer_and_flush_soon(self, work: Callable[[Tx], object]) -> None:
        """Like `defer`, for rows that others wait for: if no write comes at once, one is made for them."""
        self.defer(work)
        self._unstored += 1
        self.flush_soon()

    def flush_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(
            _FLUSH_SECONDS, self._flush_in_background
        )

    async def catch_up(self) -> None:
        """If a flush is scheduled, make it now."""
        if self._timer:
            await self.flush()

    async def flush(self) -> None:
        await self.write(lambda tx: None)

    async def read(self, work: Callable[[Tx], T]) -> T:
        """Make a few look-ups by key. Rows from `defer_and_flush_soon` are stored first, so that they are found."""
        if self._unstored:
            await self.flush()
        return await self.ledger.patiently(work, brief=True, retry_if=self.retries)

    def _flush_in_background(self) -> None:
        self._timer = None
        self._flushing = asyncio.create_task(self._write(lambda tx: None))
        # Nobody awaits this task. Its error is kept in `failure`, and raised by the next write.
        self._flushing.add_done_callback(lambda task: task.cancelled() or task.exception())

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

        async with self._one_write_at_a_time:
            if self.failure:
                raise self.failure
            deferred, self._deferred = self._deferred, {}
            unstored, timer, self._timer = self._unstored, self._timer, None
            if timer:
                timer.cancel()
            await self.ledger.relay.send_text(self.run.id)
            try:
                result = await self.ledger.patiently(fenced, write=True, brief=True, retry_if=self.retries)
            except Exception as error:
                self.failure = error
                raise
            self._unstored -= unstored
            return result

    def retries(self, error: LedgerError) -> bool:
        """Whether a read or write that failed like this is tried again."""
        return self.is_patient() and not isinstance(error, UncertainCommit)
