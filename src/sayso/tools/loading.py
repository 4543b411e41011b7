"""From what a user lists under `tools` to the tools that the gate looks up."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from sayso.errors import ConfigError, quoted
from sayso.tools.functions import from_function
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
        return from_function(spec)
    raise ConfigError(
        f"{quoted(spec)} is a {type(spec).__name__}, not a tool. "
        "Give a function, a LangChain tool or an McpServer."
    )


async def load_tools(specs: Sequence[Any], stack: AsyncExitStack) -> Mapping[str, Tool]:
    """The tools by name, with MCP servers connected until `stack` closes.

    The mapping is live: when a server changes a tool's schema or drops the tool, the next look-up shows it.
    """
    homes: dict[str, Mapping[str, Tool]] = {}
    for spec in specs:
        if isinstance(spec, McpServer):
            home = (await stack.enter_async_context(spec.connect())).tools
        else:
            tool = to_tool(spec)
            home = {tool.name: tool}
        for name, tool in home.items():
            if name in homes:
                raise _clash(homes[name][name], tool)
            homes[name] = home
    return _Tools(homes)


class _Tools(Mapping[str, Tool]):
    """Holds to the names that were loaded, since those are what the policy was checked against."""

    def __init__(self, homes: dict[str, Mapping[str, Tool]]) -> None:
        self._homes = homes

    def __getitem__(self, name: str) -> Tool:
        return self._homes[name][name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, home in self._homes.items() if name in home)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _clash(first: Tool, second: Tool) -> ConfigError:
    if server := second.server or first.server:
        remedy = f'Give the MCP server {quoted(server)} a prefix for its tools: prefix = "{server}_".'
    else:
        remedy = "List it once, or rename one: a function by its __name__, a LangChain tool by its name."
    return ConfigError(f"Two tools are called {quoted(first.name)}. {remedy}")
