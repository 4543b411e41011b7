"""Sends the ledger's queued runs to Temporal. Sending one twice does no harm, so in doubt it is sent again."""

import asyncio
import time
from collections.abc import Collection
from datetime import timedelta
from functools import partial

from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy

from sayso.ledger import Ledger, outbox
from sayso.ledger.outbox import Entry
from sayso.runtime.temporal.connection import ANSWER_TIME
from sayso.runtime.temporal.workflow import RunWorkflow

BATCH = 32
"""How many runs are sent at once."""
RESEND_SECONDS = 30.0
"""How often runs that have not begun are sent again, in case Temporal has lost them or they were terminated."""

_STEP_TIME = timedelta(seconds=3)
"""How long a runner that dies in the middle of a workflow's step holds that workflow up."""


class Relay:
    """`task_queues` has Temporal's name for each of the ledger's queues that this runner serves."""

    def __init__(self, ledger: Ledger, worker: int, task_queues: dict[str, str]) -> None:
        self._ledger = ledger
        self._worker = worker
        self._task_queues = task_queues
        self._resend_at = time.monotonic() + RESEND_SECONDS
        self._resent_up_to = 0

    async def send_new(self, client: Client) -> bool:
        """Send a batch of the runs that nobody has sent. Returns whether there may be more."""
        take = partial(outbox.take_unsent, worker=self._worker, queues=list(self._task_queues), most=BATCH)
        entries = await self._ledger.write(take, brief=True)
        await asyncio.gather(*(self._send(client, each, signal=True) for each in entries))
        return len(entries) == BATCH

    async def resend(self, client: Client, but: Collection[str]) -> None:
        """When it is time, send the next batch again. With no signal, that adds nothing to an open workflow."""
        if time.monotonic() < self._resend_at:
            return
        page = partial(outbox.held, worker=self._worker, after=self._resent_up_to, most=BATCH)
        entries = await self._ledger.read(page)
        await asyncio.gather(*(self._send_again(client, each) for each in entries if each.run not in but))
        if len(entries) == BATCH:
            self._resent_up_to = entries[-1].job
        else:
            self._resent_up_to, self._resend_at = 0, time.monotonic() + RESEND_SECONDS

    async def _send_again(self, client: Client, entry: Entry) -> None:
        workflow = await self._send(client, entry, signal=False)
        # A ledger that is restored into a new database gets new task queues, and nobody serves the old ones.
        if (await workflow.describe(rpc_timeout=ANSWER_TIME)).task_queue != self._task_queues[entry.queue]:
            await workflow.terminate(reason="Its run has moved to another ledger.", rpc_timeout=ANSWER_TIME)
            await self._send(client, entry, signal=False)

    async def _send(self, client: Client, entry: Entry, *, signal: bool) -> WorkflowHandle[RunWorkflow, None]:
        return await client.start_workflow(
            RunWorkflow.run,
            args=[entry.run, entry.job],
            id=entry.run,
            task_queue=self._task_queues[entry.queue],
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal="queued" if signal else None,
            start_signal_args=[entry.job] if signal else [],
            task_timeout=_STEP_TIME,
            rpc_timeout=ANSWER_TIME,
        )
