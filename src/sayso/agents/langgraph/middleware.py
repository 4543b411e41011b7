"""The gate, for an agent made with LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.tools import BaseTool

from sayso import limits
from sayso.agents import models
from sayso.agents.langgraph.saver import current, from_thread
from sayso.agents.langgraph.tool_calls import GraphCall, answer, settle, task_of
from sayso.agents.langgraph.toolbox import field, last_reply
from sayso.errors import quoted, suggest
from sayso.gate.proposals import Proposal
from sayso.ledger.calls import digest
from sayso.tools.calling import call
from sayso.tools.loading import to_tool
from sayso.tools.tool import Tool


class GateMiddleware(AgentMiddleware[Any, Any, Any]):
    """Takes each tool call through the gate, which runs the tool itself. Put it last in the list."""

    def __init__(self) -> None:
        super().__init__()
        self._tools: dict[str, tuple[BaseTool, Tool]] = {}

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        asked, runtime = request.tool_call, request.runtime
        reply = last_reply(field(request.state, "messages")) or AIMessage("")
        defect = models.defect_of(reply)
        if len(reply.tool_calls) > limits.CALLS_PER_REPLY:
            defect = f"One reply may hold {limits.CALLS_PER_REPLY} calls at most. Ask for less at a time."
        elif request.tool is None and not defect:
            known = (each.name for each in runtime.tools)
            defect = f"There is no tool named {quoted(asked['name'])}.{suggest(asked['name'], known)}"
        # Each call has a task of its own. Its id only matters if a node of the user's runs several.
        key = f"{task_of(runtime.config)}/{digest(str(runtime.tool_call_id), {})}"
        tool = self.tool(request.tool) if request.tool else None
        proposal = Proposal(key, asked["name"], asked["args"], str(reply.text), defect, tool)
        [outputs] = await settle([GraphCall(proposal, runtime, request.tool)], runtime.config)
        return outputs[0] if len(outputs) == 1 else outputs

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        """Tells the model when none of its calls can be read, where `create_agent` would end or fail."""
        gate, scope = current()
        told: list[AnyMessage] = []
        aside: list[AnyMessage] = []  # about a reply that was dropped, so it stays out of the state
        while True:
            try:
                response = await handler(request.override(messages=[*request.messages, *told, *aside]))
            except Exception as error:
                if not models.is_unreadable(error):
                    raise
                aside = [HumanMessage(models.UNREADABLE)]
                continue
            aside = []
            reply = last_reply(response.result)
            if reply is None or reply.tool_calls or not reply.invalid_tool_calls:
                return replace(response, result=[*told, *response.result])
            ids, proposals = zip(*models.proposals(reply, uuid4().hex), strict=True)
            told += [reply, *map(answer, await gate.submit(scope, proposals), ids)]

    # A synchronous node that invokes the agent comes this way.

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        return from_thread(self.awrap_tool_call(request, handler))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return from_thread(
            self.awrap_model_call(request, lambda it: call(partial(handler, it), is_async=False))
        )

    def tool(self, original: BaseTool) -> Tool:
        """The tool as the gate sees it. Other middleware may bring new ones at any time."""
        known = self._tools.get(original.name)
        if known is None or known[0] is not original:
            known = self._tools[original.name] = original, to_tool(original)
        return known[1]
