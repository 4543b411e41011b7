"""An MCP server as users name it. The `mcp` package is imported only on connecting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sayso.tools.mcp_settings import McpSettings

if TYPE_CHECKING:
    from sayso.tools.connection import McpConnection


@dataclass(frozen=True)
class McpServer(McpSettings):
    """An MCP server whose tools an agent gets: a `command` to start, or the `url` of one that is running."""

    _shared: "dict[asyncio.AbstractEventLoop, McpConnection]" = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["McpConnection"]:
        """Open a connection. All who use this object in one event loop share it, and the last one closes it."""
        from sayso.tools.connection import McpConnection

        loop = asyncio.get_running_loop()
        connection = self._shared.setdefault(loop, McpConnection(self))
        connection.users += 1
        try:
            await connection.ready()
            yield connection
        finally:
            connection.users -= 1
            if not connection.users:
                del self._shared[loop]
                await connection.close()
