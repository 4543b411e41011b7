"""The settings of an agent, and the checks that they fit together. Nothing here imports LangChain."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from sayso import limits
from sayso.errors import ConfigError, quoted, suggest
from sayso.policy import Policy
from sayso.policy.table import keyword
from sayso.records import AgentInfo, ToolInfo

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

Model: TypeAlias = "str | BaseChatModel | Mapping[str, Any]"
Problems = Iterator[tuple[str, str]]

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What every provider takes as a tool's name, which is how a model sees a worker."""


@dataclass(frozen=True)
class Template:
    roles: tuple[str, ...]
    """Each can have its own model and prompt."""
    plans: bool = False

    @property
    def has_workers(self) -> bool:
        return "supervisor" in self.roles


TEMPLATES = {
    "react": Template(("agent",)),
    "react-critic": Template(("agent", "critic")),
    "planner-executor": Template(("planner", "executor", "writer"), plans=True),
    "planner-executor-critic": Template(("planner", "executor", "writer", "critic"), plans=True),
    "meta": Template(("supervisor",)),
    "planner-meta": Template(("planner", "supervisor", "writer"), plans=True),
    "hybrid": Template(("agent",), plans=True),
}


@dataclass(frozen=True, eq=False)
class AgentSettings:
    """The fields of `Agent`. The templates and the LangGraph adapter read these, and `Agent` loads those."""

    name: str
    _: KW_ONLY
    model: "Model | None" = None
    """A `provider:name` string, a LangChain chat model, or a table of settings."""
    tools: Sequence[Any] = ()
    """Functions, LangChain tools and `McpServer`s."""
    workers: Sequence["AgentSettings"] = ()
    """The agents that a Meta template hands tasks to."""
    template: str = "react"
    prompt: str = ""
    """Standing instructions, which every role reads before its own prompt."""
    policy: Policy = field(default_factory=Policy)
    parallel: bool = True
    """Whether the calls of one reply run at the same time, or one by one and in order."""
    description: str = ""
    """What the agent is for. A supervisor picks its workers by this."""
    graph: Any = None
    """Your own LangGraph graph, in place of a template."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """By role, in place of the template's own."""
    models: Mapping[str, "Model"] = field(default_factory=dict)
    """By role, in place of `model`."""
    pass_mark: float = 0.7
    """The lowest score with which a critic passes an answer."""
    rounds: int = 3
    """Answers that a critic scores in one run. The last is returned, passed or not."""
    max_replans: int = 2
    """New plans in one run after a step has failed or was refused."""
    examples: Sequence[str] = ()
    """Inputs that a front end offers to try."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "template", keyword(self.template))
        if problems := dict(_mistyped(self)) or dict(_mismatched(self)):
            lines = (f"Agent {quoted(self.name)}: {path}: {problem}" for path, problem in problems.items())
            raise ConfigError("\n".join(lines), fields=problems)
        # Copies, so that no later change to the caller's lists gets past these checks or makes a cycle.
        for name in ("tools", "workers", "examples"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name in ("prompts", "models"):
            object.__setattr__(self, name, dict(getattr(self, name)))


def agent_info(
    agent: AgentSettings, model: str | None, offline: bool, tools: list[ToolInfo], workers: list[AgentInfo]
) -> AgentInfo:
    """What the API and the console show of a loaded agent."""
    return AgentInfo(
        name=agent.name,
        description=agent.description,
        template=agent.template if agent.graph is None else None,
        model=model,
        offline=offline,
        tools=tools,
        workers=workers,
        plans=TEMPLATES[agent.template].plans or any(worker.plans for worker in workers),
        budget=agent.policy.budget.model_dump(exclude_none=True) if agent.policy.budget else None,
        examples=list(agent.examples),
    )


def _mistyped(agent: AgentSettings) -> Problems:
    name, mark, replans = agent.name, agent.pass_mark, agent.max_replans
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= limits.NAME_SIZE):
        yield "name", f"should be 1 to {limits.NAME_SIZE} printable characters."
    for setting, valid, expected in [
        ("model", agent.model is None or _is_model(agent.model), _A_MODEL),
        ("tools", _is_list(agent.tools, object), "a list of functions, LangChain tools or MCP servers"),
        ("workers", _is_list(agent.workers, AgentSettings), "a list of agents"),
        ("template", isinstance(agent.template, str), "the name of a template"),
        ("prompt", isinstance(agent.prompt, str), "text"),
        ("policy", isinstance(agent.policy, Policy), "a sayso.Policy(…)"),
        ("parallel", isinstance(agent.parallel, bool), "true or false"),
        ("description", isinstance(agent.description, str), "text"),
        ("prompts", isinstance(agent.prompts, Mapping), "a table of texts by role"),
        ("models", isinstance(agent.models, Mapping), "a table of models by role"),
        ("pass_mark", type(mark) in (int, float) and 0 <= mark <= 1, "a number from 0 to 1"),
        ("rounds", type(agent.rounds) is int and agent.rounds >= 1, "a whole number, 1 or more"),
        ("max_replans", type(replans) is int and replans >= 0, "a whole number, 0 or more"),
        ("examples", _is_list(agent.examples, str), "a list of texts"),
    ]:
        if not valid:
            yield setting, f"should be {expected}."


_A_MODEL = 'a name such as "openai:gpt-6.2-sol", or a LangChain chat model'


def _is_model(model: object) -> bool:
    return isinstance(model, str | Mapping) or (hasattr(model, "ainvoke") and not isinstance(model, type))


def _is_list(value: object, of: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, of) for each in value)


def _mismatched(agent: AgentSettings) -> Problems:
    if agent.graph is not None:
        for setting in ("tools", "workers", "prompt", "prompts", "models"):
            if getattr(agent, setting):
                yield setting, "has no effect beside graph, which brings its own. Leave it out."
        if agent.template != "react":
            yield "template", "an agent has a template or a graph, not both. Leave one out."
    elif agent.template not in TEMPLATES:
        yield (
            "template",
            f"there is no template {quoted(agent.template)}.{suggest(agent.template, TEMPLATES)}",
        )
    else:
        yield from _role_problems(agent)
        yield from _worker_problems(agent)


def _role_problems(agent: AgentSettings) -> Problems:
    roles = TEMPLATES[agent.template].roles
    for setting in ("prompts", "models"):
        for role, value in getattr(agent, setting).items():
            if role not in roles:
                yield f"{setting}.{role}", f"{agent.template} has no such role.{suggest(str(role), roles)}"
            elif setting == "prompts" and not isinstance(value, str):
                yield f"prompts.{role}", "should be text."
            elif setting == "models" and not _is_model(value):
                yield f"models.{role}", f"should be {_A_MODEL}."
    if agent.model is None and any(role not in agent.models for role in roles):
        yield "model", f"is required. Give {_A_MODEL}."


def _worker_problems(agent: AgentSettings) -> Problems:
    if not TEMPLATES[agent.template].has_workers:
        if agent.workers:
            yield (
                "workers",
                f'{agent.template} takes tools. For workers, use the template "meta" or "planner-meta".',
            )
        return
    if agent.tools:
        yield "tools", f"{agent.template} takes workers. Give these tools to one of them."
    if not agent.workers:
        yield "workers", f"{agent.template} needs at least one worker."
    names = [worker.name for worker in agent.workers]
    for name in names:
        if not _TOOL_NAME.fullmatch(name):
            yield "workers", f"rename {quoted(name)}: a worker's name is up to 64 letters, digits, _ and -."
        elif names.count(name) > 1:
            yield "workers", f"two workers are named {quoted(name)}. List it once, or rename one."
    level, depth = set(agent.workers), 1
    while level:
        if any(worker.name == agent.name for worker in level):
            yield (
                "workers",
                f"{quoted(agent.name)} is among its own workers, which is a cycle. Remove or rename it.",
            )
        if depth > limits.WORKER_DEPTH:
            yield "workers", f"are nested more than {limits.WORKER_DEPTH} levels deep. Flatten the tree."
        level, depth = {below for worker in level for below in worker.workers}, depth + 1
