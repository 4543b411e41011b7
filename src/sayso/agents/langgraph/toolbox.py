"""`sayso.toolbox`: a node that takes the calls in a model's reply through the gate."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as langchain_tool
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode

from sayso.agents import models
from sayso.agents.langgraph.saver import current, from_thread
from sayso.agents.langgraph.tool_calls import GraphCall, settle, task_of, tool_runtime
from sayso.errors import ConfigError, SaysoError, quoted, suggest
from sayso.gate.proposals import Proposal
from sayso.tools.loading import check_distinct, to_tool
from sayso.tools.mcp import McpServer
from sayso.tools.tool import Tool

_OF_LANGGRAPH = re.compile(r"\b(Injected\w+|ToolRuntime|RunnableConfig|Command)\b")


def toolbox(
    tools: Sequence[Any],
    *,
    name: str = "tools",
    messages_key: str = "messages",
    results_key: str | None = None,
) -> "Toolbox":
    """A node that takes the model's calls through the gate. `tools` are functions, LangChain tools or MCP servers.

    It reads the calls from the state's `messages_key`, which holds messages, one reply or a list of calls. It
    writes a `ToolMessage` for each to `results_key`, which by default is the same.
    """
    if not isinstance(tools, list | tuple):
        raise ConfigError(f"toolbox takes a list of tools, not a {type(tools).__name__}: toolbox([a, b]).")
    return Toolbox(tools, name, messages_key, results_key or messages_key)


class Toolbox(RunnableCallable):
    """The node that `toolbox` returns. Add it to a graph, and give its `schemas()` to the model."""

    def __init__(self, tools: Sequence[Any], name: str, messages_key: str, results_key: str) -> None:
        super().__init__(self._run, self._arun, name=name, trace=False)
        self.messages_key, self.results_key = messages_key, results_key
        self.servers = [each for each in tools if isinstance(each, McpServer)]
        local = [(each, _for_graph(each)) for each in tools if not isinstance(each, McpServer)]
        self.local = [(given, to_tool(usable)) for given, usable in local]
        """Each tool as it was given, and as the gate sees it."""
        check_distinct(tool for _, tool in self.local)
        self._originals = {each.name: each for _, each in local if isinstance(each, BaseTool)}
        self._tool_node = ToolNode([], messages_key=results_key)

    def __iter__(self) -> NoReturn:
        raise ConfigError(
            "A toolbox is a node, not a list of tools. In place of create_react_agent, write "
            "create_agent(model, tools, middleware=[sayso.GateMiddleware()]). For bind_tools, give box.schemas()."
        )

    def schemas(self) -> list[dict[str, Any]]:
        """What `model.bind_tools` takes for these tools. With an MCP server among them, call it in a node."""
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in self._tools().values()
        ]

    def with_tool(self, proposal: Proposal) -> Proposal:
        """The proposal with this node's tool of its name, or else with the defect that there is none."""
        tools, name = self._tools(), proposal.name
        if name not in tools:
            unknown = f"There is no tool named {quoted(name)}.{suggest(name, tools)}"
            return replace(proposal, defect=proposal.defect or unknown)
        return proposal if tools[name].server else replace(proposal, tool=tools[name])

    def _tools(self) -> dict[str, Tool]:
        servers = {each.name for each in self.servers}
        served = [tool for tool in current()[1].tools.values() if tool.server in servers] if servers else []
        return {tool.name: tool for tool in (*(tool for _, tool in self.local), *served)}

    def _run(self, input: Any, config: RunnableConfig) -> Any:
        return from_thread(self._arun(input, config))

    async def _arun(self, input: Any, config: RunnableConfig) -> Any:
        state, batch = self._tool_node._extract_state(input, config), []
        for id, proposal in models.proposals(self._reply(input, state), task_of(config).namespace):
            runtime = tool_runtime(state, id, config, [*self._originals.values()])
            original = self._originals.get(proposal.name)
            batch.append(GraphCall(self.with_tool(proposal), runtime, original, self.results_key))
        outputs: Any = list(map(GraphCall.outputs, batch, await settle(batch, config)))
        is_list = isinstance(input, list) and not _are_calls(input)
        return self._tool_node._combine_tool_outputs(outputs, "list" if is_list else "dict")

    def _reply(self, input: Any, state: Any) -> AIMessage:
        """The reply whose calls are to run. A `Send` brings only some of them."""
        if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
            input = [input["tool_call"]]
        held = state if isinstance(state, list) else field(state, self.messages_key)
        reply = last_reply(held)
        if _are_calls(calls := input if _are_calls(input) else held):
            calls = [{"id": None, "args": {}, **each} for each in calls]
            return (reply or AIMessage("")).model_copy(update={"tool_calls": calls, "invalid_tool_calls": []})
        if reply is None:
            raise SaysoError(
                f"The toolbox found no reply of a model under {quoted(self.messages_key)} in the state. "
                "If it is elsewhere, say where with toolbox(tools, messages_key=…).",
                code="no_calls",
            )
        return reply


def field(state: Any, name: str) -> Any:
    """One key of a state, be that a dict, a dataclass or a pydantic model."""
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def last_reply(held: Any) -> AIMessage | None:
    messages = held if isinstance(held, list | tuple) else [held]
    return next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)


def _are_calls(value: Any) -> bool:
    return bool(isinstance(value, list) and value) and all(
        isinstance(each, dict) and "name" in each and "role" not in each for each in value
    )


def _for_graph(spec: Any) -> Any:
    """A function that takes graph state or returns a `Command` needs LangChain to call it."""
    if inspect.isfunction(getattr(spec, "__func__", spec)) and (
        _OF_LANGGRAPH.search(str(spec.__annotations__)) or "Command" in spec.__code__.co_names
    ):
        return langchain_tool(spec, description=inspect.getdoc(spec) or spec.__name__)
    return spec
