"""Gates a model's call that a node carries out itself, with `tool.invoke(…)` in place of a `ToolNode`."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from pydantic import BaseModel

from sayso.agents import models
from sayso.agents.langgraph.reply_checks import known_defect
from sayso.agents.langgraph.saver import current
from sayso.agents.langgraph.tasks import current_task
from sayso.agents.langgraph.tool_calls import GraphCall, settle, tool_runtime
from sayso.agents.langgraph.toolbox import last_reply
from sayso.gate.proposals import Proposal
from sayso.ledger.calls import digest
from sayso.tools.langchain import from_langchain, injected
from sayso.tools.results import to_json

Asked = tuple[dict[str, Any], AIMessage]
"""A call as a model asked for it, and the reply that it came in."""


def asked_for(tool: BaseTool) -> list[Asked]:
    """The calls of this tool that the current node was given, or has got from a model. A tool has none."""
    task = current_task()
    return [each for held in task.given for each in _calls_in(held) if each[0]["name"] == tool.name]


def _calls_in(held: Any, depth: int = 4) -> Iterator[Asked]:
    """Of a list of messages, only the last reply counts."""
    if isinstance(held, dict) and held.keys() >= {"name", "args"}:
        yield held, AIMessage("")
    elif reply := last_reply(held):
        yield from ((dict(call), reply) for call in reply.tool_calls)
    elif depth:
        held = getattr(held, "__dict__", ()) if isinstance(held, BaseModel) or is_dataclass(held) else held
        for each in (
            held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ()
        ):
            yield from _calls_in(each, depth - 1)


async def invoke(tool: BaseTool, input: Any, theirs: RunnableConfig | None, asked: list[Asked]) -> Any:
    """What `tool.invoke` returns to the node. For a call that did not run, that is the text which says why."""
    task, config = current_task(), get_config().copy()
    config["configurable"] = config["configurable"] | (theirs or {}).get("configurable", {})
    is_call = isinstance(input, dict) and input.get("type") == "tool_call"
    id, given = (input["id"], input["args"]) if is_call else (None, input)
    given = given if isinstance(given, dict) else {next(iter(tool.args), "tool_input"): given}
    values = {name: given[name] for name in injected(tool).keys() & given}
    args = to_json({name: value for name, value in given.items() if name not in values})

    # The key is made of the call itself, since a node may come to its calls in another order each time.
    same = digest(tool.name, args)
    task.direct_calls[same] += 1
    key = f"{task.namespace}/{same}.{task.direct_calls[same]}"
    defects = (models.defect_of(reply) or known_defect(current()[0], call.get("id")) for call, reply in asked)
    defect, said = next(filter(None, defects), None), str(asked[-1][1].text)
    proposal = Proposal(key, tool.name, args, said, defect, from_langchain(tool))
    call = GraphCall(
        proposal, tool_runtime(task.given[0], id, config, [tool]), tool, "messages", values=values
    )
    try:
        [row] = await settle([call], config)
    except GraphInterrupt:
        task.direct_calls[same] -= 1  # code that takes the pause for a failure tries this same call again
        raise
    outputs = call.outputs(row)
    if is_call or not isinstance(outputs[-1], ToolMessage):
        return outputs[-1]
    is_data = row.status in ("done", "answered") and not isinstance(row.result, str)
    return row.result if is_data else outputs[-1].content
