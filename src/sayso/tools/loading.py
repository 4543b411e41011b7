"""Turns what a user lists under `tools` into the tools that the gate looks up."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from sayso.errors import ConfigError, quoted
from sayso.tools.functions import ToolFunction
from sayso.tools.mcp import McpServer
from sayso.tools.tool import Tool


def to_tool(spec: Any) -> Tool:
    """A function, a LangChain tool or a `Tool`, as a `Tool`. Raises `ConfigError` for anything else."""
    if isinstance(spec, Tool):
        return spec
    # Whoever holds a LangChain tool has imported LangChain, and nobody else should pay for it.
    langchain = sys.modules.get("langchain_core.tools.base")
    if langchain and isinstance(spec, langchain.BaseTool):
        from sayso.tools.langchain import from_langchain

        return from_langchain(spec)
    if langchain and isinstance(spec, type) and issubclass(spec, langchain.BaseTool):
        raise ConfigError(f"{spec.__name__} is a class of tools. Give an instance: {spec.__name__}().")
    if callable(spec):
        return ToolFunction(spec).tool
    raise ConfigError(
        f"{quoted(spec)} is a {type(spec).__name__}, not a tool. "
        "Give a function, a LangChain tool or an McpServer."
    )


async def load_tools(specs: Sequence[Any], stack: AsyncExitStack) -> Mapping[str, Tool]:
    """The tools by name, with MCP servers connected until `stack` closes.

    The mapping is live: when a server changes a tool's schema or drops the tool, the next look-up shows it.
    """
    sources: list[Mapping[str, Tool]] = []
    for spec in specs:
        if isinstance(spec, McpServer):
            source = (await stack.enter_async_context(spec.connect())).tools
        else:
            tool = to_tool(spec)
            source = {tool.name: tool}
        sources.append(source)
    check_distinct(tool for source in sources for tool in source.values())
    return _Tools({name: source for source in sources for name in source})


def check_distinct(tools: Iterable[Tool]) -> None:
    """Raise `ConfigError` if two of the tools have the same name."""
    seen: dict[str, Tool] = {}
    for tool in tools:
        if tool.name in seen:
            raise _clash(seen[tool.name], tool)
        seen[tool.name] = tool


class _Tools(Mapping[str, Tool]):
    """The current form of each loaded tool. Tools added later are left out: the policy was not checked against them."""

    def __init__(self, sources: dict[str, Mapping[str, Tool]]) -> None:
        self._sources = sources

    def __getitem__(self, name: str) -> Tool:
        return self._sources[name][name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, source in self._sources.items() if name in source)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _clash(first: Tool, second: Tool) -> ConfigError:
    if server := second.server or first.server:
        remedy = f'Give the MCP server {quoted(server)} a prefix for its tools: prefix = "{server}_".'
    else:
        remedy = "List it once, or rename one: a function by its __name__, a LangChain tool by its name."
    return ConfigError(f"Two tools are called {quoted(first.name)}. {remedy}")
