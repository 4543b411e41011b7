"""A gateway as its owner uses it. The `mcp` package is imported only on opening one."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from sayso.gateway.settings import GatewaySettings, Link, OnPause
from sayso.records import ToolInfo

if TYPE_CHECKING:
    from sayso.gateway.transports import HttpHandler
    from sayso.runtime import Runtime


class Gateway(GatewaySettings):
    """Puts `policy` in front of `servers`. Without a policy, every call asks.

    A paused call is kept waiting for `hold`, and is then answered as pending. An approval expires unless the
    caller is back within `collect_within`. A thread with no name ends after `idle` with no call. Only gateways
    of the same `origin` take up each other's calls.
    """

    async def tools(self) -> list[ToolInfo]:
        """Every tool of its servers. Raises `ConfigError` if one does not start or the policy does not fit."""
        from sayso.gateway.catalog import Catalog
        from sayso.gateway.upstream import Clients

        async with aclosing(Catalog(self, Clients())) as catalog:
            await catalog.start(strict=True)
            return [tool.info for each in catalog.running for tool in each.tools.values()]

    async def stdio(
        self,
        runtime: "Runtime",
        *,
        link: Link,
        caller: str | None = None,
        thread: str | None = None,
        on_pause: OnPause | None = None,
    ) -> None:
        """Serve one client on this process's stdin and stdout, until it closes them."""
        from sayso.gateway.transports import serve_stdio

        await serve_stdio(self, runtime, link, on_pause, caller, thread)

    @asynccontextmanager
    async def http(self, runtime: "Runtime", *, link: Link) -> AsyncIterator["HttpHandler"]:
        """Streamable HTTP, for callers who are already authenticated. Servers start at the first request."""
        from sayso.gateway.transports import http_handler

        async with http_handler(self, runtime, link) as handler:
            yield handler
