"""Puts a `Gate` on the agents of Google's Agent Development Kit."""

import functools
import inspect
from collections.abc import Collection, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models import LlmRequest, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools import AgentTool, BaseTool, FunctionTool, LongRunningFunctionTool, ToolContext
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.transfer_to_agent_tool import TransferToAgentTool
from google.genai import types

from sayso.adapters.errors import Pending
from sayso.adapters.frameworks import Adapter, ModelCall, Settled, tool_of
from sayso.adapters.gate import Gate
from sayso.errors import ConfigError
from sayso.tools.arguments import as_shown
from sayso.tools.functions import ToolFunction
from sayso.tools.tool import Tool

__all__ = ["Approvals", "resume"]

_FOREIGN_AGENTS = {"RemoteA2aAgent", "LangGraphAgent"}

_adapters: WeakKeyDictionary[ToolContext, Adapter] = WeakKeyDictionary()
"""The calls that are about to reach their tools, each by its context."""


class Approvals(BasePlugin):  # type: ignore[misc, unused-ignore]
    """A plugin that puts every tool call of a runner's agents to `gate`.

    A call waits for its decision for `wait` seconds, by default without limit. After that the run ends with a
    request for confirmation, and goes on with `resume`. The tools that are named in `ungated` bypass the gate.
    """

    def __init__(self, gate: Gate, *, wait: float | None = None, ungated: Collection[str] = ()) -> None:
        super().__init__(name="sayso")
        self._adapter = Adapter(gate, wait, ungated)

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if invocation_context.live_request_queue is not None:
            raise ConfigError("sayso cannot gate run_live, which calls some tools directly. Use run_async.")

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        if any(each.__name__ in _FOREIGN_AGENTS for each in type(agent).__mro__):
            self._adapter.refuse(agent.name, f"it is a {type(agent).__name__}, whose tools ADK does not run")
        if getattr(agent, "code_executor", None):
            self._adapter.refuse("code_executor", "the code that it runs is no tool call")

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        for tool in llm_request.config.tools or ():
            for name, setting in tool if isinstance(tool, types.Tool) else ():
                if setting is not None and name != "function_declarations":
                    self._adapter.refuse(name, "the model's provider runs it")

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        """ADK keeps one confirmation to an id. It gives a new id to a call that has none."""
        seen = set()
        for part in (llm_response.content and llm_response.content.parts) or ():
            if call := part.function_call:
                call.id = None if call.id in seen else call.id
                seen.add(call.id)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        """To run the tool from here would skip the agent's own callbacks, so this only marks the call."""
        if tool.name in self._adapter.ungated or _only_steers(tool):
            return
        if isinstance(tool, AgentTool) and not tool.include_plugins:
            self._adapter.refuse(tool.name, "include_plugins=False hides its agent's calls")
        _adapters[tool_context] = self._adapter
        _intercept(tool)


def resume(events: Iterable[Event]) -> types.Content | None:
    """The `new_message` with which a paused run goes on, given its events or its session's. `None` if none waits.

    It confirms nothing: the ledger is asked. While a call still waits, the run raises `sayso.Pending`.
    """
    waiting: dict[str | None, types.FunctionCall] = {}
    for event in events:
        for response in event.get_function_responses():
            if response.id not in event.actions.requested_tool_confirmations:  # or it only says to wait
                waiting.pop(response.id, None)
        for call in event.get_function_calls():
            match call.name, call.args:
                case "adk_request_confirmation", {
                    "toolConfirmation": {"payload": {"sayso_pause": _}},
                    "originalFunctionCall": {"id": original},
                }:
                    waiting[original] = call
                case "adk_request_input", {"payload": {"confirmation_payload": {"sayso_pause": _}}}:
                    waiting[call.id] = call  # from a workflow's tool node
    responses = [
        types.FunctionResponse(id=call.id, name=call.name, response={"confirmed": True})
        for call in waiting.values()
    ]
    parts = [types.Part(function_response=each) for each in responses]
    return types.Content(role="user", parts=parts) if parts else None


