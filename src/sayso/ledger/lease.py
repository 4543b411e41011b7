"""A `Lease` makes the writes of one advance, and refuses them once the run was aborted or taken over."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import bindparam, select

from sayso.errors import LedgerError
from sayso.ledger import runs, statuses, tables, threads
from sayso.ledger.ledger import Ledger, UncertainCommit
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import Tx
from sayso.tracing.spans import NotAFailure

T = TypeVar("T")
LockCheck = Callable[[Tx], Callable[[], object]]
"""Asks the ledger whether a runner still has a run's lock, without waiting. Call what it returns for the answer."""

_FLUSH_SECONDS = 0.1
_runs = tables.runs.c
_FENCE = (
    select(_runs.epoch, _runs.status, _runs.again, _runs.usage, tables.threads.c.usage.label("thread_usage"))
    .join_from(tables.runs, tables.threads, tables.threads.c.id == _runs.thread)
    .where(_runs.id == bindparam("id"))
)


class Stopped(NotAFailure):
    """This advance is over: the run was aborted or taken over, or the process is shutting down."""


class Lease:
    """Each write first checks, in its own transaction, that the run is still this advance's to write."""

    def __init__(self, ledger: Ledger, run: RunRow, thread: ThreadRow) -> None:
        self.ledger = ledger
        self.run = run
        self.thread = thread
        """`run` and `thread` are as they were when the advance began."""
        self.again = False
        """Whether, as of the latest write, a decision has come that this advance may not have seen."""
        self.stored_usage: tuple[object, object] = run.usage, thread.usage
        """The usage of the run and of its thread, as the latest `check` found them."""
        self._still_queued: tuple[RunRow, LockCheck] | None = None
        """Set until the first write marks a queued run as running: its stored row, and the check of its lock."""
        self.failure: Exception | None = None
        """What made a write fail. Deferred work was lost with it, so nothing may be written on top."""
        self.is_patient: Callable[[], bool] = lambda: False
        """Whether to wait out a failing ledger, rather than lose the deferred work and leave the run as it is."""
        self._deferred: dict[Hashable, Callable[[Tx], object]] = {}
        self._one_write_at_a_time = asyncio.Lock()
        self._awaited_rows = 0
        """How many pieces of work from `defer_and_flush_soon` are not stored yet."""
        self._open_reads = 0
        self._flush_timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Task[None] | None = None

    @classmethod
    async def take(cls, ledger: Ledger, run_id: str, holds: LockCheck | None = None) -> "Lease | None":
        """Begin an advance, if the run is queued or was left running. The caller has taken the run's lock.

        If it also says how to check that it still `holds` that lock, a queued run is only read here. It is marked
        as running by the advance's first write, which saves a commit.
        """

        def look(tx: Tx) -> tuple[RunRow, ThreadRow | None]:
            tx.prefetch(tables.runs, run_id)
            thread = threads.of_run(tx, run_id)
            return runs.get(tx, run_id), thread

        def begin(tx: Tx) -> "Lease | None":
            run = runs.lock(tx, run_id)
            if run.status not in statuses.ACTIVE:
                return None
            if holds and not holds(tx)():
                raise Stopped
            run = runs.move(tx, run, "running", epoch=run.epoch + 1, again=False)
            return cls(ledger, run, threads.get(tx, run.thread))

        if holds:
            run, thread = await ledger.look_up(look)
            if run.status not in statuses.ACTIVE:
                return None
            # An earlier advance has to be fenced off at once, and `again` has to be cleared before any reading.
            if run.status == "queued" and not run.again and thread:
                lease = cls(
                    ledger, run.model_copy(update={"status": "running", "epoch": run.epoch + 1}), thread
                )
                lease._still_queued = run, holds
                lease.flush_soon()
                return lease
        return await ledger.write(begin, brief=True)

    def check(self, tx: Tx, call: str | None = None) -> None:
        """Lock the thread, and raise `Stopped` unless the run is still this advance's. `call` is prefetched."""
        expected, holds = self._still_queued or (self.run, None)
        tx.lock(self.run.thread)
        is_held = holds(tx) if holds else lambda: True
        if call:
            tx.prefetch(tables.calls, call)
        now = tx.one(tables.runs, _FENCE, self.run.id)
        if not is_held() or (now["epoch"], now["status"]) != (expected.epoch, expected.status):
            raise Stopped
        self.again, self.stored_usage = now["again"], (now["usage"], now["thread_usage"])
        if self._still_queued:
            runs.move(tx, expected, "running", epoch=self.run.epoch)

    def defer(self, work: Callable[[Tx], object], key: Hashable | None = None) -> None:
        """Have `work` done first in the next write, which saves a commit. It replaces work of the same `key`.

        No later row can then exist without it. It may run in another thread, and more than once, so it must
        not read or change anything outside the transaction.
        """
        self._deferred[object() if key is None else key] = work

    def defer_and_flush_soon(self, work: Callable[[Tx], object]) -> None:
        """Like `defer`, for rows that others wait for: if no write comes at once, one is made for them."""
        self.defer(work)
        self._awaited_rows += 1
        self.flush_soon()

    def flush_soon(self) -> None:
        self._flush_timer = self._flush_timer or asyncio.get_running_loop().call_later(
            _FLUSH_SECONDS, self._flush_in_background
        )

    async def catch_up(self) -> None:
        """If a flush is scheduled, make it now."""
        if self._flush_timer:
            await self.flush()

    async def flush(self) -> None:
        await self.write(lambda tx: None)

    async def read(self, work: Callable[[Tx], T]) -> T:
        """Make a few look-ups by key. Rows from `defer_and_flush_soon` are stored first, so that they are found.

        Only the statements that travel together see one snapshot.
        """
        if self._awaited_rows:
            await self.flush()
        with self.reading():
            return await self.ledger.patiently(work, look_up=True, retry_if=self.retries)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Put off a scheduled flush while the advance waits for the ledger, since its next write is then near.

        Otherwise a busy process, whose reads are slow, would make more commits than an idle one.
        """
        self._open_reads += 1
        try:
            yield
        finally:
            self._open_reads -= 1

    def _flush_in_background(self) -> None:
        self._flush_timer = None
        if self._open_reads:
            self.flush_soon()
            return
        self._flushing = asyncio.create_task(self._write(lambda tx: None))
        # Nobody awaits this task. Its error is kept in `failure`, and raised by the next write.
        self._flushing.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def write(self, work: Callable[[Tx], T], call: str | None = None) -> T:
        """If `work` begins by reading a `call`, naming it here saves a round trip."""
        # Cancelled halfway, a write would leave nobody knowing whether the deferred work is stored.
        return await asyncio.shield(self._write(work, call))

    async def _write(self, work: Callable[[Tx], T], call: str | None = None) -> T:
        def fenced(tx: Tx) -> T:
            self.check(tx, call)
            for each in deferred.values():
                each(tx)
            return work(tx)

        async with self._one_write_at_a_time:
            if self.failure:
                raise self.failure
            deferred, self._deferred = self._deferred, {}
            awaited, timer, self._flush_timer = self._awaited_rows, self._flush_timer, None
            if timer:
                timer.cancel()
            await self.ledger.relay.send_text(self.run.id)
            try:
                result = await self.ledger.patiently(fenced, write=True, brief=True, retry_if=self.retries)
            except Exception as error:
                self.failure = error
                raise
            self._awaited_rows -= awaited
            self._still_queued = None
            return result

    def retries(self, error: LedgerError) -> bool:
        """Whether a read or write that failed like this is tried again."""
        return self.is_patient() and not isinstance(error, UncertainCommit)
