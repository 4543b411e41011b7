"""Runs the MCP conformance suite against `sayso serve`: `python -m tests.gateway.conformance`.

It needs Node.js 22 or later on PATH, so it is no part of `make test`. The suite calls tools by fixed names,
which the server in this file provides from behind the gateway. The suite cannot send a token, so it goes
through a relay that adds one and changes nothing else.
"""

import asyncio
import base64
import os
import re
import sys
import tempfile
from pathlib import Path

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from sayso import McpServer
from tests.gateway.conftest import sayso, serving, settings

SUITE = "@modelcontextprotocol/conformance@0.1.16"

BYTES = base64.b64encode(b"stand-in").decode()
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A resource."},
}
ANSWERS = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [TEXT, IMAGE, RESOURCE],
    "test_error_handling": [TEXT],
    "test_tool_with_progress": [TEXT],
    "test_reconnection": [TEXT],
    "json_schema_2020_12_tool": [TEXT],
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


async def upstream():
    async def list_tools(context, params):
        tools = [types.Tool(name=name, description=name, input_schema=SCHEMA) for name in ANSWERS]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context, params):
        if params.name == "test_tool_with_progress":
            for done in (0, 50, 100):
                await context.session.report_progress(done, 100)
                await asyncio.sleep(0.05)
        return types.CallToolResult(
            content=ANSWERS[params.name], is_error=params.name == "test_error_handling"
        )

    server = Server("conformance", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


async def run_suite(port, token, folder):
    def signed(data):
        return re.sub(
            rb"^(\w+ /mcp HTTP/1.1\r\n)", rb"\1Authorization: Bearer " + token.encode() + b"\r\n", data
        )

    async def copy(source, sink, change):
        try:
            while data := await source.read(65536):
                sink.write(change(data))
        finally:
            sink.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            copy(reader, far_writer, signed), copy(far_reader, writer, bytes), return_exceptions=True
        )

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp"
        suite = ["npx", "--yes", SUITE, "server", "--url", url, "--suite", "all", *sys.argv[1:]]
        await (await asyncio.create_subprocess_exec(*suite, cwd=folder)).wait()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, root = Path(name), str(Path(__file__).parents[2])
        os.environ["XDG_DATA_HOME"] = name
        script = f"import asyncio, os; os.chdir({root!r}); import {__spec__.name} as it; asyncio.run(it.upstream())"
        settings(
            folder,
            McpServer("tools", command=sys.executable, args=["-c", script]),
            policy={"default": "allow"},
        )
        token = sayso(folder, "token", "create", "suite", "--role", "caller")["token"]
        with serving(folder) as url:
            asyncio.run(run_suite(int(url.rpartition(":")[2]), token, folder))


if __name__ == "__main__":
    main()