def _only_steers(tool: BaseTool) -> bool:
    """Whether ADK made the tool to hand over to a sub-agent, whose calls are gated, or to take the final answer."""
    return isinstance(tool, TransferToAgentTool | SetModelResponseTool) or bool(
        isinstance(tool, AgentTool) and tool._defers_response
    )


def _intercept(tool: BaseTool) -> None:
    """Make the tool take marked calls through the gate. In a runner without the plugin, it works as before."""
    original = tool.run_async
    if getattr(original, "_sayso_tool", None) is tool:
        return
    if hasattr(original, "_sayso_tool"):  # the tool is a copy of one that was intercepted
        original = type(tool).run_async.__get__(tool)

    async def run_async(*, args: dict[str, Any], tool_context: ToolContext) -> Any:
        if (adapter := _adapters.pop(tool_context, None)) is None:
            return await original(args=args, tool_context=tool_context)
        return await _settle(adapter, tool, original, args, tool_context)

    vars(run_async)["_sayso_tool"] = tool
    vars(tool)["run_async"] = run_async


async def _settle(
    adapter: Adapter, tool: BaseTool, original: Any, given: dict[str, Any], context: ToolContext
) -> Any:
    described, defaults = _describe(tool)

    async def run(args: dict[str, Any]) -> Any:
        # ADK does not convert a date, say, so a default has to reach the function as the very object.
        args = {name: item for name, item in args.items() if name in given or (name, item) not in defaults}
        output = await original(args=args, tool_context=context)
        actions = context.actions
        if actions.requested_tool_confirmations or actions.requested_auth_configs:
            adapter.refuse_own_pause(tool.name)
        return output

    try:
        settled = await adapter.asettle(_call(described, given, context), run)
    except Pending as pending:
        if context.tool_confirmation:
            raise  # ADK cannot ask twice. With no result on record, the same message can be sent again
        context.request_confirmation(hint=pending.message, payload={"sayso_pause": pending.pause.id})
        context.actions.skip_summarization = True
        return {"error": "This call waits for a person's approval."}
    return _output(settled)


def _describe(tool: BaseTool) -> tuple[Tool, list[tuple[str, Any]]]:
    """The tool, and its function's defaults as people are shown them."""
    declared = tool._get_declaration() or types.FunctionDeclaration()
    schema = declared.parameters_json_schema or {}
    if declared.parameters:
        schema = declared.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    if type(tool) not in (FunctionTool, LongRunningFunctionTool):
        return tool_of(tool.name, tool.description, schema), []
    function: Any = vars(tool)["func"]
    named = [
        each
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    supplied = {each.name: None for each in named if each.name not in schema.get("properties", ())}
    arguments = ToolFunction(functools.partial(function, **supplied)).arguments
    shown = arguments.schema.get("properties", {})
    defaults = [
        (each.name, as_shown(each.default)) for each in named if "default" in shown.get(each.name, ())
    ]
    return tool_of(tool.name, tool.description, schema, arguments), defaults


def _call(tool: Tool, args: dict[str, Any], context: ToolContext) -> ModelCall:
    session, id = context.session, context.function_call_id
    replies = (
        event.id
        for event in reversed(session.events)
        if any((each.id, each.name) == (id, tool.name) for each in event.get_function_calls())
    )
    texts = (
        "".join(part.text or "" for part in event.content.parts or ())
        for event in reversed(session.events)
        if event.author == "user" and event.content
    )
    # There is none for a workflow's tool node, which has a new call id each time that it runs.
    reply = next(replies, None)
    return ModelCall(
        tool,
        args,
        thread=f"{session.app_name}/{session.user_id}/{session.id}",
        reply=reply or context.invocation_id,
        position=id if reply else context.node_path,
        request=next(filter(None, texts), None),
    )


def _output(settled: Settled) -> Any:
    if settled.raised:
        raise settled.raised
    if settled.failed:
        return {"error": settled.text()}
    return {"note": settled.remark, "result": settled.value} if settled.remark else settled.value
