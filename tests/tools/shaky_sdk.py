"""The tools of `shaky_server.py` behind the official SDK, which has the 2026 protocol and HTTP.

With no argument it speaks stdio. Given the descriptor of a listening socket it speaks HTTP, and with
`legacy` after that only the protocols that have sessions.
"""

import asyncio
import socket
import sys
from functools import partial
from pathlib import Path

import shaky_server
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

bus = InMemorySubscriptionBus()


async def list_tools(context, params):
    return types.ListToolsResult.model_validate(shaky_server.list_tools(params and params.cursor))


async def call_tool(context, params):
    announce, report = partial(bus.publish, ToolsListChanged()), context.session.report_progress
    ask = partial(context.session.send_request, types.ListRootsRequest(), types.ListRootsResult)
    try:
        answer = await shaky_server.call_tool(params.name, params.arguments, announce, report, ask)
    except shaky_server.Refusal as refusal:
        raise MCPError(*refusal.args) from None
    return types.CallToolResult.model_validate(answer)


server = Server(
    "shaky", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus)
)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(
            *streams, server.create_initialization_options(NotificationOptions(tools_changed=True))
        )


def over_http(descriptor, legacy):
    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "lifespan":
            answer = inner
        elif headers.get(b"authorization") != b"Bearer sesame" or Path("locked").exists():
            answer = Response(status_code=401)
        elif legacy and headers.get(b"mcp-protocol-version", b"") > b"2026":
            answer = Response(status_code=400)
        else:
            answer = Response(status_code=502) if Path("proxy-down").exists() else inner
        await answer(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if sys.argv[1:]:
        over_http(int(sys.argv[1]), "legacy" in sys.argv)
    else:
        asyncio.run(over_stdio())
