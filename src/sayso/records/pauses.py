"""A pause, which is one question to a person, with all that they are shown."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sayso.records.calls import Action, Call, ToolInfo
from sayso.records.decisions import DecisionType, Vote
from sayso.records.record import Record

PauseStatus = Literal["open", "decided", "superseded", "expired", "cancelled"]
PauseOrder = Literal["oldest", "newest", "deadline"]
ReasonKind = Literal["interrupt", "action", "cost", "progress", "custom", "error", "unknown_outcome"]


class Reason(Record):
    """Why a call paused. `detail` holds the figures behind `message`, such as the calls of a loop."""

    kind: ReasonKind
    message: str
    detail: dict[str, Any] = {}


class Escalation(Record):
    """After a pause has waited this many seconds, both lists of groups are told, and `reviewers` may also decide."""

    after: float
    tell: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


class Review(Record):
    """One rule's demand: this many different people, from these groups if any are named."""

    reviewers: tuple[str, ...] = ()
    approvals: int = 1
    escalation: Escalation | None = Field(default=None, exclude_if=lambda value: value is None)


class Evidence(Record):
    """Something that the agent was told earlier about a value in its call. Unlike a fact, nobody vouches for it."""

    argument: str
    """The dotted path of that value in the call's arguments."""
    call: str
    name: str
    """The tool whose result held the record."""
    record: dict[str, Any]
    """A text or a list is under the key `result`."""
    cut: bool = False
    """The record was too long, and has been shortened."""


class Reveal(Record):
    """Someone looked at the values behind a pause's masks."""

    by: str
    via: str | None = None
    at: datetime


class Pause(Record):
    """One question to a person about one call. What it asks never changes."""

    id: str
    run: str
    thread: str
    status: PauseStatus
    call: Call
    """The call as it is now."""
    shown: Action
    """The name and arguments that this pause asks about."""
    reasons: list[Reason]
    choices: list[DecisionType]
    """The decisions that this pause takes."""
    description: str
    args_schema: dict[str, Any] = Field(alias="schema")
    annotations: dict[str, Any]
    workers: list[ToolInfo]
    """For a hand-over, the workers that an edit may pick."""
    facts: dict[str, Any]
    evidence: list[Evidence] = []
    """The most telling first. Like `ran_before`, it is filled only when the pause is read by its id."""
    ran_before: list[str] = []
    """The other calls of the thread with the same name and arguments that have taken effect, latest first."""
    reviews: list[Review]
    """Each of these has to be met. `reviewers` and `approvals` sum them up."""
    reviewers: list[str]
    approvals: int
    decisions: list[Vote]
    earlier_edits: list[Vote] = []
    """The edits on the call's earlier pauses, in order. It is filled only when the pause is read by its id."""
    request: str
    """The start of the run's input."""
    started_by: str | None
    supersedes: str | None
    created_at: datetime
    expires_at: datetime | None
    escalates_at: datetime | None = None
    """When the next escalation of its `reviews` is due."""
    escalated: list[Escalation] = []
    """Those that have fired, on this pause or on the ones that it supersedes."""
    closed_at: datetime | None
    masked: bool = Field(default=False, exclude_if=lambda value: not value)
    """A mask stands in for a sensitive value somewhere in this record."""
    reveals: list[Reveal] = Field(default=[], exclude_if=lambda value: not value)
    """Who has revealed those values. Like `masked`, it is filled as the pause leaves sayso."""

    @property
    def schema(self) -> dict[str, Any]:  # type: ignore[override]
        """The JSON Schema of the call's arguments."""
        return self.args_schema


class Problem(Record):
    code: str
    message: str
    fields: dict[str, str]


class DecisionResult(Record):
    """What came of one of several decisions: the pause as it is afterwards, or why nothing was recorded."""

    id: str
    pause: Pause | None = None
    error: Problem | None = None
