"""The runner for a SQLite ledger. A run is advanced by whichever process has its agent and gets its lock."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sayso.errors import LedgerError
from sayso.ledger import Tx, runs
from sayso.ledger.jobs import queue_of
from sayso.ledger.signals import QUEUED, EventSignal
from sayso.ledger.transaction import new_id
from sayso.runtime.advance import advance
from sayso.runtime.declining import Declines
from sayso.runtime.hangs import watching_for_hangs
from sayso.runtime.locks import RunLocks
from sayso.runtime.runner import RunnerContext

logger = logging.getLogger("sayso")

SWEEP_SECONDS = 1.0
"""How often to look for runs that a dead process has left."""


class LocalRunner:
    def __init__(self, context: RunnerContext, ledger_file: Path) -> None:
        self._context = context
        self._locks = RunLocks(ledger_file)
        self._slots = asyncio.Semaphore(context.concurrency)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._nudged: set[str] = set()
        self._poller: asyncio.Task[None] | None = None
        self._name = new_id()
        self._presence = ExitStack()
        self._declines = Declines(self._name, context, lambda it: asyncio.to_thread(self._locks.runners, it))

    async def start(self) -> None:
        if self._context.reach != "none" and self._context.agents:
            self._presence.enter_context(watching_for_hangs(self._locks.suspend))
        if self._context.reach == "all" and self._context.agents:
            for agent in self._context.agents:
                queue = queue_of(self._context.origin, agent)
                self._presence.enter_context(self._locks.present(queue, self._name))
            await self._take_active_runs()
            self._poller = asyncio.create_task(self._poll())

    def nudge(self, run_id: str) -> None:
        if self._context.reach == "none" or self._context.stopping.is_set() or run_id in self._declines:
            return
        self._nudged.add(run_id)
        if run_id not in self._tasks:
            self._tasks[run_id] = asyncio.create_task(self._advance_while_queued(run_id))
            self._tasks[run_id].add_done_callback(partial(_log_failure, run_id))

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        return self._tasks.get(run_id)

    async def drain(self) -> None:
        self._presence.close()
        if self._poller:
            self._poller.cancel()
        await asyncio.gather(*filter(None, [self._poller]), *self._tasks.values(), return_exceptions=True)

    async def _advance_while_queued(self, run_id: str) -> None:
        context = self._context
        try:
            async with self._slots:
                while (
                    run_id in self._nudged and run_id not in self._declines and not context.stopping.is_set()
                ):
                    self._nudged.discard(run_id)
                    with self._locks.hold(run_id) as held:
                        if not held:
                            return
                        await advance(context, run_id, self._declines, _holds)
                    # Whoever decided while the lock was held could not take it, and relies on this check.
                    status = await context.ledger.look_up(partial(runs.status, id=run_id))
                    if status == "queued":
                        self._nudged.add(run_id)
                    elif status in ("done", "aborted"):
                        self._locks.discard(run_id)
        finally:
            self._nudged.discard(run_id)
            del self._tasks[run_id]

    async def _take_active_runs(self) -> None:
        context = self._context
        for run_id in await context.ledger.read(
            lambda tx: runs.active(tx, context.origin, list(context.agents))
        ):
            if run_id not in self._tasks:
                self.nudge(run_id)

    async def _poll(self) -> None:
        def is_unattended(change: EventSignal) -> bool:
            return change.heard and change.run not in self._tasks

        with self._context.ledger.signals.watch(QUEUED, is_unattended) as queued:
            while True:
                await queued.take(SWEEP_SECONDS)
                try:
                    await self._take_active_runs()
                except LedgerError as error:
                    logger.warning("%s", error)


def _holds(tx: Tx) -> Callable[[], bool]:
    """A file's lock needs no check. If this runner hung and let go of it, the run's epoch fences it off."""
    return lambda: True


def _log_failure(run_id: str, task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("Run %s could not be advanced: %s", run_id, error)
