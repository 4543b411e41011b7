"""What a person can decide, and how a decision is kept on record."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from sayso.records.calls import Action
from sayso.records.record import Record, StrictRecord

DecisionType = Literal["approve", "edit", "reject", "respond", "retry", "abort"]


class Reviewer(Record):
    """Who decides. Names and groups compare without regard to letter case."""

    name: str
    groups: tuple[str, ...] = ()
    toggle_only: bool = False
    """May decide only what the toggles of their own runs paused, never what the policy did."""
    via: str | None = None
    """The integration that decides on this person's behalf. It goes on record beside their name."""

    def __init__(self, name: str, groups: Iterable[str] = (), **fields: Any) -> None:
        groups = (groups,) if isinstance(groups, str) else tuple(groups)
        super().__init__(**{"name": name, "groups": groups, **fields})


class TopUp(StrictRecord):
    """What to add to a thread's budget."""

    tokens: int = Field(default=0, ge=0, le=10**15)
    usd: float = Field(default=0, ge=0, le=10**9)


class Approve(StrictRecord):
    """Run this one call. `remember` allows the tool for the rest of the thread."""

    type: Literal["approve"] = "approve"
    remember: bool = False
    commands: list[str] = Field(default=[], max_length=20)
    """Patterns such as "npm test *". The tool may run the commands that they match for the rest of the thread."""
    top_up: TopUp | None = None
    note: str | None = None


class Edit(StrictRecord):
    """Run the call with `args`, the whole object, and for a hand-over with the worker `name`."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that it has to build later

    type: Literal["edit"] = "edit"
    args: dict[str, Any] | None = None
    name: str | None = None
    note: str | None = None
    exact: bool = False
    """`args` came from a preview. If the tool would get anything else, the edit is refused."""


class Reject(StrictRecord):
    """Do not run the call. The model gets `message` and goes on."""

    type: Literal["reject"] = "reject"
    message: str | None = None
    note: str | None = None


class Respond(StrictRecord):
    """Do not run the call: `result` stands as its result."""

    type: Literal["respond"] = "respond"
    result: Any
    note: str | None = None


class Retry(StrictRecord):
    """Run a call whose outcome is unknown once more."""

    type: Literal["retry"] = "retry"
    note: str | None = None


class Abort(StrictRecord):
    """End the run. Nothing starts from here on, at any depth."""

    type: Literal["abort"] = "abort"
    note: str | None = None


Decision = Annotated[Approve | Edit | Reject | Respond | Retry | Abort, Field(discriminator="type")]


class Vote(Record):
    """A decision on record: its own fields, with who made it and when."""

    type: DecisionType
    by: str
    via: str | None = None
    """The integration that passed the decision on, such as Slack."""
    groups: tuple[str, ...] = ()
    toggle_only: bool = False
    at: datetime
    note: str | None = None
    name: str | None = None
    args: dict[str, Any] | None = None
    message: str | None = None
    result: Any = None
    remember: bool = False
    commands: list[str] = []
    top_up: TopUp | None = None
    before: Action | None = None
    """For an edit, the call as the editor saw it. They changed that into `name` and `args`."""
    carried: bool = False
    """The decision was made on an earlier pause of the call, and is repeated here because it still counts."""
