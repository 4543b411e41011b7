"""Works out which client a server's request or log message is meant for.

Over HTTP a server sends those on the stream of the request that caused them. Over stdio they name no request,
so on a server that callers share they are passed on only where there is no doubt.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.shared.subscriptions import ServerEvent

from sayso.errors import UnknownOutcome
from sayso.gateway.exchange import Caller, Exchange

EVERYTHING = types.ClientCapabilities.model_validate(
    {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}
)

forwarding: ContextVar[Exchange] = ContextVar("forwarding")
"""The exchange whose request is being sent. The SDK handles messages on its HTTP stream in the same context."""


async def _to_nobody(*message: object) -> None:
    """For servers that are started only to list their tools."""


@dataclass
class Clients:
    """What the servers behind a gateway need to know of its clients."""

    shared: bool = False
    """Whether there can be more than one, as over HTTP."""
    capabilities: types.ClientCapabilities = field(default_factory=EVERYTHING.model_copy)
    """Those of the only client, or all that any client may have."""
    only: Exchange | None = None
    """Reaches the only client outside its requests, if its protocol has a way to."""
    announce: Callable[[ServerEvent], Awaitable[None]] = _to_nobody
    sample: Callable[..., Awaitable[Any]] = _to_nobody
    """Takes a sampling request through the gate to the client."""


class Recipients:
    """Keeps track of whose requests one server is working on."""

    def __init__(self, clients: Clients, timeout: float) -> None:
        self._clients = clients
        self._timeout = timeout
        self._waiting: list[Exchange] = []
        self._unanswered: dict[Caller, float] = {}
        """Callers whose request got no answer, with the time until which the server may still be at it."""
        self._names: set[str] = set()
        """The first two callers to have used the server."""

    @contextmanager
    def waiting(self, exchange: Exchange) -> Iterator[None]:
        """Wrap each request to the server in this."""
        if len(self._names) < 2:
            self._names.add(exchange.caller.name)
        self._waiting.append(exchange)
        token = forwarding.set(exchange)
        try:
            yield
        except (UnknownOutcome, asyncio.CancelledError):
            self._unanswered = self._still_unanswered() | {exchange.caller: time.monotonic() + self._timeout}
            raise
        finally:
            forwarding.reset(token)
            self._waiting.remove(exchange)

    def of_request(self, *, same_thread: bool = False) -> Exchange | None:
        """The exchange that a server's request belongs to, or `None` if that is in doubt.

        A server makes requests only while it works on one of a client's. With a single client any exchange
        will do, unless `same_thread` asks that its thread be certain too.
        """
        if exchange := forwarding.get(None):
            return exchange
        if not self._waiting:
            return self._clients.only
        callers = {each.caller for each in self._waiting} | self._still_unanswered().keys()
        if len(callers) > 1 and (self._clients.shared or same_thread):
            return None
        return next((each for each in reversed(self._waiting) if not each.left.is_set()), None)

    def in_place_of(self, exchange: Exchange) -> Exchange:
        """The exchange or, if it is over, another of its caller's, which must be the one that caused a request."""
        same = (each for each in self._waiting if each.caller == exchange.caller)
        return next(same, exchange) if exchange.is_over else exchange

    def of_log(self, *, only_during_requests: bool) -> Exchange | None:
        """The same for a log message, which from an older server may be about an earlier caller's work."""
        is_sure = only_during_requests or not self._clients.shared or len(self._names) < 2
        return (self.of_request() if is_sure else forwarding.get(None)) or self._clients.only

    def _still_unanswered(self) -> dict[Caller, float]:
        return {caller: until for caller, until in self._unanswered.items() if until > time.monotonic()}
