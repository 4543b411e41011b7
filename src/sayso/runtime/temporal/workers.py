"""Temporal's workers in a runner: one for each task queue, since a worker polls only one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import CustomSlotSupplier, PollerBehaviorAutoscaling, SlotPermit, Worker, WorkerTuner

from sayso.runtime.temporal.connection import ANSWER_TIME
from sayso.runtime.temporal.workflow import RunWorkflow

logger = logging.getLogger("sayso")

_WORKFLOW_SLOTS = 16
# Temporal goes on answering the open polls of a frozen runner, and each task that it sends there has to time out.
_POLLS = PollerBehaviorAutoscaling(minimum=1, initial=1, maximum=8)


class Workers:
    def __init__(
        self, task_queues: Iterable[str], activity: Callable[[str, int], Awaitable[None]], concurrency: int
    ) -> None:
        self._task_queues = list(task_queues)
        self._activity = activity
        self._concurrency = concurrency
        self._running: dict[str, tuple[Worker, asyncio.Task[None]]] = {}

    def start(self, client: Client) -> None:
        """Start those that are not running. A worker gives up if Temporal refuses it for long."""
        for queue in self._task_queues:
            if queue not in self._running or self._running[queue][1].done():
                worker = self._worker(client, queue)
                self._running[queue] = worker, asyncio.create_task(_run(worker))

    async def stop(self, advances: Iterable[asyncio.Task[bool]]) -> None:
        """Take no more work, and wait for the advances. Temporal may be away, so it is not waited for long."""
        stops = [asyncio.create_task(worker.shutdown()) for worker, _ in self._running.values()]
        await asyncio.gather(*advances)
        if stops:
            await asyncio.wait(stops, timeout=ANSWER_TIME.total_seconds())

    def _worker(self, client: Client, queue: str) -> Worker:
        tuner = WorkerTuner.create_composite(
            workflow_supplier=_Slots(_WORKFLOW_SLOTS),
            activity_supplier=_Slots(self._concurrency),
            local_activity_supplier=_Slots(0),
            nexus_supplier=_Slots(0),
        )
        return Worker(
            client,
            task_queue=queue,
            workflows=[RunWorkflow],
            activities=[self._activity],
            tuner=tuner,
            workflow_task_poller_behavior=_POLLS,
            activity_task_poller_behavior=_POLLS,
            max_cached_workflows=0,  # so that no workflow waits for the runner that had it before
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(days=1),  # an advance has a limit of its own for that
        )


class _Slots(CustomSlotSupplier):
    """Slots that the event loop hands out. With the SDK's own, a runner whose loop hangs goes on taking tasks."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: object) -> SlotPermit:
        await self._free.acquire()
        return SlotPermit()

    def try_reserve_slot(self, ctx: object) -> None:
        return None

    def mark_slot_used(self, ctx: object) -> None:
        pass

    def release_slot(self, ctx: object) -> None:
        """The SDK calls this from its own threads, even after the loop has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._free.release)


async def _run(worker: Worker) -> None:
    try:
        await worker.run()
    except Exception as error:
        logger.warning("Temporal's worker has stopped, and will be started again: %s", error)
