"""What every runner on PostgreSQL does, whichever engine hands it its runs.

It joins the ledger's list of workers, shows that it is alive, advances the runs whose jobs it holds, and gives
those jobs back when it fails or leaves.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Literal, Self, cast

from sayso.errors import LedgerError
from sayso.ledger import Ledger, Tx, jobs
from sayso.ledger.lease import LockCheck, Stopped
from sayso.ledger.postgres import Postgres
from sayso.ledger.signals import QUEUED, Watch
from sayso.records import RunStatus
from sayso.runtime.advance import advance
from sayso.runtime.declining import Declines
from sayso.runtime.heartbeat import Heartbeat
from sayso.runtime.runner import RunnerContext

logger = logging.getLogger("sayso")


async def open_queue(ledger: Ledger) -> None:
    """Make sure that the queue exists, and have this process keep it in step with the runs that it changes."""
    if not await ledger.read(jobs.is_installed):
        await ledger.write(jobs.install)
    ledger.hooks.append(jobs.follow_runs)


class Member:
    """One runner, as the ledger and the other runners know it."""

    def __init__(self, context: RunnerContext, id: int) -> None:
        self._context = context
        self._ledger = context.ledger
        self.id = id
        self.queues = [jobs.queue_of(context.origin, agent) for agent in context.agents]
        self.declines = Declines(str(id), context, self._runners)
        self.may_hold_idle_jobs = False
        """Set this after a failure, which may have left this runner with jobs that nothing is working on."""
        self._prompts: Watch | None = None

    @classmethod
    async def join(cls, context: RunnerContext) -> Self:
        return cls(context, await context.ledger.write(jobs.register))

    @asynccontextmanager
    async def present(self) -> AsyncIterator[Watch]:
        """Send heartbeats during the block, and leave after it. The watch wakes when there may be new jobs."""
        served = self.queues if self._context.reach == "all" else []
        prompt = partial(asyncio.get_running_loop().call_soon_threadsafe, self.prompt)
        heartbeat = Heartbeat(cast(Postgres, self._ledger.database), self.id, served, prompt)
        heartbeat.start()
        try:
            with self._ledger.signals.watch(QUEUED, lambda _: bool(served)) as self._prompts:
                yield self._prompts
        finally:
            await asyncio.to_thread(heartbeat.stop)
        with suppress(LedgerError):  # the others will miss the heartbeat
            await self._ledger.write(partial(jobs.unregister, worker=self.id))

    def prompt(self) -> None:
        if self._prompts:
            self._prompts.wake()

    async def give_back_idle_jobs(self, busy: Collection[str]) -> None:
        """After a failure, return every job to the queue except those of the `busy` runs."""
        if self.may_hold_idle_jobs:
            self.may_hold_idle_jobs = False
            await self._ledger.write(partial(jobs.give_back, worker=self.id, keep=list(busy)), brief=True)

    async def advance(self, run_id: str, holds_job: LockCheck) -> RunStatus | Literal["unstored"] | None:
        """Advance a run, unless its job has passed to another runner. If "unstored", it has to be tried again."""

        def holds(tx: Tx) -> Callable[[], object]:
            def answer() -> object:
                if not (is_held := asked()):
                    logger.info("Run %s has passed to another runner, or has ended.", run_id, extra=about)
                return is_held

            asked = holds_job(tx)
            return answer

        about = {"run": run_id}
        try:
            return await advance(self._context, run_id, self.declines, holds)
        except Stopped:
            return None
        except Exception as error:
            # The text of an unexpected error could hold a call's arguments.
            cause = error if isinstance(error, LedgerError) else type(error).__name__
            logger.warning("Run %s goes back to the queue: %s", run_id, cause, extra=about)
            return "unstored"

    async def _runners(self, queue: str) -> list[str]:
        return await self._ledger.read(partial(jobs.workers, queue=queue))


class Outage:
    """Logs once when a service fails, and once when it is back."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._since: float | None = None

    def note(self, error: Exception) -> None:
        if self._since is None:
            self._since = time.monotonic()
            logger.warning("%s", error)

    def end(self) -> None:
        if self._since is not None:
            logger.info("%s is back after %.0f s.", self._service, time.monotonic() - self._since)
            self._since = None
