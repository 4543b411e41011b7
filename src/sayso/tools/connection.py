"""An open connection to an MCP server: its tools as they are now, and calls that are sent at most once."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from sayso.errors import ConfigError, Invalid, SaysoError, UnknownOutcome, quoted
from sayso.tools.mcp_settings import McpSettings
from sayso.tools.results import to_json
from sayso.tools.schema import check_args
from sayso.tools.tool import Context, Result, Tool
from sayso.tools.transports import Transport, http_statuses, log

Progress = ProgressFnT

_MOST_PAGES = 1_000
_GOODBYE_SECONDS = 2
_DECLINED = ("Sampling not supported", "Elicitation not supported", "List roots not supported")
"""What a server is told of its own requests, and may hand back as the error of its call."""


class Connection:
    def __init__(self, server: McpSettings) -> None:
        self.server = server
        self.users = 0
        self.tools: dict[str, Tool] = {}
        """By prefixed name. Changed in place when the server's list changes."""
        self.listed: dict[str, types.Tool] = {}
        """The same, in the server's own words."""
        self.instructions: str | None = None
        self.watchers: list[Callable[[], Awaitable[None]]] = []
        """Called after the list has changed."""
        self._title = f"MCP server {quoted(server.name)}"
        self._listing = asyncio.Lock()
        self._transport = Transport(server)
        self._client: asyncio.Future[Client] | None = None
        self._keepers: dict[asyncio.Task[None], Transport] = {}

    async def ready(self) -> Client:
        """Connect, unless the connection still stands. Raises `ConfigError` if the server does not start."""
        if self._client is None or (self._client.done() and self._transport.dropped.is_set()):
            self._transport, self._client = Transport(self.server), asyncio.get_running_loop().create_future()
            # The SDK has to be entered and left in one task, and whoever asked first may be gone by then.
            keeper = asyncio.create_task(
                self._keep(self._transport, self._client), context=contextvars.Context()
            )
            self._keepers[keeper] = self._transport
            keeper.add_done_callback(self._keepers.pop)
        return await asyncio.shield(self._client)

    async def refresh(self) -> None:
        """Ask for the tools again, since not every server announces a change. Never raises."""
        with suppress(Exception):
            try:
                await self._list(await self.ready())
            except (ConnectionClosedError, SessionNotFoundError):
                self._transport.dropped.set()
                await self.ready()

    async def close(self) -> None:
        keepers = list(self._keepers)
        if self._client and not self._client.done():
            keepers[-1].cancel()
        self._transport.dropped.set()
        await asyncio.gather(*keepers, return_exceptions=True)

    async def call(
        self, name: str, args: dict[str, Any], progress: Progress | None = None
    ) -> types.CallToolResult:
        """The server's answer, or its `MCPError`. Raises `UnknownOutcome` if no answer came."""
        try:
            return await self._send(name, args, progress)
        except SessionNotFoundError:  # the server has restarted, and says that it turned the call away unread
            return await self._send(name, args, progress)

    async def _send(self, name: str, args: dict[str, Any], progress: Progress | None) -> types.CallToolResult:
        known = self.tools.get(name)
        client, transport = await self.ready(), self._transport
        now = self.tools.get(name)
        if now is None or (now is not known and now.validate(args) != args):
            raise Invalid(f"{self._title} has changed or dropped {quoted(name)}, so the call was not sent.")
        statuses: list[int] = []
        token = http_statuses.set(statuses)
        try:
            answer = await client.session.call_tool(
                self.listed[name].name, args, self.server.timeout, progress, allow_input_required=True
            )
        except Exception as error:
            raise await self._failure(error, transport, statuses) from None
        finally:
            http_statuses.reset(token)
        if not isinstance(answer, types.CallToolResult):
            raise SaysoError(f"{self._title} wants more input for this call, which sayso does not pass on.")
        return answer

    async def _failure(self, error: Exception, transport: Transport, statuses: list[int]) -> Exception:
        """Only the server's own answer, or proof that it never got the call, settles what happened."""
        if isinstance(error, SessionNotFoundError):
            transport.dropped.set()
            return error
        if isinstance(error, RequestTimeoutError):
            return UnknownOutcome(f"{self._title} did not answer within {self.server.timeout:g} seconds.")
        if isinstance(error, ConnectionClosedError):
            if error.message.startswith("HTTP request failed: Connect"):
                return SaysoError(f"{self._title} cannot be reached, so the call was not sent.")
            return UnknownOutcome(
                f"The connection to {self._title} was lost during the call.{await transport.stderr()}"
            )
        status = statuses[0] if statuses else 200
        if status in (401, 403, 413, 429):
            return SaysoError(f"{self._title} refused the call with HTTP {status}.")
        if isinstance(error, MCPError) and not (self.server.url and _made_up(error)):
            return error
        cause = f"HTTP {status}" if status >= 300 else str(error)[:300]
        return UnknownOutcome(f"{self._title} got the call, but its answer cannot be read: {cause}")

    async def _keep(self, transport: Transport, opened: "asyncio.Future[Client]") -> None:
        """Hold one connection from its start until it drops or is closed."""
        statuses: list[int] = []
        http_statuses.set(statuses)

        async def on_message(message: Any) -> None:
            if isinstance(message, types.ToolListChangedNotification) and opened.done():
                await self.refresh()

        client = Client(transport.open(), message_handler=on_message, validate_tool_results=False, cache=None)
        try:
            async with asyncio.timeout(self.server.start_timeout) as deadline, client:
                await self._list(client)
                deadline.reschedule(None)
                self.instructions = client.instructions
                opened.set_result(client)
                listener = asyncio.create_task(self._listen(client))
                try:
                    await transport.dropped.wait()
                finally:
                    listener.cancel()
                if self.server.url:  # the SDK would wait for ever to say goodbye to a server that hangs
                    deadline.reschedule(asyncio.get_running_loop().time() + _GOODBYE_SECONDS)
        except Exception as error:
            transport.dropped.set()
            if opened.done():
                log.debug("%s closed badly: %r", self._title, error)
            else:
                opened.set_exception(
                    ConfigError(self._not_started(error, statuses) + await transport.stderr())
                )
                opened.exception()  # whoever asked may have stopped waiting
        finally:
            transport.dropped.set()
            opened.cancel()

    async def _listen(self, client: Client) -> None:
        """Under the 2026 protocol a server announces changes only when asked to. They reach `on_message`."""
        offered = client.server_capabilities.tools
        if offered and offered.list_changed:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        pass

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
        return f"{self._title} {'cannot be reached' if server.url else 'did not start'}: {cause}."

    async def _list(self, client: Client) -> None:
        listed: dict[str, types.Tool] = {}
        cursor = None
        async with asyncio.timeout(self.server.start_timeout), self._listing:
            for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
                page = await client.list_tools(cursor=cursor)
                listed |= {self.server.prefix + each.name: each for each in page.tools}
                if not (cursor := page.next_cursor):
                    break
            if listed == self.listed:
                return
            self.listed = listed
            self.tools.clear()
            self.tools.update({name: self._tool(name, each) for name, each in listed.items()})
        for watcher in self.watchers:
            await watcher()

    def _tool(self, name: str, listed: types.Tool) -> Tool:
        async def run(args: dict[str, Any], context: Context) -> Result:
            try:
                return to_result(await self.call(name, args))
            except MCPError as error:
                return Result(to_json(error.message), error=True)

        return Tool(
            name=name,
            description=listed.description or "",
            schema=listed.input_schema,
            validate=partial(check_args, listed.input_schema),
            run=run,
            server=self.server.name,
            annotations=_wire(listed.annotations) if listed.annotations else {},
            refresh=self.refresh,
        )


def to_result(answer: types.CallToolResult) -> Result:
    """Plain text if that is all there is, and otherwise `content` and `structuredContent` as they came."""
    blocks = [_wire(each) for each in answer.content]
    structured = answer.structured_content
    if len(blocks) == 1 and blocks[0]["type"] == "text":
        text = blocks[0]["text"]
        if structured is None or (isinstance(structured, dict) and list(structured.values()) == [text]):
            return Result(to_json(text), error=answer.is_error)
    value = {"content": blocks} | ({} if structured is None else {"structuredContent": structured})
    return Result(to_json(value), error=answer.is_error)


def _wire(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _made_up(error: MCPError) -> bool:
    """Whether the SDK's HTTP client wrote this error itself, in place of an answer that it could not read."""
    if error.message in _DECLINED:
        return False
    return error.code in (types.PARSE_ERROR, types.INVALID_REQUEST) or error.message.startswith(
        ("SSE stream", "Server returned an error response")
    )
