"""While a deploy rolls, a runner declines an approved call that it cannot run as it was shown.

The run goes back to the queue for the other runners. Each decline is on record, so the last runner to be
offered the call knows that nobody else can run it. That one ends the call, or asks about it again.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime

from sqlalchemy import select

from sayso.ledger import Tx, pauses, tables
from sayso.ledger.calls import CallRow
from sayso.ledger.jobs import queue_of
from sayso.ledger.lease import Lease
from sayso.records import Pause
from sayso.runtime.runner import RunnerContext
from sayso.runtime.starting import tools_and_workers

logger = logging.getLogger("sayso")

RESTART_SECONDS = 30.0
"""How long a call waits for the code that proposed it to come back, if no runner that is up can run it."""
RETRY_SECONDS = 1.0, 15.0
"""The least and the most time for which a runner leaves a run alone after declining it."""

ListRunners = Callable[[str], Awaitable[Collection[str]]]
"""Gives the names of the live runners that serve a queue."""


class Declines:
    """One runner's part in this. `name` is what `list_runners` calls it."""

    def __init__(self, name: str, context: RunnerContext, list_runners: ListRunners) -> None:
        self._name = name
        self._list_runners = list_runners
        self._started_at = datetime.now(UTC)
        self._tools = [tool for agent in context.agents.values() for tool in tools_and_workers(agent.info)]
        self._retry_at: dict[str, float] = {}

    def __contains__(self, run: str) -> bool:
        """Whether this runner has to leave the run alone for now."""
        return self._retry_at.get(run, 0) > time.monotonic()

    def runs(self) -> list[str]:
        return [run for run in self._retry_at if run in self]

    async def decline(self, lease: Lease, call: CallRow) -> bool:
        """Decline the call and return true, unless there is no other runner left to wait for."""
        question = call.pause or call.id
        pause, earlier = await lease.read(
            lambda tx: (pauses.latest(tx, call), _declined(tx, call.run, question))
        )
        waited = (datetime.now(UTC) - min(earlier.values())).total_seconds() if earlier else 0
        queue = queue_of(lease.run.origin, lease.run.agent)
        untried = set(await self._list_runners(queue)) - {self._name, *earlier}
        if not untried and not (waited < RESTART_SECONDS and self._is_from_other_code(call, pause)):
            return False
        if self._name not in earlier:
            subject = f"{question} {self._name}"
            await lease.write(lambda tx: tx.emit(call.run, call.thread, "run", subject, "running"))
        least, most = RETRY_SECONDS
        self._retry_at = {run: self._retry_at[run] for run in self.runs()}
        self._retry_at[call.run] = time.monotonic() + min(max(waited / 4, least), most)
        logger.warning(
            "Run %s waits for another runner, because this one cannot run call %s as it was shown.",
            call.run,
            call.id,
            extra={"run": call.run},
        )
        return True

    def _is_from_other_code(self, call: CallRow, pause: Pause | None) -> bool:
        """Whether a process with other tools proposed the call while this runner was already up."""
        if (pause or call).created_at < self._started_at or call.kind not in ("tool", "worker"):
            return False
        schemas = [tool.schema for tool in self._tools if tool.name == call.name]
        return pause.schema not in schemas if pause and call.kind == "tool" else not schemas


def _declined(tx: Tx, run: str, question: str) -> dict[str, datetime]:
    """Which runners have declined this pause or call, and when. Each left a run event that names both."""
    events = tables.events.c
    where = events.run == run, events.type == "run", events.subject.startswith(f"{question} ")
    rows = tx.execute(select(events.subject, events.at).where(*where))
    return {subject.partition(" ")[2]: at for subject, at in rows}
