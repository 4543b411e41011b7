"""What a planner, a critic, a writer or a step is told: the task, and what has really happened so far.

It is JSON, so that no text from a user or a tool can pass for another part of it.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from langchain_core.messages import HumanMessage

from sayso.agents.templates.job import Job, Progress
from sayso.agents.templates.lanes import Lane
from sayso.gate import outcomes
from sayso.ledger import calls
from sayso.records import Call, Message
from sayso.tools.results import to_content

_RESULT_SIZE = 8_000
"""Characters of one call's arguments or result. The model that made the call has seen the whole."""


async def brief(job: Job, state: Progress, role: str, turn: int, **more: Any) -> HumanMessage:
    """`role` and `turn` are also in the message's metadata, which no provider is sent."""
    records = job.lane.records
    steps = [await step_lane(job, number) for number in range(state["turns"].get("step", 0))]
    sections = {
        "conversation": await _conversation(job),
        "task": records[job.opening].content,
        "actions": await _actions(job, job.gate.run.id),
        "steps_done": [
            {"step": lane.records[0].content, "report": lane.records[-1].content} for lane in steps
        ],
        "criticism": list(_criticism(records[job.opening : state["at"]])),
        **more,
    }
    text = json.dumps({name: value for name, value in sections.items() if value}, ensure_ascii=False)
    return HumanMessage(text, response_metadata={"role": role, "turn": turn})


async def step_lane(job: Job, number: int) -> Lane:
    return await job.lanes.open(job.gate, f"{job.key}/step/{number}")


async def _conversation(job: Job) -> list[dict[str, Any]]:
    """The thread's earlier runs. One that was cut short has no answer to tell what it did, so its calls do."""
    starts = [start for start in job.lane.openings.values() if start <= job.opening]
    earlier = []
    for start, end in pairwise(starts):
        task, *rest = job.lane.records[start:end]
        answer = last_answer(rest)
        outcome = {"answer": answer.content} if answer else {"unfinished": await _actions(job, task.run)}
        earlier.append({"task": task.content, **outcome})
    return earlier


def last_answer(records: list[Message]) -> Message | None:
    return next(
        (each for each in reversed(records) if each.role == "assistant" and not each.tool_calls), None
    )


def _criticism(records: list[Message]) -> Iterator[dict[str, Any]]:
    for answer, remark in pairwise(records):
        if remark.role == "critic":
            yield {"answer": answer.content, "score": remark.detail["score"], "feedback": remark.content}


async def _actions(job: Job, run: str) -> list[dict[str, Any]]:
    """The calls of this agent and of its workers, and of nobody beside it."""
    below, actions = {job.scope.parent}, []
    for call in await job.gate.lease.read(partial(calls.of_run, run=run)):
        if call.parent in below and call.kind != "model":
            below.add(call.id)
            actions.append(_action(call, worker="/".join(call.path[len(job.scope.path) :])))
    return actions


def _action(call: Call, worker: str) -> dict[str, Any]:
    action: dict[str, Any] = {"worker": worker} if worker else {}
    action |= {"call": call.name, "args": _cut(call.args), "status": call.status}
    if outcomes.was_edited(call):
        action["changed_by_reviewer_from"] = {"call": call.proposed.name, "args": _cut(call.proposed.args)}
    if not outcomes.has_result(call):
        action["reason"] = call.message
    elif call.kind != "plan":
        content = to_content(call.result)
        action["result"] = _cut(HumanMessage(list(content)).text if isinstance(content, list) else content)
    return action


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _RESULT_SIZE else f"{text[:_RESULT_SIZE]}[cut from {len(text):,} characters]"
