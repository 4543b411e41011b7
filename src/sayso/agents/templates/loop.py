"""The loop at the heart of every template: the model replies, its calls pass the gate, it reads the results."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from sayso.agents import models
from sayso.agents.templates.job import Job, Progress
from sayso.agents.templates.lanes import Lane
from sayso.agents.templates.wiring import Exit
from sayso.gate import outcomes
from sayso.gate.proposals import Proposal
from sayso.ledger import calls
from sayso.ledger.calls import CallRow
from sayso.limits import mend
from sayso.tools.tool import Tool

Batch = list[tuple[str, Proposal]]
"""The calls of one reply, each with the id that its result has to carry."""


async def think(role: str, job: Job, state: Progress) -> Exit:
    batch = await next_reply(job, role, job.lane, state["at"])
    return "calls" if batch else "answer", {"at": state["at"] + 1}


async def act(job: Job, state: Progress) -> Exit:
    batch = batch_at(job.lane, state["at"] - 1)
    end = state["at"] + len(batch)
    if not job.lane.holds(end - 1):
        await settle(job, state, job.lane, state["at"], batch)
    return "results", {"at": end}


async def next_reply(job: Job, role: str, lane: Lane, at: int, also: Sequence[Tool] = ()) -> Batch:
    """See to it that the lane has the model's reply at `at`, and return its calls."""
    if not lane.holds(at):
        gate, key = job.gate, f"{lane.name}@{at}"
        model = job.cast.with_tools(role, gate.run.model, [*job.scope.tools.values(), *also])
        request = [job.cast.prompts[role], *lane.sent]
        reply = await models.request(gate, job.scope, key, model, request, speak=lane is job.lane)
        job.store(lane, reply, lane.records[0].detail)
    return batch_at(lane, at)


def batch_at(lane: Lane, position: int) -> Batch:
    reply = lane.natives[position]
    return models.proposals(reply, f"{lane.name}:{position}") if isinstance(reply, AIMessage) else []


async def settle(job: Job, state: Progress, lane: Lane, at: int, batch: Batch) -> list[CallRow]:
    """Put a reply's calls to the gate, and see to it that their results follow from `at`, in the model's order."""
    proposals = [proposal for _, proposal in batch]
    settled = await job.gate.submit(job.scope_in(state), proposals, parallel=job.agent.parallel)
    for position, ((id, proposal), call) in enumerate(zip(batch, settled, strict=True), at):
        if not lane.holds(position):
            _tell(job, lane, id, proposal, call)
    return settled


async def close_open_calls(job: Job) -> None:
    """Providers refuse a history with a call that has no result, and a run that was cut short leaves some."""
    lane = job.lane
    last = next((at for at in reversed(range(len(lane.records))) if lane.records[at].role != "tool"), None)
    if last is None or not (unanswered := batch_at(lane, last)[len(lane.records) - last - 1 :]):
        return
    run = lane.records[last].run
    rows = await job.gate.ledger.read(
        lambda tx: [calls.with_key(tx, run, each.key) for _, each in unanswered]
    )
    for (id, proposal), call in zip(unanswered, rows, strict=True):
        _tell(job, lane, id, proposal, call, run=run)


def _tell(job: Job, lane: Lane, id: str, proposal: Proposal, call: CallRow | None, **fields: Any) -> None:
    content: Any = outcomes.told(call) if call else "The run ended first, so this call did not run."
    worked = call is not None and call.status in ("done", "answered")
    message = ToolMessage(
        content, tool_call_id=id, name=proposal.name, status="success" if worked else "error"
    )
    lane.append(job.record("tool", message.text, tool_call_id=mend(id), **fields), message)
