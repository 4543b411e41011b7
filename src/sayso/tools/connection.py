"""An open connection to an MCP server. It keeps the list of tools current, and sends each call at most once."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.types.methods import MONOLITH_REQUESTS, MONOLITH_RESULTS
from pydantic import BaseModel, TypeAdapter

from sayso.errors import ConfigError, Invalid, SaysoError, UnknownOutcome, quoted
from sayso.tools.mcp_lists import all_pages, drop_invalid
from sayso.tools.mcp_settings import McpSettings
from sayso.tools.results import to_json
from sayso.tools.schema import convert_args
from sayso.tools.tool import Context, Result, Tool
from sayso.tools.transports import Sent, Transport, log, sent

_GOODBYE_SECONDS = 2
_DECLINED = ("Sampling not supported", "Elicitation not supported", "List roots not supported")
"""How the SDK declines a server's own requests. A server may hand that back as the error of its call."""


class McpConnection:
    """Connects on first use, and again whenever the connection has dropped.

    The gateway needs more of a server than its tools, and extends `_client_options`, `_opened`,
    `_tools_changed`, `_on_message` and `_around_request` for that.
    """

    def __init__(self, server: McpSettings) -> None:
        self.server = server
        self.title = f"MCP server {quoted(server.name)}"
        self.users = 0
        self.tools: dict[str, Tool] = {}
        """By prefixed name. Changed in place when the server's list changes."""
        self.listed: dict[str, types.Tool] = {}
        """The same tools, as the server lists them."""
        self.invalid: set[str] = set()
        """The prefixed names of what the server has listed in a form that the protocol forbids."""
        self._listing = asyncio.Lock()
        self._transport = Transport(server)
        self._client: asyncio.Future[Client] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def ready(self) -> Client:
        """Connect, unless the connection still stands. Raises `ConfigError` if the server does not start."""
        if self._client is None or (self._client.done() and self._transport.dropped.is_set()):
            self._transport, self._client = Transport(self.server), asyncio.get_running_loop().create_future()
            # The SDK has to be entered and left in one task, and whoever asked first may be gone by then.
            self._task = asyncio.create_task(
                self._stay_connected(self._transport, self._client), context=contextvars.Context()
            )
            self._tasks.add(self._task)
            self._task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(self._client)

    async def refresh(self) -> None:
        """Ask for the tools again, since not every server announces a change. Never raises."""
        with suppress(Exception):
            try:
                await self._list_tools(await self.ready())
            except (ConnectionClosedError, SessionNotFoundError):
                self._transport.dropped.set()
                await self.ready()

    async def close(self) -> None:
        if self._client and not self._client.done():
            self._task.cancel()
        self._transport.dropped.set()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def call(self, name: str, args: dict[str, Any], send: Callable[..., Awaitable[Any]]) -> Any:
        """Call a tool through `send`, unless the tool has changed since the arguments were checked against it."""
        checked = self.tools.get(name)

        def check() -> None:
            now = self.tools.get(name)
            if now is None or (now is not checked and now.validate(args) != args):
                raise Invalid(
                    f"{self.title} has changed or dropped {quoted(name)}, so the call was not sent."
                )

        params = {"name": name.removeprefix(self.server.prefix), "arguments": args}
        return await send("tools/call", params, check)

    async def send(
        self,
        method: str,
        params: dict[str, Any],
        check: Callable[[], None] = lambda: None,
        on_progress: ProgressFnT | None = None,
        seen: Sent | None = None,
    ) -> Any:
        """Send one request and return its result. `check` can still refuse it once the server is connected.

        Raises the server's own `MCPError`, `UnknownOutcome` if no answer came, and another `SaysoError` if
        the server did not get the request.
        """
        request, seen = MONOLITH_REQUESTS[method].model_validate({"params": params}), seen or Sent()
        for _ in range(2):
            client, transport = await self.ready(), self._transport
            check()
            seen.request_id, seen.http_statuses = None, []
            token = sent.set(seen)
            try:
                return await client.session.send_request(
                    request, _result_type(method), self.server.timeout, progress_callback=on_progress
                )
            except Exception as error:
                failure = await self._failure(error, transport, seen.http_statuses)
            finally:
                sent.reset(token)
            # A server that has restarted turns a request away unread, so only that one is sent again.
            if not isinstance(failure, SessionNotFoundError):
                break
        raise failure  # outside the handler, so that no timeout in its history puts a settled outcome in doubt

    async def _failure(self, error: Exception, transport: Transport, statuses: list[int]) -> Exception:
        """The error to raise. The outcome is unknown unless the server answered or never got the request."""
        if isinstance(error, SessionNotFoundError):
            transport.dropped.set()
            return error
        if isinstance(error, RequestTimeoutError):
            return UnknownOutcome(f"{self.title} did not answer within {self.server.timeout:g} seconds.")
        if isinstance(error, ConnectionClosedError):
            if error.message.startswith("HTTP request failed: Connect"):
                return SaysoError(f"{self.title} cannot be reached, so the call was not sent.")
            return UnknownOutcome(
                f"The connection to {self.title} was lost during the call.{await transport.stderr()}"
            )
        status = statuses[0] if statuses else 200
        if status in (401, 403, 413, 429):
            return SaysoError(f"{self.title} refused the call with HTTP {status}.")
        if isinstance(error, MCPError) and not (self.server.url and _written_by_sdk(error)):
            return error
        cause = f"HTTP {status}" if status >= 300 else str(error)[:300]
        return UnknownOutcome(f"{self.title} got the call, but its answer cannot be read: {cause}")

    async def _stay_connected(self, transport: Transport, opened: "asyncio.Future[Client]") -> None:
        """Hold one connection from its start until it drops or is closed."""
        sent.set(seen := Sent())
        client = Client(
            transport.open(),
            message_handler=self._on_message,
            middleware=[self._around_request],
            validate_tool_results=False,
            cache=None,
            **self._client_options(),
        )
        try:
            async with asyncio.timeout(self.server.start_timeout) as deadline, client:
                await self._list_tools(client)
                await self._opened(client)
                deadline.reschedule(None)
                opened.set_result(client)
                listener = asyncio.create_task(self._listen(client, asyncio.Event(), **_changing(client)))
                try:
                    await transport.dropped.wait()
                finally:
                    listener.cancel()
                if self.server.url:  # the SDK would wait for ever to say goodbye to a server that hangs
                    deadline.reschedule(asyncio.get_running_loop().time() + _GOODBYE_SECONDS)
        except Exception as error:
            transport.dropped.set()
            if opened.done():
                log.debug("%s closed badly: %r", self.title, error)
            else:
                cause = self._not_started(error, seen.http_statuses)
                opened.set_exception(ConfigError(cause + await transport.stderr()))
                opened.exception()  # whoever asked may have stopped waiting
        finally:
            transport.dropped.set()
            opened.cancel()

    def _client_options(self) -> dict[str, Any]:
        return {}

    async def _opened(self, client: Client) -> None:
        """Called each time that the server has started and listed its tools, before anyone else uses it."""

    async def _tools_changed(self) -> None:
        """Called after `tools` has changed."""

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            await self.refresh()

    async def _around_request(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> Any:
        """Take invalid entries out of a list, before the SDK refuses the whole list for them."""
        result = await send(message)
        for name, fault in drop_invalid(message.method, result, message.context.protocol_version).items():
            if self.server.prefix + name not in self.invalid:
                self.invalid.add(self.server.prefix + name)
                log.warning("%s lists %s wrongly, so it is left out (%s).", self.title, quoted(name), fault)
        return result

    async def _listen(self, client: Client, answered: asyncio.Event, **wanted: Any) -> None:
        """Under the 2026 protocol a server announces changes only when asked to. They reach `_on_message`."""
        if wanted:
            with suppress(Exception):  # an older server has no such request, and announces changes unasked
                async with client.listen(**wanted) as changes:
                    answered.set()
                    async for _ in changes:
                        pass
        answered.set()

    def _not_started(self, error: BaseException, statuses: list[int]) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server = self.server
        if isinstance(error, TimeoutError):
            cause = (
                f"it did not answer within {server.start_timeout:g} seconds. Check it, or raise start_timeout"
            )
        elif server.url and statuses and statuses[-1] >= 400:
            cause = f"it answered HTTP {statuses[-1]}. Check its url and headers"
        elif server.url:
            cause = f"{error.__cause__ or error}. Check its url, and that it is running"
        elif isinstance(error, OSError):
            cause = f"{error.strerror}: {quoted(error.filename or server.command)}. Check its command and cwd"
        elif isinstance(error, ConnectionClosedError):
            cause = "it exited. Check its command and args"
        else:
            cause = str(error)[:300]
        return f"{self.title} {'cannot be reached' if server.url else 'did not start'}: {cause}."

    async def _list_tools(self, client: Client) -> None:
        async with asyncio.timeout(self.server.start_timeout), self._listing:
            pages = await all_pages(client.list_tools) if client.server_capabilities.tools else []
            listed = {self.server.prefix + each.name: each for page in pages for each in page.tools}
            if listed == self.listed:
                return
            self.listed = listed
            self.tools.clear()
            self.tools.update({name: self._tool(name, each) for name, each in listed.items()})
        await self._tools_changed()

    def _tool(self, name: str, listed: types.Tool) -> Tool:
        async def run(args: dict[str, Any], context: Context) -> Result:
            try:
                answer = await self.call(name, args, self.send)
            except MCPError as error:
                return Result(to_json(error.message), error=True)
            if isinstance(answer, types.InputRequiredResult):
                raise SaysoError(f"{self.title} wants more input for this call, which an agent cannot give.")
            return to_result(answer)

        return Tool(
            name=name,
            description=listed.description or "",
            schema=listed.input_schema,
            validate=partial(convert_args, listed.input_schema),
            run=run,
            server=self.server.name,
            annotations=to_wire(listed.annotations) if listed.annotations else {},
            refresh=self.refresh,
        )


def to_result(answer: types.CallToolResult) -> Result:
    """A tool's answer as the ledger stores it: as text if that is all there is, and otherwise as it came."""
    blocks = [to_wire(each) for each in answer.content]
    structured = answer.structured_content
    if len(blocks) == 1 and blocks[0]["type"] == "text":
        text = blocks[0]["text"]
        if structured is None or (isinstance(structured, dict) and list(structured.values()) == [text]):
            return Result(to_json(text), error=answer.is_error)
    value = {"content": blocks} | ({} if structured is None else {"structuredContent": structured})
    return Result(to_json(value), error=answer.is_error)


def to_wire(model: BaseModel) -> dict[str, Any]:
    """One of the SDK's objects as the JSON that the protocol has for it."""
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _changing(client: Client) -> dict[str, bool]:
    """The options of `Client.listen` for the lists that the server says can change."""
    offered = to_wire(client.server_capabilities)
    kinds = ("tools", "prompts", "resources")
    return {f"{kind}_list_changed": True for kind in kinds if offered.get(kind, {}).get("listChanged")}


def _written_by_sdk(error: MCPError) -> bool:
    """Whether the SDK's HTTP client wrote this error itself, in place of an answer that it could not read."""
    if error.message in _DECLINED:
        return False
    return error.code in (types.PARSE_ERROR, types.INVALID_REQUEST) or error.message.startswith(
        ("SSE stream", "Server returned an error response")
    )


@cache
def _result_type(method: str) -> TypeAdapter[Any]:
    return TypeAdapter(cast(Any, MONOLITH_RESULTS[method]))
