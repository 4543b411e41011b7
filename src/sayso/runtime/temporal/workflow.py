"""The workflow of a run. It has the run's id, and is open only while the run is queued or running.

Workflows that are open during an upgrade are replayed by the new code, so keep the names, the arguments and the
order of the steps.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE = "sayso.advance"
SILENT_SECONDS = 10.0
"""After this long without a heartbeat, Temporal gives the run to another runner."""
ADVANCES = 25
"""After so many advances, the workflow goes on under a new history."""

_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))
_NO_LIMIT = timedelta(days=3_650)  # Temporal insists on a limit, but only the policy may time a tool


@workflow.defn(name="sayso.run", sandboxed=False)
class RunWorkflow:
    """Advances the run, one attempt at a time, until it has not been queued again meanwhile."""

    @workflow.init
    def __init__(self, run: str, job: int) -> None:
        self._job = job
        self._is_queued = True

    @workflow.signal
    def queued(self, job: int) -> None:
        self._job = max(self._job, job)
        self._is_queued = True

    @workflow.run
    async def run(self, run: str, job: int) -> None:
        for _ in range(ADVANCES):
            self._is_queued = False
            await workflow.execute_activity(
                ADVANCE,
                args=[run, self._job],
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=timedelta(seconds=SILENT_SECONDS),
                retry_policy=_RETRIES,
            )
            if not self._is_queued:
                return
        workflow.continue_as_new(args=[run, self._job])
