"""The frozen records that every way in shares. Their fields are the JSON of the command line and the API."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sayso.errors import Invalid

RunStatus = Literal["queued", "running", "paused", "done", "aborted", "failed"]
CallKind = Literal["tool", "worker", "plan", "model", "question"]
CallStatus = Literal[
    "waiting", "approved", "running", "done", "error",
    "rejected", "denied", "answered", "expired", "cancelled", "unknown", "released",
]  # fmt: skip
PauseStatus = Literal["open", "decided", "superseded", "expired", "cancelled"]
PauseOrder = Literal["oldest", "newest", "deadline"]
ReasonKind = Literal["interrupt", "action", "cost", "progress", "custom", "error", "unknown_outcome"]
DecisionType = Literal["approve", "edit", "reject", "respond", "retry", "abort"]

T = TypeVar("T")


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        serialize_by_alias=True,
        validate_by_name=True,
        json_schema_serialization_defaults_required=True,
    )

    def to_json(self) -> dict[str, Any]:
        """The record as the command line and the API print it."""
        return self.model_dump(mode="json")


class StrictRecord(Record):
    """A record that a caller writes: an unknown or mistyped field raises `Invalid`."""

    model_config = ConfigDict(extra="forbid", json_schema_serialization_defaults_required=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = {".".join(map(str, each["loc"])): each["msg"] for each in error.errors()}
            listed = "; ".join(f"{field}: {problem}" for field, problem in problems.items())
            raise Invalid(f"{type(self).__name__}: {listed}.", fields=problems) from None

    # Tells pydantic that this wrapper adds no logic, so that parsing reports its errors in the usual way.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


class Page(list[T], Generic[T]):
    """A list of records. Where there are more, `next` is the cursor that fetches them."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next


# What a person decides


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


class Action(Record):
    """A name with its arguments."""

    name: str
    args: dict[str, Any]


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


# What the ledger holds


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


class StatsRow(Record):
    """How some pauses were decided. For a reviewer, it counts that person's votes."""

    name: str
    pauses: int
    open: int = 0
    expired: int = 0
    decided: int
    """The sum of the next four, and so the base of their shares."""
    approved: int = 0
    edited: int = 0
    rejected: int = 0
    answered: int = 0
    median_seconds: float | None
    p90_seconds: float | None


class Stats(Record):
    total: StatsRow
    by_tool: list[StatsRow]
    by_rule: list[StatsRow]
    """A pause with several reasons counts under each."""
    by_reviewer: list[StatsRow]
    by_day: list[StatsRow]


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
    decisions: list[DecisionType] = []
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


# What a stream yields. `seq` orders stored events; `status` is as it was then, the records as they are now.


class RunEvent(Record):
    type: Literal["run"] = "run"
    seq: int
    run: str
    thread: str
    at: datetime
    status: RunStatus


class CallEvent(Record):
    type: Literal["call"] = "call"
    seq: int
    run: str
    thread: str
    at: datetime
    status: CallStatus
    call: Call


class PauseEvent(Record):
    """A pause opened or closed, or got a vote that leaves it open."""

    type: Literal["pause"] = "pause"
    seq: int
    run: str
    thread: str
    at: datetime
    status: PauseStatus
    pause: Pause


class MessageEvent(Record):
    type: Literal["message"] = "message"
    seq: int
    run: str
    thread: str
    at: datetime
    message: Message


class TextEvent(Record):
    """A piece of a reply that is still being written. It is not stored: a `message` event follows."""

    type: Literal["text"] = "text"
    seq: None = None
    run: str
    thread: str
    path: list[str]
    parent: str | None = None
    text: str
    first: bool = False
    """`text` starts at a reply's beginning, and replaces any unfinished text that has the same `parent`."""


Event = Annotated[RunEvent | CallEvent | PauseEvent | MessageEvent | TextEvent, Field(discriminator="type")]
