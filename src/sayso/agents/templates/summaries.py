"""The summary of a task that a planner, a critic, a writer or a step is sent, and the JSON that comes back.

The summary is JSON too, so that no text from a user or a tool can pass for another part of it.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from sayso.agents.templates import prompts
from sayso.agents.templates.task import AgentTask, State, counted
from sayso.errors import Invalid, SaysoError, quoted
from sayso.gate import outcomes
from sayso.ledger import calls
from sayso.limits import NOTE_SIZE, mend
from sayso.records import Call, Message
from sayso.tools.results import as_text, to_content

T = TypeVar("T")

TRIES = 3
_RESULT_SIZE = 8_000
"""Characters of one call's arguments or result. The model that made the call has seen the whole."""


async def summarize(task: AgentTask, state: State, role: str, turn: int, **more: Any) -> HumanMessage:
    """The summary, with the sections in `more` added. Its metadata is for scripted and offline models."""
    records = task.conversation.records
    steps = [(await task.step_conversation(each)).records for each in range(state["turns"].get("step", 0))]
    made = await calls_in(task, task.gate.run.id)
    if role != "planner":
        # An accepted plan would repeat the steps, and with them what a reviewer has overruled.
        made = [call for call in made if call.kind != "plan" or call.status != "done" or call.edited]
    sections = {
        "conversation": await _conversation(task),
        "task": records[task.start].content,
        "actions": [_action(task, call) for call in made],
        "steps_done": [{"step": each[0].content, "report": each[-1].content} for each in steps],
        "criticism": list(_criticism(records[task.start : state["at"]])),
        **more,
        # Last, where a small model heeds it most.
        "decisions": [*outcomes.decisions(made), *outcomes.done_instead(made)],
    }
    text = json.dumps({name: value for name, value in sections.items() if value}, ensure_ascii=False)
    return HumanMessage(text, response_metadata={"role": role, "turn": turn})


async def _conversation(task: AgentTask) -> list[dict[str, Any]]:
    """The thread's earlier runs, each with its answer, or with its calls if it never answered."""
    starts = [start for start in task.conversation.starts.values() if start <= task.start]
    earlier: list[dict[str, Any]] = []
    for start, end in pairwise(starts):
        first, *rest = task.conversation.records[start:end]
        if answer := last_answer(rest):
            earlier.append({"task": first.content, "answer": answer.content})
        else:
            actions = [_action(task, call) for call in await calls_in(task, first.run)]
            earlier.append({"task": first.content, "unfinished": actions})
    return earlier


def last_answer(records: list[Message]) -> Message | None:
    answers = (each for each in reversed(records) if each.role == "assistant" and not each.tool_calls)
    return next(answers, None)


def _criticism(records: list[Message]) -> Iterator[dict[str, Any]]:
    for answer, remark in pairwise(records):
        if remark.role == "critic":
            yield {"answer": answer.content, "score": remark.detail["score"], "feedback": remark.content}


async def calls_in(task: AgentTask, run: str) -> list[Call]:
    """The calls that this agent and its workers made in `run`."""
    below, made = {task.scope.parent}, []
    for call in await task.gate.lease.read(partial(calls.of_run, run=run)):
        if call.parent in below and call.kind != "model":
            below.add(call.id)
            made.append(call)
    return made


def _action(task: AgentTask, call: Call) -> dict[str, Any]:
    worker = "/".join(call.path[len(task.scope.path) :])
    action: dict[str, Any] = {"worker": worker} if worker else {}
    action |= {"call": call.name, "args": _cut(call.args), "status": call.status}
    if call.edited:
        action["changed_by_reviewer_from"] = {"call": call.proposed.name, "args": _cut(call.proposed.args)}
    if not outcomes.has_result(call):
        action["reason"] = call.message
    elif call.kind != "plan":
        content = to_content(call.result)
        action["result"] = _cut(HumanMessage(list(content)).text if isinstance(content, list) else content)
    return action


def _cut(value: Any) -> Any:
    text = as_text(value)
    return value if len(text) <= _RESULT_SIZE else f"{text[:_RESULT_SIZE]}[cut from {len(text):,} characters]"


async def ask_for_json(
    task: AgentTask, state: State, role: str, read: Callable[[str], T], **sections: Any
) -> tuple[T | None, State]:
    """Send `role` the summary. Returns what `read` makes of its reply, and the state's update.

    If `read` raises `Invalid`, the first is `None` and the node should run again. Each try is a run of the node, so
    that a try which pauses on the budget does not repeat those before it.
    """
    turn = state["turns"].get(role, 0)
    messages: list[BaseMessage] = [await summarize(task, state, role, turn, **sections)]
    for text, problem in state["misreads"]:
        messages += [AIMessage(text), HumanMessage(prompts.AGAIN.format(problem=problem))]
    reply = await task.ask(role, f"{task.key}/{role}/{turn}", messages, stream=False)
    turns = counted(state, role)
    # A model that has been told of tools may put its object in a call, though it was given none.
    in_calls = (json.dumps(call["args"], default=str) for call in reply.tool_calls)
    said = "\n".join([reply.text, *in_calls]).strip()
    try:
        return read(said), {"turns": turns, "misreads": []}
    except Invalid as error:
        misreads = [*state["misreads"], [mend(said[:NOTE_SIZE]) or "(nothing)", error.message]]
        if len(misreads) < TRIES:
            return None, {"turns": turns, "misreads": misreads}
        raise SaysoError(
            f"The {role} of {quoted(task.agent.name)} gave {TRIES} malformed replies in a row. The last was "
            f"{quoted(said)}. {error.message} Resume the run to ask again, or give the {role} another model.",
            code="malformed_reply",
        ) from None
