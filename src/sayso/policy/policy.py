"""`Policy`: an agent's settings, with the methods that verify them and try them on a call."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso.policy.digest import digest_of
from sayso.policy.judge import assess
from sayso.policy.prices import Price
from sayso.policy.rule import Rule
from sayso.policy.settings import Budget, PolicySettings
from sayso.policy.table import refusal
from sayso.policy.verdict import RECENT, Candidate, Then, ThreadState, Verdict
from sayso.policy.verify import problems
from sayso.records import Call, ToolInfo, Usage
from sayso.tools.tool import Context


class Policy(PolicySettings):
    """What an agent may do unasked. Of all that match a call, the strictest wins: deny, ask, allow.

    A tool is named by its name or a glob, or as `server:tool` to pick one MCP server's tool.
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            default: Then = "allow",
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
            sensitive: Mapping[str, Sequence[str]] | None = None,
            max_steps: int = 100,
            folder: str | Path | None = None,
        ) -> None: ...

    @property
    def digest(self) -> str:
        """Stands for these settings on the record: each call keeps the digest of the policy that judged it."""
        return digest_of([self])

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
        cwd: str | Path | None = None,
    ) -> Verdict:
        """The verdict on one call, for a unit test. The tool does not run, and `args` are taken as given.

        `name` may be `server:tool`. `facts`, if given, stand in for what the rules would look up.
        """
        server, _, name = name.rpartition(":")
        call = Candidate(name, dict(args or {}), server=server or None, cwd=None if cwd is None else str(cwd))
        state = ThreadState(
            usage=usage or Usage(), recent=tuple(recent)[-RECENT:], context=dict(context or {})
        )
        verdict = assess(call, [self], state, Context(context=state.context, deps=deps), facts)
        with ThreadPoolExecutor(1) as thread:  # the caller's own thread may be running a loop already
            return thread.submit(asyncio.run, verdict).result()
