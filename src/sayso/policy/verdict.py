"""What a policy is given (a call and the state of its thread), and the verdict that it answers with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from sayso.records import AllowedCommand, Call, CallKind, Reason, Review, TopUp, Usage

Then = Literal["allow", "ask", "deny"]

RECENT = 50
"""How many of a thread's latest calls a policy can see, which keeps a verdict's cost flat."""


@dataclass(frozen=True)
class Candidate:
    """A call before its verdict, with its arguments validated."""

    name: str
    args: Mapping[str, Any]
    kind: CallKind = "tool"
    path: tuple[str, ...] = ()
    server: str | None = None
    schema: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The JSON Schema of the arguments, where it is known."""
    cwd: str | None = None
    """The folder from which the call's relative paths start, if it is not the project's."""


@dataclass(frozen=True)
class ThreadState:
    """A frozen view of the thread that a call belongs to."""

    usage: Usage = field(default_factory=Usage)
    steps: int = 0
    """Model replies in the current run, those of workers included."""
    recent: tuple[Call, ...] = ()
    """The latest calls with their results, oldest first."""
    context: Mapping[str, Any] = field(default_factory=dict)
    top_up: TopUp = field(default_factory=TopUp)
    remembered: frozenset[tuple[str, ...]] = frozenset()
    """The tools that are always allowed, each as its agent's path followed by its name."""
    interrupt: bool | tuple[str, ...] = False
    review_plan: bool = False
    allowed_commands: tuple[AllowedCommand, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """What happens to a call, and every reason that applies."""

    then: Then
    reasons: tuple[Reason, ...] = ()
    reviews: tuple[Review, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    expires_after: timedelta | None = None
