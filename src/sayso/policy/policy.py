"""An agent's policy, as its author writes it."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sayso.policy.budget import Budget
from sayso.policy.durations import Duration
from sayso.policy.findings import try_rule
from sayso.policy.functions import Function, as_facts, name_of
from sayso.policy.judge import assess, custom_reasons, judge, rules_for
from sayso.policy.names import Names
from sayso.policy.prices import Price
from sayso.policy.rule import Rule
from sayso.policy.table import Table, refusal
from sayso.policy.verdict import RECENT, Candidate, ThreadState, Verdict
from sayso.policy.verify import problems
from sayso.records import Call, ToolInfo, Usage
from sayso.tools.tool import Context


def _takes_call_and_state(function: Function) -> Function:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise ValueError(f"{name_of(function)} should take two parameters, (call, state).") from None
    return function


def _not_one_rule(rules: Any) -> Any:
    if isinstance(rules, Rule):  # pydantic would iterate over its fields
        raise ValueError("should be a list.")
    return rules


class Policy(Table):
    """What an agent may do unasked. Of all that match a call, the strictest wins: deny, ask, allow.

    Names are bare, with globs; `server:tool` names an MCP server's tool exactly.
    """

    default: Literal["allow", "ask", "deny"] = "allow"
    """Applies only where no list and no rule matches."""
    allow: Names = ()
    ask: Names = ()
    deny: Names = ()
    idempotent: Names = ()
    """Tools that are safe to run again, unasked, when a crash leaves their outcome unknown."""
    timeout: Duration | None = None
    """How long a tool may run. Past that its outcome is unknown, or an error if the tool is `idempotent`."""
    timeouts: dict[str, Duration] = Field(default_factory=dict)
    """Limits for single tools, by name or glob, which come before `timeout`."""
    rules: Annotated[tuple[Rule, ...], BeforeValidator(_not_one_rule)] = ()
    budget: Budget | None = None
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model name, `provider:name` or glob. These come before the prices that genai-prices lists."""
    repeats: int | None = Field(default=None, ge=2, le=RECENT, strict=True)
    """Pause a call that is proposed this often, if the earlier ones all had the same result."""
    breakpoints: tuple[Annotated[Function, AfterValidator(_takes_call_and_state)], ...] = ()
    """Each `fn(call, state)` returns a reason to pause, or `None`."""
    max_steps: int = Field(default=100, ge=1, strict=True)
    """Model replies in one run, after which it fails."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            default: Literal["allow", "ask", "deny"] = "allow",
            allow: Sequence[str] = (),
            ask: Sequence[str] = (),
            deny: Sequence[str] = (),
            idempotent: Sequence[str] = (),
            timeout: str | float | timedelta | None = None,
            timeouts: Mapping[str, str | float | timedelta] = ...,
            rules: Sequence[Rule | Mapping[str, Any]] = (),
            budget: Budget | Mapping[str, float] | None = None,
            prices: Mapping[str, Price | Mapping[str, float]] = ...,
            repeats: int | None = None,
            breakpoints: Sequence[Callable[[Candidate, ThreadState], Any]] = (),
            max_steps: int = 100,
        ) -> None: ...

    def verify(self, tools: Iterable[ToolInfo], below: Iterable[ToolInfo] = ()) -> None:
        """Raise `ConfigError` if the policy names a tool or an argument that does not exist.

        `tools` are the agent's own tools and workers, and `below` those of its workers at any depth.
        """
        found = {f"policy.{path}": problem for path, problem in problems(self, list(tools), list(below))}
        if found:
            raise refusal("", found)

    def check(
        self,
        name: str,
        args: Mapping[str, Any] | None = None,
        *,
        facts: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        deps: Any = None,
        usage: Usage | None = None,
        recent: Iterable[Call] = (),
    ) -> Verdict:
        """The verdict on one call, for a unit test. The tool does not run, and `args` are taken as given.

        `name` may be `server:tool`. `facts`, if given, stand in for what the rules would look up.
        """
        server, _, name = name.rpartition(":")
        call = Candidate(name, dict(args or {}), server=server or None)
        state = ThreadState(
            usage=usage or Usage(), recent=tuple(recent)[-RECENT:], context=dict(context or {})
        )
        given = Context(context=state.context, deps=deps)

        async def verdict() -> Verdict:
            if facts is None:
                return await assess(call, [self], state, given)
            findings = [
                await try_rule(rule, call, state, given, as_facts(facts) if rule.facts else {})
                for rule in rules_for(call, [self])
            ]
            return judge(call, [self], state, findings, await custom_reasons(call, [self], state))

        with ThreadPoolExecutor(1) as thread:  # the caller's own thread may be running a loop already
            return thread.submit(asyncio.run, verdict()).result()
