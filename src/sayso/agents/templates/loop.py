"""The loop in every template: the model replies, its calls pass the gate, and it reads their results."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from sayso.agents import models
from sayso.agents.templates import reading
from sayso.agents.templates.conversations import Conversation
from sayso.agents.templates.task import AgentTask, Exit, State
from sayso.gate import outcomes
from sayso.gate.proposals import Proposal
from sayso.ledger import calls
from sayso.ledger.calls import CallRow
from sayso.ledger.transaction import new_id
from sayso.limits import mend
from sayso.records import Call
from sayso.tools.tool import Tool

Batch = list[tuple[str, Proposal]]
"""The calls of one reply, each with the id that its result has to carry."""
_SIGNING = ("anthropic", "google_genai")
"""These providers sign a model's reasoning, and can refuse a conversation with a call that the model did not make."""


async def think(role: str, task: AgentTask, state: State) -> Exit:
    batch = await next_reply(task, role, task.conversation, state["at"])
    return "calls" if batch else "answer", {"at": state["at"] + 1}


async def act(task: AgentTask, state: State) -> Exit:
    batch = batch_at(task.conversation, state["at"] - 1)
    end = state["at"] + len(batch)
    if not task.conversation.holds(end - 1):
        await settle(task, state, task.conversation, state["at"], batch)
    return "results", {"at": end}


async def next_reply(
    task: AgentTask, role: str, chat: Conversation, at: int, also: Sequence[Tool] = ()
) -> Batch:
    """Ask the model, unless its reply at `at` is stored already, and return the reply's calls."""
    if not chat.holds(at):
        key, tools = f"{chat.name}@{at}", [*task.scope.tools.values(), *also]
        reply = await task.ask(role, key, chat.sent, tools, stream=chat is task.conversation)
        # A user may have asked to be shown a tool's JSON, so in an answer only a hand-over or a plan is mended.
        meant = (tool.name for tool in tools if tool.kind != "tool" or chat is not task.conversation)
        task.store(chat, _with_written_call(reply, meant), chat.records[0].detail)
    return batch_at(chat, at)


def _with_written_call(reply: AIMessage, names: Iterable[str]) -> AIMessage:
    """A reply whose whole text is the JSON of a call becomes that call, which then passes the gate like any other.

    Small models sometimes leave out the marks around a call. Asked again, they may claim to have made it.
    """
    if (
        reply.tool_calls
        or reply.invalid_tool_calls
        or reply.response_metadata.get("model_provider") in _SIGNING
    ):
        return reply
    if not (found := reading.call_in(reply.text, set(names))):
        return reply
    call = ToolCall(name=found[0], args=found[1], id=f"call_{new_id()}", type="tool_call")
    return reply.model_copy(update={"content": "", "tool_calls": [call]})


def batch_at(chat: Conversation, position: int) -> Batch:
    reply = chat.originals[position]
    return models.proposals(reply, f"{chat.name}:{position}") if isinstance(reply, AIMessage) else []


async def settle(task: AgentTask, state: State, chat: Conversation, at: int, batch: Batch) -> list[CallRow]:
    """Take a reply's calls through the gate, and store their results from `at` on, in the order of the calls."""
    proposals = [proposal for _, proposal in batch]
    settled = await task.gate.submit(task.scope_in(state), proposals, parallel=task.agent.parallel)
    for position, ((id, proposal), call) in enumerate(zip(batch, settled, strict=True), at):
        if not chat.holds(position):
            _add_result(task, chat, id, proposal, call, await _facts_of_hand_over(task, call))
    return settled


async def calls_under(task: AgentTask, call: CallRow) -> list[Call]:
    """If `call` is a hand-over, the calls that its worker made, at any depth."""
    return await task.gate.lease.read(partial(calls.under, hand_over=call)) if call.kind == "worker" else []


async def _facts_of_hand_over(task: AgentTask, call: CallRow) -> str:
    """Lines from the ledger on what reviewers decided below a hand-over, which the worker's report may leave out."""
    if call.kind != "worker":
        return ""
    below = await calls_under(task, call)
    lines = [*outcomes.decisions(below), *outcomes.done_instead([call, *below])]
    return "".join(f"\n[{line}]" for line in lines)


async def close_open_calls(task: AgentTask) -> None:
    """Add a result for each call that an aborted run left without one, since providers refuse such a history."""
    chat = task.conversation
    results = sum(1 for _ in takewhile(lambda each: each.role == "tool", reversed(chat.records)))
    last = len(chat.records) - results - 1
    if last < 0 or not (unanswered := batch_at(chat, last)[results:]):
        return
    run = chat.records[last].run
    rows = await task.gate.ledger.read(
        lambda tx: [calls.with_key(tx, run, each.key) for _, each in unanswered]
    )
    for (id, proposal), call in zip(unanswered, rows, strict=True):
        _add_result(task, chat, id, proposal, call, run=run)


def _add_result(
    task: AgentTask,
    chat: Conversation,
    id: str,
    proposal: Proposal,
    call: CallRow | None,
    facts: str = "",
    **fields: Any,
) -> None:
    content: Any = outcomes.told(call) if call else "The run ended first, so this call did not run."
    if facts:
        content += facts if isinstance(content, str) else [{"type": "text", "text": facts}]
    status = "success" if call and call.status in ("done", "answered") else "error"
    message = ToolMessage(content, tool_call_id=id, name=proposal.name, status=status)
    chat.append(task.record("tool", message.text, tool_call_id=mend(id), **fields), message)
