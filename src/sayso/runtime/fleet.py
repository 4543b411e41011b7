"""Advances runs from PostgreSQL's queue. Whoever holds a run's job has the run, and nobody else can write for it."""

import asyncio
from functools import partial

from sayso.errors import LedgerError
from sayso.ledger import jobs
from sayso.ledger.jobs import Job
from sayso.runtime.membership import Member, Outage, open_queue
from sayso.runtime.runner import RunnerContext

POLL_SECONDS = 1.0
"""How often to look at the queue unprompted, and how long to wait after a failure."""
BATCH = 8
"""Jobs to a transaction. With more, one runner would take all of a burst."""


class FleetRunner:
    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        self._dispatcher: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._fetched: dict[str, Job] = {}
        self._wanted: set[str] = set()
        """The runs to fetch by their ids, in a process that advances only its own."""

    async def start(self) -> None:
        await open_queue(self._context.ledger)
        if self._context.reach != "none" and self._context.agents:
            self._member = await Member.join(self._context)
            self._dispatcher = asyncio.create_task(self._dispatch())

    def nudge(self, run_id: str) -> None:
        if self._context.reach == "own" and self._dispatcher and run_id not in self._member.declines:
            self._wanted.add(run_id)
            self._member.prompt()

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        return self._tasks.get(run_id)

    async def drain(self) -> None:
        if self._dispatcher:
            self._member.prompt()
            await self._dispatcher

    async def _dispatch(self) -> None:
        outage = Outage("The ledger")
        async with self._member.present() as prompts:
            while not self._context.stopping.is_set():
                try:
                    await self._member.give_back_idle_jobs(busy=self._tasks)
                    await self._fill_slots()
                except LedgerError as error:
                    self._member.may_hold_idle_jobs = True
                    outage.note(error)
                else:
                    outage.end()
                await prompts.take(POLL_SECONDS)
            await asyncio.gather(*self._tasks.values())

    async def _fill_slots(self) -> None:
        context, member, write = self._context, self._member, partial(self._context.ledger.write, brief=True)
        while (room := min(context.concurrency - len(self._tasks), BATCH)) and not context.stopping.is_set():
            if context.reach == "all":
                fetch = partial(jobs.fetch, worker=member.id, queues=member.queues, most=room)
                taken = await write(partial(fetch, but=member.declines.runs()))
                self._begin(taken)
                if len(taken) < room:
                    return
            elif self._wanted:
                run_id = self._wanted.pop()
                try:
                    self._begin(await write(partial(jobs.fetch_run, worker=member.id, run=run_id)))
                except LedgerError:
                    self._wanted.add(run_id)  # nothing else would ask for it again
                    raise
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
                outcome = await self._member.advance(run_id, partial(jobs.holds, job=job))
                if outcome == "unstored":
                    await asyncio.sleep(POLL_SECONDS)
                    self._member.may_hold_idle_jobs = True
                if outcome in ("queued", "unstored"):
                    self.nudge(run_id)
        finally:
            if len(self._tasks) >= self._context.concurrency:
                self._member.prompt()
            del self._tasks[run_id]
