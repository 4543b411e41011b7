"""Agents, their runs, and the conversations that those runs make up."""

from datetime import datetime
from typing import Any, Literal, Self

from sayso.records.calls import ToolInfo
from sayso.records.decisions import DecisionType, TopUp
from sayso.records.pauses import Pause
from sayso.records.record import Record

RunStatus = Literal["queued", "running", "paused", "done", "aborted", "failed"]


class AgentInfo(Record):
    """What a front end needs to know about an agent."""

    name: str
    description: str
    template: str | None
    """`None` for a user's own graph."""
    model: str | None
    offline: bool
    """The model is the offline one, which is made of rules."""
    tools: list[ToolInfo]
    workers: list["AgentInfo"]
    plans: bool
    """The agent makes plans, so `review_plan` has an effect."""
    budget: dict[str, float] | None
    examples: list[str] = []
    """Inputs to try."""
    external: bool = False
    """Its loop runs elsewhere, so no run of it can be started here."""


class Usage(Record):
    """What model replies have cost. Input, cached input and output all count as `tokens`."""

    tokens: int = 0
    usd: float = 0.0
    replies: int = 0
    unpriced: int = 0
    """Replies that are missing from `usd`, because their model has no known price."""
    uncounted: int = 0
    """Replies that are missing from both figures, because they reported no usage."""
    estimated: bool = False
    """Part of `tokens` is an estimate, as for the offline model or a reply that was cut off."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            tokens=self.tokens + other.tokens,
            usd=round(self.usd + other.usd, 12),
            replies=self.replies + other.replies,
            unpriced=self.unpriced + other.unpriced,
            uncounted=self.uncounted + other.uncounted,
            estimated=self.estimated or other.estimated,
        )


class Failure(Record):
    code: str
    message: str


class Run(Record):
    """One input, through to its answer."""

    id: str
    thread: str
    agent: str
    status: RunStatus
    input: Any
    output: Any = None
    passed: bool | None = None
    """Whether the critic passed the answer, on the templates that have one."""
    error: Failure | None = None
    usage: Usage
    pauses: list[Pause] = []
    """The open pauses."""
    decision_types: list[DecisionType] = []
    """The kinds of decision that people have made on its calls. It is filled only in lists of runs."""
    interrupt: bool | list[str] = False
    review_plan: bool = False
    model: str | None = None
    """The model that this run uses in place of its agent's."""
    started_by: str | None = None
    aborted_by: str | None = None
    abort_note: str | None = None
    """The note for the record that was given with the abort."""
    created_at: datetime
    ended_at: datetime | None = None


class AllowedCommand(Record):
    """A pattern of commands that a reviewer has allowed one tool to run, for the rest of a thread."""

    tool: list[str]
    """Its agent's path followed by its name."""
    pattern: str


class Thread(Record):
    """One conversation."""

    id: str
    agent: str
    title: str
    """The start of its first input."""
    name: str | None = None
    """What whoever started it calls it, if they gave it a name."""
    started_by: str | None
    context: dict[str, Any]
    usage: Usage
    top_up: TopUp
    """All that reviewers have added to its budget."""
    remembered: list[list[str]]
    """The tools that are always allowed, each as its agent's path followed by its name."""
    allowed_commands: list[AllowedCommand] = []
    last_run: str
    forgotten: bool
    """Whether its content has been erased."""
    forgotten_by: str | None = None
    """Who erased it. Like `forgotten_at`, this is missing if sayso 0.1 did the erasing."""
    forgotten_at: datetime | None = None
    created_at: datetime


class Message(Record):
    """One message of a conversation, or a critic's remark beside it."""

    run: str
    path: list[str]
    parent: str | None = None
    """The hand-over that this message was written under."""
    role: Literal["user", "assistant", "tool", "critic"]
    content: str
    tool_calls: list[dict[str, Any]] = []
    """The `id`, `name` and `args` of each call, as the model wrote them."""
    tool_call_id: str | None = None
    detail: dict[str, Any] = {}
    """For a critic: `score`, `passed` and `round`. Within a plan: the `step`. For part of a reply: `cut_off`.
    For the first reply after the conversation was trimmed to fit the model's context: `trimmed`."""
