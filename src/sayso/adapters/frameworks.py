"""What the four adapters share: their settings, and the way from a framework's tool call to what its model is told."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainValidator, RootModel

from sayso import limits
from sayso.adapters.attempt import Attempt, CallResult, is_pending, outcome_of_error
from sayso.adapters.errors import Pending, Refused
from sayso.adapters.gate import Gate, check_wait, request_for
from sayso.errors import ConfigError, Invalid, SaysoError, quoted
from sayso.gate import outcomes
from sayso.gate.caller import CallRequest
from sayso.gate.screening import described_tool
from sayso.records import ToolInfo
from sayso.tools.arguments import Arguments, require_unchanged
from sayso.tools.results import to_content, to_json
from sayso.tools.tool import Context, Result, Tool, Unknown


@dataclass(frozen=True)
class ModelCall:
    """A tool call as a framework hands it over. All of it has to be the same when a saved run goes on."""

    tool: Tool
    args: Any
    """The arguments as the model wrote them."""
    thread: str | None
    """The framework's own name for the conversation. A `gate.thread` block overrides it."""
    reply: str
    """Tells the model's reply from every other. A provider's call id does not, because models repeat it."""
    position: Any
    """JSON that tells the call from the others in that reply."""
    request: str | None = None
    converted: dict[str, Any] | None = None
    """The arguments as the framework has read them, if it does that before the adapter sees them."""


@dataclass(frozen=True)
class Settled:
    """What came of a call."""

    value: Any = None
    """The tool's own output if it `ran_here`. Otherwise the result in the ledger, or the reason why there is none."""
    ran_here: bool = False
    failed: bool = False
    raised: Exception | None = None
    remark: str | None = None
    """A line that says what a reviewer changed."""

    def text(self) -> str:
        content = to_content(to_json(self.value))
        return self.with_remark(content if isinstance(content, str) else json.dumps(content))

    def with_remark(self, text: str) -> str:
        return f"{self.remark}\n{text}" if self.remark else text


ToResult = Callable[[Any], Result]
"""Makes the ledger's result of a tool's output."""

_outer: ContextVar[ModelCall | None] = ContextVar("sayso_outer_call", default=None)
"""The call whose tool is running, for an agent that runs inside that tool."""


def _as_json(output: Any) -> Result:
    return Result(to_json(output, keep_iterators=True))


class Adapter:
    """Takes the calls of one framework through a `Gate`."""

    def __init__(self, gate: Gate, wait: float | None, ungated: Collection[str]) -> None:
        if not isinstance(gate, Gate):
            raise ConfigError(f"Approvals needs a sayso.Gate, not a {type(gate).__name__}.")
        if isinstance(ungated, str):
            raise ConfigError(f"ungated should be a list of names, as in [{quoted(ungated)}].")
        check_wait(wait)
        self.gate, self.ungated, self._wait = gate, frozenset(ungated), wait
        self._under_way: dict[asyncio.Future[None], tuple[Any, ...]] = {}

    @property
    def wait(self) -> float | None:
        """Inside a gated tool there is no limit, because a pause would make the framework run that tool again."""
        return None if _outer.get() else self._wait

    def refuse(self, name: str, why: str) -> None:
        """Raise `ConfigError` for something that the gate cannot hold, unless it is listed as `ungated`."""
        if name not in self.ungated:
            raise ConfigError(
                f"sayso cannot gate {quoted(name)}: {why}. Remove it, or let it run with no approval and no "
                f"record, with Approvals(gate, ungated=[{quoted(name)}])."
            )

    def refuse_own_pause(self, name: str) -> None:
        self.refuse(name, "it paused the run by itself, and going on would run it a second time")

    async def is_pending(self, call: ModelCall) -> bool:
        """Whether the call waits for a person, for a framework that has to pause before it calls the tool."""
        try:
            return await is_pending(self.gate._connection, call.tool, self._request(call), self.wait or 0)
        except Invalid:
            return False  # `asettle` will tell the model

    def settle(
        self, call: ModelCall, run: Callable[[dict[str, Any]], Any], record: ToResult = _as_json
    ) -> Settled:
        """Run the tool with the approved arguments, or find out why not. Raises `Pending` after `wait` seconds."""
        running = _ToolRun(call, record)

        def invoke(args: dict[str, Any], context: Context) -> Result | Unknown:
            if running.accepts(args):
                with running.watched():
                    running.returned(run(args))
            return running.outcome

        try:
            return running.settled(self._begin(call).finish(invoke))
        except SaysoError as error:
            return _without_result(error)

    async def asettle(
        self, call: ModelCall, run: Callable[[dict[str, Any]], Awaitable[Any]], record: ToResult = _as_json
    ) -> Settled:
        """Like `settle`. `Pending` waits for the reply's other calls, which a framework might cut short."""
        running = _ToolRun(call, record)

        async def invoke(args: dict[str, Any], context: Context) -> Result | Unknown:
            if running.accepts(args):
                with running.watched():
                    running.returned(await run(args))
            return running.outcome

        loop = asyncio.get_running_loop()
        over, batch = loop.create_future(), (loop, call.thread, call.reply)
        self._under_way[over] = batch
        try:
            try:
                return running.settled(await self._begin(call).afinish(invoke))
            finally:
                del self._under_way[over]
                over.set_result(None)
        except Pending:
            if others := [each for each, its in self._under_way.copy().items() if its == batch]:
                await asyncio.wait(others)
            raise
        except SaysoError as error:
            return _without_result(error)

    def _begin(self, call: ModelCall) -> Attempt:
        return Attempt(self.gate._connection, call.tool, self._request(call), self.wait)

    def _request(self, call: ModelCall) -> CallRequest:
        if not isinstance(call.args, dict):
            raise Invalid("The arguments must be a JSON object.")
        limits.check_json(call.args, "The arguments", limits.ARGS_SIZE)
        conversation = _outer.get() or call
        return request_for(
            self.gate,
            call.tool,
            call.args,
            converted=call.args if call.converted is None else call.converted,
            key=_digest(call.reply, call.position, call.tool.name, call.args),
            thread=_thread_name(conversation.thread),
            request=limits.mend((conversation.request or "")[: limits.NOTE_SIZE]) or None,
        )


