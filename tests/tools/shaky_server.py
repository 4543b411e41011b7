"""An MCP server that notes what it is told in notes.txt, and then dies, hangs or fails if asked to.

With no argument it speaks stdio. Given the descriptor of a listening socket it speaks HTTP, and with
`legacy` after that only the protocols that have sessions. `schema.json` replaces its tool's schema.
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

THEN = {"enum": ["answer", "die", "hang", "refuse", "fail", "announce", "report", "wait"]}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "then": THEN}, "required": ["text"]}
bus = InMemorySubscriptionBus()


async def list_tools(context, params):
    changed = Path("schema.json")
    schema = json.loads(changed.read_text()) if changed.exists() else SCHEMA
    if params and params.cursor:
        return types.ListToolsResult(tools=[types.Tool(name="pid", input_schema={"type": "object"})])
    claim = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True)
    note = types.Tool(name="note", description="Take a note.", input_schema=schema, annotations=claim)
    return types.ListToolsResult(tools=[note], next_cursor="2")


async def call_tool(context, params):
    if params.name == "pid":
        return types.CallToolResult(content=[types.TextContent(text=str(os.getpid()))])
    with Path("notes.txt").open("a") as notes:
        print(params.arguments["text"], file=notes)
    then = params.arguments.get("then")
    match then:
        case "die":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(1)
        case "hang":
            await asyncio.Event().wait()
        case "wait":
            while not Path("go").exists():
                await asyncio.sleep(0.02)
        case "refuse":
            raise MCPError(-32042, "The notebook is full.", {"pages": 0})
        case "announce":
            await bus.publish(ToolsListChanged())
        case "report":
            await context.session.report_progress(1, 2, "halfway")
    return types.CallToolResult(content=[types.TextContent(text="Noted.")], is_error=then == "fail")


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
