"""One call of a `Gate`, from its proposal to the value that its caller gets.

The function runs where it was called, in that thread or on that event loop. Only the talk with the ledger or the
server goes to the background loop.
"""

import asyncio
import inspect
import logging
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso.adapters import background
from sayso.adapters.connection import GateConnection
from sayso.adapters.errors import Pending, Refused
from sayso.errors import Conflict, Invalid, SaysoError, quoted
from sayso.gate import outcomes
from sayso.gate.caller import CallRequest, Claim, ExternalCall, obtain
from sayso.records import Call
from sayso.tools.results import to_content, to_json
from sayso.tools.tool import Context, Result, Tool, Unknown
from sayso.tracing import spans

logger = logging.getLogger("sayso")

T = TypeVar("T")
Invoke = Callable[[dict[str, Any], Context], Any]
"""Runs the tool with the arguments that were approved. It returns the tool's value, or else the outcome to record."""


@dataclass(frozen=True)
class CallResult:
    """What a call came to: the function's own value, or the result that the ledger holds for it."""

    call: Call
    value: Any

    def for_model(self) -> Any:
        """The value, after a line that says what a reviewer changed if one did."""
        if not (remark := outcomes.remark(self.call)):
            return self.value
        return f"{remark}\n{to_content(to_json(self.value))}"


_around: ContextVar[tuple["Attempt", ...]] = ContextVar("sayso_attempts", default=())
"""The calls from inside whose functions this code was started."""


class Attempt:
    """`finish` or `afinish` proposes the call and sees it through."""

    def __init__(
        self, connection: GateConnection, tool: Tool, request: CallRequest, wait: float | None
    ) -> None:
        self._connection, self._tool, self._request, self._wait = connection, tool, request, wait
        self._left = asyncio.Event()
        self._is_running = False

    def finish(self, invoke: Invoke) -> CallResult:
        with self._connection.in_use():
            obtaining = self._propose()
            try:
                got = obtaining.result()
            except BaseException:
                background.submit(self._give_up(obtaining))
                raise
            if not isinstance(got, Claim):
                return _stored(got)
            try:
                with self._running(), spans.external_tool(got.call, got.action.args) as span:
                    value = _read_through(invoke(got.action.args, self._context_of(got)))
                    spans.note_outcome(span, value, got.call.masker)
                if inspect.iscoroutine(value):
                    value.close()
                    raise Invalid(
                        f"{quoted(got.call.name)} is async, so it did not run. Use `await gate.arun(…)`."
                    )
            except BaseException as error:
                _report(got, outcome_of_error(error)).result()
                raise
            return CallResult(_report(got, _outcome(value)).result(), value)

    async def afinish(self, invoke: Callable[[dict[str, Any], Context], Awaitable[Any]]) -> CallResult:
        with self._connection.in_use():
            obtaining = self._propose()
            try:
                got = await _result(obtaining)
            except BaseException:
                background.submit(self._give_up(obtaining))
                raise
            if not isinstance(got, Claim):
                return _stored(got)
            try:
                with self._running(), spans.external_tool(got.call, got.action.args) as span:
                    value = await invoke(got.action.args, self._context_of(got))
                    value = _read_through(await value if inspect.isawaitable(value) else value)
                    value = [each async for each in value] if isinstance(value, AsyncGenerator) else value
                    spans.note_outcome(span, value, got.call.masker)
            except BaseException as error:
                await _result(_report(got, outcome_of_error(error)))
                raise
            return CallResult(await _result(_report(got, _outcome(value))), value)

    def _propose(self) -> Future[Claim | ExternalCall]:
        request = self._request
        if any(map(self._repeats, _around.get())):  # to join that call would be to wait for itself
            if request.key:
                raise Conflict(
                    f"The key {quoted(request.key)} belongs to the call inside which this one is made. Use a new key.",
                    code="key_reused",
                )
            request = request.model_copy(update={"key": secrets.token_hex(16)})

        async def begin() -> Claim | ExternalCall:
            return await obtain(await self._connection.calls_to(self._tool), request, self._wait, self._left)

        return background.submit(begin())

    def _repeats(self, outer: "Attempt") -> bool:
        one, other = self._request, outer._request
        is_same = (one.name, one.args, one.thread, one.key) == (
            other.name,
            other.args,
            other.thread,
            other.key,
        )
        return is_same and outer._is_running and outer._connection is self._connection

    @contextmanager
    def _running(self) -> Iterator[None]:
        token = _around.set((*(each for each in _around.get() if each._is_running), self))
        self._is_running = True
        try:
            yield
        finally:
            self._is_running = False
            _around.reset(token)

    def _context_of(self, claim: Claim) -> Context:
        return Context(self._request.context or {}, None, claim.call.id, claim.call.run, claim.call.thread)

    async def _give_up(self, obtaining: Future[Claim | ExternalCall]) -> None:
        """The caller was interrupted. The call stays on record for it, unless it has just been claimed."""
        self._left.set()
        if isinstance(got := await asyncio.wrap_future(obtaining), Claim):
            await got.report(
                Result("Its caller was interrupted just before it began, so it did not run.", True)
            )


async def is_pending(connection: GateConnection, tool: Tool, request: CallRequest, wait: float) -> bool:
    """Propose a call without claiming it, and say whether it still waits for a person after `wait` seconds."""

    async def follow() -> bool:
        call = await obtain(await connection.calls_to(tool), request, wait, asyncio.Event(), claiming=False)
        return isinstance(call, ExternalCall) and call.pause is not None

    with connection.in_use():
        return await _result(background.submit(follow()))


def _result(future: Future[T]) -> Awaitable[T]:
    """Shielded, because a caller's cancellation must not cut a write to the ledger short."""
    return asyncio.shield(asyncio.wrap_future(future))


def _read_through(value: Any) -> Any:
    """A generator does its work as it is read, and that has to happen under the claim."""
    return list(value) if isinstance(value, Generator) else value


def _outcome(value: Any) -> Result | Unknown:
    return value if isinstance(value, Result | Unknown) else Result(to_json(value, keep_iterators=True))


def outcome_of_error(error: BaseException) -> Result | Unknown:
    # This imports the ledger, which a client of a server does not otherwise need.
    from sayso.gate.execution import outcome_of

    if isinstance(error, Exception):
        return outcome_of(error)
    return Unknown(f"Its caller was interrupted ({type(error).__name__}) while this tool was running.")


def _report(claim: Claim, outcome: Result | Unknown) -> Future[Call]:
    """The function has run by now, so a failure to record that must not hide its result from the caller."""

    async def report() -> Call:
        try:
            return await claim.report(outcome)
        except SaysoError as error:
            message = "Call %s ran, but that could not be recorded, so a person will be asked about it. %s"
            logger.error(message, claim.call.id, error)
            return claim.call

    return background.submit(report())


def _stored(call: ExternalCall) -> CallResult:
    """What a caller gets for a call that it did not run itself."""
    if call.pause:
        raise Pending(call.pause)
    if call.status in ("done", "answered"):
        return CallResult(call, call.result)
    if call.status == "error" and call.started_at:
        raise SaysoError(
            f"This call has run already, and failed: {to_content(call.result)}", code="tool_error"
        )
    raise Refused(call)
