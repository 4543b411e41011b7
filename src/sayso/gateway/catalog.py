"""The tools behind a gateway, as its servers list them now."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from mcp import types

from sayso.errors import ConfigError
from sayso.gateway.gateway import Gateway
from sayso.policy.explain import explain
from sayso.policy.table import refusal
from sayso.records import ToolInfo
from sayso.tools.connection import Connection
from sayso.tools.loading import load_tools


class Catalog:
    def __init__(self, gateway: Gateway, stack: AsyncExitStack) -> None:
        self.connections: list[Connection] = []
        self.watchers: list[Callable[[], Awaitable[None]]] = []
        """Called after any server's list has changed."""
        self._gateway = gateway
        self._stack = stack
        self._connecting = asyncio.Lock()

    async def connect(self) -> None:
        """Start the servers, once, and check the policy against their tools. Raises `ConfigError`."""
        async with self._connecting:
            if self.connections:
                return
            servers = self._gateway.servers
            async with AsyncExitStack() as stack:
                # All at once: a client gives the gateway only as long to start as it would give one server.
                started = [stack.enter_async_context(each.connect()) for each in servers]
                outcomes = await asyncio.gather(*started, return_exceptions=True)
                for error in (each for each in outcomes if isinstance(each, BaseException)):
                    raise error
                tools = await load_tools(servers, stack)
                try:
                    self._gateway.policy.verify(each.info for each in tools.values())
                except ConfigError as error:
                    raise refusal("gateway", error.fields) from None
                self.connections = [each for each in outcomes if isinstance(each, Connection)]
                for connection in self.connections:
                    connection.watchers.append(self._changed)
                    stack.callback(connection.watchers.remove, self._changed)
                self._stack.push_async_exit(stack.pop_all())

    def home(self, name: str) -> Connection | None:
        return next((each for each in self.connections if name in each.tools), None)

    def infos(self) -> list[ToolInfo]:
        return [tool.info for each in self.connections for tool in each.tools.values()]

    def offered(self) -> list[types.Tool]:
        """What a client is shown: all but the tools that no arguments could get past the policy."""
        return [
            # A call that runs as a task of its server would have its effect after its result.
            each.listed[name].model_copy(update={"name": name, "execution": None})
            for each in self.connections
            for name, tool in each.tools.items()
            if self.home(name) is each and not explain(tool, [self._gateway.policy]).always_denied
        ]

    async def _changed(self) -> None:
        for watcher in self.watchers:
            await watcher()
