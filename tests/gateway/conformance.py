"""Runs the MCP conformance suite against `sayso serve`: `python -m tests.gateway.conformance`.

It needs Node.js 22 or later on PATH, so it is no part of `make test`. The suite calls tools by fixed names,
which `full_server.py` provides from behind the gateway. The suite cannot send a token, so it goes
through a relay that adds one and changes nothing else. With the argument `legacy`, the server behind the
gateway speaks the 2025 protocol. Other arguments go to the suite.
"""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

from tests.gateway.conftest import ALLOW_ALL, full_over_stdio, sayso, serving, settings

SUITE = "@modelcontextprotocol/conformance@0.1.16"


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
        suite = [
            "npx",
            "--yes",
            SUITE,
            "server",
            "--url",
            url,
            "--suite",
            "all",
            *(it for it in sys.argv[1:] if it != "legacy"),
        ]
        await (await asyncio.create_subprocess_exec(*suite, cwd=folder)).wait()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_DATA_HOME"] = name
        settings(folder, full_over_stdio(legacy="legacy" in sys.argv), policy=ALLOW_ALL)
        token = sayso(folder, "token", "create", "suite", "--role", "caller")["token"]
        with serving(folder) as url:
            asyncio.run(run_suite(int(url.rpartition(":")[2]), token, folder))


if __name__ == "__main__":
    main()
