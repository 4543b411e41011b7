"""One request of a client, from its arrival to its final answer, and what is sent to the client meanwhile.

A client of a protocol before 2026 can be sent a server's request while it waits. A 2026 client cannot: it is
answered with "input required", and sends its own request again with the input. The work goes on in between,
so one exchange can span several such rounds.
"""

import asyncio
import itertools
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, get_args

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.gate.caller import unless

RequestContext = ServerRequestContext[Any, Any]

DISCONNECTED = "sayso.disconnected"
"""The key, in an ASGI scope, of a future that is done once the client has closed that HTTP request."""

_ANSWERS: dict[type, tuple[type[types.Result], ...]] = {
    types.ElicitRequest: (types.ElicitResult,),
    types.CreateMessageRequest: (types.CreateMessageResultWithTools, types.CreateMessageResult),
    types.ListRootsRequest: (types.ListRootsResult,),
}
_LOG_LEVELS = get_args(types.LoggingLevel)
_PROGRESS_STEP = 0.001
_KEEP_ANSWER_SECONDS = 600
"""How long a final answer is kept for a client that is still gathering input."""


@dataclass(frozen=True)
class Caller:
    name: str
    thread: str | None = None
    """The name that the client gave its thread, if it gave one."""
    session: str | None = None
    """The id of an older client's HTTP session."""


class Exchange:
    """The gateway's way to the client that made a request, for as long as that request is being answered."""

    def __init__(self, context: RequestContext, caller: Caller, log_level: types.LoggingLevel | None) -> None:
        self.caller = caller
        self.log_level = log_level
        """The lowest level of log message that the client wants, or `None` if it wants none."""
        self.left = asyncio.Event()
        """Set once the client has stopped waiting. No call starts for it after that."""
        self.cancelled = asyncio.Event()
        """Set if the client has also asked for the work to be stopped."""
        self.is_over = False
        """Whether the client has had its final answer."""
        self.context = context
        self.questions: dict[str, tuple[types.InputRequest, asyncio.Future[Any]]] = {}
        """A server's requests that wait for a 2026 client's next round."""
        self.has_question: asyncio.Future[None] = asyncio.Future()
        self._keys = map(str, itertools.count(1))
        self._progress: float | None = None

    @property
    def wants_progress(self) -> bool:
        return "progress_token" in (self.context.meta or ())

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress. The protocol wants each value above the last, also after the gateway's own."""
        if self._progress is not None and progress <= self._progress:
            progress = self._progress + _PROGRESS_STEP
        self._progress = progress
        await self.context.session.report_progress(progress, total, message)

    async def log(self, message: types.LoggingMessageNotification) -> None:
        if self.log_level and _LOG_LEVELS.index(message.params.level) >= _LOG_LEVELS.index(self.log_level):
            await self.notify(message)

    async def notify(self, message: types.ServerNotification) -> None:
        await self.context.session.send_notification(message, self.context.request_id)

    def check_supports(self, request: types.InputRequest) -> None:
        """Raise `MCPError` unless the client has declared that it can answer this request."""
        needed: dict[str, Any]
        match request:
            case types.ElicitRequest():
                needed = {"elicitation": {request.params.mode: {}}}
            case types.CreateMessageRequest():
                needed = {"sampling": {"tools": {}} if request.params.tools else {}}
            case _:
                needed = {"roots": {}}
        if not self.context.session.check_client_capability(types.ClientCapabilities.model_validate(needed)):
            raise MCPError(types.METHOD_NOT_FOUND, f"The client does not support this {request.method}.")

    async def ask(self, request: types.InputRequest, seconds: float) -> Any:
        """The client's answer to a server's request. Raises `MCPError` if it refuses, leaves or is too slow."""
        self.check_supports(request)
        if self.left.is_set() or self.is_over:
            raise _left()
        ask = self._ask_in_next_round if is_stateless(self.context) else self._ask_now
        try:
            answer = await asyncio.wait_for(unless(self.left, ask(request)), seconds)
        except TimeoutError:
            if is_stateless(self.context):  # it has no request open, and has not come back with one
                self.left.set()
            raise MCPError(types.INTERNAL_ERROR, "The client did not answer in time.") from None
        if answer is None:
            raise _left()
        return answer

    async def _ask_now(self, request: types.InputRequest) -> Any:
        if isinstance(request.params, types.ElicitRequestURLParams) and not request.params.elicitation_id:
            request.params.elicitation_id = secrets.token_hex(8)  # which only older protocols require
        related = ServerMessageMetadata(related_request_id=self.context.request_id)
        return await self.context.session.send_request(request, _ANSWERS[type(request)][0], metadata=related)

    async def _ask_in_next_round(self, request: types.InputRequest) -> Any:
        key, answer = next(self._keys), asyncio.Future[Any]()
        self.questions[key] = request, answer
        if not self.has_question.done():
            self.has_question.set_result(None)
        try:
            return await answer
        finally:
            self.questions.pop(key, None)

    def resume(self, context: RequestContext, answers: types.InputResponses) -> None:
        """Go on in a new round, which brings answers. A question that has none will be asked again."""
        self.context = context
        for key, (request, waiting) in list(self.questions.items()):
            if isinstance(answers.get(key), _ANSWERS[type(request)]) and not waiting.done():
                waiting.set_result(answers[key])
                del self.questions[key]

    def cancel(self) -> None:
        self.left.set()
        self.cancelled.set()


