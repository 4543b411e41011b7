"""One call of a `Gate`, from its proposal to the value that its caller gets.

The function runs where it was called, in that thread or on that event loop. Only the talk with the ledger or the
server goes to the background loop.
"""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso.adapters import background
from sayso.adapters.connection import GateConnection
from sayso.adapters.errors import Pending, Refused
from sayso.errors import Invalid, SaysoError, quoted
from sayso.gate import outcomes
from sayso.gate.caller import CallRequest, Claim, ExternalCall, obtain
from sayso.records import Call
from sayso.tools.results import to_content, to_json
from sayso.tools.tool import Context, Result, Tool, Unknown

logger = logging.getLogger("sayso")

T = TypeVar("T")
Invoke = Callable[[dict[str, Any], Context], Any]
"""Runs the tool with the arguments that were approved. It returns the tool's value, or else the outcome to record."""


@dataclass(frozen=True)
class Answer:
    """What a call came to: the function's own value, or the result that the ledger holds for it."""

    call: Call
    value: Any

    def for_model(self) -> Any:
        """The value, after a line that says what a reviewer changed if one did."""
        if not (remark := outcomes.remark(self.call)):
            return self.value
        return f"{remark}\n{to_content(to_json(self.value))}"


class Attempt:
    """Proposes the call as soon as it is made. `finish` or `afinish` then sees it through."""

    def __init__(
        self, connection: GateConnection, tool: Tool, request: CallRequest, wait: float | None
    ) -> None:
        self._context = request.context or {}
        self._left = asyncio.Event()

        async def begin() -> Claim | ExternalCall:
            return await obtain(await connection.calls_to(tool), request, wait, self._left)

        self._obtaining = background.submit(begin())

    def finish(self, invoke: Invoke) -> Answer:
        try:
            got = self._obtaining.result()
        except BaseException:
            background.submit(self._give_up())
            raise
        if not isinstance(got, Claim):
            return _stored(got)
        try:
            value = invoke(got.action.args, self._context_of(got))
            if inspect.iscoroutine(value):
                value.close()
                raise Invalid(
                    f"{quoted(got.call.name)} is async, so it did not run. Use `await gate.arun(…)`."
                )
            value = list(value) if isinstance(value, Generator) else value  # its work is done as it is read
        except BaseException as error:
            _report(got, outcome_of_error(error)).result()
            raise
        return Answer(_report(got, _outcome(value)).result(), value)

    async def afinish(self, invoke: Callable[[dict[str, Any], Context], Awaitable[Any]]) -> Answer:
        try:
            got = await _result(self._obtaining)
        except BaseException:
            background.submit(self._give_up())
            raise
        if not isinstance(got, Claim):
            return _stored(got)
        try:
            value = await invoke(got.action.args, self._context_of(got))
            value = await value if inspect.isawaitable(value) else value
            value = [each async for each in value] if isinstance(value, AsyncGenerator) else value
            value = list(value) if isinstance(value, Generator) else value
        except BaseException as error:
            await _result(_report(got, outcome_of_error(error)))
            raise
        return Answer(await _result(_report(got, _outcome(value))), value)

    def _context_of(self, claim: Claim) -> Context:
        return Context(self._context, None, claim.call.id, claim.call.run, claim.call.thread)

    async def _give_up(self) -> None:
        """The caller was interrupted. The call stays on record for it, unless it has just been claimed."""
        self._left.set()
        if isinstance(got := await asyncio.wrap_future(self._obtaining), Claim):
            await got.report(
                Result("Its caller was interrupted just before it began, so it did not run.", True)
            )


async def is_pending(connection: GateConnection, tool: Tool, request: CallRequest, wait: float) -> bool:
    """Propose a call without claiming it, and say whether it still waits for a person after `wait` seconds."""

    async def follow() -> bool:
        call = await obtain(await connection.calls_to(tool), request, wait, asyncio.Event(), claiming=False)
        return isinstance(call, ExternalCall) and call.pause is not None

    return await _result(background.submit(follow()))


def _result(future: Future[T]) -> Awaitable[T]:
    """Shielded, because a caller's cancellation must not cut a write to the ledger short."""
    return asyncio.shield(asyncio.wrap_future(future))


def _outcome(value: Any) -> Result | Unknown:
    return value if isinstance(value, Result | Unknown) else Result(to_json(value))


def outcome_of_error(error: BaseException) -> Result | Unknown:
    from sayso.gate.execution import (
        outcome_of,  # it imports the ledger, which a client of a server does not need
    )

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


def _stored(call: ExternalCall) -> Answer:
    """What a caller gets for a call that it did not run itself."""
    if call.pause:
        raise Pending(call.pause)
    if call.status in ("done", "answered"):
        return Answer(call, call.result)
    if call.status == "error" and call.started_at:
        raise SaysoError(
            f"This call has run already, and failed: {to_content(call.result)}", code="tool_error"
        )
    raise Refused(call)
