"""Converts between a call's stored result and what a `ToolNode` returns: messages and commands."""

from collections.abc import Sequence
from typing import Any

import ormsgpack
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from sayso.agents.langgraph.saver import active
from sayso.gate import outcomes
from sayso.ledger.calls import CallRow
from sayso.tools.results import to_json
from sayso.tools.tool import Result

Output = ToolMessage | Command[Any]
Write = tuple[str, Any]
"""A channel of the graph, and a value for it."""


def answer(call: CallRow, id: str) -> ToolMessage:
    """What the model is told of a call that has ended, one way or another."""
    content: Any = outcomes.told(call)
    status = "success" if call.status in ("done", "answered") else "error"
    return ToolMessage(content, tool_call_id=id, name=call.name, status=status)


def to_result(output: Any, id: str, key: str, sent: list[Write]) -> Result:
    """What to store of a LangChain tool's output. Commands, artifacts and the writes that it `sent` are kept whole."""
    outputs = output if isinstance(output, list) and output else [output]
    if not all(isinstance(each, ToolMessage | Command) for each in outputs):
        return _keeping(to_json(output), False, [], sent)
    own = next((each for each in _messages(outputs, key) if each.tool_call_id == id), None)
    value, error = to_json(own and own.content), own is not None and own.status == "error"
    is_plain = own and own is output and own.artifact is None
    return _keeping(value, error, [] if is_plain else outputs, sent)


def _keeping(value: Any, error: bool, outputs: list[Output], sent: list[Write]) -> Result:
    """Among what is kept, a command is a dict and a write is a list."""
    kept = [*(each if isinstance(each, ToolMessage) else _fields(each) for each in outputs), *map(list, sent)]
    try:
        return Result(
            value, error, ormsgpack.packb(active().snapshot.serde.dumps_typed(kept)) if kept else None
        )
    except TypeError as problem:
        return Result(f"The tool ran, but what it returned cannot be stored: {problem}", error=True)


def _fields(command: Command[Any]) -> dict[str, Any]:
    return {"graph": command.graph, "update": command.update, "goto": command.goto}


def from_call(call: CallRow, id: str, key: str) -> tuple[list[Output], list[Write]]:
    """What the node returns for a settled call, and the writes that its tool sent. `key` holds the messages."""
    if call.artifact is None or call.status not in ("done", "error"):
        return [answer(call, id)], []
    kept = active().snapshot.serde.loads_typed(ormsgpack.unpackb(call.artifact))
    sent = [(each[0], each[1]) for each in kept if isinstance(each, list)]
    outputs = [
        Command(**each) if isinstance(each, dict) else each for each in kept if not isinstance(each, list)
    ]
    own = [each for each in _messages(outputs, key) if each.tool_call_id == id]
    for message in own:
        message.name = call.name
        if call.edited:
            message.content = answer(call, id).content
    return outputs if own else [answer(call, id), *outputs], sent


def _messages(outputs: Sequence[Output], key: str) -> list[ToolMessage]:
    found: list[Any] = []
    for each in outputs:
        update = each.update if isinstance(each, Command) else each
        update = update.get(key, []) if isinstance(update, dict) else update
        found += update if isinstance(update, list | tuple) else [update]
    return [each for each in found if isinstance(each, ToolMessage)]
