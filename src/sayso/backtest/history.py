"""Reads an agent's past runs from the ledger, one thread at a time."""

from collections.abc import AsyncIterator, Iterable

from sayso.backtest.recording import Recording, Step
from sayso.ledger.stats import OUTCOMES
from sayso.records import Call, Pause
from sayso.runtime import Runtime

_PAGE = 100


async def read_history(runtime: Runtime, agent: str) -> AsyncIterator[Recording]:
    """The agent's runs, each thread's in order. A forgotten thread has nothing left to replay."""
    cursor = None
    while True:
        threads = await runtime.threads(agent=agent, limit=_PAGE, cursor=cursor)
        for thread in threads:
            runs = [] if thread.forgotten else await runtime.runs(thread=thread.id)
            for place, run in enumerate(reversed(runs)):
                steps = _steps(await runtime.calls(run.id))
                outcomes = _outcomes(await runtime.pauses(run.id, status=None))
                yield Recording(f"run {run.id}", steps, thread.context, place > 0, run.usage, outcomes)
        if not (cursor := threads.next):
            return


def _outcomes(pauses: Iterable[Pause]) -> dict[str, str]:
    """An objection to a call outweighs any approval. A decision on an unknown outcome does not judge the call."""
    found: dict[str, str] = {}
    for pause in pauses:
        for vote in () if "retry" in pause.choices else pause.decisions:
            if vote.type != "approve":
                found[pause.call.id] = OUTCOMES[vote.type]
            elif pause.status == "decided":
                found.setdefault(pause.call.id, "approved")
    return found


def _steps(calls: Iterable[Call]) -> list[Step]:
    """Group calls by reply, which the ledger does not record: a call made after another's result starts a step."""
    steps = [Step()]
    for call in calls:
        if call.kind in ("model", "question"):
            continue
        if call.status == "error" and call.started_at is None:
            steps[-1].invalid += 1
            continue
        if any(each.ended_at and each.ended_at < call.created_at for each in steps[-1].calls):
            steps.append(Step())
        steps[-1].calls.append(call)
    return steps
