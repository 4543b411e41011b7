"""Runs the tool of a claimed call, within its time limit, and says what came of it."""

import asyncio
import copy
import logging
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from sayso.errors import UnknownOutcome
from sayso.gate.proposals import Paused
from sayso.ledger.lease import Stopped
from sayso.policy.durations import format_duration
from sayso.tools.calling import TIME_IS_UP
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool, Unknown

logger = logging.getLogger("sayso")

Outcome = Result | Unknown

_TIMEOUT_CLASS = re.compile(r"Time[oO]ut(Error|Exception|Expired)?$")
_ANSWER_LOST = {
    "ConnectionResetError",
    "IncompleteRead",
    "RemoteDisconnected",
    "RemoteProtocolError",  # of httpx
    "ServerDisconnectedError",  # of aiohttp
}
"""What is raised when a connection breaks after a request may have been sent over it."""


async def run_tool(
    tool: Tool,
    args: dict[str, Any],
    context: Context,
    *,
    idempotent: bool = False,
    time_limit: timedelta | None = None,
    on_overrun: Callable[[asyncio.Task[Outcome]], object] | None = None,
) -> Outcome:
    """Run the tool once. Only the gate's own signals, and the caller's cancellation, are raised.

    At `time_limit` an async tool is cancelled. A sync one cannot be, and may still come to an outcome, so
    `on_overrun` is given the task that runs it.
    """

    async def run() -> Outcome:
        try:
            return await tool.run(copy.deepcopy(args), context)
        except (Stopped, Paused):
            raise
        except Exception as error:
            logger.debug("The tool of call %s raised.", context.call_id, exc_info=True)
            return outcome_of(error, idempotent=idempotent)

    # In a task of its own, where a cancellation that the tool causes cannot be mistaken for the caller's.
    running = asyncio.create_task(run())
    try:
        await asyncio.wait([running], timeout=time_limit.total_seconds() if time_limit else None)
    except asyncio.CancelledError:
        running.cancel()
        raise
    if time_limit and not running.done():
        running.cancel(TIME_IS_UP)
        if on_overrun:
            on_overrun(running)
        logger.warning("The tool of call %s ran past its time limit.", context.call_id)
        return overrun(time_limit, idempotent=idempotent)
    try:
        return running.result()
    except asyncio.CancelledError as error:
        return outcome_of(error, idempotent=idempotent)


def overrun(time_limit: timedelta, *, idempotent: bool) -> Outcome:
    """What it means that a tool has not finished within its time limit."""
    cause = f"The tool did not finish within its time limit of {format_duration(time_limit)}, and may still be running."
    return Result(f"{cause} It is safe to call again.", error=True) if idempotent else Unknown(cause)


def outcome_of(error: BaseException, *, idempotent: bool = False) -> Outcome:
    """What it means that a tool raised this."""
    causes = list(_with_causes(error))
    if unknown := next((each for each in causes if isinstance(each, UnknownOutcome)), None):
        return Unknown(to_json(unknown.message))
    described = to_json(_describe(error))
    timed_out = any(map(_is_timeout, causes))
    if not (timed_out or any(type(each).__name__ in _ANSWER_LOST for each in causes)):
        return Result(described, error=True)
    what = "timed out" if timed_out else "lost its connection"
    cause = f"The tool {what} ({described[:1_000].removesuffix(': ')})."
    return safe_to_repeat(cause) if idempotent else Unknown(cause, ask_if_unreviewed=False)


def safe_to_repeat(cause: str) -> Result:
    """The error of an idempotent tool that got no answer, about which nobody has to be asked."""
    return Result(f"{cause} It may have taken effect, and is safe to call again.", error=True)


def _describe(error: BaseException) -> str:
    """A group's own message only counts its errors, so they are listed in its place."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    return f"{type(error).__name__}: {to_json(error)}"


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """The error and all that led to it: its causes, the members of a group, and errors given as arguments."""
    pending: list[object] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if isinstance(each, BaseException) and id(each) not in seen:
            seen.add(id(each))
            yield each
            pending += [each.__context__, each.__cause__, *each.args]
            pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _is_timeout(error: BaseException) -> bool:
    """Libraries share no base class for timeouts, but they name them alike. This way none has to be imported."""
    names = [each.__name__ for each in type(error).__mro__]
    # urllib3 derives the error for a refused connection from its timeout.
    return "NewConnectionError" not in names and any(map(_TIMEOUT_CLASS.search, names))
