"""Calls a tool that its server runs only as a task (protocol 2025-11-25), as if it were an ordinary tool.

A client is never handed the task, since the call would then have its effect after its result was recorded.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
from mcp import ClientSession, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import RootModel

_CANCEL_SECONDS = 2


async def call_as_task(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]], seconds: float) -> Any:
    """Send a `tools/call` from within the SDK's middleware, and wait up to `seconds` for its task's result."""
    created = await send(replace(message, params={**message.params, "task": {"ttl": int(2_000 * seconds)}}))
    if "task" not in created:
        return created
    session: ClientSession = message.context

    async def about_task(method: str, seconds: float) -> dict[str, Any]:
        request = types.Request[Any, str](method=method, params={"taskId": created["task"]["taskId"]})
        return (await session.send_request(request, RootModel[dict[str, Any]], seconds)).root

    try:
        return await about_task("tasks/result", seconds)
    except (SessionNotFoundError, ConnectionClosedError):  # which must not pass for a call that never arrived
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed") from None
    except (asyncio.CancelledError, RequestTimeoutError):
        with anyio.CancelScope(shield=True), suppress(MCPError):
            await about_task("tasks/cancel", _CANCEL_SECONDS)
        raise
