"""The steps that a caller takes to run a call of its own: propose it, wait, claim it, and report on it.

They are the same whether the gate is in this process (`ExternalGate`) or behind a server.
"""

import asyncio
import logging
import math
import os
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from pydantic import Field, InstanceOf

from sayso import limits
from sayso.errors import SaysoError
from sayso.records import Action, Call, Pause, StrictRecord
from sayso.tools.tool import Result, Unknown
from sayso.tracing.content import Masker

logger = logging.getLogger("sayso")

T = TypeVar("T")

CLAIM_SECONDS = 15.0
"""How long a claim lasts without being renewed, unless its holder asks for another time."""

_RENEWALS = 5
"""How often a claim is renewed within that time, so that a few failures do not lose it."""
_STALE_SECONDS = 1.0
_WAIT_SECONDS = 25.0
_POLL_SECONDS = 0.2
_PROGRAM = secrets.token_hex(6)
_MADE_BY = re.compile("[0-9a-f]{12}-[0-9]+-")


class CallRequest(StrictRecord):
    """A call that its caller wants to run."""

    name: str
    args: dict[str, Any]
    converted: dict[str, Any] | None = None
    """The arguments as the tool reads them, if it converts them or has defaults. These are what people approve."""
    thread: str | None = None
    """The caller's own name for a conversation. Without one, the call has a thread to itself."""
    key: str | None = None
    """The caller's own name for this call. The same key in the same thread always means the same call."""
    turn: str | None = None
    """The caller's own name for a part of the thread. Within it, a rejection also answers the call's repeats."""
    args_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    """The JSON Schema of the arguments. They, and any edit, are checked against it."""
    description: str = ""
    """What the tool does, for the reviewer."""
    request: str | None = None
    """What the agent was asked to do, for the reviewer."""
    context: dict[str, Any] | None = None
    """JSON for the policy's rules. It is fixed by the first call of a thread."""
    cwd: str | None = None
    """The folder from which relative paths in the arguments start."""

    def check(self) -> None:
        """Raise `Invalid` if any part is past its limit, or is not JSON."""
        for name in ("name", "thread", "key", "turn"):
            if (value := getattr(self, name)) is not None:
                limits.check_name(value, name)
        for name, value, size in (
            ("args", self.args, limits.ARGS_SIZE),
            ("converted", self.converted, limits.ARGS_SIZE),
            ("schema", self.args_schema, limits.ARGS_SIZE),
            ("description", self.description, limits.NOTE_SIZE),
            ("request", self.request, limits.INPUT_SIZE),
            ("context", self.context, limits.CONTEXT_SIZE),
            ("cwd", self.cwd, limits.NOTE_SIZE),
        ):
            if value:
                limits.check_json(value, name, size)


class ExternalCall(Call):
    """A call as its own caller sees it."""

    thread: str
    pause: Pause | None = None
    """The open pause, if the call waits for a person."""
    claim: str | None = None
    """The claim that came with the request, if that claim holds the call."""
    new: bool = Field(default=False, exclude=True)
    artifact: bytes | None = Field(default=None, exclude=True)
    trace: dict[str, str] | None = Field(default=None, exclude_if=lambda value: value is None)
    """The `traceparent` and `tracestate` under which the tool's span belongs, if the call is traced."""
    masker: InstanceOf[Masker] | None = Field(default=None, exclude=True, repr=False)
    """For the content of the tool's span. It never leaves the process that has the ledger."""


class Calls(Protocol):
    """The operations on one caller's calls. `ExternalGate` says what each does."""

    async def propose(self, request: CallRequest, claim: str | None = None) -> ExternalCall: ...

    async def wait(self, id: str, seconds: float) -> ExternalCall: ...

    async def claim(self, id: str, claim: str) -> Action | None: ...

    async def renew(self, id: str, claim: str) -> bool: ...

    async def report(self, id: str, claim: str, outcome: Result | Unknown) -> ExternalCall: ...


