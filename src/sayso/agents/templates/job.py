"""What a template's nodes work on: one agent, one task, during one advance."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from langchain_core.messages import AIMessage, BaseMessage

from sayso.agents import models
from sayso.agents.templates.cast import Cast
from sayso.agents.templates.lanes import Lane, Lanes
from sayso.errors import quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.limits import mend
from sayso.records import Message
from sayso.tools.results import to_json

if TYPE_CHECKING:
    from sayso.agents.agent import Agent


class Progress(TypedDict, total=False):
    """A template's graph state. It is written at every step, so it holds positions and no messages."""

    run: str
    template: str
    """The one that began this task. Another would misread the rest."""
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


def fresh(run: str, template: str, at: int) -> Progress:
    return Progress(
        run=run,
        template=template,
        at=at,
        round=0,
        turns={},
        misreads=[],
        steps=[],
        step_at=1,
        setback=None,
        plans=0,
        replans=0,
    )


def changed(agent: "Agent", state: Progress) -> str | None:
    """Why the agent cannot go on from this state, if it has been given another template since."""
    if (began := state.get("template")) == agent.template:
        return None
    return (
        f"{quoted(agent.name)} began this run with {f'the template {began}' if began else 'a graph of its own'}, "
        f"and now has {agent.template}. Put the old one back and resume the run, or abort it."
    )


def counted(state: Progress, what: str) -> dict[str, int]:
    """`turns`, with one more of `what`."""
    return state["turns"] | {what: state["turns"].get(what, 0) + 1}


@dataclass(frozen=True)
class Job:
    gate: RunGate
    scope: AgentScope
    agent: "Agent"
    cast: Cast
    lanes: Lanes
    lane: Lane
    """The conversation with whoever set the task: the user, or a supervisor."""

    @property
    def key(self) -> str:
        """Sets this task's keys and lanes apart from all others in the thread."""
        return self.lane.name or self.gate.run.id

    @property
    def opening(self) -> int:
        """The position of the task in `lane`."""
        return self.lane.openings[self.gate.run.id]

    def scope_in(self, state: Progress) -> AgentScope:
        return replace(self.scope, round=state["round"]) if state["round"] else self.scope

    def new_round(self) -> int:
        """Later than the round of every call so far in the run, whichever agent or critic began that one."""
        return self.gate.meter.run.replies

    async def ask(self, role: str, key: str, messages: list[BaseMessage], *, speak: bool) -> AIMessage:
        """One reply from a role that has no tools."""
        model = self.cast.model(role, self.gate.run.model)
        request = [self.cast.prompts[role], *messages]
        return await models.request(self.gate, self.scope, key, model, request, speak=speak)

    def record(
        self, role: Literal["user", "assistant", "tool", "critic"], content: str, **fields: Any
    ) -> Message:
        where: dict[str, Any] = {
            "run": self.gate.run.id,
            "path": list(self.scope.path),
            "parent": self.scope.parent,
        }
        return Message(role=role, content=mend(content), **where | fields)

    def store(self, lane: Lane, reply: AIMessage, detail: dict[str, Any] | None = None) -> None:
        calls = [
            {"id": id, "name": proposal.name, "args": proposal.args}
            for id, proposal in models.proposals(reply, "")
        ]
        record = self.record("assistant", reply.text, tool_calls=to_json(calls), detail=detail or {})
        lane.append(record, reply)
