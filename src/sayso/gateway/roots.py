"""Keeps a server of a protocol before 2026 up to date with its client's roots.

Such a server asks as soon as it starts, when the client cannot be asked yet. So the gateway answers from a
copy, which it renews before each call.
"""

import asyncio
from contextlib import suppress

from mcp import Client, MCPError, types

from sayso.gateway.exchange import Exchange

_FIRST_ANSWER_SECONDS = 30
_ASK_AGAIN_SECONDS = 1
_SETTLE_SECONDS = 0.2
"""A server does not say when it has put new roots into effect."""


class Roots:
    def __init__(self) -> None:
        self._roots: list[types.Root] = []
        self._known = asyncio.Event()
        self._fetched = asyncio.Event()
        self._announcing = asyncio.Lock()

    async def answer(self, context: object) -> types.ListRootsResult | types.ErrorData:
        """Answer the server's `roots/list`."""
        try:
            await asyncio.wait_for(self._known.wait(), _FIRST_ANSWER_SECONDS)
        except TimeoutError:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="The client has named no roots yet.")
        self._fetched.set()
        return types.ListRootsResult(roots=self._roots)

    async def renew(self, exchange: Exchange, server: Client) -> None:
        """Ask the client for its roots. If they have changed, tell the server and let it fetch them."""
        with suppress(MCPError, TimeoutError):
            roots = (await exchange.ask(types.ListRootsRequest(), _FIRST_ANSWER_SECONDS)).roots
            async with self._announcing:
                if self._known.is_set() and roots == self._roots:
                    return
                self._roots = roots
                self._fetched.clear()
                self._known.set()
                await server.session.send_notification(types.RootsListChangedNotification())
                await asyncio.wait_for(self._fetched.wait(), _ASK_AGAIN_SECONDS)
                await asyncio.sleep(_SETTLE_SECONDS)