class _ToolRun:
    """Keeps what the tool returned or raised for the framework, apart from the outcome for the ledger."""

    def __init__(self, call: ModelCall, record: ToResult) -> None:
        self._call, self._record = call, record
        self._own: Settled | None = None
        self.outcome: Result | Unknown

    @contextmanager
    def watched(self) -> Iterator[None]:
        token = _outer.set(_outer.get() or self._call)
        try:
            yield
        except Exception as error:
            self._own = Settled(ran_here=True, failed=True, raised=error)
            self.outcome = outcome_of_error(error)
        finally:
            _outer.reset(token)

    def accepts(self, args: dict[str, Any]) -> bool:
        """A server checks an edit against the schema alone, so the tool's own validators have the last word."""
        try:
            require_unchanged(args, self._call.tool.validate(args))
        except Invalid as error:
            self._own = _without_result(error)
            self.outcome = Result(self._own.value, error=True)
        return self._own is None

    def returned(self, output: Any) -> None:
        self.outcome = self._record(output)
        self._own = Settled(output, ran_here=True)

    def settled(self, answer: CallResult) -> Settled:
        return replace(self._own or Settled(answer.value), remark=outcomes.remark(answer.call))


def _without_result(error: SaysoError) -> Settled:
    """The model is told of a call that was refused, invalid or failed elsewhere. Any other error ends the run."""
    if isinstance(error, Invalid):
        return Settled(f"This call did not run. {error.message}", failed=True)
    if isinstance(error, Refused) or error.code == "tool_error":
        return Settled(error.message, failed=True)
    raise error


def tool_of(
    name: str, description: str | None, schema: dict[str, Any], arguments: Arguments | None = None
) -> Tool:
    """A framework's tool as the gate sees it. Without `arguments`, its schema is all that can be checked."""
    described = limits.mend((description or "")[: limits.NOTE_SIZE // 10])
    tool = described_tool(ToolInfo(name=name, description=described, schema=schema))
    return replace(tool, schema=arguments.schema, validate=arguments.validate) if arguments else tool


def converted_by(convert: Callable[[Any], Any], schema: dict[str, Any]) -> Arguments:
    """Arguments that a framework validates with a function of its own, and not with a pydantic model."""
    arguments = Arguments(RootModel[Annotated[Any, PlainValidator(convert)]])
    arguments.schema = schema
    return arguments


def _thread_name(name: str | None) -> str | None:
    """A framework's id may be longer than a thread's name can be."""
    if name and not (len(name) <= limits.NAME_SIZE and name.isprintable() and name.strip()):
        return _digest(name)
    return name or None


def _digest(*parts: Any) -> str:
    """Keys are stored, so a change here would lose the calls that wait."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
