"""A call, which is one action that an agent proposes, and the tool that it is for."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sayso.records.record import Record

CallKind = Literal["tool", "worker", "plan", "model", "question"]
CallStatus = Literal[
    "waiting", "approved", "running", "done", "error",
    "rejected", "denied", "answered", "expired", "cancelled", "unknown", "released",
]  # fmt: skip


class Action(Record):
    """A name with its arguments."""

    name: str
    args: dict[str, Any]


class ToolInfo(Record):
    """What a reviewer is told about a tool or a worker."""

    name: str
    description: str = ""
    args_schema: dict[str, Any] = Field(default={}, alias="schema")
    server: str | None = None
    annotations: dict[str, Any] = {}
    """What an MCP server claims about its tool. It grants nothing."""

    @property
    def schema(self) -> dict[str, Any]:  # type: ignore[override]
        return self.args_schema


class External(Record):
    """What is known about a caller who runs the call in a process of its own, such as an MCP client."""

    collect_within: float
    """Seconds for which an approval waits for the caller to claim it."""
    waits_until: datetime | None = None
    """When the caller stops waiting for a decision, or stopped, if it has said so. It then has to call again."""
    cwd: str | None = None
    """The folder from which the call's relative paths start."""
    thread_name: str | None = None
    """What the caller calls the thread, if it has named one."""
    turn: str | None = None
    """The turn of that thread in which the caller last made the call, if it names its turns."""
    idle: float | None = None
    """If set, the caller's calls that name no thread share one, until it makes none for this many seconds."""


class Call(Record):
    """One proposed action. `name` and `args` are what runs; `proposed` is what the model asked for."""

    id: str
    run: str
    kind: CallKind
    parent: str | None
    """The hand-over that this call was made under."""
    path: list[str]
    """The agents from the run's own down to the one that made the call."""
    status: CallStatus
    name: str
    args: dict[str, Any]
    proposed: Action
    edited: bool = False
    """A reviewer changed the call. Without that, `args` differs from `proposed` only by the tool's own doing."""
    forgotten: bool = False
    """Its thread was erased, so its arguments and its result are gone."""
    said: str = ""
    """What the model wrote beside the call."""
    result: Any = None
    message: str | None = None
    """Why the call did not run, or why its outcome is unknown."""
    late: dict[str, Any] | None = None
    """The `status` and `result` that were reported after the claim on the call had lapsed."""
    external: External | None = None
    """Set if the call's own caller runs it, and not sayso."""
    deadline: datetime | None = None
    """When an external call expires if it is `approved`, or its claim lapses if it is `running`."""
    policy: str | None = None
    """The digest of the policy that last judged it. A worker's call has one for each agent in `path`."""
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
