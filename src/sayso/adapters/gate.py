"""`sayso.Gate`: approvals for the calls that your own process runs."""

import asyncio
import functools
import inspect
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from sayso import limits
from sayso.adapters import binding
from sayso.adapters.attempt import Attempt, CallResult
from sayso.adapters.connection import GateConnection, Opener, on_ledger
from sayso.adapters.errors import Refused
from sayso.errors import ConfigError, Invalid, quoted
from sayso.gate.caller import CallRequest
from sayso.gate.external_agent import ExternalAgent, terms_of
from sayso.policy import Policy
from sayso.runtime import defaults
from sayso.tools.functions import ToolFunction
from sayso.tools.tool import Context, Tool

if TYPE_CHECKING:
    from sayso.notify import Notify

F = TypeVar("F", bound=Callable[..., Any])

_GATED = "_sayso_gated"
"""The attribute under which a gated function keeps itself. Other decorators copy it to their wrappers."""


class Gate:
    """Puts a policy, an inbox and a record in front of functions that this process runs itself.

    With `policy` and `db` it works on the ledger directly. With `url` and `token` it uses a server, whose
    settings declare the agent `name` and its policy. It connects on first use, and can be shared by threads,
    event loops and forked workers.
    """

    def __init__(
        self,
        name: str,
        *,
        policy: Policy | None = None,
        db: str | Path | None = None,
        url: str | None = None,
        token: str | None = None,
        notify: "Notify | None" = None,
        deps: Any = None,
    ) -> None:
        agent = ExternalAgent(name, policy=policy)
        if url is None:
            opener = _ledger_opener(agent, db, token, notify, deps)
        elif all(each is None for each in (policy, db, notify, deps)):
            opener = _server_opener(name, url, token)
        else:
            raise ConfigError(
                "With a url, the policy, db, notify and deps are the server's. Leave them out here."
            )
        self.name = name
        self._connection = GateConnection(opener)
        self._thread: ContextVar[dict[str, Any]] = ContextVar("sayso_thread")
        weakref.finalize(self, self._connection.close).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Send the notifications that are due, and disconnect once no call is under way.

        A later call connects again.
        """
        if closing := self._connection.close():
            closing.result()

    @contextmanager
    def thread(
        self, name: str, *, request: str | None = None, context: Mapping[str, Any] | None = None
    ) -> Iterator[None]:
        """Make the calls in this block part of one conversation, which `name` finds again from any process.

        Reviewers are shown `request`. The policy's rules can read `context`, which the first call fixes.
        """
        limits.check_name(name, "thread")
        token = self._thread.set({"thread": name, "request": request, "context": context})
        try:
            yield
        finally:
            self._thread.reset(token)

    @overload
    def tool(self, function: F, /, *, wait: float | None = None, for_model: bool = False) -> F: ...

    @overload
    def tool(self, /, *, wait: float | None = None, for_model: bool = False) -> Callable[[F], F]: ...

    def tool(
        self, function: F | None = None, /, *, wait: float | None = None, for_model: bool = False
    ) -> Any:
        """Decorate a function, sync or async, so that each call of it goes through the gate.

        With `for_model`, a refusal is returned as text, and a result says what a reviewer edited.
        """
        if function is None:
            return functools.partial(self.tool, wait=wait, for_model=for_model)
        parsed = _parsed(function)
        told = (Refused, Invalid) if for_model else ()

        def gated(*args: Any, **keywords: Any) -> Any:
            try:
                answer = self._run(parsed, binding.by_name(parsed, args, keywords), None, wait)
            except told as error:
                return error.message
            return answer.for_model() if for_model else answer.value

        async def gated_async(*args: Any, **keywords: Any) -> Any:
            try:
                answer = await self._arun(parsed, binding.by_name(parsed, args, keywords), None, wait)
            except told as error:
                return error.message
            return answer.for_model() if for_model else answer.value

        wrapper = functools.wraps(function)(gated_async if parsed.is_async else gated)
        setattr(wrapper, _GATED, wrapper)
        return cast(F, wrapper)

    def run(
        self,
        function: Callable[..., Any],
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        wait: float | None = None,
    ) -> Any:
        """Call `function` with `args` once the policy or a person lets it, and return its result.

        Raises `Refused` if it may not run, and `Pending` if nobody has decided after `wait` seconds. The same
        `key` in the same thread always means the same call, whose stored result is returned once it has run.
        """
        if (parsed := _parsed(function)).is_async:
            raise Invalid(f"{quoted(parsed.tool.name)} is async. Use `await gate.arun(…)`.")
        return self._run(parsed, {} if args is None else args, key, wait).value

    async def arun(
        self,
        function: Callable[..., Any],
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        wait: float | None = None,
    ) -> Any:
        """Like `run`, without blocking the event loop. A sync function is run in a thread."""
        return (await self._arun(_parsed(function), {} if args is None else args, key, wait)).value

    def _run(
        self, function: ToolFunction, values: Mapping[str, Any], key: str | None, wait: float | None
    ) -> CallResult:
        args, unseen = binding.split(function, values)
        attempt = begin(self, function.tool, args, key=key, wait=wait)
        return attempt.finish(lambda args, context: function.bind(args, context, unseen)())

    async def _arun(
        self, function: ToolFunction, values: Mapping[str, Any], key: str | None, wait: float | None
    ) -> CallResult:
        args, unseen = binding.split(function, values)

        async def invoke(args: dict[str, Any], context: Context) -> Any:
            bound = function.bind(args, context, unseen)
            return bound() if function.is_async else await asyncio.to_thread(bound)

        return await begin(self, function.tool, args, key=key, wait=wait).afinish(invoke)


def current_thread(gate: Gate) -> dict[str, Any]:
    """The `thread`, `request` and `context` of the `gate.thread` block around this, if there is one."""
    return gate._thread.get({})


def check_wait(wait: float | None) -> None:
    if wait is not None and not (isinstance(wait, int | float) and wait >= 0):
        raise Invalid(
            "wait must be a number of seconds, or None for no limit.", fields={"wait": "is no number"}
        )


def request_for(gate: Gate, tool: Tool, args: dict[str, Any], **more: Any) -> CallRequest:
    """The request for a call. A `gate.thread` block around it overrides the same fields in `more`."""
    converted = tool.validate(more.pop("converted", args))
    return CallRequest(
        args=args,
        converted=None if converted == args else converted,
        name=tool.name,
        **more | {name: value for name, value in current_thread(gate).items() if value is not None},
    )


def begin(gate: Gate, tool: Tool, args: dict[str, Any], *, key: str | None, wait: float | None) -> Attempt:
    check_wait(wait)
    return Attempt(gate._connection, tool, request_for(gate, tool, args, key=key), wait)


def _ledger_opener(
    agent: ExternalAgent, db: str | Path | None, token: str | None, notify: "Notify | None", deps: Any
) -> Opener:
    if token is not None:
        raise ConfigError("A token is for a server. Give its url too, or leave the token out.")
    origin = defaults.origin(db)
    # An origin of its own, so that no server takes these calls for those of its agent of the same name.
    terms = terms_of(agent, f"gate:{origin}", deps)
    return functools.partial(on_ledger, db or defaults.ledger(), terms, notify)


def _server_opener(name: str, url: str, token: str | None) -> Opener:
    from sayso.adapters.remote import on_server

    token = limits.checked_token(
        token or os.environ.get("SAYSO_TOKEN", ""), "token" if token else "SAYSO_TOKEN"
    )
    if not (isinstance(url, str) and url.strip().lower().startswith(("http://", "https://"))):
        raise ConfigError('url should be the address of `sayso serve`, as in "http://127.0.0.1:8000".')
    if not token:
        raise ConfigError("A server needs a token. Make one with `sayso token create NAME --role caller`.")
    return functools.partial(on_server, url.strip(), token, name)


def _parsed(function: Callable[..., Any]) -> ToolFunction:
    """A function that is gated already stands for its original, so that no call is put to the policy twice."""
    if getattr(function, _GATED, None) is function:
        function = cast(Any, function).__wrapped__
    elif inspect.ismethod(function) and getattr(function, _GATED, None) is function.__func__:
        function = cast(Any, function).__wrapped__.__get__(function.__self__)
    if not callable(function):
        raise Invalid(
            f"{quoted(function)} is not a function. Give the function itself, not its name or result."
        )
    return _parse(function) if inspect.isfunction(function) else ToolFunction(function, called_by_code=True)


@functools.lru_cache(maxsize=256)
def _parse(function: Callable[..., Any]) -> ToolFunction:
    """Reading a signature takes longer than a call through the gate does."""
    return ToolFunction(function, called_by_code=True)
