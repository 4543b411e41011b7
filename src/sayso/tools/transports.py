"""Opens the streams to an MCP server, over stdio or HTTP, and keeps what the SDK does not report about them."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
from mcp import types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from sayso.limits import RESULT_SIZE
from sayso.tools.mcp_settings import McpSettings

log = logging.getLogger("sayso.mcp")


@dataclass
class Sent:
    """What the transport saw of the requests that were made in one context."""

    request_id: types.RequestId | None = None
    """That of the first request. Any later one was made while handling the server's messages."""
    http_statuses: list[int] = field(default_factory=list)


sent: ContextVar[Sent] = ContextVar("sent")
"""Set this before a request, to learn its id and the HTTP status of its answer."""


class Transport:
    """One attempt to reach a server. `dropped` is set once it has failed or ended."""

    def __init__(self, server: McpSettings) -> None:
        self.server = server
        self.dropped = asyncio.Event()
        self._stderr: deque[str] = deque(maxlen=20)
        self._reader: threading.Thread | None = None

    async def stderr(self) -> str:
        """The last lines of the server's stderr, ready to be appended to an error message."""
        if self._reader and self.dropped.is_set():
            await asyncio.to_thread(self._reader.join, 1)
        return "".join(["\nIts stderr ends:\n", *self._stderr]).rstrip() if self._stderr else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            stack.callback(self.dropped.set)
            incoming, outgoing = await (self._http(stack) if self.server.url else self._stdio(stack))
            yield _Stream(incoming, self.dropped), _Stream(outgoing, self.dropped)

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
                sent.get(Sent()).http_statuses.append(response.status_code)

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


class _Stream:
    """One of the SDK's message streams, which also reports its end and the id of each request sent on it.

    The SDK tells nobody when the server has gone, and a call sent after that would have an unknown outcome.
    """

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return self._stream.__aiter__()

    async def send(self, item: SessionMessage) -> None:
        seen = sent.get(None)
        if seen and seen.request_id is None and isinstance(item.message, types.JSONRPCRequest):
            seen.request_id = item.message.id
        await self._stream.send(item)

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *raised: Any) -> None:
        self._ended.set()
        await self._stream.__aexit__(*raised)
