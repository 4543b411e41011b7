"""An external agent, as its owner declares it: a name and a policy, with a loop that runs somewhere else."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sayso import limits
from sayso.errors import ConfigError, Invalid, quoted
from sayso.policy import Policy
from sayso.policy.durations import as_duration
from sayso.policy.table import refusal
from sayso.records import AgentInfo

_NO_MODEL = (
    "sayso sees no model of an external agent, so it has no {} to count. Limit that where the agent runs."
)
_NO_TOOLS = "the caller runs an external agent's tools, so sayso cannot stop them. Set the limit in the tool."
_IMPOSSIBLE = {
    "budget": _NO_MODEL.format("cost"),
    "prices": _NO_MODEL.format("cost"),
    "max_steps": _NO_MODEL.format("steps"),
    "timeout": _NO_TOOLS,
    "timeouts": _NO_TOOLS,
}


@dataclass(frozen=True)
class ExternalTerms:
    """All that the gate needs to know to take the calls of an external agent."""

    name: str
    origin: str
    policy: Policy
    collect_within: timedelta
    """How long an approval, or an answer, waits for its caller to come back."""
    idle: timedelta | None = None
    """If set, a caller's calls share a thread unless they name one, until none has come for this long."""
    overlap: bool = False
    """Whether an allowed call runs again while the same one is still running. If not, the second joins the first."""
    deps: Any = None


class ExternalAgent:
    """An agent that runs in its callers' own processes, and puts its calls to this server.

    `callers` names the identities that may use it. Without it, any with the role `caller` may. An approval
    expires unless its caller claims it within `collect_within`.
    """

    def __init__(
        self,
        name: str,
        *,
        policy: Policy | None = None,
        description: str = "",
        callers: Sequence[str] | None = None,
        collect_within: str | float | timedelta = "7d",
    ) -> None:
        try:
            limits.check_name(name, "The name of an agent")
        except Invalid as error:
            raise ConfigError(error.message) from None
        self.name = name
        self.policy = Policy() if policy is None else policy
        self.description = description
        self.callers = None if callers is None else tuple(callers)
        problems = dict(self._problems(callers))
        try:
            self.collect_within = as_duration(collect_within)
        except ValueError as error:
            problems["collect_within"] = str(error)
        if problems:
            raise refusal(f"Agent {quoted(name)}", problems)

    def _problems(self, callers: object) -> list[tuple[str, str]]:
        if not isinstance(self.policy, Policy):
            return [("policy", "should be a sayso.Policy.")]
        if isinstance(callers, str) or not all(isinstance(each, str) for each in self.callers or ()):
            return [("callers", 'should be a list of names, as in ["billing-service"].')]
        if not isinstance(self.description, str):
            return [("description", "should be text.")]
        usual = Policy()
        return [
            (f"policy.{key}", why)
            for key, why in _IMPOSSIBLE.items()
            if getattr(self.policy, key) != getattr(usual, key)
        ]


def terms_of(agent: ExternalAgent, origin: str, deps: Any = None) -> ExternalTerms:
    return ExternalTerms(agent.name, origin, agent.policy, agent.collect_within, deps=deps)


def info_of(agent: ExternalAgent) -> AgentInfo:
    """Its tools are not known, because each request describes its own."""
    blank = {"template": None, "model": None, "offline": False, "plans": False, "budget": None}
    named = {"name": agent.name, "description": agent.description}
    return AgentInfo.model_validate(blank | named | {"tools": [], "workers": [], "external": True})
