"""The two ways to an MCP server, each able to say that it has dropped and what the server last said."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from sayso.limits import RESULT_SIZE
from sayso.tools.mcp_settings import McpSettings

log = logging.getLogger("sayso.mcp")
# Without a handler, the SDK prints a traceback for each line that a chatty server writes to stdout.
logging.getLogger("mcp").addHandler(logging.NullHandler())

http_statuses: ContextVar[list[int]] = ContextVar("http_statuses")
"""Collects the HTTP status of each request made in this context, which the SDK's errors leave out."""


class Transport:
    """One attempt at a connection."""

    def __init__(self, server: McpSettings) -> None:
        self.server = server
        self.dropped = asyncio.Event()
        self._stderr: deque[str] = deque(maxlen=20)
        self._reader: threading.Thread | None = None

    async def stderr(self) -> str:
        """The last lines that the server wrote there, as the end of a message."""
        if self._reader and self.dropped.is_set():
            await asyncio.to_thread(self._reader.join, 1)
        return "".join(["\nIts stderr ends:\n", *self._stderr]).rstrip() if self._stderr else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            stack.callback(self.dropped.set)
            incoming, outgoing = await (self._http(stack) if self.server.url else self._stdio(stack))
            yield _Watched(incoming, self.dropped), outgoing

    async def _stdio(self, stack: AsyncExitStack) -> Any:
        server = self.server
        process = StdioServerParameters(
            command=server.command or "",
            args=[os.fspath(each) for each in server.args],
            env=dict(server.env),
            cwd=os.fspath(server.cwd) if server.cwd else None,
        )
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._read_stderr, args=[source], daemon=True)
        self._reader.start()
        with os.fdopen(sink, "w") as stderr:
            return await stack.enter_async_context(stdio_client(process, stderr))

    def _read_stderr(self, source: int) -> None:
        with os.fdopen(source, encoding="utf-8", errors="replace") as stderr:
            while line := stderr.readline(500):
                self._stderr.append(line)
                log.debug("%s: %r", self.server.name, line.rstrip())

    async def _http(self, stack: AsyncExitStack) -> Any:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                http_statuses.get([]).append(response.status_code)

        client = httpx2.AsyncClient(
            headers=dict(self.server.headers),
            timeout=httpx2.Timeout(None, connect=self.server.start_timeout),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [note]},
        )
        return await stack.enter_async_context(
            streamable_http_client(
                self.server.url or "",
                http_client=await stack.enter_async_context(client),
                max_sse_event_size=10 * RESULT_SIZE,
                keep_open_on_network_error=True,  # so that one failed request does not end the others
            )
        )


class _Watched:
    """The incoming messages. The SDK tells nobody when they end, and a call sent then would be in doubt."""

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return self._stream.__aiter__()

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *raised: Any) -> None:
        self._ended.set()
        await self._stream.__aexit__(*raised)
