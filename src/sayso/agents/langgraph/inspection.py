"""Looks through a user's graph when it is loaded: for its tools, and for anything that cannot be gated."""

import inspect
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from sayso.agents.langgraph.running import Graph
from sayso.agents.langgraph.tool_nodes import toolbox_of
from sayso.agents.langgraph.toolbox import Toolbox
from sayso.errors import ConfigError, quoted

_FRAMEWORK = ("langchain.", "langchain_core.", "langgraph.", "langsmith.", "sayso.agents.")
_PREBUILT_AGENTS = ("langchain.agents.factory", "langgraph.prebuilt.chat_agent_executor")
_INSTALLED = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
_PARTS = ("steps", "steps__", "bound", "runnable", "fallbacks", "branches", "default", "mapper")
"""The attributes in which LangChain's compositions keep what they are made of."""


@dataclass
class GraphContents:
    """What can be reached from a graph: through its nodes, its tools, and what their functions refer to."""

    toolboxes: list[Toolbox] = field(default_factory=list)
    """Its own, and one for each `ToolNode`."""
    graphs: list[Graph] = field(default_factory=list)
    """The graph itself, and then those inside it."""
    loose_tools: list[BaseTool] = field(default_factory=list)
    """The tools that its nodes refer to, and so may invoke themselves."""
    has_prebuilt_agent: bool = False

    @classmethod
    def of(cls, graph: Graph) -> "GraphContents":
        """Raises `ConfigError`, naming the node, for what cannot be gated."""
        contents, seen = cls(), {}
        queue: list[tuple[Any, str, bool, bool]] = [(graph, "", True, False)]
        for thing, node, durable, in_tool in queue:
            if (id(thing), durable, in_tool) in seen:
                continue
            seen[id(thing), durable, in_tool] = thing  # kept alive, so that nothing else gets its id
            if isinstance(thing, Pregel):
                contents.graphs.append(thing)
                durable = durable and thing.checkpointer is not False
                queue += [(inner, path, durable, False) for path, inner in _nodes(thing, node)]
            elif isinstance(thing, Toolbox | ToolNode):
                box = thing if isinstance(thing, Toolbox) else toolbox_of(thing)
                if not durable:
                    raise _refusal(
                        node, "is in a graph with checkpointer=False, which cannot pause. Leave that out."
                    )
                contents.toolboxes.append(box)
                queue += [(given, node, durable, True) for given, _ in box.local]
            else:
                contents.has_prebuilt_agent |= getattr(thing, "__module__", None) in _PREBUILT_AGENTS
                if isinstance(thing, BaseTool) and not in_tool:
                    contents.loose_tools.append(thing)
                queue += [
                    (part, node, durable, in_tool or isinstance(thing, BaseTool)) for part in _parts(thing)
                ]
        return contents


def _nodes(graph: Graph, above: str) -> Iterator[tuple[str, Any]]:
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise ConfigError(
            "interrupt_before and interrupt_after stop a graph without asking anyone anything. Leave them "
            "out, and pause tools with the policy, or call interrupt() in a node."
        )
    for name, node in graph.nodes.items():
        path = f"{above}/{name}" if above else name
        if isinstance(node.bound, BaseTool):
            raise _refusal(path, "is a tool, which would run past the gate. Put it in a sayso.toolbox.")
        yield path, node.bound


def is_blocking(graph: Graph) -> bool:
    """Whether the graph works only under `invoke`, because some middleware wraps calls with no async twin."""
    nodes = [node.bound for node in graph.nodes.values()]
    wrappers = (_attributes(node).get(each) for node in nodes for each in ("afunc", "_awrap_tool_call"))
    subgraphs = (node for node in nodes if isinstance(node, Pregel))
    return any(_lacks_async(each, set()) for each in wrappers) or any(map(is_blocking, subgraphs))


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


def _parts(thing: Any) -> list[Any]:
    """The runnables and functions that `thing` is made of or refers to."""
    found: list[Any] = []
    if isinstance(thing, RunnableCallable | RunnableLambda | BaseTool):
        found = [getattr(thing, each, None) for each in ("func", "afunc", "coroutine")]
        found += [thing._run, thing._arun] if isinstance(thing, BaseTool) else []
    elif isinstance(thing, Runnable):
        found = [_attributes(thing).get(each) for each in _PARTS]
    elif isinstance(thing, partial):
        found = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.isfunction(thing):
        found = _referred_to(thing)
    elif inspect.ismethod(thing):
        found = [thing.__self__] if isinstance(thing.__self__, Runnable) else []
        found += _referred_to(thing.__func__, thing.__self__) if inspect.isfunction(thing.__func__) else []
    elif not inspect.isclass(thing):
        found = [thing.__call__, _attributes(thing).get("func")]
        found = [each for each in found if inspect.ismethod(each) or inspect.isfunction(each)]
    return [each for held in found for each in _members(held) if isinstance(each, Runnable) or callable(each)]


def _referred_to(function: FunctionType, *owner: Any) -> list[Any]:
    """What the function's code names: variables around it, globals, and attributes of those and of its `owner`."""
    found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            found.append(cell.cell_contents)
    if f"{function.__module__}.".startswith(_FRAMEWORK):
        return [each for each in found if isinstance(each, Runnable)]
    names = set(_names(function.__code__))
    found += [function.__globals__[each] for each in sorted(names & function.__globals__.keys())]
    holders = [*owner, *found]
    for _ in range(3):  # as far as `self.team.agents.billing`
        holders = [_attribute(holder, name) for holder in holders for name in _named(holder, names)]
        found += holders
    # An installed package's functions are followed only within one module, or this would read all that it imports.
    return [each for each in found if not _is_installed(each) or each.__module__ == function.__module__]


def _names(code: CodeType) -> Iterator[str]:
    """Comprehensions, lambdas and inner functions have code of their own."""
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)


def _attributes(thing: Any) -> dict[str, Any]:
    return getattr(thing, "__dict__", {})


def _named(holder: Any, names: set[str]) -> list[str]:
    """Which of these names are the holder's stored attributes or its methods. No property is ever read."""
    if isinstance(holder, Runnable):
        return []
    methods = (each for each in names if inspect.isfunction(inspect.getattr_static(type(holder), each, None)))
    return sorted({*names.intersection(_attributes(holder)), *methods})


def _attribute(holder: Any, name: str) -> Any:
    stored = _attributes(holder)
    return stored[name] if name in stored else inspect.getattr_static(type(holder), name).__get__(holder)


def _members(held: Any) -> list[Any]:
    return (
        [*held.values()] if isinstance(held, dict) else [*held] if isinstance(held, list | tuple) else [held]
    )


def _is_installed(thing: Any) -> bool:
    function = thing.__func__ if inspect.ismethod(thing) else thing
    return inspect.isfunction(function) and function.__code__.co_filename.startswith(_INSTALLED)


def _refusal(node: str, problem: str) -> ConfigError:
    return ConfigError(f"The node {quoted(node)} {problem}")
