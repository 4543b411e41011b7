"""A server behind the gateway. Clients' requests go to it, and its own requests and messages go back to them."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, ToolsListChanged, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.errors import SaysoError, UnknownOutcome
from sayso.gateway.exchange import Exchange
from sayso.gateway.recipients import Recipients, forwarding
from sayso.gateway.roots import Roots
from sayso.gateway.tasks import call_as_task, needs_task
from sayso.tools.connection import Connection, to_wire
from sayso.tools.mcp_settings import McpSettings
from sayso.tools.transports import Sent, log

EVERYTHING = types.ClientCapabilities.model_validate(
    {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}
)
MOST_ROUNDS = 100
"""Times that a server may ask for more input in one request."""
CANCEL_SECONDS = 5
"""How long a server has to answer a request after being told that it is cancelled."""

_MAY_NEED_INPUT = ("tools/call", "resources/read", "prompts/get")
_ANSWER_SHARE = 0.9
"""The part of a server's timeout that a client has for an answer, so that the server can still end its call."""

Build = Callable[[], types.Request[Any, Any]]


class Cancelled(UnknownOutcome):
    """The client cancelled its request, the server was told, and it gave no result."""


@dataclass
class Clients:
    """What the servers behind a gateway need to know of its clients."""

    shared: bool = False
    """Whether there can be more than one, as over HTTP."""
    capabilities: types.ClientCapabilities = field(default_factory=EVERYTHING.model_copy)
    """Those of the only client, or all that any client may have."""
    only: Exchange | None = None
    """Reaches the only client outside its requests, if its protocol has a way to."""
    announce: Callable[[ServerEvent], Awaitable[None]] | None = None
    sample: "Callable[[Upstream, Exchange, types.CreateMessageRequest], Awaitable[Any]] | None" = None
    """Takes a sampling request through the gate to the client."""


