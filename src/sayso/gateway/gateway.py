"""A gateway, as its owner writes it. The `mcp` package is imported only on opening one."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from sayso.policy import Policy
from sayso.policy.durations import as_duration
from sayso.policy.table import refusal
from sayso.records import ToolInfo
from sayso.tools.mcp import McpServer

if TYPE_CHECKING:
    from sayso.gateway.transports import HttpHandler
    from sayso.runtime import Runtime

Duration = str | float | timedelta
Link = Callable[[str], str | None]
"""Gives the console's address for a pause, with no credential in it, if there is a console."""
OnPause = Callable[[str], Awaitable[None]]
"""Awaited with a pause's id, again and again while a caller waits for it."""


class Gateway:
    """Puts `policy` in front of `servers`. Without a policy, every call asks.

    A paused call is kept waiting for `hold`, and is then answered as pending. An approval expires unless the
    caller is back within `collect_within`. A caller's thread ends after `idle` with no call. Only gateways
    of the same `origin` take up each other's calls.
    """

    def __init__(
        self,
        servers: Sequence[McpServer],
        *,
        policy: Policy | None = None,
        hold: Duration = "50s",
        collect_within: Duration = "1h",
        idle: Duration = "30m",
        origin: str = "python",
    ) -> None:
        if not servers:
            raise refusal("gateway", {"servers": 'name at least one, as in servers = ["files"].'})
        self.servers = tuple(servers)
        self.policy = policy or Policy(default="ask")
        if self.policy.budget:
            raise refusal(
                "gateway", {"policy.budget": "a gateway sees no model, so it has no cost to count."}
            )
        self.hold = _duration("hold", hold)
        self.collect_within = _duration("collect_within", collect_within)
        self.idle = _duration("idle", idle)
        self.origin = f"gateway:{origin}"

    async def tools(self) -> list[ToolInfo]:
        """Every tool of its servers. Raises `ConfigError` if one does not start or the policy does not fit."""
        from sayso.gateway.catalog import Catalog

        async with AsyncExitStack() as stack:
            catalog = Catalog(self, stack)
            await catalog.connect()
            return catalog.infos()

    async def stdio(
        self, runtime: "Runtime", *, link: Link, caller: str | None = None, on_pause: OnPause | None = None
    ) -> None:
        """Serve one client on this process's stdin and stdout, until it closes them."""
        from sayso.gateway.desk import Desk
        from sayso.gateway.transports import serve_stdio

        async with Desk.open(self, runtime, link, on_pause) as desk:
            await serve_stdio(desk, caller)

    @asynccontextmanager
    async def http(self, runtime: "Runtime", *, link: Link) -> AsyncIterator["HttpHandler"]:
        """Streamable HTTP, for callers who are already authenticated. Servers start at the first request."""
        from sayso.gateway.desk import Desk
        from sayso.gateway.transports import http_handler

        async with Desk.open(self, runtime, link) as desk, http_handler(desk) as handler:
            yield handler


def _duration(setting: str, given: Duration) -> timedelta:
    try:
        return as_duration(given)
    except ValueError as error:
        raise refusal("gateway", {setting: str(error)}) from None
