"""Tells clients of changes: to the lists of tools, prompts and resources, and to resources that they follow."""

import asyncio
from dataclasses import dataclass, field

from mcp import types
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ServerEvent, event_to_notification

from sayso.errors import Invalid
from sayso.gateway.exchange import Exchange
from sayso.gateway.upstream import Upstream, is_wanted

MOST_SESSIONS = 10_000
MOST_SUBSCRIPTIONS = 1_000
"""Resources that one client may follow."""

_SEND_SECONDS = 5


@dataclass(eq=False)
class ClientState:
    """What is kept for a client between its requests or, under the 2026 protocol, while it listens."""

    channel: ServerSession
    log_level: types.LoggingLevel = "debug"
    following: dict[str, Upstream] = field(default_factory=dict)
    """The resources that it follows, each with its server."""

    async def follow(self, exchange: Exchange, upstream: Upstream, uri: str) -> None:
        if uri not in self.following:
            if len(self.following) >= MOST_SUBSCRIPTIONS:
                raise Invalid(f"A client may follow at most {MOST_SUBSCRIPTIONS:,} resources.")
            await upstream.subscribe(exchange, uri, self)
            self.following[uri] = upstream

    async def unfollow(self, *uris: str) -> None:
        for uri in uris:
            if upstream := self.following.pop(uri, None):
                await upstream.unsubscribe(uri, self)


class Subscriptions:
    """An older client is told on its session. A 2026 client is told on a `subscriptions/listen` request."""

    def __init__(self) -> None:
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)
        self._sessions: dict[tuple[str, str | None], ClientState] = {}

    async def session(self, caller: str, id: str | None, channel: ServerSession) -> ClientState:
        """The client's session. Past the limit, the one that has been silent for longest is forgotten."""
        session = self._sessions[caller, id] = self._sessions.pop((caller, id), ClientState(channel))
        if len(self._sessions) > MOST_SESSIONS:
            await self.end_session(*next(iter(self._sessions)))
        return session

    async def end_session(self, caller: str, id: str | None) -> None:
        if session := self._sessions.pop((caller, id), None):
            await session.unfollow(*session.following)

    async def announce(self, event: ServerEvent) -> None:
        await self._bus.publish(event)
        message = event_to_notification(event, {})
        sending = [
            asyncio.wait_for(each.channel.send_notification(message), _SEND_SECONDS)
            for each in self._sessions.values()
            if is_wanted(event, each.following)
        ]
        await asyncio.gather(*sending, return_exceptions=True)  # a client may have gone
