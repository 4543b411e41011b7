"""The gateway as an MCP server: a handler for each request that a client can make."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server

from sayso import limits
from sayso.errors import SaysoError, quoted, suggest
from sayso.gateway import answers
from sayso.gateway.calls import GatedCalls
from sayso.gateway.catalog import Catalog
from sayso.gateway.exchange import Caller, Exchange, Exchanges, RequestContext, capabilities_of, is_stateless
from sayso.gateway.listings import Listings
from sayso.gateway.recipients import Clients
from sayso.gateway.request_tools import PROMPT, READ, SAMPLE
from sayso.gateway.subscriptions import MOST_SUBSCRIPTIONS, ClientState, Subscriptions
from sayso.gateway.upstream import Upstream
from sayso.runtime import upkeep
from sayso.tools.connection import to_wire
from sayso.tools.mcp import McpServer

THREAD_KEY = "sayso/thread"
"""The key in a request's `_meta` under which a client names its thread."""

_INSTRUCTIONS = (
    "Some calls wait for a person's approval. If a result says that approval is pending, tell the user, and "
    "once they have decided call the same tool again with exactly the same arguments."
)

Identify = Callable[[RequestContext], Caller]


class GatewayServer(Server[Any]):
    def __init__(
        self, servers: Sequence[McpServer], calls: GatedCalls, identify: Identify, *, shared: bool
    ) -> None:
        super().__init__(
            "sayso",
            version=version("sayso"),
            get_tool_input_schema=self._input_schema,
            on_list_tools=self._list_tools,
            on_list_prompts=partial(self._list, types.ListPromptsResult, "prompts"),
            on_list_resources=partial(self._list, types.ListResourcesResult, "resources"),
            on_list_resource_templates=partial(
                self._list, types.ListResourceTemplatesResult, "resource_templates"
            ),
            on_subscriptions_listen=self._listen,
            on_call_tool=partial(self._answer, self._call_tool),
            on_read_resource=partial(self._answer, self._read_resource),
            on_get_prompt=partial(self._answer, self._get_prompt),
            on_completion=partial(self._answer, self._complete),
            on_subscribe_resource=partial(self._answer, self._subscribe),
            on_unsubscribe_resource=self._unsubscribe,
        )
        self.add_request_handler("logging/setLevel", types.SetLevelRequestParams, self._set_log_level)
        self.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._cancel
        )
        for method in ("notifications/initialized", "notifications/roots/list_changed"):
            self.add_notification_handler(method, types.NotificationParams, self._note_client)
        self.middleware.append(lambda ctx, call_next: self._around_request(ctx, call_next))

        self.subscriptions = Subscriptions()
        self._clients = Clients(shared, announce=self.subscriptions.announce, sample=self._sample)
        self.catalog = Catalog(servers, calls.policies, self._clients)
        self._listings = Listings(self.catalog)
        self._exchanges = Exchanges()
        self._calls = calls
        self._identify = identify

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Leaving the block lets the tools that are running finish, and records them."""
        async with aclosing(self.catalog), upkeep.draining_on_sigterm(self._exchanges.drain):
            try:
                yield
            finally:
                await self._exchanges.drain()

    # Every request

    async def _around_request(self, context: RequestContext, handle: Callable[[Any], Awaitable[Any]]) -> Any:
        """Start the servers at the first request, and turn sayso's own errors into the protocol's."""
        is_greeting = context.method in ("initialize", "server/discover")
        try:
            if is_greeting and self._clients.shared:
                with suppress(SaysoError):  # the client can connect, and hears the cause when it uses them
                    await self._start(context)
            # A call starts them itself, since it reports a failure as a result.
            elif context.request_id is not None and context.method not in ("ping", "tools/call"):
                await self._start(context)
            result = await handle(context)
        except SaysoError as error:
            raise answers.protocol_error(error) from None
        return result | self._greeting() if is_greeting else result

    async def _start(self, context: RequestContext) -> None:
        """The servers of a single client are told what that client can do, as they would be without a gateway."""
        if not (self.catalog.running or self._clients.shared):
            self._clients.capabilities = capabilities_of(context)
        await self.catalog.start()

    def _greeting(self) -> dict[str, Any]:
        """The gateway offers what any of its servers does, or may do once it has started."""
        capabilities: dict[str, Any] = {
            "prompts": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "logging": {},
            "completions": {},
        }
        running = self.catalog.running
        if len(running) == len(self.catalog.servers):
            offered = {name for each in running for name in to_wire(each.capabilities)}
            capabilities = {name: value for name, value in capabilities.items() if name in offered}
        return {
            "capabilities": {"tools": {"listChanged": True}, **capabilities},
            "instructions": "\n\n".join(
                [_INSTRUCTIONS, *(it.instructions for it in running if it.instructions)]
            ),
        }

    async def _exchange(self, context: RequestContext) -> Exchange:
        caller = self._identify(context)
        meta: dict[str, Any] = dict(context.meta or {})
        if (thread := meta.get(THREAD_KEY, caller.thread)) is not None:
            limits.check_name(thread, "The name of a thread")
        if is_stateless(context):
            if level := meta.get(types.LOG_LEVEL_META_KEY):
                await self._pass_on_log_level(level)
        else:
            level = (await self._session(context)).log_level
        return Exchange(context, replace(caller, thread=thread), level)

    async def _session(self, context: RequestContext) -> ClientState:
        caller = self._identify(context)
        return await self.subscriptions.session(caller.name, caller.session, context.session)

    async def _answer(
        self, handler: Callable[[Any, Exchange], Any], context: RequestContext, params: Any
    ) -> Any:
        return await self._exchanges.answer(await self._exchange(context), params, handler)

    async def _list(self, result: Any, kind: str, context: RequestContext, params: object) -> Any:
        return result(**{kind: await self._listings.entries(kind)})

    async def _cancel(self, context: RequestContext, params: types.CancelledNotificationParams) -> None:
        session = self._identify(context).session
        if session or not self._clients.shared:  # otherwise the id could be that of another client's request
            self._exchanges.cancel(session, params.request_id)

    async def _note_client(self, context: RequestContext, params: object) -> None:
        """An older client is ready for messages, or has new roots."""
        exchange = await self._exchange(context)
        if not self._clients.shared:
            self._clients.only = exchange
            await asyncio.gather(
                *(it.renew_roots(exchange) for it in self.catalog.running), return_exceptions=True
            )

    # Tools

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        owner = self.catalog.owner(name)
        return owner.tools[name].schema if owner else None

    async def _list_tools(self, context: RequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self.catalog.offered(any_output=is_stateless(context)))

    async def _call_tool(
        self, params: types.CallToolRequestParams, exchange: Exchange
    ) -> types.CallToolResult:
        try:
            await self._start(exchange.context)
            if (upstream := self.catalog.owner(params.name)) is None:
                hint = suggest(params.name, (each.name for each in self.catalog.offered()))
                raise MCPError(types.INVALID_PARAMS, f"There is no tool named {quoted(params.name)}.{hint}")
            send = partial(upstream.call, params.name, send=partial(upstream.forward, exchange))
            call = await self._calls.make(upstream, exchange, params.name, params.arguments or {}, send)
            listed = upstream.listed.get(params.name)
            result = answers.tool_result(call, listed, any_output=is_stateless(exchange.context))
        except answers.NoResult as error:
            return answers.error_result(error.message, error.data)
        except SaysoError as error:
            return answers.error_result(answers.public(error))
        self._listings.note_links(upstream, result.content)
        return result

    async def _sample(
        self, upstream: Upstream, exchange: Exchange, request: types.CreateMessageRequest
    ) -> Any:
        """Here the server makes the request and the client runs it. It is held until either stops waiting."""

        async def send(approved: dict[str, Any]) -> Any:
            return await upstream.ask_client(exchange, request.model_validate({"params": approved}))

        args = to_wire(request.params.model_copy(update={"meta": None, "task": None}))
        left, leaving = asyncio.Event(), asyncio.create_task(exchange.left.wait())
        leaving.add_done_callback(lambda _: left.set())
        try:
            # In a task of its own, so that a server which stops waiting cuts no write to the ledger short.
            making = self._exchanges.start(
                exchange, self._calls.make(upstream, exchange, SAMPLE, args, send, left)
            )
            return answers.sampling_result(await asyncio.shield(making))
        except SaysoError as error:
            raise answers.protocol_error(error) from None
        finally:
            leaving.cancel()

    # Resources

    async def _read_resource(
        self, params: types.ReadResourceRequestParams, exchange: Exchange
    ) -> types.ReadResourceResult:
        upstream = await self._listings.resource_owner(params.uri, even_denied=True)
        send = partial(upstream.forward, exchange, READ)
        return answers.read_result(
            await self._calls.make(upstream, exchange, READ, {"uri": params.uri}, send)
        )

    async def _subscribe(self, params: types.SubscribeRequestParams, exchange: Exchange) -> types.EmptyResult:
        upstream = await self._listings.resource_owner(params.uri)
        await (await self._session(exchange.context)).follow(exchange, upstream, params.uri)
        return types.EmptyResult()

    async def _unsubscribe(
        self, context: RequestContext, params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        await (await self._session(context)).unfollow(params.uri)
        return types.EmptyResult()

    async def _listen(
        self, context: RequestContext, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """A 2026 client follows resources for as long as this request lasts. It is told which it got."""
        exchange, session, wanted = (
            await self._exchange(context),
            ClientState(context.session),
            params.notifications,
        )
        try:
            for uri in (wanted.resource_subscriptions or [])[:MOST_SUBSCRIPTIONS]:
                with suppress(MCPError, SaysoError):
                    await session.follow(exchange, await self._listings.resource_owner(uri), uri)
            wanted.resource_subscriptions = list(session.following)
            return await self.subscriptions.listen(context, params)
        finally:
            with anyio.move_on_after(5, shield=True):
                await session.unfollow(*session.following)

    # Prompts, completions and logging

    async def _get_prompt(
        self, params: types.GetPromptRequestParams, exchange: Exchange
    ) -> types.GetPromptResult:
        upstream = await self._listings.prompt_owner(params.name)
        args = {"name": params.name.removeprefix(upstream.server.prefix), "arguments": params.arguments or {}}
        send = partial(upstream.forward, exchange, PROMPT)
        prompt = answers.prompt_result(await self._calls.make(upstream, exchange, PROMPT, args, send))
        # All at once, so that a reviewer can approve every read before the client comes back.
        reads = [asyncio.create_task(self._read_embedded(upstream, exchange, it)) for it in prompt.messages]
        await asyncio.gather(*reads, return_exceptions=True)
        prompt.messages = [message for read in reads for message in read.result()]
        self._listings.note_links(upstream, (each.content for each in prompt.messages))
        return prompt

    async def _read_embedded(
        self, upstream: Upstream, exchange: Exchange, message: types.PromptMessage
    ) -> list[types.PromptMessage]:
        """A resource that a prompt embeds counts as a read, or a prompt would be a way round the policy."""
        if not isinstance(block := message.content, types.EmbeddedResource):
            return [message]

        async def send(args: dict[str, Any]) -> Any:
            if args["uri"] == block.resource.uri:
                return types.ReadResourceResult(contents=[block.resource])
            return await upstream.forward(exchange, READ, args)

        call = await self._calls.make(upstream, exchange, READ, {"uri": block.resource.uri}, send)
        blocks = (block.model_copy(update={"resource": it}) for it in answers.read_result(call).contents)
        return [types.PromptMessage(role=message.role, content=it) for it in blocks]

    async def _complete(
        self, params: types.CompleteRequestParams, exchange: Exchange
    ) -> types.CompleteResult:
        if isinstance(params.ref, types.PromptReference):
            upstream = await self._listings.prompt_owner(params.ref.name)
            params.ref.name = params.ref.name.removeprefix(upstream.server.prefix)
        else:
            upstream = await self._listings.resource_owner(params.ref.uri)
        if not upstream.capabilities.completions:
            return types.CompleteResult(completion=types.Completion(values=[]))
        answer = await upstream.forward(exchange, "completion/complete", dict(params, meta=None))
        return types.CompleteResult(completion=answer.completion)

    async def _set_log_level(
        self, context: RequestContext, params: types.SetLevelRequestParams
    ) -> types.EmptyResult:
        (await self._session(context)).log_level = params.level
        if self._clients.only:
            self._clients.only.log_level = params.level
        await self._pass_on_log_level(params.level)
        return types.EmptyResult()

    async def _pass_on_log_level(self, level: types.LoggingLevel) -> None:
        await asyncio.gather(*(each.set_log_level(level) for each in self.catalog.running))
