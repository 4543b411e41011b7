"""A gateway as its owner sets it up, and serves it over stdio or streamable HTTP."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from typing import Any

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sayso import limits
from sayso.errors import quoted, suggest
from sayso.gate.external_agent import ExternalTerms
from sayso.gateway.calls import GatedCalls, Link, OnPause
from sayso.gateway.catalog import Catalog
from sayso.gateway.exchange import DISCONNECTED, Caller, RequestContext, is_stateless
from sayso.gateway.policies import Policies
from sayso.gateway.recipients import Clients
from sayso.gateway.server import GatewayServer
from sayso.gateway.subscriptions import MOST_SESSIONS
from sayso.policy import Policy
from sayso.policy.durations import as_duration
from sayso.policy.table import refusal
from sayso.records import ToolInfo
from sayso.runtime import Runtime, defaults, ledger_of
from sayso.tools.mcp import McpServer

logger = logging.getLogger("sayso")

_THREAD_HEADER = "Sayso-Thread"
_SESSION_HEADER = "Mcp-Session-Id"

HttpHandler = Callable[[Scope, Receive, Send, str], Awaitable[None]]
"""An ASGI application that also takes the name of the `caller`, who has been authenticated."""


class Gateway:
    """Puts `policy` in front of `servers`. Without a policy, every call asks.

    `only` lists, for some of the servers, the only tools that they may offer.

    A paused call is kept waiting for `hold`, and is then answered as pending. An approval expires unless the
    caller is back within `collect_within`. A thread with no name ends after `idle` with no call. Only gateways
    of the same `origin` take up each other's calls.
    """

    def __init__(
        self,
        servers: Sequence[McpServer],
        *,
        policy: Policy | None = None,
        only: Mapping[str, Sequence[str]] | None = None,
        hold: str | float | timedelta = "50s",
        collect_within: str | float | timedelta = "1h",
        idle: str | float | timedelta = "30m",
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
        self.policies = Policies(self.policy, only or {})
        names = [each.name for each in servers]
        for name in self.policies.only.keys() - names:
            raise refusal(
                "gateway", {f"only.{name}": f"the gateway has no such server.{suggest(name, names)}"}
            )
        self.origin = f"gateway:{origin}"
        self._hold = _duration("hold", hold)
        waits = _duration("collect_within", collect_within), _duration("idle", idle)
        self._terms = ExternalTerms("gateway", self.origin, self.policy, *waits, overlap=True)

    async def tools(self, *, with_requests: bool = False) -> list[ToolInfo]:
        """Every tool of its servers, and `with_requests` also their reads, prompts and sampling.

        Raises `ConfigError` if a server does not start or the policy does not fit.
        """
        async with aclosing(Catalog(self.servers, self.policies, Clients())) as catalog:
            await catalog.start(strict=True)
            tools = [tool for each in catalog.running for tool in each.tools.values()]
            requests = [
                tool for each in catalog.running for tool in each.possible_requests() if with_requests
            ]
            return [tool.info for tool in (*tools, *requests)]

    async def stdio(
        self,
        runtime: Runtime,
        *,
        link: Link,
        caller: str | None = None,
        thread: str | None = None,
        on_pause: OnPause | None = None,
    ) -> None:
        """Serve one client on this process's stdin and stdout, until it closes them."""
        place = f"{defaults.user()}@{socket.gethostname()}"

        def identify(context: RequestContext) -> Caller:
            """The name is the same after a restart, so that a retry finds its pause."""
            hello = context.session.client_params
            client = "".join(filter(str.isprintable, hello.client_info.name[:60])) if hello else ""
            return Caller(caller or f"{client or 'MCP client'} ({place})"[: limits.NAME_SIZE], thread)

        calls = GatedCalls(ledger_of(runtime), self._terms, self.policies, self._hold, link, on_pause)
        server = GatewayServer(self.servers, calls, identify, shared=False)
        async with server.serving():
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
            await server.catalog.start()  # so that a gateway which cannot work ends with the reason

    @asynccontextmanager
    async def http(self, runtime: Runtime, *, link: Link) -> AsyncIterator[HttpHandler]:
        """Serve any number of callers, who share the servers. Those start at the first request."""
        for name in (each.name for each in self.servers if each.roots):
            logger.warning("MCP server %s gets no roots over HTTP, where callers share it.", quoted(name))
        calls = GatedCalls(ledger_of(runtime), self._terms, self.policies, self._hold, link, None)
        server = GatewayServer(self.servers, calls, _http_caller, shared=True)
        # With sessions, because only a session ties an older client's cancellation to the call that it cancels.
        sessions = StreamableHTTPSessionManager(
            server,
            session_idle_timeout=24 * 3600,
            max_sessions=MOST_SESSIONS,
            max_request_body_size=8 * limits.ARGS_SIZE,
        )

        async def handle(scope: Scope, receive: Receive, send: Send, caller: str) -> None:
            # Within a session, the SDK carries on with a request whose connection has closed.
            closed: asyncio.Future[None] = asyncio.Future()

            async def listen() -> Message:
                message = await receive()
                if message["type"] == "http.disconnect":
                    closed.cancel()
                return message

            user = AuthenticatedUser(AccessToken(token="", client_id=caller, scopes=[]))
            try:
                await sessions.handle_request({**scope, "user": user, DISCONNECTED: closed}, listen, send)
            finally:
                closed.cancel()
            if scope["method"] == "DELETE":
                await server.subscriptions.end_session(caller, Headers(scope=scope).get(_SESSION_HEADER))

        async with server.serving(), sessions.run():
            yield handle


def _http_caller(context: RequestContext) -> Caller:
    request: Any = context.request
    session = None if is_stateless(context) else request.headers.get(_SESSION_HEADER)
    return Caller(request.user.access_token.client_id, request.headers.get(_THREAD_HEADER), session)


def _duration(setting: str, given: str | float | timedelta) -> timedelta:
    try:
        return as_duration(given)
    except ValueError as error:
        raise refusal("gateway", {setting: str(error)}) from None
