"""The runner for the Temporal engine. An advance is an activity, which Temporal dispatches, watches and retries."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from sayso.errors import ConfigError, LedgerError
from sayso.ledger import Tx, jobs, outbox
from sayso.ledger.lease import Stopped
from sayso.ledger.postgres import Postgres
from sayso.ledger.signals import QUEUED, Watch
from sayso.runtime.advance import advance
from sayso.runtime.declining import Declines
from sayso.runtime.engine import Engine
from sayso.runtime.heartbeat import Heartbeat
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
        self._prompts: Watch | None = None
        self._serving: asyncio.Task[None] | None = None
        self._unsure = False
        """Something failed, so this runner may hold jobs that Temporal does not know of."""

    async def start(self) -> None:
        """A mistake in the settings is raised. If Temporal is only away, the runner starts and waits for it."""
        with suppress(Unreachable):
            await self._connection.checked()
        if not await self._ledger.read(jobs.is_installed):
            await self._ledger.write(jobs.install)
        self._ledger.hooks.append(jobs.follow_runs)
        name = await self._ledger.write(outbox.ledger_name)
        queues = [jobs.queue_of(self._context.origin, agent) for agent in self._context.agents]
        self._task_queues = {queue: f"{queue}.{name}" for queue in queues}
        self._workers = Workers(self._task_queues.values(), self._activity, self._context.concurrency)
        self._id = await self._ledger.write(jobs.register)
        self._declines = Declines(str(self._id), self._context, self._runners)
        self._serving = asyncio.create_task(self._serve())

    def nudge(self, run_id: str) -> None:
        """There is nothing to do: the relay hears of every queued run."""

    def task(self, run_id: str) -> asyncio.Task[bool] | None:
        return self._tasks.get(run_id)

    async def drain(self) -> None:
        if self._serving:
            await self._serving

    async def _runners(self, queue: str) -> list[str]:
        return await self._ledger.read(partial(jobs.workers, queue=queue))

    def _prompt(self) -> None:
        if self._prompts:
            self._prompts.wake()

    async def _serve(self) -> None:
        # The ledger has to know who is up, to free the outbox entries of a runner that died before it sent them.
        prompt = partial(asyncio.get_running_loop().call_soon_threadsafe, self._prompt)
        presence = Heartbeat(cast(Postgres, self._ledger.database), self._id, list(self._task_queues), prompt)
        presence.start()
        watching = asyncio.create_task(self._watch_temporal())
        relaying = asyncio.create_task(self._relay())
        try:
            await self._context.stopping.wait()
            await self._workers.stop(self._tasks.values())
        finally:
            for task in (watching, relaying):
                task.cancel()
            await asyncio.wait([watching, relaying])
            await asyncio.to_thread(presence.stop)
        with suppress(LedgerError):  # the others will notice that it has gone
            await self._ledger.write(partial(jobs.unregister, worker=self._id))

    async def _relay(self) -> None:
        relay = Relay(self._ledger, self._id, self._task_queues)
        with self._ledger.signals.watch(QUEUED) as self._prompts:
            while not self._context.stopping.is_set():
                try:
                    if self._unsure:
                        self._unsure = False
                        await self._ledger.write(
                            partial(jobs.give_back, worker=self._id, keep=list(self._tasks))
                        )
                    if client := self._client:
                        if await relay.send_new(client):
                            self._prompt()
                        await relay.resend(client, but=self._tasks)
                except (LedgerError, RPCError) as error:
                    logger.warning(
                        "Queued runs could not be sent to Temporal, and will be sent again: %s", error
                    )
                    self._unsure = True
                    await asyncio.sleep(BEAT_SECONDS)
                await self._prompts.take(BEAT_SECONDS)

    async def _watch_temporal(self) -> None:
        away_since = None
        while True:
            try:
                client = await self._connection.checked()
            except (Unreachable, ConfigError) as error:
                self._client = None
                if away_since is None:
                    away_since = time.monotonic()
                    logger.warning("%s", error)
                # Once it is back, Temporal will take these runs for abandoned, as it missed their heartbeats.
                with suppress(LedgerError):
                    await self._ledger.write(partial(outbox.keep, worker=self._id, runs=list(self._tasks)))
            else:
                if away_since is not None:
                    logger.info("Temporal is back after %.0f s.", time.monotonic() - away_since)
                    away_since = None
                if not self._client:
                    self._client = client
                    self._prompt()
                if not self._context.stopping.is_set():
                    self._workers.start(client)
            await asyncio.sleep(BEAT_SECONDS)

    @activity.defn(name=ADVANCE)
    async def _activity(self, run_id: str, job: int) -> None:
        """Whatever this raises is stored by Temporal, so it raises only the fixed words of `_retry`."""
        if earlier := self._tasks.get(run_id):
            await _beat_until_done(earlier)
        if run_id in self._declines:
            raise _retry("This runner cannot run the approved call as it was shown.")
        try:
            await asyncio.wait_for(self._slots.acquire(), SLOT_SECONDS)
        except TimeoutError:
            raise _retry("This runner has no free slot.") from None
        if self._context.stopping.is_set() or run_id in self._tasks:
            self._slots.release()
            raise _retry("This runner is stopping, or has the run already.")
        began = activity.info().started_time.timestamp()
        # A task of its own, because it goes on if Temporal cancels the activity: only the ledger can stop it.
        # And a context of its own, so that tools do not take themselves for part of the activity.
        task = asyncio.create_task(self._advance(run_id, job, began), context=contextvars.Context())
        self._tasks[run_id] = task
        await _beat_until_done(task)
        if not task.result():
            raise _retry("The advance could not be stored. The runner's log has the cause.")

    async def _advance(self, run_id: str, job: int, began: float) -> bool:
        """Returns false if the advance has to be tried again."""

        def holds(tx: Tx) -> Callable[[], object]:
            """An attempt that Temporal has given up, or whose job is over, must not begin an advance."""

            def answer() -> object:
                if not (is_held := asked()):
                    logger.info(
                        "Run %s has passed to another runner, or has ended.", run_id, extra={"run": run_id}
                    )
                return is_held

            asked = outbox.begin(tx, self._id, run_id, job, began)
            return answer

        try:
            with suppress(Stopped):
                await advance(self._context, run_id, self._declines, holds)
        except Exception as error:
            cause = error if isinstance(error, LedgerError) else type(error).__name__
            logger.warning("Run %s goes back to the queue: %s", run_id, cause, extra={"run": run_id})
            self._unsure = True
            return False
        finally:
            del self._tasks[run_id]
            self._slots.release()
        return True


def _retry(reason: str) -> ApplicationError:
    return ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)


async def _beat_until_done(task: asyncio.Task[bool]) -> None:
    """The heartbeats come from the event loop, so a runner whose loop hangs loses its runs."""
    while (await asyncio.wait([task], timeout=BEAT_SECONDS))[1]:
        activity.heartbeat()