class Exchanges:
    """The exchanges that are under way. Each works in a task of its own, which outlasts a client that leaves."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], Exchange] = {}
        self._awaiting_input: dict[str, tuple[Exchange, asyncio.Task[Any]]] = {}
        self._closing = False

    def start(self, exchange: Exchange, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        if self._closing:
            exchange.left.set()
        task = asyncio.create_task(work)
        self._running[task] = exchange
        task.add_done_callback(self._forget)
        return task

    async def answer(self, exchange: Exchange, params: Any, handler: Callable[[Any, Exchange], Any]) -> Any:
        """The result of `handler`, or the input that it needs. A request that brings input resumes its work."""
        if state := getattr(params, "request_state", None):
            exchange, task = self._resume(state, exchange, params.input_responses or {})
        else:
            task = self.start(exchange, handler(params, exchange))
        await self._wait(exchange, task)
        if task.done() and not exchange.questions:
            exchange.is_over = True
            return task.result()
        state = secrets.token_urlsafe()
        self._awaiting_input[state] = exchange, task
        later = task.get_loop().call_later
        task.add_done_callback(lambda _: later(_KEEP_ANSWER_SECONDS, self._awaiting_input.pop, state, None))
        questions = {key: request for key, (request, _) in exchange.questions.items()}
        return types.InputRequiredResult(input_requests=questions, request_state=state)

    def cancel(self, session: str | None, request_id: types.RequestId | None) -> None:
        for exchange in self._running.values():
            if (exchange.caller.session, exchange.context.request_id) == (session, request_id):
                exchange.cancel()

    async def drain(self) -> None:
        """Start no more calls, and wait until those that are running have finished and are recorded."""
        self._closing = True
        for exchange in self._running.values():
            exchange.left.set()
        while self._running:
            await asyncio.wait(list(self._running))

    def _resume(
        self, state: str, retry: Exchange, answers: types.InputResponses
    ) -> "tuple[Exchange, asyncio.Task[Any]]":
        found = self._awaiting_input.get(state)
        if found is None or _subject(found[0]) != _subject(retry):
            raise MCPError(
                types.INVALID_PARAMS,
                "This requestState is used up, has expired, or belongs to another request or another gateway "
                "process. Nothing was started for it.",
            )
        del self._awaiting_input[state]
        found[0].resume(retry.context, answers)
        return found

    async def _wait(self, exchange: Exchange, task: "asyncio.Task[Any]") -> None:
        """Wait until the work is done or has a question, and note it if the client leaves first."""
        http = exchange.context.request
        disconnected: asyncio.Future[None] = http.scope[DISCONNECTED] if http else asyncio.Future()
        try:
            while not (task.done() or exchange.questions or disconnected.done()):
                exchange.has_question = asyncio.Future()
                events = [task, exchange.has_question, disconnected]
                await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            exchange.left.set()
            raise
        finally:
            if disconnected.done():
                exchange.left.set()
                if is_stateless(exchange.context):  # in this protocol, that is how a client cancels
                    exchange.cancel()
        if disconnected.done():
            raise _left()

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        del self._running[task]
        if not task.cancelled():
            task.exception()  # its client may have left, and then nobody else reads it


def is_stateless(context: RequestContext) -> bool:
    """Whether the client speaks the 2026 protocol, which has no session and no requests from a server."""
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def capabilities_of(context: RequestContext) -> types.ClientCapabilities:
    """What the client has declared that it can do, which may be in this very request."""
    if context.method == "initialize":
        return types.InitializeRequestParams.model_validate(context.params).capabilities
    return context.session.client_capabilities or types.ClientCapabilities()


def _subject(exchange: Exchange) -> list[Any]:
    """What has to be the same in every round of an exchange."""
    params = exchange.context.params or {}
    return [exchange.caller, exchange.context.method, *map(params.get, ("name", "uri", "arguments"))]


def _left() -> MCPError:
    return MCPError(types.INTERNAL_ERROR, "The client has stopped waiting.")