class Upstream(Connection):
    """The gateway's own connection to a server. Agents do not share it, since they answer no requests."""

    def __init__(self, server: McpSettings, clients: Clients) -> None:
        super().__init__(server)
        self.capabilities = types.ServerCapabilities()
        self.instructions: str | None = None
        self._clients = clients
        self._recipients = Recipients(shared=clients.shared, timeout=server.timeout)
        self._roots = Roots() if self._offered(clients.capabilities).roots else None
        self._is_stateless = False
        self._log_level: types.LoggingLevel | None = None
        self._subscribers: Counter[str] = Counter()
        self._listeners: dict[str, asyncio.Task[None]] = {}

    async def forward(self, exchange: Exchange, build: Build) -> Any:
        """Send a client's request, with any input that the server asks for. Raises what `send` does."""
        if exchange.context.method in _MAY_NEED_INPUT:
            await self.renew_roots(exchange)
        input: dict[str, Any] = {}

        def next_request() -> types.Request[Any, Any]:
            if exchange.cancelled.is_set():
                raise SaysoError("Its client cancelled it.")
            request = build()
            request.params = request.params.model_copy(update=input)
            return request

        for _ in range(MOST_ROUNDS):
            with self._recipients.waiting(exchange):
                result = await self._send_until_cancelled(exchange, next_request)
            if not isinstance(result, types.InputRequiredResult):
                return result
            try:
                asked = (result.input_requests or {}).items()
                answers = {key: await self._ask(exchange, request) for key, request in asked}
            except MCPError as error:
                raise SaysoError(
                    f"{self.title} did not get the input that it needs. {error.message}"
                ) from None
            if not answers:  # the server only wants to be asked again
                await asyncio.sleep(0.25)
            input = {"input_responses": answers or None, "request_state": result.request_state}
        raise SaysoError(f"{self.title} asked for more input {MOST_ROUNDS} times, and was given up on.")

    async def ask_client(self, exchange: Exchange, request: types.InputRequest) -> Any:
        return await self._recipients.in_place_of(exchange).ask(request, self.server.timeout * _ANSWER_SHARE)

    async def renew_roots(self, exchange: Exchange) -> None:
        if self._roots and not self._is_stateless:
            await self._roots.renew(exchange, await self.ready())

    async def set_log_level(self, level: types.LoggingLevel) -> None:
        """A shared server is asked for every message, and each client's level is applied in the gateway."""
        level = "debug" if self._clients.shared else level
        if level != self._log_level:
            self._log_level = level
            with suppress(SaysoError):  # it is set again when the server is back
                await self._send_log_level(await self.ready())

    async def subscribe(self, exchange: Exchange, uri: str) -> None:
        """Have changes of a resource announced, until `unsubscribe` has been called as often."""
        if not self._is_stateless:
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            await self.forward(exchange, request.model_copy)
        elif not self._subscribers[uri]:
            await self._start_listener(await self.ready(), uri)
        self._subscribers[uri] += 1

    async def unsubscribe(self, uri: str) -> None:
        self._subscribers[uri] -= 1
        if self._subscribers[uri] > 0:
            return
        del self._subscribers[uri]
        if listener := self._listeners.pop(uri, None):
            listener.cancel()
        elif not self._transport.dropped.is_set():
            with suppress(MCPError, SaysoError):
                await self.send(
                    partial(types.UnsubscribeRequest, params=types.UnsubscribeRequestParams(uri=uri))
                )

    async def _send_until_cancelled(self, exchange: Exchange, build: Build) -> Any:
        """A server may finish a request that was cancelled, so its answer is awaited a little longer."""
        seen = Sent()

        async def pass_on_cancellation() -> None:
            await exchange.cancelled.wait()
            patience.reschedule(asyncio.get_running_loop().time() + CANCEL_SECONDS)
            if seen.request_id is not None and not self._transport.dropped.is_set():
                params = types.CancelledNotificationParams(request_id=seen.request_id)
                await (await self.ready()).session.send_notification(
                    types.CancelledNotification(params=params)
                )

        watcher = asyncio.create_task(pass_on_cancellation())
        try:
            async with asyncio.timeout(None) as patience:
                return await self.send(build, exchange.progress if exchange.wants_progress else None, seen)
        except (TimeoutError, UnknownOutcome, MCPError):  # an error now does not say how far the work got
            if not exchange.cancelled.is_set():
                raise
            raise Cancelled(f"Its client cancelled it while {self.title} was working on it.") from None
        finally:
            watcher.cancel()

    async def _ask(self, exchange: Exchange, request: types.InputRequest) -> Any:
        """Pass on a server's request, if it may make it. Raises `MCPError` if there is no answer."""
        if isinstance(request, types.ListRootsRequest) and not self._roots:
            raise MCPError(types.METHOD_NOT_FOUND, "The gateway does not pass roots to this server.")
        exchange.check_supports(request)
        if isinstance(request, types.CreateMessageRequest):
            if self._clients.sample is None:
                raise MCPError(types.METHOD_NOT_FOUND, "The gateway has no client to sample from.")
            return await self._clients.sample(self, exchange, request)
        return await self.ask_client(exchange, request)

    async def _on_request(self, kind: Any, context: object, params: Any) -> Any:
        """Answer a request that an older server sends by itself."""
        exchange = self._recipients.of_request(same_thread=kind is types.CreateMessageRequest)
        exchange = exchange or (self._clients.only if self._recipients.is_idle else None)
        if exchange is None:
            message = "The gateway cannot tell which client this request is for. Try again."
            log.warning(
                "%s sent a request while no caller, or more than one, was waiting for it.", self.title
            )
            return types.ErrorData(code=types.INTERNAL_ERROR, message=message)
        return await self._ask(exchange, kind(params=params))

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            exchange = self._recipients.of_log(only_during_requests=self._is_stateless)
            if exchange := exchange or self._clients.only:
                await exchange.log(message)
            else:
                log.debug("%s: %r", self.server.name, message.params.data)
        elif isinstance(message, types.ElicitCompleteNotification):
            if exchange := forwarding.get(None) or self._clients.only:
                await exchange.notify(message)
        elif isinstance(message, types.ToolListChangedNotification | Exception):
            await super()._on_message(message)
        elif (event := event_from_wire(message.method, to_wire(message).get("params"))) and self._is_wanted(
            event
        ):
            await self.announce(event)

    def _is_wanted(self, event: ServerEvent) -> bool:
        return not isinstance(event, ResourceUpdated) or any(
            is_within(event.uri, it) for it in self._subscribers
        )

    async def _tools_changed(self) -> None:
        await self.announce(ToolsListChanged())

    async def announce(self, event: ServerEvent) -> None:
        if self._clients.announce:
            await self._clients.announce(event)

    def _offered(self, theirs: types.ClientCapabilities) -> types.ClientCapabilities:
        """Those of a client's capabilities that this server may use."""
        roots = theirs.roots if self.server.roots and not self._clients.shared else None
        return types.ClientCapabilities(elicitation=theirs.elicitation, sampling=theirs.sampling, roots=roots)

    def _new_client(self, streams: Any, **options: Any) -> Client:
        offered = self._offered(self._clients.capabilities)
        if offered.elicitation:
            options["elicitation_callback"] = partial(self._on_request, types.ElicitRequest)
        if offered.sampling:
            options["sampling_callback"] = partial(self._on_request, types.CreateMessageRequest)
        return Client(
            streams,
            elicitation_capabilities=offered.elicitation,
            sampling_capabilities=offered.sampling,
            list_roots_callback=self._roots.answer if self._roots else None,
            **options,
        )

    async def _around_request(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> Any:
        """A 2026 server is told with each request what its client can do, and which log messages it wants."""
        if self._is_stateless and (exchange := forwarding.get(None)):
            offered = to_wire(self._offered(exchange.capabilities))
            message = message.with_meta(
                {types.CLIENT_CAPABILITIES_META_KEY: offered, types.LOG_LEVEL_META_KEY: exchange.log_level}
            )
        if message.method == "tools/call" and needs_task(
            self.listed[self.server.prefix + message.params["name"]]
        ):
            return await call_as_task(message, send, self.server.timeout)
        return await super()._around_request(message, send)

    async def _opened(self, client: Client) -> None:
        """Note what the server offers, and after a restart tell it again what clients had asked of it."""
        self.capabilities, self.instructions = client.server_capabilities, client.instructions
        self._is_stateless = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        await self._send_log_level(client)
        for uri in list(self._subscribers):
            with suppress(MCPError):
                if self._is_stateless:
                    await self._start_listener(client, uri)
                else:
                    request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
                    await client.session.send_request(request, types.EmptyResult)

    async def _send_log_level(self, client: Client) -> None:
        if self._log_level and self.capabilities.logging and not self._is_stateless:
            request = types.SetLevelRequest(params=types.SetLevelRequestParams(level=self._log_level))
            with suppress(MCPError):
                await client.session.send_request(request, types.EmptyResult, self.server.start_timeout)

    async def _start_listener(self, client: Client, uri: str) -> None:
        """Subscribe in the way of the 2026 protocol, and return once the server has confirmed it."""
        if earlier := self._listeners.get(uri):
            earlier.cancel()
        confirmed = asyncio.Event()
        listening = self._hold_subscription(client, {"resource_subscriptions": [uri]}, confirmed)
        self._listeners[uri] = asyncio.create_task(listening, context=contextvars.Context())
        with suppress(TimeoutError):
            await asyncio.wait_for(confirmed.wait(), self.server.start_timeout)


def is_within(uri: str, subscribed: str) -> bool:
    """Whether a change of `uri` concerns a subscriber. A server may announce a part of a resource."""
    return uri == subscribed or uri.startswith(subscribed.rstrip("/") + "/")
