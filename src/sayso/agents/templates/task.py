"""What every node of a template is given: the task at hand, and the graph's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypedDict

from langchain_core.messages import AIMessage, BaseMessage

from sayso.agents import models
from sayso.agents.models.omissions import trimming_of
from sayso.agents.models.requests import request
from sayso.agents.models.roles import RoleModels
from sayso.agents.settings import AgentSettings
from sayso.agents.templates.conversations import Conversation, ConversationCache
from sayso.errors import SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.limits import mend
from sayso.records import Message
from sayso.tools.results import to_json
from sayso.tools.tool import Tool


class State(TypedDict, total=False):
    """A template's graph state. It is written at every step, so it holds positions and no messages."""

    run: str
    template: str
    """The template that began this task. Another one would misread the other keys."""
    at: int
    """How many messages of its conversation the graph has dealt with."""
    round: int
    """0, or the number of the reply after which the work was last started over."""
    turns: dict[str, int]
    """The replies so far of the planner, the critic and the writer, and the plan steps that have ended."""
    misreads: list[list[str]]
    """The malformed replies to the question at hand, each with what was wrong with it."""
    steps: list[str]
    """What is left of the plan."""
    step_at: int
    """`at`, for the conversation of the step at hand."""
    setback: Literal["refusal", "error"] | None
    """What has gone wrong in the step at hand."""
    plans: int
    """The plans accepted."""
    replans: int
    """The plans asked for because of a setback."""


Exit: TypeAlias = tuple[str, State]
"""What a node returns: the name of the exit that it takes, and what it changes in the state."""


def first_state(run: str, template: str, at: int) -> State:
    state = State(run=run, template=template, at=at, round=0, turns={}, misreads=[])
    return state | State(steps=[], step_at=1, setback=None, plans=0, replans=0)


def template_change(agent: AgentSettings, state: State) -> str | None:
    """Why the agent cannot go on from this state, if it has been given another template since."""
    if (began := state.get("template")) == agent.template:
        return None
    return (
        f"{quoted(agent.name)} began this run with {f'the template {began}' if began else 'a graph of its own'}, "
        f"and now has {agent.template}. Put the old one back and resume the run, or abort it."
    )


def counted(state: State, what: str) -> dict[str, int]:
    """`turns`, with one more of `what`."""
    return state["turns"] | {what: state["turns"].get(what, 0) + 1}


@dataclass
class AgentTask:
    """One agent at work on one task, during one advance of a run."""

    gate: RunGate
    scope: AgentScope
    agent: AgentSettings
    models: RoleModels
    prompts: Mapping[str, BaseMessage]
    cache: ConversationCache
    conversation: Conversation
    """The conversation with whoever set the task: the user, or a supervisor."""

    @property
    def key(self) -> str:
        """Sets this task's calls and conversations apart from all others in the thread."""
        return self.conversation.name or self.gate.run.id

    @property
    def start(self) -> int:
        """The position of the task's first message in `conversation`."""
        return self.conversation.starts[self.gate.run.id]

    def check(self, state: State) -> None:
        if cause := template_change(self.agent, state):
            raise SaysoError(cause, code="graph_changed")

    def scope_in(self, state: State) -> AgentScope:
        return replace(self.scope, round=state["round"]) if state["round"] else self.scope

    def new_round(self) -> int:
        """A round number that is higher than that of any call so far, whichever agent or critic began it."""
        return self.gate.meter.run.replies

    async def step_conversation(self, number: int) -> Conversation:
        return await self.cache.open(self.gate, f"{self.key}/step/{number}")

    async def ask(
        self, role: str, key: str, messages: list[BaseMessage], tools: Sequence[Tool] = (), *, stream: bool
    ) -> AIMessage:
        """One reply from the model of `role`. With `stream`, whoever follows the run sees its text come."""
        model, history = (
            self.models.bound(role, self.gate.run.model, tools),
            self.conversation.histories[role],
        )
        return await request(
            self.gate, self.scope, key, model, self.prompts[role], messages, history, stream_text=stream
        )

    def record(self, role: Any, content: str, run: str | None = None, **more: Any) -> Message:
        """A message of this task, in the form that people read. It belongs to `run`, by default this one."""
        run, path = run or self.gate.run.id, list(self.scope.path)
        return Message(role=role, content=mend(content), run=run, path=path, parent=self.scope.parent, **more)

    def store(self, into: Conversation, reply: AIMessage, detail: dict[str, Any] | None = None) -> None:
        calls = [{"id": id, "name": each.name, "args": each.args} for id, each in models.proposals(reply, "")]
        detail = (detail or {}) | trimming_of(reply)
        record = self.record("assistant", reply.text, tool_calls=to_json(calls), detail=detail)
        into.append(record, reply)