def new_claim() -> str:
    return f"{_PROGRAM}-{os.getpid()}-{secrets.token_hex(10)}"


def is_of_this_process(claim: str) -> bool:
    return claim.startswith(f"{_PROGRAM}-{os.getpid()}-")


def are_of_one_process(claim: str, other: str | None) -> bool:
    """Only the names that `new_claim` makes say so. Another client's may look alike and mean nothing."""
    made = _MADE_BY.match(claim)
    return bool(made and other and other.startswith(made[0]))


class Claim:
    """The right to run `action` once. It is renewed in the background until its outcome is reported."""

    def __init__(self, calls: Calls, call: ExternalCall, name: str, action: Action) -> None:
        self.call, self.name, self.action = call, name, action
        self._calls = calls
        self._renewing: asyncio.Task[None] | None = None
        self._schedule_renewal()

    async def report(self, outcome: Result | Unknown) -> ExternalCall:
        try:
            return await self._calls.report(self.call.id, self.name, outcome)
        finally:
            self.drop()

    def drop(self) -> None:
        """Stop renewing. Unless an outcome has been reported, the claim then lapses."""
        self._timer.cancel()
        if self._renewing:
            self._renewing.cancel()

    def _schedule_renewal(self) -> None:
        def begin() -> None:
            self._renewing = asyncio.create_task(self._renew())

        self._timer = asyncio.get_running_loop().call_later(CLAIM_SECONDS / _RENEWALS, begin)

    async def _renew(self) -> None:
        try:
            if not await self._calls.renew(self.call.id, self.name):
                return
        except SaysoError as error:
            logger.warning("The claim on call %s could not be renewed: %s", self.call.id, error)
        self._schedule_renewal()


async def obtain(
    calls: Calls,
    request: CallRequest,
    seconds: float | None,
    left: asyncio.Event,
    on_pause: Callable[[str], Awaitable[None]] | None = None,
    *,
    claiming: bool = True,
) -> Claim | ExternalCall:
    """Propose a call and follow it until `left` is set, or it has waited for a person for `seconds`.

    Returns a claim if this caller is the one to run it, and otherwise the call as it stands. Cancelling this
    could leave a claim that nobody holds, so a caller who gives up sets `left`. Without `claiming`, an
    approved call is returned as it stands too.
    """
    end = time.monotonic() + (math.inf if seconds is None else seconds)
    name, asked_at = new_claim(), time.monotonic()
    call = await calls.propose(request, name if claiming else None)
    action = Action(name=call.name, args=call.args) if call.claim else None
    while True:
        # A process that was frozen since it asked may have lost the claim without knowing.
        if action and (time.monotonic() - asked_at < _STALE_SECONDS or await calls.renew(call.id, name)):
            return Claim(calls, call, name, action)
        if call.ended_at or left.is_set() or (call.status == "approved" and not claiming):
            return call
        if call.status == "approved":
            name, asked_at = new_claim(), time.monotonic()
            if not (action := await calls.claim(call.id, name)):
                call = await calls.wait(call.id, 0)
            continue
        if call.pause and on_pause:
            await on_pause(call.pause.id)
        if (remaining := end - time.monotonic()) <= 0 and call.pause:
            return call
        call, action = await unless(left, _next(calls, call, remaining)) or call, None


async def _next(calls: Calls, call: ExternalCall, seconds: float) -> ExternalCall:
    if call.pause:
        return await calls.wait(call.id, min(seconds, _WAIT_SECONDS))
    await asyncio.sleep(_POLL_SECONDS)  # somebody else has the claim, and `wait` holds only for people
    return await calls.wait(call.id, 0)


async def unless(left: asyncio.Event, work: Awaitable[T]) -> T | None:
    """The result of `work`, or `None` if `left` is set before it is ready."""
    working, leaving = asyncio.ensure_future(work), asyncio.create_task(left.wait())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        leaving.cancel()
    with suppress(asyncio.CancelledError):
        return await working
    return None
