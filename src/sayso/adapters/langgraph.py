"""Puts a `Gate` on a LangGraph graph that keeps its own checkpointer, or runs on LangGraph's server."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt

from sayso.adapters.errors import Pending
from sayso.adapters.frameworks import Adapter, ModelCall, Settled
from sayso.adapters.gate import Gate
from sayso.agents.langgraph.tool_calls import only_hands_over
from sayso.errors import quoted
from sayso.tools.langchain import from_langchain, held_to
from sayso.tools.results import to_content, to_json
from sayso.tools.tool import Result

__all__ = ["Approvals"]

_COMMANDS = "langgraph_commands"
"""The key under which a stored result holds the commands that a tool returned."""


class Approvals(AgentMiddleware[Any, Any]):
    """Middleware that puts every tool call of an agent to `gate`. It goes last in the list.

    A call waits for its decision for `wait` seconds, by default without limit. After that the graph is
    interrupted, and goes on with `invoke(None, config)`. The tools that are named in `ungated` bypass the gate.
    """

    def __init__(self, gate: Gate, *, wait: float | None = None, ungated: Collection[str] = ()) -> None:
        self._adapter = Adapter(gate, wait, ungated)

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **settings: Any) -> ToolNode:
        """A `ToolNode` with these approvals, for a graph that is not made by `create_agent`."""
        return ToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **settings
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        self._check(request.tools)
        return handler(request)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        self._check(request.tools)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if request.tool_call["name"] in self._adapter.ungated:
            return handler(request)
        if request.tool is None:
            return _no_such_tool(request)
        tool = request.tool
        try:
            settled = self._adapter.settle(
                self._call(request, tool), lambda args: handler(_approved(request, tool, args)), _record
            )
        except Pending as pending:
            _pause(pending)
        return self._output(request, settled)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if request.tool_call["name"] in self._adapter.ungated:
            return await handler(request)
        if request.tool is None:
            return _no_such_tool(request)
        tool = request.tool
        try:
            settled = await self._adapter.asettle(
                self._call(request, tool), lambda args: handler(_approved(request, tool, args)), _record
            )
        except Pending as pending:
            _pause(pending)
        return self._output(request, settled)

    def _check(self, tools: Sequence[BaseTool | dict[str, Any]]) -> None:
        for tool in tools:
            if isinstance(tool, dict):
                name = tool.get("name") or tool.get("type") or next(iter(tool), "")
                self._adapter.refuse(name, "it is a provider's own tool, which the graph does not run")
            elif only_hands_over(tool):
                self._adapter.refuse(tool.name, "it runs another agent, which needs Approvals of its own")

    def _call(self, request: ToolCallRequest, tool: BaseTool) -> ModelCall:
        self._check([tool])
        call, config = request.tool_call, request.runtime.config
        metadata, thread = config.get("metadata", {}), config.get("configurable", {}).get("thread_id")
        messages = _history(request)
        asked = next((each.text for each in reversed(messages) if isinstance(each, HumanMessage)), None)
        reply = messages[-1] if messages else None
        # A task's id changes when the graph's state is updated or forked, so a message's id is preferred.
        if reply and reply.id and thread is not None:
            name = f"{thread} {reply.id} {len(messages)}"
        else:
            name = metadata["langgraph_checkpoint_ns"]
        twins = [each for each in reply.tool_calls if each == call] if isinstance(reply, AIMessage) else []
        position: list[Any] = [call["id"]]
        if len(twins) > 1:
            # They are tasks of their own if they came by `Send`, and else the very same objects.
            sent = [step for step in metadata.get("langgraph_path", ()) if type(step) is int]
            position += sent or [index for index, each in enumerate(twins) if each is call]
        thread = None if thread is None else str(thread)
        return ModelCall(from_langchain(tool), call["args"], thread, name, position, asked)

    def _output(self, request: ToolCallRequest, settled: Settled) -> Any:
        if isinstance(settled.raised, GraphInterrupt | ParentCommand):
            self._adapter.refuse_own_pause(request.tool_call["name"])
        if settled.raised:
            raise settled.raised
        output = settled.value if settled.ran_here else _restored(request, settled)
        return _with_remark(output, request, settled.remark) if settled.remark else output


def _history(request: ToolCallRequest) -> Sequence[BaseMessage]:
    """The messages up to the reply that made this call, under whichever key the state keeps them."""
    state, call = request.state, request.tool_call
    values = [state] if isinstance(state, list) else state if isinstance(state, Mapping) else vars(state)
    for messages in values.values() if isinstance(values, Mapping) else values:
        for index in reversed(range(len(messages) if isinstance(messages, list) else 0)):
            made = messages[index].tool_calls if isinstance(messages[index], AIMessage) else ()
            if any((each["id"], each["name"]) == (call["id"], call["name"]) for each in made):
                return list(messages[: index + 1])
    return []


def _approved(request: ToolCallRequest, tool: BaseTool, args: dict[str, Any]) -> ToolCallRequest:
    """With no id, LangChain would run the tool and then fail to make a message of its result."""
    call = request.tool_call.copy()
    call["args"], call["id"] = args, call["id"] or ""
    return request.override(tool_call=call, tool=held_to(tool, args))


def _pause(pending: Pending) -> NoReturn:
    """`interrupt` returns for each value that the task was resumed with. None of them is a decision."""
    shown = pending.pause.shown
    while True:
        interrupt({"sayso_pause": pending.pause.id, "name": shown.name, "args": shown.args})


def _message(request: ToolCallRequest, content: Any, *, failed: bool) -> ToolMessage:
    call = request.tool_call
    status = "error" if failed else "success"
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"] or "", status=status)


def _no_such_tool(request: ToolCallRequest) -> ToolMessage:
    """It is not passed on, where later middleware could supply a tool that the gate has not seen."""
    return _message(request, f"There is no tool named {quoted(request.tool_call['name'])}.", failed=True)


def _record(output: Any) -> Result:
    if isinstance(output, ToolMessage):
        return Result(to_json(output.content), error=output.status == "error")
    commands = [
        each if isinstance(each, Command) else Command(update={"messages": [each]})
        for each in (output if isinstance(output, list) else [output])
    ]
    return Result(to_json({_COMMANDS: [_stored_command(each) for each in commands]}))


def _stored_command(command: Command[Any]) -> dict[str, Any]:
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    goto = [{"node": each.node, "arg": each.arg} if isinstance(each, Send) else each for each in targets]
    return {"graph": command.graph, "update": command.update, "goto": goto}


def _restored(request: ToolCallRequest, settled: Settled) -> Any:
    """The output for a call that did not run here."""
    value = settled.value
    if isinstance(value, dict) and _COMMANDS in value:
        return [
            Command(**each | {"goto": [Send(**to) if isinstance(to, dict) else to for to in each["goto"]]})
            for each in value[_COMMANDS]
        ]
    are_blocks = (
        isinstance(value, list) and value and all(isinstance(each, dict) and "type" in each for each in value)
    )
    return _message(request, value if are_blocks else to_content(value), failed=settled.failed)


def _with_remark(output: Any, request: ToolCallRequest, remark: str) -> Any:
    """The output with the remark ahead of this call's message, which may be inside a command."""
    if isinstance(output, ToolMessage) and output.tool_call_id == (request.tool_call["id"] or ""):
        old = output.content
        new = f"{remark}\n{old}" if isinstance(old, str) else [{"type": "text", "text": remark}, *old]
        return output.model_copy(update={"content": new})
    if isinstance(output, Command):
        return replace(output, update=_with_remark(output.update, request, remark))
    if isinstance(output, list):
        return [_with_remark(each, request, remark) for each in output]
    if isinstance(output, dict) and "tool_call_id" in output and "content" in output:
        fields = {name: item for name, item in output.items() if name not in ("role", "type")}
        return _with_remark(ToolMessage(**fields), request, remark)
    if isinstance(output, dict):
        return {name: _with_remark(item, request, remark) for name, item in output.items()}
    return output
