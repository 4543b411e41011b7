"""The one operation by which a run moves: continue it until it pauses or ends."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from sayso.errors import LedgerError, SaysoError, quoted
from sayso.gate import endings
from sayso.gate.gate import RunGate
from sayso.gate.proposals import Paused
from sayso.ledger import Ledger, Tx, calls, pauses, runs
from sayso.ledger.lease import Lease, Stopped
from sayso.ledger.signals import EventSignal
from sayso.records import RunStatus

logger = logging.getLogger("sayso")

Answer = tuple[Any, bool | None]
Work = Callable[[RunGate], Awaitable[Answer]]


async def advance(
    ledger: Ledger,
    run_id: str,
    work: Work,
    stopping: asyncio.Event,
    deps: Any = None,
) -> RunStatus | None:
    """Advance a run whose lock the caller holds. Returns its new status, or `None` if that was not ours to set.

    Once `stopping` is set, running tools finish and the run goes back to the queue. A `LedgerError` leaves the
    run as a crash would.
    """
    with ledger.signals.watch(run_id, _is_abort) as aborts:
        lease = await Lease.take(ledger, run_id)
        if lease is None:
            return None
        gate = RunGate(lease, deps)

        async def run() -> Answer:
            return await work(gate)

        # In an empty context, so that a run started from inside some graph is not taken for its subgraph.
        task = asyncio.create_task(run(), context=contextvars.Context())
        ends: list[asyncio.Task[Any]] = [
            task,
            asyncio.create_task(aborts.take()),
            asyncio.create_task(stopping.wait()),
        ]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in ends:
                each.cancel()
            await asyncio.gather(gate.close(), *ends, return_exceptions=True)

    if task.cancelled():
        outcome: Answer | BaseException = Stopped() if stopping.is_set() else RuntimeError("it was cancelled")
    else:
        outcome = task.exception() or task.result()
    if isinstance(outcome, LedgerError):
        raise outcome
    try:
        return await lease.write(lambda tx: _end(tx, run_id, outcome))
    except Stopped:
        return None
    except LedgerError:
        raise
    except Exception as error:  # something could not be stored, and would not be the next time either
        return await _fail_plainly(lease, error)


def _is_abort(change: EventSignal) -> bool:
    return (change.type, change.status) == ("run", "aborted")


def _end(tx: Tx, run_id: str, outcome: Answer | BaseException) -> RunStatus:
    run = runs.get(tx, run_id)
    if isinstance(outcome, Stopped) or (isinstance(outcome, Paused) and run.again):
        return runs.move(tx, run, "queued").status
    if isinstance(outcome, Paused) and pauses.any_open(tx, run_id):
        return runs.move(tx, run, "paused").status
    if isinstance(outcome, Paused):
        endings.fail(tx, run, "stuck", "The graph paused with no pause open, so nobody could let it go on.")
    elif isinstance(outcome, SaysoError):
        endings.fail(tx, run, outcome.code, outcome.message)
    elif isinstance(outcome, BaseException):
        logger.debug("Run %s failed.", run_id, exc_info=outcome)
        endings.fail(tx, run, "agent_error", f"{type(outcome).__name__}: {outcome}")
    elif left := calls.unsettled(tx, run_id):
        message = (
            f"The graph ended while its call to {quoted(left[0].name)} was still open. If the graph has changed, "
            "put the old one back and resume the run. Otherwise abort it."
        )
        endings.fail(tx, run, "open_call", message)
    else:
        return runs.move(tx, run, "done", output=outcome[0], passed=outcome[1]).status
    return "failed"


async def _fail_plainly(lease: Lease, error: Exception) -> RunStatus | None:
    def work(tx: Tx) -> RunStatus | None:
        run = runs.lock(tx, lease.run.id)
        return _end(tx, run.id, error) if (run.epoch, run.status) == (lease.run.epoch, "running") else None

    return await lease.ledger.write(work)
