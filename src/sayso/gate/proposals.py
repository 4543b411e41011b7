"""What an agent brings to the gate, and the signals with which the gate stops it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.policy import Policy
from sayso.policy.sensitive import Sensitive
from sayso.tools.tool import Tool
from sayso.tracing.spans import NotAFailure


@dataclass(frozen=True)
class AgentScope:
    """An agent's place in a run."""

    path: tuple[str, ...]
    """The agents from the run's own down to this one."""
    policies: tuple[Policy, ...]
    """The policy of each agent in `path`."""
    tools: Mapping[str, Tool]
    """Its tools and workers."""
    parent: str | None = None
    """The hand-over that it works under."""
    round: int = 0
    """How often the work has been started over, by a critic or a new plan, here and above."""

    @property
    def sensitive(self) -> list[Sensitive]:
        return [policy.sensitive for policy in self.policies if policy.sensitive]


@dataclass(frozen=True)
class Proposal:
    """One call as a model asked for it."""

    key: str
    """Unique in the run, and the same each time the graph comes back to this call. Never a provider's id."""
    name: str
    args: Any
    said: str = ""
    defect: str | None = None
    """Why the call cannot be trusted, such as a reply that was cut off. The model is told, nothing runs."""
    tool: Tool | None = None
    """Stands in for the scope's tool of this name: a plan, a question, or a tool bound to graph state."""


class Paused(NotAFailure):
    """A call waits for a person, and nothing else can go on. Submit it again after a decision."""
