"""The gateway as an MCP server, over stdio and over streamable HTTP."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, Protocol

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.types import Message, Receive, Scope, Send

from sayso import limits
from sayso.errors import SaysoError
from sayso.gateway import answers
from sayso.gateway.desk import Desk
from sayso.runtime import defaults

logger = logging.getLogger("sayso")

_INSTRUCTIONS = (
    "Some calls wait for a person's approval. If a result says that approval is pending, tell the user, and "
    "once they have decided call the same tool again with exactly the same arguments."
)
_MOST_SESSIONS = 10_000

Identify = Callable[[ServerRequestContext[Any, Any]], tuple[str, asyncio.Event]]
"""Gives a request's caller, and an event that is set when they leave."""


class HttpHandler(Protocol):
    async def __call__(self, scope: Scope, receive: Receive, send: Send, *, caller: str) -> None: ...


class _Server(Server[Any]):
    def __init__(self, desk: Desk, identify: Identify) -> None:
        self._desk = desk
        self._identify = identify
        self._bus = InMemorySubscriptionBus()
        self._sessions: dict[str | None, Any] = {}
        """The clients of the older protocols, which are told of a change without having asked."""
        desk.catalog.watchers.append(self._announce)
        theirs = [each.instructions for each in desk.catalog.connections if each.instructions]
        super().__init__(
            "sayso",
            version=version("sayso"),
            instructions="\n\n".join([_INSTRUCTIONS, *theirs]),
            get_tool_input_schema=self._schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=ListenHandler(self._bus),
        )

    def create_initialization_options(self, notification_options: Any = None, *args: Any, **more: Any) -> Any:
        return super().create_initialization_options(NotificationOptions(tools_changed=True), *args, **more)

    def _schema(self, name: str) -> dict[str, Any] | None:
        home = self._desk.catalog.home(name)
        return home.tools[name].schema if home else None

    async def _list_tools(
        self, context: ServerRequestContext[Any, Any], params: Any
    ) -> types.ListToolsResult:
        try:
            await self._desk.catalog.connect()
        except SaysoError as error:
            raise MCPError(types.INTERNAL_ERROR, _public(error)) from None
        if context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._sessions[context.request and context.request.headers.get("mcp-session-id")] = (
                context.session
            )
            if len(self._sessions) > _MOST_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        return types.ListToolsResult(tools=self._desk.catalog.offered())

    async def _call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller, left = self._identify(context)
        progress = context.session.report_progress if "progress_token" in (context.meta or ()) else None
        try:
            await self._desk.catalog.connect()
            return await self._desk.call(caller, params.name, params.arguments or {}, progress, left)
        except SaysoError as error:
            return answers.refusal(_public(error))

    async def _announce(self) -> None:
        await self._bus.publish(ToolsListChanged())
        for session in list(self._sessions.values()):
            with suppress(Exception):  # that client has gone
                await session.send_tool_list_changed()


def _public(error: SaysoError) -> str:
    """The rest, such as a server's stderr, is for the gateway's owner and not for its callers."""
    if error.code in ("config", "ledger"):
        logger.error("%s", error.message)
    return error.message.partition("\n")[0]


async def serve_stdio(desk: Desk, caller: str | None) -> None:
    place = f"{defaults.user()}@{socket.gethostname()}"

    def identify(context: ServerRequestContext[Any, Any]) -> tuple[str, asyncio.Event]:
        """The same after a restart, so that a retry finds its pause."""
        hello = context.session.client_params
        client = "".join(filter(str.isprintable, hello.client_info.name[:60])) if hello else ""
        default = f"{client or 'MCP client'} ({place})"
        return caller or default[: limits.NAME_SIZE], asyncio.Event()

    await desk.catalog.connect()
    server = _Server(desk, identify)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


@asynccontextmanager
async def http_handler(desk: Desk) -> AsyncIterator[HttpHandler]:
    def identify(context: ServerRequestContext[Any, Any]) -> tuple[str, asyncio.Event]:
        scope: Any = context.request and context.request.scope
        return scope["user"].access_token.client_id, scope["sayso.left"]

    # With sessions, because only a session ties an older client's cancellation to the call that it cancels.
    sessions = StreamableHTTPSessionManager(
        _Server(desk, identify),
        session_idle_timeout=24 * 3600,
        max_sessions=_MOST_SESSIONS,
        max_request_body_size=8 * limits.ARGS_SIZE,
    )

    async def handle(scope: Scope, receive: Receive, send: Send, *, caller: str) -> None:
        # Within a session, the SDK carries on with a request whose connection has closed.
        left = asyncio.Event()

        async def listen() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                left.set()
            return message

        user = AuthenticatedUser(AccessToken(token="", client_id=caller, scopes=[]))
        try:
            await sessions.handle_request({**scope, "user": user, "sayso.left": left}, listen, send)
        finally:
            left.set()

    async with sessions.run():
        yield handle
