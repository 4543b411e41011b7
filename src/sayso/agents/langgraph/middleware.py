"""sayso's middleware for an agent made with LangChain's `create_agent`."""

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
from langchain_core.messages import AnyMessage, HumanMessage

from sayso.agents import models
from sayso.agents.langgraph.saver import current, from_thread
from sayso.agents.langgraph.tasks import current_task
from sayso.agents.langgraph.tool_results import answer
from sayso.agents.langgraph.toolbox import last_reply
from sayso.tools.calling import call


class GateMiddleware(AgentMiddleware[Any, Any, Any]):
    """Tells the model of calls that cannot be read, and keeps the agent from running outside a `Runtime`.

    In a `Runtime`, an agent's tools are gated with or without it.
    """

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        current_task()
        return await handler(request)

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
        current_task()
        return handler(request)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return from_thread(
            self.awrap_model_call(request, lambda it: call(partial(handler, it), is_async=False))
        )
