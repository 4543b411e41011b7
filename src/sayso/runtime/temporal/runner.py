"""The runner for the Temporal engine. An advance is an activity, which Temporal dispatches, watches and retries."""

import asyncio
import contextvars
import logging
from contextlib import suppress
from functools import partial

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from sayso.errors import ConfigError, LedgerError
from sayso.ledger import outbox
from sayso.ledger.signals import Watch
from sayso.runtime.engine import Engine
from sayso.runtime.membership import Member, Outage, open_queue
from sayso.runtime.runner import RunnerContext
from sayso.runtime.temporal.connection import Connection, Unreachable
from sayso.runtime.temporal.relay import Relay
from sayso.runtime.temporal.workers import Workers
from sayso.runtime.temporal.workflow import ADVANCE

logger = logging.getLogger("sayso")

BEAT_SECONDS = 1.0
"""How often to send an activity's heartbeat, to check that Temporal answers, and to look at the outbox unprompted."""
SLOT_SECONDS = 2.0
"""How long an activity waits for a slot that another agent's runs fill, before it is left to other runners."""


class TemporalRunner:
    def __init__(self, context: RunnerContext, engine: Engine) -> None:
        self._context = context
        self._ledger = context.ledger
        self._connection = Connection(engine)
        self._slots = asyncio.Semaphore(context.concurrency)
        self._tasks: dict[str, asyncio.Task[bool]] = {}
        self._client: Client | None = None
        """It is `None` while Temporal does not answer."""
        self._serving: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """A mistake in the settings is raised. If Temporal is only away, the runner starts and waits for it."""
        with suppress(Unreachable):
            await self._connection.checked()
        await open_queue(self._ledger)
        name = await self._ledger.write(outbox.ledger_name)
        self._member = await Member.join(self._context)
        task_queues = {queue: f"{queue}.{name}" for queue in self._member.queues}
        self._relay = Relay(self._ledger, self._member.id, task_queues)
        self._workers = Workers(task_queues.values(), self._activity, self._context.concurrency)
        self._serving = asyncio.create_task(self._serve())
        logger.info("This runner takes its runs from %s.", self._connection.name)

    def nudge(self, run_id: str) -> None:
        """There is nothing to do: the relay hears of every queued run."""

    def task(self, run_id: str) -> asyncio.Task[bool] | None:
        return self._tasks.get(run_id)

    async def drain(self) -> None:
        if self._serving:
            await self._serving

    async def _serve(self) -> None:
        # The ledger has to know who is up, to free the outbox entries of a runner that died before it sent them.
        async with self._member.present() as prompts:
            duties = [asyncio.create_task(it) for it in (self._watch_temporal(), self._send_runs(prompts))]
            try:
                await self._context.stopping.wait()
                await self._workers.stop(self._tasks.values())
            finally:
                for task in duties:
                    task.cancel()
                await asyncio.wait(duties)

    async def _send_runs(self, prompts: Watch) -> None:
        while not self._context.stopping.is_set():
            try:
                await self._member.give_back_idle_jobs(busy=self._tasks)
                if client := self._client:
                    if await self._relay.send_new(client):
                        prompts.wake()
                    await self._relay.resend(client, but=self._tasks)
            except Exception as error:  # if this loop ended, runs would stay queued with nothing logged
                logger.warning("Queued runs could not be sent to Temporal, and will be sent again: %s", error)
                self._member.may_hold_idle_jobs = True
                await asyncio.sleep(BEAT_SECONDS)
            await prompts.take(BEAT_SECONDS)

    async def _watch_temporal(self) -> None:
        outage = Outage("Temporal")
        while True:
            try:
                client = await self._connection.checked()
            except (Unreachable, ConfigError) as error:
                self._client = None
                outage.note(error)
                # Once it is back, Temporal will take these runs for abandoned, as it missed their heartbeats.
                if runs := list(self._tasks):
                    with suppress(LedgerError):
                        await self._ledger.write(partial(outbox.keep, worker=self._member.id, runs=runs))
            else:
                outage.end()
                if not self._client:
                    self._client = client
                    self._member.prompt()
                if not self._context.stopping.is_set():
                    self._workers.start(client)
            await asyncio.sleep(BEAT_SECONDS)

    @activity.defn(name=ADVANCE)
    async def _activity(self, run_id: str, job: int) -> None:
        """Whatever this raises is stored by Temporal, so it raises only the fixed words of `_retry`."""
        if earlier := self._tasks.get(run_id):
            await _beat_until_done(earlier)
        if run_id in self._member.declines:
            raise _retry("This runner cannot run the approved call as it was shown.")
        try:
            await asyncio.wait_for(self._slots.acquire(), SLOT_SECONDS)
        except TimeoutError:
            raise _retry("This runner has no free slot.") from None
        if self._context.stopping.is_set() or run_id in self._tasks:
            self._slots.release()
            raise _retry("This runner is stopping, or has the run already.")
        began = activity.info().started_time.timestamp()
        # The advance has a task of its own, so that it goes on if Temporal cancels the activity. It also has a
        # context of its own, so that tools do not take themselves for part of the activity.
        task = asyncio.create_task(self._advance(run_id, job, began), context=contextvars.Context())
        self._tasks[run_id] = task
        await _beat_until_done(task)
        if not task.result():
            raise _retry("The advance could not be stored. The runner's log has the cause.")

    async def _advance(self, run_id: str, job: int, began: float) -> bool:
        """Returns false if the advance has to be tried again."""
        take_job = partial(outbox.begin, worker=self._member.id, run=run_id, job=job, began=began)
        try:
            is_stored = await self._member.advance(run_id, take_job) != "unstored"
        finally:
            del self._tasks[run_id]
            self._slots.release()
        if not is_stored:
            self._member.may_hold_idle_jobs = True
        return is_stored


def _retry(reason: str) -> ApplicationError:
    return ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)


async def _beat_until_done(task: asyncio.Task[bool]) -> None:
    """The heartbeats come from the event loop, so a runner whose loop hangs loses its runs."""
    while (await asyncio.wait([task], timeout=BEAT_SECONDS))[1]:
        activity.heartbeat()
