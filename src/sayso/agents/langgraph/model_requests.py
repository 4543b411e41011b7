"""Rewrites the gated tools and their results in the requests that a user's graph makes to a model.

The graph itself sees only the real names. Everything else in a request stays as the node has made it.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatResult

from sayso.agents.langgraph.saver import active
from sayso.agents.models import messages as rewrite
from sayso.agents.models.dialects import Dialect, dialect_of
from sayso.agents.models.names import alias, renamed
from sayso.agents.models.schemas import Schema, adapt

_adapted: dict[tuple[Dialect, str], tuple[Schema, Schema]] = {}
"""For each tool, the schema that a node last offered and its adapted form."""


def generate(
    original: Callable[..., ChatResult], client: BaseChatModel, messages: Any, *args: Any, **options: Any
) -> ChatResult:
    request = _Request(client)
    return request.result(original(client, request.messages(messages), *args, **request.options(options)))


async def agenerate(
    original: Callable[..., Any], client: BaseChatModel, messages: Any, *args: Any, **options: Any
) -> ChatResult:
    request = _Request(client)
    result = await original(client, request.messages(messages), *args, **request.options(options))
    return request.result(result)


class _Request:
    def __init__(self, client: BaseChatModel) -> None:
        self._client, self._dialect = client, dialect_of(client)
        self._tools = place[1].tools if self._dialect and (place := active().place) else {}
        self._aliases = {name: alias(name) for name in self._tools if alias(name) != name}

    def _alias(self, name: str) -> str:
        return self._aliases.get(name, name)

    def messages(self, given: list[BaseMessage]) -> list[BaseMessage]:
        if not self._tools:
            return given
        sent = list(given)
        for position, message in reversed(list(enumerate(given))):
            if isinstance(message, AIMessage) and self._aliases:
                sent[position] = renamed(message, self._alias)
            elif isinstance(message, ToolMessage) and message.name in self._tools:
                result = rewrite.acceptable(message, self._dialect)
                sent[position], images = rewrite.images_apart(result, self._client)
                if images:
                    rewrite.insert_after_results(sent, position, images)
        return sent

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """`tools` and `tool_choice` are in the form in which the client's `bind_tools` has put them."""
        if not self._tools or not isinstance(tools := given.get("tools"), list):
            return given
        choice = {"tool_choice": self._tool(given["tool_choice"])} if "tool_choice" in given else {}
        return given | {"tools": list(map(self._tool, tools))} | choice

    def _tool(self, tool: Any) -> Any:
        if isinstance(tool, str):
            return self._alias(tool)
        if not isinstance(tool, dict):
            return tool
        if "function" in tool:
            return tool | {"function": self._tool(tool["function"])}
        if (name := tool.get("name", "")) not in self._tools:
            return tool
        # A strict schema has rules of its own. Anthropic's `input_schema` stays, as its thinking is bound to it.
        if self._dialect and isinstance(schema := tool.get("parameters"), dict) and not tool.get("strict"):
            known = _adapted.get((self._dialect, name))
            if known is None or known[0] != schema:
                known = _adapted[self._dialect, name] = deepcopy(schema), adapt(schema, self._dialect)
            tool = tool | {"parameters": known[1]}
        return tool | {"name": self._alias(name)}

    def result(self, result: ChatResult) -> ChatResult:
        real = {alias: name for name, alias in self._aliases.items()}
        for choice in result.generations if real else ():
            if isinstance(choice.message, AIMessage):
                choice.message = renamed(choice.message, lambda name: real.get(name, name))
        return result
