"""Looks through a user's graph at load, for its tools and for any way in which one could run past the gate."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._utils import get_function_nonlocals

from sayso.agents.langgraph.middleware import GateMiddleware
from sayso.agents.langgraph.running import Graph
from sayso.agents.langgraph.toolbox import Toolbox
from sayso.errors import ConfigError, quoted

_LIBRARIES = ("langchain", "langchain_core", "langgraph", "langsmith", "sayso.agents")
_PARTS = ("steps", "steps__", "bound", "runnable", "fallbacks", "branches", "default", "mapper")
"""Where LangChain's compositions keep what they are made of."""


@dataclass
class GraphContents:
    tools: dict[int, Any] = field(default_factory=dict)
    """What `load_tools` takes, by the identity of what the user gave, since two nodes may share a tool."""
    message_keys: list[str] = field(default_factory=list)
    has_middleware: bool = False
    _seen: dict[tuple[int, bool], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph) -> "GraphContents":
        """Raises `ConfigError`, naming the node, if the graph could run a tool past the gate."""
        contents = cls()
        contents._visit(graph, "", True)
        return contents

    def _visit(self, thing: Any, node: str, durable: bool) -> None:
        if (id(thing), durable) in self._seen:
            return
        self._seen[id(thing), durable] = thing
        if isinstance(thing, Pregel):
            self._visit_graph(thing, node, durable and thing.checkpointer is not False)
            return
        if isinstance(thing, Toolbox | ToolNode) and not durable:
            raise _refusal(node, "is in a graph with checkpointer=False, which cannot pause. Leave that out.")
        parts = list(_parts(thing))
        if isinstance(thing, Toolbox):
            self.tools |= {id(given): tool for given, tool in thing.local}
            self.tools |= {id(server): server for server in thing.servers}
            self.message_keys += [thing.messages_key, thing.results_key]
            parts = [given for given, _ in thing.local]
        elif isinstance(thing, ToolNode):
            gate, parts = _gate_of(thing, node), list(thing.tools_by_name.values())
            self.tools |= {id(each): gate.tool(each) for each in parts}
            self.has_middleware = True
        for part in parts:
            self._visit(part, node, durable)

    def _visit_graph(self, graph: Graph, above: str, durable: bool) -> None:
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            raise ConfigError(
                "interrupt_before and interrupt_after stop a graph without asking anyone anything. Leave them "
                "out, and pause tools with the policy, or call interrupt() in a node."
            )
        for name, node in graph.nodes.items():
            path = f"{above}/{name}" if above else name
            if isinstance(node.bound, BaseTool):
                raise _refusal(path, "is a tool, which would run past the gate. Put it in a sayso.toolbox.")
            self._visit(node.bound, path, durable)


def is_blocking(graph: Graph) -> bool:
    """Whether the graph works only under `invoke`, because some middleware wraps calls with no async twin."""
    return any(
        is_blocking(node.bound)
        if isinstance(node.bound, Pregel)
        else any(
            _lacks_async(getattr(node.bound, each, None), set()) for each in ("afunc", "_awrap_tool_call")
        )
        for node in graph.nodes.values()
    )


def _lacks_async(wrapper: Any, seen: set[int]) -> bool:
    if inspect.ismethod(wrapper):
        return wrapper.__func__ in (AgentMiddleware.awrap_model_call, AgentMiddleware.awrap_tool_call)
    if not inspect.isfunction(wrapper) or id(wrapper) in seen:
        return False
    seen.add(id(wrapper))
    if hasattr(wrapper, "__wrapped__"):
        return _lacks_async(wrapper.__wrapped__, seen)
    inner = (
        inspect.getclosurevars(wrapper).nonlocals if wrapper.__module__ == "langchain.agents.factory" else {}
    )
    return any(_lacks_async(each, seen) for each in inner.values())


def _gate_of(node: ToolNode, name: str) -> GateMiddleware:
    """`create_agent` nests its middleware in closures, each with the rest as `inner`."""
    wrapper: Any = node._awrap_tool_call
    while inspect.isfunction(wrapper) and "inner" in wrapper.__code__.co_freevars:
        wrapper = inspect.getclosurevars(wrapper).nonlocals["inner"]
    gate = getattr(inspect.unwrap(wrapper), "__self__", None)
    if not isinstance(gate, GateMiddleware):
        raise _refusal(
            name,
            "would run its tools past the gate. Use sayso.toolbox(tools) in place of ToolNode. In create_agent, "
            "which also takes the place of create_react_agent, put sayso.GateMiddleware() last in middleware.",
        )
    return gate


def _parts(thing: Any) -> Iterator[Any]:
    """What a runnable is made of, or what a function of the user's refers to."""
    found: list[Any] = []
    if isinstance(thing, RunnableCallable | RunnableLambda | BaseTool):
        found = [getattr(thing, each, None) for each in ("func", "afunc", "coroutine")]
    elif isinstance(thing, Runnable):
        found = [getattr(thing, "__dict__", {}).get(each) for each in _PARTS]
    elif isinstance(thing, partial):
        found = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.ismethod(thing):
        owner = thing.__self__
        used = getattr(getattr(thing.__func__, "__code__", None), "co_names", ())
        attributes = [getattr(owner, "__dict__", {}).get(each) for each in used]
        found = [owner] if isinstance(owner, Runnable) else [thing.__func__, *attributes]
    elif inspect.isfunction(thing):
        is_library = any(f"{thing.__module__}.".startswith(f"{each}.") for each in _LIBRARIES)
        found = [] if is_library else get_function_nonlocals(thing)
        # Only as far as the user's own module: from there on, it would be every library that it imports.
        found = [
            each for each in found if not inspect.isfunction(each) or each.__module__ == thing.__module__
        ]
    elif not inspect.isclass(thing) and callable(thing):
        found = [thing.__call__, vars(thing).get("func") if hasattr(thing, "__dict__") else None]
        found = [each for each in found if inspect.ismethod(each) or inspect.isfunction(each)]
    for each in found:
        members = (
            each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple) else [each]
        )
        yield from (it for it in members if isinstance(it, Runnable) or callable(it))


def _refusal(node: str, problem: str) -> ConfigError:
    return ConfigError(f"The node {quoted(node)} {problem}")
