"""A server behind the gateway. Clients' requests go to it, and its own requests and messages go back to them."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, ToolsListChanged, event_from_wire
from mcp.types.methods import INPUT_REQUIRED_METHODS
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.errors import SaysoError, UnknownOutcome
from sayso.gate.caller import unless
from sayso.gateway.exchange import Exchange, capabilities_of
from sayso.gateway.recipients import Clients, Recipients, forwarding
from sayso.gateway.request_tools import PROMPT, READ, SAMPLE, request_tools
from sayso.gateway.roots import Roots
from sayso.gateway.tasks import call_as_task
from sayso.tools.calling import TIME_IS_UP
from sayso.tools.connection import McpConnection, to_wire
from sayso.tools.mcp_settings import McpSettings
from sayso.tools.tool import Tool
from sayso.tools.transports import Sent, log

MOST_ROUNDS = 100
"""Times that a server may ask for more input in one request."""
CANCEL_SECONDS = 5
"""How long a server has to answer a request after being told that it is cancelled."""

_ANSWER_SHARE = 0.9
"""The part of a server's timeout that a client has for an answer, so that the server can still end its call."""


class Cancelled(UnknownOutcome):
    """The client cancelled its request, the server was told, and it gave no result."""


class Upstream(McpConnection):
    """The gateway's own connection to a server. Agents do not share it, since they answer no requests."""

    def __init__(self, server: McpSettings, clients: Clients) -> None:
        super().__init__(server)
        self.capabilities = types.ServerCapabilities()
        self.instructions: str | None = None
        self.request_tools = request_tools(server.name)
        self._clients = clients
        self._recipients = Recipients(clients, server.timeout)
        self._roots = Roots() if self._offered(clients.capabilities).roots else None
        self._is_stateless = False
        self._log_level: types.LoggingLevel | None = None
        self._subscribers: dict[str, set[object]] = {}
        self._listeners: dict[str, asyncio.Task[None]] = {}

    def possible_requests(self) -> list[Tool]:
        """Those of `request_tools` that the server has. None declares whether it will ask for sampling."""
        has = {READ: self.capabilities.resources, PROMPT: self.capabilities.prompts, SAMPLE: True}
        return [tool for name, tool in self.request_tools.items() if has[name]]

    async def forward(
        self,
        exchange: Exchange,
        method: str,
        params: dict[str, Any],
        check: Callable[[], None] = lambda: None,
    ) -> Any:
        """Send a client's request, with any input that the server asks for. Raises what `send` does."""

        def check_wanted() -> None:
            if exchange.left.is_set():  # which it may have done while the server was starting
                raise SaysoError(f"Its client stopped waiting before {self.title} could take it.")
            check()

        if method in INPUT_REQUIRED_METHODS:
            await self.renew_roots(exchange)
        for _ in range(MOST_ROUNDS):
            with self._recipients.waiting(exchange):
                result = await self._send_until_cancelled(exchange, method, params, check_wanted)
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
            params = params | {"inputResponses": answers or None, "requestState": result.request_state}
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

    async def subscribe(self, exchange: Exchange, uri: str, subscriber: object) -> None:
        """Have changes of a resource announced, until its last subscriber has unsubscribed."""
        if not self._is_stateless:
            await self.forward(exchange, "resources/subscribe", {"uri": uri})
        elif uri not in self._subscribers:
            await self._start_listener(await self.ready(), uri)
        self._subscribers.setdefault(uri, set()).add(subscriber)

    async def unsubscribe(self, uri: str, subscriber: object) -> None:
        self._subscribers[uri].remove(subscriber)
        if self._subscribers[uri]:
            return
        del self._subscribers[uri]
        if listener := self._listeners.pop(uri, None):
            listener.cancel()
        elif not self._transport.dropped.is_set():
            with suppress(MCPError, SaysoError):
                await self.send("resources/unsubscribe", {"uri": uri})

    async def _send_until_cancelled(
        self, exchange: Exchange, method: str, params: dict[str, Any], check: Callable[[], None]
    ) -> Any:
        """A server may finish a request that was cancelled, so its answer is awaited a little longer."""
        seen, on_progress = Sent(), exchange.progress if exchange.wants_progress else None
        sending = asyncio.create_task(self.send(method, params, check, on_progress, seen))
        try:
            if result := await unless(exchange.cancelled, asyncio.shield(sending)):
                return result
            async with asyncio.timeout(CANCEL_SECONDS):
                await self._cancel(seen)
                return await sending
        except asyncio.CancelledError as stop:
            # The call has been reported as past its time limit, and a result that still comes is added to it.
            # A task is cancelled by a request of its own, which `call_as_task` sends when it is stopped.
            if (
                stop.args == (TIME_IS_UP,)
                and seen.request_id is not None
                and not self._runs_as_task(method, params)
            ):
                with suppress(MCPError, SaysoError):
                    await self._cancel(seen)
                    if not isinstance(late := await sending, types.InputRequiredResult):
                        return late
            raise
        except (TimeoutError, UnknownOutcome, MCPError):  # an error now does not say how far the work got
            if not exchange.cancelled.is_set():
                raise
            raise Cancelled(f"Its client cancelled it while {self.title} was working on it.") from None
        finally:
            sending.cancel()

    async def _cancel(self, request: Sent) -> None:
        if request.request_id is not None and not self._transport.dropped.is_set():
            params = types.CancelledNotificationParams(request_id=request.request_id)
            await (await self.ready()).session.send_notification(types.CancelledNotification(params=params))

    async def _ask(self, exchange: Exchange, request: types.InputRequest) -> Any:
        """Pass on a server's request, if it may make it. Raises `MCPError` if there is no answer."""
        if isinstance(request, types.ListRootsRequest) and not self._roots:
            raise MCPError(types.METHOD_NOT_FOUND, "The gateway does not pass roots to this server.")
        exchange.check_supports(request)
        if isinstance(request, types.CreateMessageRequest):
            return await self._clients.sample(self, exchange, request)
        return await self.ask_client(exchange, request)

    async def _on_request(self, kind: Any, context: object, params: Any) -> Any:
        """Answer a request that an older server sends by itself."""
        exchange = self._recipients.of_request(same_thread=kind is types.CreateMessageRequest)
        if exchange is None:
            message = "The gateway cannot tell which client this request is for. Try again."
            log.warning(
                "%s sent a request while no caller, or more than one, was waiting for it.", self.title
            )
            return types.ErrorData(code=types.INTERNAL_ERROR, message=message)
        return await self._ask(exchange, kind(params=params))

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            if exchange := self._recipients.of_log(only_during_requests=self._is_stateless):
                await exchange.log(message)
            else:
                log.debug("%s: %r", self.server.name, message.params.data)
        elif isinstance(message, types.ElicitCompleteNotification):
            if exchange := forwarding.get(None) or self._clients.only:
                await exchange.notify(message)
        elif isinstance(message, types.ToolListChangedNotification | Exception):
            await super()._on_message(message)
        else:
            event = event_from_wire(message.method, to_wire(message).get("params"))
            if event and is_wanted(event, self._subscribers):
                await self._clients.announce(event)

    async def _tools_changed(self) -> None:
        await self._clients.announce(ToolsListChanged())

    def _offered(self, theirs: types.ClientCapabilities) -> types.ClientCapabilities:
        """Those of a client's capabilities that this server may use."""
        roots = theirs.roots if self.server.roots and not self._clients.shared else None
        return types.ClientCapabilities(elicitation=theirs.elicitation, sampling=theirs.sampling, roots=roots)

    def _client_options(self) -> dict[str, Any]:
        offered, answer = self._offered(self._clients.capabilities), self._on_request
        return {
            "elicitation_capabilities": offered.elicitation,
            "elicitation_callback": offered.elicitation and partial(answer, types.ElicitRequest),
            "sampling_capabilities": offered.sampling,
            "sampling_callback": offered.sampling and partial(answer, types.CreateMessageRequest),
            "list_roots_callback": self._roots and self._roots.answer,
        }

    async def _around_request(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> Any:
        """A 2026 server is told with each request what its client can do, and which log messages it wants."""
        if self._is_stateless and (exchange := forwarding.get(None)):
            offered = to_wire(self._offered(capabilities_of(exchange.context)))
            message = message.with_meta(
                {types.CLIENT_CAPABILITIES_META_KEY: offered, types.LOG_LEVEL_META_KEY: exchange.log_level}
            )
        if self._runs_as_task(message.method, message.params):
            return await call_as_task(message, send, self.server.timeout)
        return await super()._around_request(message, send)

    def _runs_as_task(self, method: str, params: Any) -> bool:
        tool = self.listed.get(self.server.prefix + params["name"]) if method == "tools/call" else None
        return bool(tool and tool.execution and tool.execution.task_support == "required")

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
        listening = self._listen(client, confirmed, resource_subscriptions=[uri])
        self._listeners[uri] = asyncio.create_task(listening, context=contextvars.Context())
        with suppress(TimeoutError):
            await asyncio.wait_for(confirmed.wait(), self.server.start_timeout)


def is_wanted(event: ServerEvent, following: Iterable[str]) -> bool:
    """Whether a change concerns a client that follows these resources. A server may announce a part of one."""
    return not isinstance(event, ResourceUpdated) or any(
        event.uri == uri or event.uri.startswith(uri.rstrip("/") + "/") for uri in following
    )
