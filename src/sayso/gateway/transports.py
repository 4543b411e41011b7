"""Serves the gateway over stdio and over streamable HTTP, and says who the caller is on each."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Protocol

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sayso import limits
from sayso.errors import quoted
from sayso.gateway.exchange import DISCONNECTED, Caller, RequestContext, is_stateless
from sayso.gateway.server import GatewayServer
from sayso.gateway.settings import GatewaySettings, Link, OnPause
from sayso.gateway.subscriptions import MOST_SESSIONS
from sayso.runtime import Runtime, defaults

logger = logging.getLogger("sayso")

THREAD_HEADER = "Sayso-Thread"
_SESSION_HEADER = "Mcp-Session-Id"


class HttpHandler(Protocol):
    async def __call__(self, scope: Scope, receive: Receive, send: Send, *, caller: str) -> None: ...


async def serve_stdio(
    settings: GatewaySettings,
    runtime: Runtime,
    link: Link,
    on_pause: OnPause | None,
    caller: str | None,
    thread: str | None,
) -> None:
    place = f"{defaults.user()}@{socket.gethostname()}"

    def identify(context: RequestContext) -> Caller:
        """The name is the same after a restart, so that a retry finds its pause."""
        hello = context.session.client_params
        client = "".join(filter(str.isprintable, hello.client_info.name[:60])) if hello else ""
        return Caller(caller or f"{client or 'MCP client'} ({place})"[: limits.NAME_SIZE], thread)

    async with GatewayServer.open(settings, runtime, link, on_pause, identify, shared=False) as server:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        await server.catalog.start()  # so that a gateway which cannot work ends with the reason


@asynccontextmanager
async def http_handler(settings: GatewaySettings, runtime: Runtime, link: Link) -> AsyncIterator[HttpHandler]:
    def identify(context: RequestContext) -> Caller:
        request: Any = context.request
        session = None if is_stateless(context) else request.headers.get(_SESSION_HEADER)
        return Caller(request.user.access_token.client_id, request.headers.get(THREAD_HEADER), session)

    async def handle(scope: Scope, receive: Receive, send: Send, *, caller: str) -> None:
        # Within a session, the SDK carries on with a request whose connection has closed.
        disconnected: asyncio.Future[None] = asyncio.Future()

        async def listen() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                disconnected.cancel()
            return message

        user = AuthenticatedUser(AccessToken(token="", client_id=caller, scopes=[]))
        try:
            await sessions.handle_request({**scope, "user": user, DISCONNECTED: disconnected}, listen, send)
        finally:
            disconnected.cancel()
        if scope["method"] == "DELETE":
            await server.subscriptions.end_session(caller, Headers(scope=scope).get(_SESSION_HEADER))

    for each in settings.servers:
        if each.roots:
            logger.warning(
                "MCP server %s gets no roots over HTTP, where callers share it.", quoted(each.name)
            )
    async with GatewayServer.open(settings, runtime, link, None, identify, shared=True) as server:
        # With sessions, because only a session ties an older client's cancellation to the call that it cancels.
        sessions = StreamableHTTPSessionManager(
            server,
            session_idle_timeout=24 * 3600,
            max_sessions=MOST_SESSIONS,
            max_request_body_size=8 * limits.ARGS_SIZE,
        )
        async with sessions.run():
            yield handle
