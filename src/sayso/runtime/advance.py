"""`advance` continues a run until it pauses or ends. Nothing else makes a run go on."""

import asyncio
import contextvars
import logging
from contextlib import suppress
from typing import Any

from sayso.errors import LedgerError, SaysoError, quoted
from sayso.gate import drafts, endings
from sayso.gate.gate import RunGate
from sayso.gate.proposals import Paused
from sayso.ledger import Tx, calls, pauses, runs
from sayso.ledger.calls import CallRow
from sayso.ledger.lease import Lease, LockCheck, Stopped
from sayso.ledger.signals import EventSignal
from sayso.records import RunStatus
from sayso.runtime.declining import Declines
from sayso.runtime.runner import RunnerContext
from sayso.tracing import spans

logger = logging.getLogger("sayso")

LET_GO_SECONDS = 2.0
"""How long an aborted run keeps its slot for a tool that is still running."""
SHUTDOWN_SECONDS = 300.0
"""How long a shutdown waits for a running tool, unless the tool's own time limit is longer."""

Answer = tuple[Any, bool | None]


async def advance(
    context: RunnerContext, run_id: str, declines: Declines, holds: LockCheck | None = None
) -> RunStatus | None:
    """Advance a run whose lock the caller holds. Returns its new status, or `None` if that was not ours to set.

    If this runner is stopping, or declines a call, running tools finish and the run goes back to the queue. A
    `LedgerError` leaves the run as a crash would. `holds` is for `Lease.take`.
    """
    ledger, stopping, declined = context.ledger, context.stopping, False

    async def decline(call: CallRow) -> None:
        nonlocal declined
        if await declines.decline(gate.lease, call):
            declined = True
            graph.cancel()  # a user's graph could catch the exception, and go on without the call
            raise Stopped

    async def run() -> Answer:
        try:
            with spans.advance(gate.run, gate.run.trace):
                return await context.agents[gate.run.agent].advance(gate)
        except SaysoError as error:
            if error.code == "graph_changed":  # the call may stand at a node that only other code has
                for call in (await gate.lease.read(lambda tx: calls.unsettled(tx, run_id)))[-1:]:
                    await decline(call)
            raise

    context.on_advance(run_id)
    with ledger.signals.watch(run_id, _has_ended) as endings_seen:
        lease = await Lease.take(ledger, run_id, holds)
        if lease is None:
            return None
        gate = RunGate(lease, context.deps, decline)
        # The next advance would have to pay for the model's replies again.
        lease.is_patient = lambda: gate.meter.has_spent and not stopping.is_set()
        # In an empty context, so that a run started from inside some graph is not taken for its subgraph.
        graph = asyncio.create_task(run(), context=contextvars.Context())
        ended, stopped = asyncio.create_task(endings_seen.take()), asyncio.create_task(stopping.wait())
        try:
            await _first_of(graph, ended, stopped)
        finally:
            try:
                await _wind_down(gate, graph, ended, stopped)
            finally:
                ended.cancel()
                stopped.cancel()
                cut_off, cost = gate.drafts.close()

    def keep_drafts(tx: Tx) -> None:
        if cut_off or cost.replies:
            drafts.store(tx, run_id, cut_off, cost)

    def end(tx: Tx) -> RunStatus:
        status = _end(tx, lease, outcome)
        keep_drafts(tx)
        return status

    if graph.done() and not (graph.cancelled() or declined):
        outcome: Answer | BaseException = graph.exception() or graph.result()
    else:
        outcome = Stopped() if declined or stopping.is_set() else RuntimeError("it was cancelled")
    try:
        if isinstance(outcome, LedgerError):
            raise outcome
        return await lease.write(end)
    except Stopped:
        if cut_off or cost.replies:  # like a tool's result, these are true whoever has the run
            await ledger.write(keep_drafts)
        return None
    except LedgerError as error:
        if error is lease.failure and lease.retries(error):  # it was held for as long as a write may be
            return await _salvage(gate, error)
        if gate.meter.has_spent:
            with suppress(LedgerError):
                await _salvage(gate, None)
        raise
    except Exception as error:  # something could not be stored, and would not be the next time either
        return await _salvage(gate, error)


def _has_ended(signal: EventSignal) -> bool:
    """A run is only done during an advance if another runner has taken it over."""
    return signal.type == "run" and signal.status in ("aborted", "done")


async def _first_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> None:
    await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)


async def _wind_down(
    gate: RunGate, graph: asyncio.Task[Answer], ended: asyncio.Task[Any], stopped: asyncio.Task[Any]
) -> None:
    """Stop the graph and wait for its tools. After an abort or in a shutdown, that wait has an end."""
    graph.cancel()
    tools = gate.close()
    if graph.done() and not tools:
        return
    finished = asyncio.gather(graph, *(tool.task for tool in tools), return_exceptions=True)
    await _first_of(finished, ended, stopped)
    limits = [tool.time_limit.total_seconds() for tool in tools if tool.time_limit]
    await _first_of(finished, ended, seconds=max([SHUTDOWN_SECONDS, *limits]))
    await _first_of(finished, seconds=LET_GO_SECONDS)
    for tool in gate.close():
        gate.ledger.late_reports.add(tool.task, delays_shutdown=True)
        logger.warning(
            "Run %s has been stopped, but its tool %s is still running. The run's slot is freed, and the result "
            "will be recorded if the tool finishes before this process stops.",
            gate.run.id,
            quoted(tool.name),
            extra={"run": gate.run.id},
        )


def _end(tx: Tx, lease: Lease, outcome: Answer | BaseException) -> RunStatus:
    run, run_id = lease.run, lease.run.id
    if isinstance(outcome, Stopped) or (isinstance(outcome, Paused) and lease.again):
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


async def _salvage(gate: RunGate, error: Exception | None) -> RunStatus | None:
    """After the lease has failed, store what the replies cost. With an `error`, also fail the run."""
    store_usage = gate.meter.storing()

    def work(tx: Tx) -> RunStatus | None:
        gate.lease.check(tx)
        store_usage(tx)
        return _end(tx, gate.lease, error) if error else None

    with suppress(Stopped):
        return await gate.ledger.write(work)
    return None
