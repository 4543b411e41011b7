"""Takes the calls of a user's graph through the gate, and hands back what a `ToolNode` would have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ormsgpack
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, Interrupt

from sayso.agents.langgraph.callbacks import TASK, in_tool, stopping
from sayso.agents.langgraph.reply_checks import known_defect
from sayso.agents.langgraph.saver import Saver, active, current
from sayso.errors import ConfigError
from sayso.gate import outcomes, screening
from sayso.gate.proposals import Paused, Proposal
from sayso.ledger.calls import CallRow
from sayso.policy import is_idempotent
from sayso.tools import langchain
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool

PARALLEL = "sayso_parallel"
"""In `configurable`: the agent's setting."""

Output = ToolMessage | Command[Any]


@dataclass(frozen=True)
class GraphCall:
    """A proposal, with what its tool gets from the graph. `original` is the tool as LangChain knows it."""

    proposal: Proposal
    runtime: ToolRuntime[Any, Any]
    original: BaseTool | None


def task_of(config: RunnableConfig) -> str:
    """What a node's calls are keyed by. Raises unless it will be the same after a pause or a crash."""
    current()
    settings = config.get("configurable", {})
    if (
        not isinstance(settings.get(CONFIG_KEY_CHECKPOINTER), Saver)
        or settings.get(CONFIG_KEY_DURABILITY) != "sync"
    ):
        raise ConfigError(
            "A graph with a gate was run without the ledger's checkpoints, so it could not pause. Invoke a "
            "subgraph with no thread_id or durability of its own, and do not compile it with checkpointer=False."
        )
    return str(config["metadata"][TASK])


async def settle(
    wanted: Sequence[GraphCall], config: RunnableConfig, messages_key: str = "messages"
) -> list[list[Output]]:
    """For each call, its `ToolMessage` or whatever its tool returned in place of one."""
    (gate, scope), task = current(), task_of(config)
    asked: list[Interrupt[Any]] = []
    proposals = [replace(each.proposal, tool=_bound(each, task, asked, messages_key)) for each in wanted]
    defects = (each.proposal.defect or known_defect(gate, each.runtime.tool_call_id) for each in wanted)
    proposals = [replace(each, defect=defect) for each, defect in zip(proposals, defects, strict=True)]
    parallel = config["configurable"].get(PARALLEL, True)
    rows = await stopping(task, gate.submit(scope, proposals, parallel=parallel), asked)
    return [
        _outputs(row, each.runtime.tool_call_id or "", messages_key)
        for each, row in zip(wanted, rows, strict=True)
    ]


def answer(call: CallRow, id: str) -> ToolMessage:
    """What the model is told of a call that has ended, one way or another."""
    content: Any = outcomes.told(call)
    status = "success" if call.status in ("done", "answered") else "error"
    return ToolMessage(content, tool_call_id=id, name=call.name, status=status)


def _bound(wanted: GraphCall, task: str, asked: list[Interrupt[Any]], key: str) -> Tool | None:
    """The proposal's tool, made to run with the graph's state. An MCP tool needs none, and is the scope's."""
    if (tool := wanted.proposal.tool) is None:
        return None

    async def run(args: dict[str, Any], context: Context) -> Result:
        in_tool.set(task)  # the gate gives each tool a context of its own
        try:
            if wanted.original is None:
                return await tool.run(args, context)
            output = await _invoke(wanted.original, wanted.runtime, args, context, key)
        except ParentCommand as handoff:
            output = handoff.args[0]
        except GraphInterrupt as stop:
            scope = current()[1]
            if is_idempotent(screening.candidate(scope, tool, args), scope.policies):
                asked.extend(stop.args[0])
            raise Paused from None
        return _result(output, wanted.runtime.tool_call_id, key)

    return replace(tool, run=run)


async def _invoke(
    tool: BaseTool, runtime: ToolRuntime[Any, Any], args: dict[str, Any], context: Context, key: str
) -> Any:
    id, values = runtime.tool_call_id, {}
    if hidden := langchain.injected(tool):
        blank: Any = {"name": tool.name, "args": {}, "id": id}
        filled = ToolNode([tool], messages_key=key)._inject_tool_args(blank, runtime)["args"]
        values = {name: value for name, value in filled.items() if name in hidden}
    # With an id, LangChain turns the result into text, so it gets one only where there is an artifact to keep.
    id = id if hidden or tool.handle_tool_error or tool.response_format != "content" else None
    return await langchain.invoke(tool, args, context, values=values, config=runtime.config, tool_call_id=id)


def _result(output: Any, id: str | None, key: str) -> Result:
    outputs = output if isinstance(output, list) and output else [output]
    if not all(isinstance(each, ToolMessage | Command) for each in outputs):
        return Result(to_json(output))
    own = next((each for each in _messages(outputs, key) if each.tool_call_id == id), None)
    value, error = to_json(own and own.content), own is not None and own.status == "error"
    if own and own is output and own.artifact is None:
        return Result(value, error)
    try:
        kept = [each if isinstance(each, ToolMessage) else _fields(each) for each in outputs]
        return Result(value, error, ormsgpack.packb(active().snapshot.serde.dumps_typed(kept)))
    except TypeError as problem:
        return Result(f"The tool ran, but what it returned cannot be stored: {problem}", error=True)


def _fields(command: Command[Any]) -> dict[str, Any]:
    return {"graph": command.graph, "update": command.update, "goto": command.goto}


def _outputs(call: CallRow, id: str, key: str) -> list[Output]:
    if call.artifact is None or call.status not in ("done", "error"):
        return [answer(call, id)]
    kept = active().snapshot.serde.loads_typed(ormsgpack.unpackb(call.artifact))
    outputs: list[Output] = [each if isinstance(each, ToolMessage) else Command(**each) for each in kept]
    own = [each for each in _messages(outputs, key) if each.tool_call_id == id]
    for message in own:
        message.name = call.name
        if call.edited:
            message.content = answer(call, id).content
    return outputs if own else [answer(call, id), *outputs]


def _messages(outputs: Sequence[Output], key: str) -> list[ToolMessage]:
    found: list[Any] = []
    for each in outputs:
        update = each.update if isinstance(each, Command) else each
        update = update.get(key, []) if isinstance(update, dict) else update
        found += update if isinstance(update, list | tuple) else [update]
    return [each for each in found if isinstance(each, ToolMessage)]
