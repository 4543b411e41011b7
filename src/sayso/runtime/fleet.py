"""Advances runs from PostgreSQL's queue. Whoever holds a run's job has the run, and nobody else can write for it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from sayso.errors import LedgerError
from sayso.ledger import Tx, jobs
from sayso.ledger.jobs import Job
from sayso.ledger.lease import Stopped
from sayso.ledger.postgres import Postgres
from sayso.ledger.signals import QUEUED, Watch
from sayso.runtime.advance import advance
from sayso.runtime.declining import Declines
from sayso.runtime.heartbeat import Heartbeat
from sayso.runtime.runner import RunnerContext

logger = logging.getLogger("sayso")

POLL_SECONDS = 1.0
"""How often to look at the queue unprompted, and how long to wait after a failure."""
BATCH = 8
"""Jobs to a transaction. With more, one runner would take all of a burst."""


class FleetRunner:
    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        self._ledger = context.ledger
        self._queues = [jobs.queue_of(context.origin, agent) for agent in context.agents]
        self._worker = 0
        self._prompts: Watch | None = None
        self._dispatcher: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._fetched: dict[str, Job] = {}
        self._wanted: set[str] = set()
        self._unsure = False
        """Something failed, so this worker may hold jobs that none of its tasks is working on."""

    async def start(self) -> None:
        if not await self._ledger.read(jobs.is_installed):
            await self._ledger.write(jobs.install)
        self._ledger.hooks.append(jobs.follow_runs)
        if self._context.reach != "none" and self._queues:
            self._worker = await self._ledger.write(jobs.register)
            self._declines = Declines(str(self._worker), self._context, self._runners)
            self._dispatcher = asyncio.create_task(self._serve())

    def nudge(self, run_id: str) -> None:
        if self._context.reach == "own" and self._dispatcher and run_id not in self._declines:
            self._wanted.add(run_id)
            self._prompt()

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        return self._tasks.get(run_id)

    async def drain(self) -> None:
        if self._dispatcher:
            self._prompt()
            await self._dispatcher

    async def _runners(self, queue: str) -> list[str]:
        return await self._ledger.read(partial(jobs.workers, queue=queue))

    def _prompt(self) -> None:
        if self._prompts:
            self._prompts.wake()

    async def _serve(self) -> None:
        prompt = partial(asyncio.get_running_loop().call_soon_threadsafe, self._prompt)
        served = self._queues if self._context.reach == "all" else []
        heartbeat = Heartbeat(cast(Postgres, self._ledger.database), self._worker, served, prompt)
        heartbeat.start()
        try:
            with self._ledger.signals.watch(QUEUED, lambda _: bool(served)) as self._prompts:
                await self._dispatch(self._prompts)
            await asyncio.gather(*self._tasks.values())
        finally:
            await asyncio.to_thread(heartbeat.stop)
        with suppress(LedgerError):  # the others will miss the heartbeat
            await self._ledger.write(partial(jobs.unregister, worker=self._worker))

    async def _dispatch(self, prompts: Watch) -> None:
        failing_since = None
        while not self._context.stopping.is_set():
            try:
                await self._fill()
            except LedgerError as error:
                self._unsure = True
                if failing_since is None:
                    failing_since = time.monotonic()
                    logger.warning("%s", error)
            else:
                if failing_since is not None:
                    logger.info("The ledger is back after %.0f s.", time.monotonic() - failing_since)
                    failing_since = None
            await prompts.take(POLL_SECONDS)

    async def _fill(self) -> None:
        context, write = self._context, partial(self._ledger.write, brief=True)
        if self._unsure:
            self._unsure = False
            await write(partial(jobs.give_back, worker=self._worker, keep=list(self._tasks)))
        while (room := min(context.concurrency - len(self._tasks), BATCH)) and not context.stopping.is_set():
            if context.reach == "all":
                fetch = partial(jobs.fetch, worker=self._worker, queues=self._queues, most=room)
                taken = await write(partial(fetch, but=self._declines.runs()))
                self._begin(taken)
                if len(taken) < room:
                    return
            elif self._wanted:
                self._begin(await write(partial(jobs.fetch_run, worker=self._worker, run=self._wanted.pop())))
            else:
                return

    def _begin(self, taken: list[Job]) -> None:
        for job in taken:
            self._fetched[job.run] = job
            if job.run not in self._tasks:
                self._tasks[job.run] = asyncio.create_task(self._drive(job.run))

    async def _drive(self, run_id: str) -> None:
        """A job can come back to this runner while it is still on the run. It then waits for that advance."""
        try:
            while (job := self._fetched.pop(run_id, None)) and not self._context.stopping.is_set():
                await self._advance(job)
        finally:
            if len(self._tasks) >= self._context.concurrency:
                self._prompt()
            del self._tasks[run_id]

    async def _advance(self, job: Job) -> None:
        run_id = job.run
        try:
            if await advance(self._context, run_id, self._declines, partial(_holds, job=job)) == "queued":
                self.nudge(run_id)
        except Stopped:
            pass  # `_holds` has logged it
        except Exception as error:
            cause = error if isinstance(error, LedgerError) else type(error).__name__
            logger.warning("Run %s goes back to the queue: %s", run_id, cause, extra={"run": run_id})
            await asyncio.sleep(POLL_SECONDS)
            self._unsure = True
            self.nudge(run_id)


def _holds(tx: Tx, job: Job) -> Callable[[], object]:
    """A runner that froze between fetching a job and beginning its advance must not begin it late."""

    def answer() -> object:
        if not (is_held := asked()):
            logger.info("Run %s has passed to another runner, or has ended.", job.run, extra={"run": job.run})
        return is_held

    asked = jobs.holds(tx, job)
    return answer
